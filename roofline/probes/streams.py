"""Bandwidth probes: one kernel of the table, at one working set and thread count."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from roofline.hardware.cpu import Cpu, cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.probes.arena import PAGE, PERIOD, WORD, arena, fill, patterns, repeats
from roofline.probes.kernels import BLOCK, KERNELS, WIDE, S, cpu_stream, gpu_stream
from roofline.probes.rounds import bind_rounds, cut
from roofline.profile import Profile, Traffic
from roofline.workload import Job, WrongResult

TRAFFIC = {"cpu": 32 << 20, "gpu": 1 << 30}  # bytes per CPU thread or GPU that make a launch's own cost negligible


def stream_job(
    device: Device,
    name: str,
    size: int,
    threads: int | None = None,
    streaming: bool = False,
    sectioned: bool | None = None,
    gap: int = 0,
    memory: Any = None,
) -> Job:
    """Kernel `name` on arrays of about `size` bytes in all. Each starts `gap` bytes further into a page than the last.

    The arrays lie in `memory`, and each CPU thread's in a slab of it that is the thread's own. By default, CPU code
    is `sectioned` (see `cpu_stream`) if the arrays are well beyond the caches.
    """
    kernel = KERNELS[name]
    slabs = device.thread_count(threads) if isinstance(device, Cpu) else 1
    n = max(1, size // (WORD * slabs * kernel.arrays * PAGE)) * PAGE
    if isinstance(device, Gpu) and n > (wave := device.resident_blocks(BLOCK) * BLOCK * 4):
        n -= n % wave  # so that all blocks have the same work
    if sectioned is None:
        sectioned = size > 2 * (sum(device.caches(threads).values()) or 16 << 20)
    if sectioned and isinstance(device, Cpu) and n % (2 * PAGE) == 0:
        n -= PAGE  # sections that are whole pages apart compete for cache sets and memory banks
    pitch = n + gap // WORD
    if memory is None:
        memory = arena(device, WORD * slabs * kernel.arrays * (n + PAGE), slabs)
    slab = memory.size // slabs // PAGE * PAGE
    if slab < kernel.arrays * pitch:
        raise ValueError(f"{memory.nbytes} bytes do not hold the arrays of the {name} probe")
    passes, rounds = max(1, TRAFFIC[device.kind] // (WORD * n * kernel.words)), 1
    if isinstance(device, Gpu):
        # Repeated passes need all blocks to run at once, or each would find its own part in the cache.
        blocks = device.resident_blocks(BLOCK) if passes > 1 or kernel.reduces else n // (4 * BLOCK)
        sums = device.xp.zeros(blocks * BLOCK * 4 if kernel.reduces else 4, np.float32)
        arguments = memory, sums, np.float32(S), np.int64(pitch // 4), np.int64(n // 4), np.int32(passes)
        run = once = launcher(device, gpu_stream(name, streaming), "sweep", blocks, *arguments)
    else:
        lanes = cpu().lanes(np.float32)
        sums = device.zeros(slabs * WIDE * lanes, np.float32)
        source, number = cpu_stream(name, streaming, lanes, sectioned), np.full(1, S, np.float32)
        passes, rounds = cut(passes, slabs)
        run, once = bind_rounds(
            source, "sweep", memory, sums, number, slab, pitch, n, passes, threads=slabs, rounds=rounds
        )

    def array(thread: int, k: int) -> Any:
        return memory[thread * slab + k * pitch :][:n]

    def check() -> None:
        periods = patterns(kernel.arrays)

        def prepare(thread: int) -> None:
            for k in range(kernel.arrays):
                fill(device, array(thread, k), periods[k])

        _on_each_slab(device, prepare, slabs)
        once()
        if kernel.reduces:
            total = passes * slabs * kernel.expression(periods, S)[: n % PERIOD].sum(dtype=np.float64)
            right = device.to_host(sums).sum(dtype=np.float64) == total
        else:
            for _ in range(passes if 0 in kernel.reads else 1):
                periods[0] = kernel.expression(periods, S)
            right = all(_on_each_slab(device, lambda thread: repeats(device, array(thread, 0), periods[0]), slabs))
        if not right:
            raise WrongResult(f"the {name} probe failed validation")

    elements = slabs * n * passes * rounds
    flops, moved, touched = elements * kernel.flops, elements * kernel.words * WORD, slabs * n * kernel.arrays * WORD
    written = 0 if kernel.reduces else elements * WORD
    traffic, threads = Traffic(moved - written, written), slabs if device.kind == "cpu" else None
    # Each pass counts as a call of its own, so that only "update" works in place.
    profile = Profile(kernel.operations(elements, "float32"), False, traffic, traffic, touched * passes * rounds)
    return Job(run, flops, moved, touched, device.kind, threads=threads, check=check, profile=profile)


def launcher(device: Gpu, source: str, name: str, blocks: int, *arguments: Any) -> Callable[[], None]:
    kernel = device.kernel(source, name)
    return lambda: kernel((blocks,), (BLOCK,), arguments)


def _on_each_slab(device: Device, action: Callable[[int], Any], slabs: int) -> list[Any]:
    """`action(thread)` on the core of each thread, so that the pages it touches first are in that core's memory."""
    if device.kind == "gpu":
        return [action(0)]

    def on_core(thread: int) -> Any:
        cores = cpu().cores
        os.sched_setaffinity(0, {cores[thread % len(cores)]})
        return action(thread)

    with ThreadPoolExecutor(slabs) as pool:
        return list(pool.map(on_core, range(slabs)))
