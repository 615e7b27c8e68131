"""When each kernel and copy ran on a GPU, from NVIDIA's CUPTI library.

It sees every stream and every library in the process. Tracing needs neither root nor hardware counters.
"""

import contextlib
import ctypes
import functools
import math
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

COPY, FILL, KERNEL = 1, 2, 10  # values of CUpti_ActivityKind
WITH_HOST = (1, 2, 3, 4, 9)  # values of CUpti_ActivityMemcpyKind
# The first fields of each kind of record, which are the same in CUDA 12 and 13.
_KERNEL = struct.Struct("=6xH8xQQ16xI3i3i2i20xQ")  # registers, start, end, stream, grid, block, shared memory, name
_COPY = struct.Struct("=4xB3xQQQ8xI")  # direction (for a fill, its value), bytes, start, end, stream
_BUFFER = 8 << 20  # bytes, for about 40,000 records
_FORCED, _IN_USE = 1, 39

_SIZE, _POINTER = ctypes.c_size_t, ctypes.c_void_p
_buffers: dict[int, Any] = {}  # that CUPTI holds, by address
_records: list["Activity"] = []


class Unavailable(Exception):
    """The GPU cannot be traced; the message says why."""


class Activity(NamedTuple):
    start: int  # nanoseconds, unless another profiler has given CUPTI a clock of its own
    end: int
    kind: str  # "kernel", "fill", "copy" within GPUs, or "transfer" to or from the host
    stream: int
    bytes: int = 0  # of a fill, copy or transfer; for a kernel, the shared memory of a block
    blocks: int = 0
    threads: int = 0  # of a block
    registers: int = 0  # of a thread
    name: int = 0  # the address of a kernel's name, which all its launches share


@contextlib.contextmanager
def tracing() -> Iterator[list[Activity]]:
    """A list that, after the block, holds what the GPUs started and finished within it, in order."""
    if (torch := sys.modules.get("torch")) and torch.autograd._profiler_enabled():
        raise Unavailable("PyTorch's profiler is running")
    found: list[Activity] = []
    _call("ActivityRegisterCallbacks", _lend, _take_back)
    try:
        for kind in KERNEL, COPY, FILL:
            _call("ActivityEnable", kind)
        yield found
    finally:
        for kind in KERNEL, COPY, FILL:
            _library().cuptiActivityDisable(kind)
        _library().cuptiActivityFlushAll(_FORCED)
        found += sorted(record for record in _records if record.end)
        _records.clear()


@functools.cache
def _library() -> ctypes.CDLL:
    from cuda import pathfinder  # CuPy requires it

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cupti").abs_path)
    except (OSError, RuntimeError, ValueError) as error:
        raise Unavailable("CUPTI is not installed; Nife's cuda12 and cuda13 extras have it") from error


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cupti{name}")(*arguments):
        raise Unavailable("another profiler is running" if status == _IN_USE else f"CUPTI gave error {status}")


@ctypes.CFUNCTYPE(None, ctypes.POINTER(_POINTER), ctypes.POINTER(_SIZE), ctypes.POINTER(_SIZE))
def _lend(address: Any, size: Any, most_records: Any) -> None:
    buffer = (ctypes.c_uint64 * (_BUFFER // 8))()
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER, 0
    _buffers[address[0]] = buffer


@ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_uint32, _POINTER, _SIZE, _SIZE)
def _take_back(context: int, stream: int, address: int, size: int, used: int) -> None:
    buffer, record = _buffers.pop(address, None), _POINTER()
    while buffer and not _library().cuptiActivityGetNextRecord(_POINTER(address), _SIZE(used), ctypes.byref(record)):
        if activity := parse(buffer, (record.value or 0) - address):
            _records.append(activity)


def parse(buffer: Any, offset: int) -> Activity | None:
    [kind] = struct.unpack_from("=I", buffer, offset)
    if kind == KERNEL:
        registers, start, end, stream, *shape, static, dynamic, name = _KERNEL.unpack_from(buffer, offset)
        blocks, threads = math.prod(shape[:3]), math.prod(shape[3:])
        return Activity(start, end, "kernel", stream, static + dynamic, blocks, threads, registers, name)
    if kind in (COPY, FILL):
        direction, size, start, end, stream = _COPY.unpack_from(buffer, offset)
        what = "fill" if kind == FILL else "transfer" if direction in WITH_HOST else "copy"
        return Activity(start, end, what, stream, size)
    return None
