"""`measure`: any callable as a point on the roofline."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from roofline.counting import count, name_of
from roofline.counting.ledger import is_array, on_gpu, stored_bytes
from roofline.device import hardware
from roofline.device.cpu import cpu
from roofline.device.gpu import missing
from roofline.device.memory import address
from roofline.model import PRECISIONS, Point
from roofline.timing import time_call

CUDA_USERS = {"cupy", "torch", "numba.cuda", "jax"}


def measure(
    fn: Callable[..., Any],
    *args: Any,
    flops: float | None = None,
    bytes: float | None = None,
    name: str | None = None,
    working_set: float | None = None,
    device: str | None = None,
    threads: int | None = None,
    budget: float = 0.5,
    restore: bool = True,
) -> Point:
    """Time `fn(*args)` for about `budget` seconds, after a warm-up and up to the end of any GPU work that it starts.

    `flops` and `bytes` are those of one call, and are counted unless given. With `threads=1` the point is judged
    against the roof of one thread. Array arguments end as after a single call, unless `restore` is off.
    """
    if not callable(fn):
        raise ValueError(f"the kernel must be callable, not {type(fn).__name__}")
    name = name_of(fn) if name is None else name
    Point(name, 1 if flops is None else flops, 1 if bytes is None else bytes, 1)  # refuses bad counts at once
    if threads is not None:
        cpu().thread_count(threads)
    call, arrays = functools.partial(fn, *args), list(_arrays(args))
    with _as_one_call(call, arrays if restore else []):
        returned = list(_arrays(call()))
        dtypes = {array.dtype.name for array in arrays + returned} & {*PRECISIONS}
        dtype = dtypes.pop() if len(dtypes) == 1 else None
        touched: float = sum(
            {(address(array), array.shape): stored_bytes(array) for array in arrays + returned}.values()
        )
        seen_on_gpu = any(map(_is_cuda, (fn, *args, *returned, *_surroundings(fn))))
        del returned
        if flops is None or bytes is None:
            work = count(fn, *args)
            flops, bytes = work.flops if flops is None else flops, work.bytes if bytes is None else bytes
            touched, dtype, device = work.working_set, work.dtype or dtype, device or work.device
        elif not arrays:
            touched = bytes  # the most that it can be
        # Work may be launched out of sight. Then we wait for the GPU to be safe, but do not claim to know the device.
        maybe_gpu = bool(CUDA_USERS & sys.modules.keys()) and not missing()
        device = device or ("gpu" if seen_on_gpu else None if maybe_gpu else "cpu")
        timing = time_call(call, hardware.find(device or "gpu"), budget)
    return Point(name, flops, bytes, timing.median, working_set or touched, dtype, device, threads, timing.spread)


def _arrays(value: Any) -> Iterator[Any]:
    if is_array(value):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item)


def _is_cuda(value: Any) -> bool:
    return on_gpu(value) or (not isinstance(value, type) and hasattr(value, "__cuda_array_interface__"))


def _surroundings(fn: Any) -> list[Any]:
    """The globals and closure variables that a Python function uses."""
    if not inspect.isfunction(fn):
        return []
    found = inspect.getclosurevars(fn)
    return [*found.nonlocals.values(), *found.globals.values()]


@contextlib.contextmanager
def _as_one_call(call: Callable[[], Any], arrays: list[Any]) -> Iterator[None]:
    """However often the block makes the call, `arrays` end as after one; after an error, as they were."""
    arrays = [array for array in arrays if on_gpu(array) or array.flags.writeable]
    for kind in {"gpu" if on_gpu(array) else "cpu" for array in arrays}:
        size = sum(array.nbytes for array in arrays if on_gpu(array) == (kind == "gpu"))
        hardware.find(kind).require(size, "a copy of the arguments, which restore=False does without,")
    saved = [array.copy() for array in arrays]
    try:
        yield
    finally:
        changed = [(array, old) for array, old in zip(arrays, saved, strict=True) if not np.all(array == old)]
        for array, old in changed:
            array[...] = old
    if changed:
        call()
