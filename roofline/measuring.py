"""`measure`: any callable as a point on the roofline."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

from roofline.counting import check_kernel, count, name_of
from roofline.counting.ledger import is_array, on_gpu, owner
from roofline.device.lazy import Lazy, data_of
from roofline.hardware.cpu import cpu
from roofline.hardware.discovery import find
from roofline.hardware.gpu import missing
from roofline.hardware.memory import Footprint, address, distinct_bytes
from roofline.keeping import as_one_call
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
    check_kernel(fn)
    name = name_of(fn) if name is None else name
    Point(name, 1 if flops is None else flops, 1 if bytes is None else bytes, 1, working_set)  # refuses at once
    if threads is not None:
        cpu().thread_count(threads)
    call, arrays = functools.partial(fn, *args), list(_arrays(args))
    with as_one_call(call, restore):
        results = list(_leaves(call()))
        timed = (lambda: _finish(call())) if any(map(_is_deferred, results)) else call
        returned, reached = list(_arrays(results)), list(_leaves([args, _surroundings(fn)]))
        dtypes = {array.dtype.name for array in arrays + returned} & {*PRECISIONS}
        dtype = dtypes.pop() if len(dtypes) == 1 else None
        touched: float = distinct_bytes(
            (id(owner(array)), address(array), Footprint.of(array)) for array in (*returned, *_arrays(reached))
        )
        seen_on_gpu = any(map(_is_cuda, (fn, *results, *reached)))
        del results, returned
        if flops is None or bytes is None:
            work = count(fn, *args)
            flops, bytes = work.flops if flops is None else flops, work.bytes if bytes is None else bytes
            touched, dtype, device = work.working_set, work.dtype or dtype, device or work.device
        elif touched > bytes or not arrays or any(map(_may_hold_arrays, reached)):
            touched = bytes  # the most that it can be
        # Work may be launched out of sight. Then we wait for the GPU to be safe, but do not claim to know the device.
        maybe_gpu = bool(CUDA_USERS & sys.modules.keys()) and not missing()
        device = device or ("gpu" if seen_on_gpu else None if maybe_gpu else "cpu")
        timing = time_call(timed, find(device or "gpu"), budget)
    return Point(name, flops, bytes, timing.median, working_set or touched, dtype, device, threads, timing.spread)


def _leaves(value: Any, depth: int = 8) -> Iterator[Any]:
    """What nested containers hold; `depth` ends the search in one that holds itself."""
    if depth and isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, depth - 1)
    else:
        yield value


def _arrays(value: Any) -> Iterator[Any]:
    """The NumPy and CuPy arrays in `value`, including those behind device arrays."""
    return filter(is_array, (data_of(leaf) if isinstance(leaf, Lazy) else leaf for leaf in _leaves(value)))


def _is_deferred(value: Any) -> bool:
    """Whether it is a device array or one of JAX's, which a call may return before computing."""
    return isinstance(value, Lazy) or hasattr(type(value), "block_until_ready")


def _finish(result: Any) -> None:
    for leaf in filter(_is_deferred, _leaves(result)):
        if isinstance(leaf, Lazy):
            data_of(leaf)
        else:
            leaf.block_until_ready()


def _may_hold_arrays(value: Any) -> bool:
    known = is_array(value) or isinstance(value, Lazy) or callable(value) or inspect.ismodule(value)
    return not known and hasattr(value, "__dict__")


def _is_cuda(value: Any) -> bool:
    if isinstance(value, Lazy):
        return on_gpu(data_of(value))  # asking for its interface would lend its memory, and stop fusion
    return on_gpu(value) or (not isinstance(value, type) and hasattr(value, "__cuda_array_interface__"))


def _surroundings(fn: Any) -> list[Any]:
    """What a callable uses besides its arguments: those bound to it, its object, globals and closure variables."""
    if isinstance(fn, functools.partial):
        return [fn.args, fn.keywords, *_surroundings(fn.func)]
    if not inspect.isfunction(fn):
        return [getattr(fn, "__self__", None)]
    found = inspect.getclosurevars(fn)
    return [fn.__defaults__, found.nonlocals, found.globals]
