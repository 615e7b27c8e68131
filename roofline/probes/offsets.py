"""What misalignment costs: a copy whose stores, loads or both start some words past an aligned address."""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from roofline.codegen.host import CACHE_LINE
from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.probes.arena import PAGE, PERIOD, WORD, arena, fill, memory_size
from roofline.probes.copies import GPU_TILE, STAGE, cpu_copy, gpu_copies
from roofline.probes.kernels import BLOCK
from roofline.probes.streams import TRAFFIC, stream_job
from roofline.workload import Job, WrongResult

LARGEST_OFFSET = 32  # words
BOUNDARIES = {"cpu": {"line": CACHE_LINE}, "gpu": {"line": 128, "sector": 32}}  # bytes
WINDOW = {"cpu": 2 << 20, "gpu": 256 << 20}  # bytes that a CPU thread or a GPU copies per call in DRAM
ACCESSES = ("store", "load", "both")
MEMORIES = ("cache", "DRAM")
_cursors: dict[int, Iterator[int]] = {}


def copier(
    device: Device, variant: str, data: Any, to: int, at: int, n: int, passes: int = 1, threads: int = 1
) -> Callable[[int], None]:
    """A call that does `data[start + to:][:n] = data[start + at:][:n]`, given `start`, a multiple of a page."""
    if isinstance(device, Gpu):
        kernel, grid = (
            device.kernel(gpu_copies(data.dtype.name), variant),
            ((n + LARGEST_OFFSET) // GPU_TILE + 1, passes),
        )
        return lambda start: kernel(grid, (BLOCK,), (data, np.int64(start + to), np.int64(start + at), np.int32(n)))
    source = cpu_copy(variant, cpu().lanes(data.dtype))
    stages, cursor = _stages(threads, data.dtype), np.zeros(1, np.int64)
    launch = cpu().bind(source, "copy", data, stages, cursor, to, at, n, passes, threads=threads)

    def copy(start: int) -> None:
        cursor[0] = start
        launch()

    return copy


def shifts(access: str, offset: int) -> tuple[int, int]:
    """The offsets of the stores and of the loads."""
    return offset * (access != "load"), offset * (access != "store")


def offset_job(device: Device, memory: str, access: str, variant: str, offset: int, dtype: str = "float32") -> Job:
    """`memory` is "cache" (L1 of one CPU thread, or a GPU's L2) or "DRAM"; `access` is "store", "load" or "both".

    In DRAM each call copies the next window of a large arena. That keeps calls brief, and their data out of the caches.
    """
    on_gpu, threads, passes, word = device.kind == "gpu", 1, 1, np.dtype(dtype).itemsize
    page = PAGE * WORD // word
    if memory == "cache":
        n = max(1, _cache(device) // (2 * word * page)) * page
        passes = max(1, TRAFFIC[device.kind] // (8 * word * n))
        size = word * 2 * (n + page)
    else:
        size, threads = memory_size(device), 1 if on_gpu else cpu().threads
        n = min(WINDOW[device.kind] // word * threads, (size // (2 * word * page) - 1) * page)
    window = 2 * (n + page)
    shared = arena(device, size, ("offsets", memory, dtype))
    data, (stores, loads) = shared[: size // word * word // WORD].view(dtype), shifts(access, offset)
    # The source lies a quarter of a page ahead of the target, so that no load waits for a store with the same low bits.
    to, at = page // 4 + stores, n + page + page // 2 + loads
    copy = copier(device, variant, data, to, at, n, passes, threads)
    starts = _starts(device, shared, data, window)

    def check() -> None:
        start = next(starts)
        part = data[start : start + window]
        source, guarded = part[at : at + n], part[to - 1 : to + n + 1]
        guarded[...] = -1
        copy(start)
        if not ((guarded[1:-1] == source).all() and guarded[0] == guarded[-1] == -1):
            raise WrongResult(f"the {variant} copy at offset {offset} failed validation")

    def run(alive: object = shared) -> None:  # rivals find the arena only while a job holds it
        copy(next(starts))

    details = {"word": word, **BOUNDARIES[device.kind]}
    moved, used = 2 * word * n * passes, None if on_gpu else threads
    return Job(run, 0, moved, size, device.kind, dtype, used, check=check, details=details)


def aliasing_job(memory: str, kernel: str, distance: int) -> Job:
    """A CPU kernel of the table whose arrays each start `distance` bytes earlier in a page than the one before.

    The target comes first, so it leads its source by `distance`: loads then meet recent stores with the same low 12
    address bits. At a distance of 0, many arrays also compete for one cache set.
    """
    device = cpu()
    size, threads = (_cache(device), 1) if memory == "cache" else (memory_size(device) // 2, device.threads)
    return stream_job(device, kernel, size, threads, sectioned=False, gap=-distance % (PAGE * WORD))


@functools.cache
def _stages(threads: int, dtype: np.dtype) -> Any:
    """One buffer for all rivals, since its address affects the time."""
    return cpu().empty(threads * STAGE, dtype)


def _cache(device: Device) -> int:
    """A working set that stays in the innermost cache that can be measured."""
    return device.caches()["L2"] // 4 if device.kind == "gpu" else device.caches(1).get("L1", 32 << 10) // 2


def _starts(device: Device, shared: Any, data: Any, window: int) -> Iterator[int]:
    """The windows of `data` in turn, filled at first use.

    Rivals have the same `shared` arena and share the turn, or each would warm the next one's window.
    """
    if id(shared) not in _cursors:
        fill(device, data, np.arange(1, PERIOD + 1, dtype=data.dtype) / 3)  # thirds use every bit of a word
        _cursors[id(shared)] = itertools.cycle(range(0, data.size - window + 1, window))
        weakref.finalize(shared, _cursors.pop, id(shared))
    return _cursors[id(shared)]
