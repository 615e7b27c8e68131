"""`measure`: any callable as a point on the roofline."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from roofline.call_timing import call_times, device_at_work
from roofline.counting import check_kernel, count_call, name_of
from roofline.counting.ledger import is_array, on_gpu, owner
from roofline.device.lazy import Lazy, data_of
from roofline.hardware.concurrency import WatchedCpu, threads_at_work
from roofline.hardware.cpu import cpu
from roofline.hardware.discovery import find
from roofline.hardware.gpu import missing
from roofline.hardware.memory import Footprint, address, distinct_bytes
from roofline.keeping import as_one_call
from roofline.model import ALL_PRECISIONS, Point
from roofline.profile import Profile, Traffic
from roofline.timing import time_call

CUDA_USERS = {"cupy", "torch", "numba.cuda", "jax"}


def measure(
    fn: Callable[..., Any],
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    flops: float | None = None,
    bytes: float | None = None,
    written: float | None = None,
    name: str | None = None,
    working_set: float | None = None,
    dtype: Any = None,
    device: str | None = None,
    threads: int | None = None,
    budget: float = 0.5,
    restore: bool = True,
    cold: bool = False,
) -> Point:
    """Time `fn(*args, **kwargs)` for about `budget` seconds, after a warm-up and up to the end of its GPU work.

    `flops`, `bytes` and `dtype` are those of one call, and are counted unless given. `written` is the part
    of the given `bytes` that is written. The threads at work are found;
    `threads` stands in where they cannot be. Its data ends as after a single call, unless `restore` is off.
    With `cold`, the caches are emptied before each call.
    """
    check_kernel(fn)
    name = name_of(fn) if name is None else name
    Point(name, 1 if flops is None else flops, 1 if bytes is None else bytes, 1, working_set)  # refuses at once
    if threads is not None:
        cpu().thread_count(threads)
    mix = _mix(bytes, written)
    dtype, kwargs = _precision(dtype), _keywords(kwargs)
    call, arrays = functools.partial(fn, *args, **kwargs), list(_arrays([args, kwargs]))
    with as_one_call(call, restore) as saved:
        results = list(_leaves(call()))
        timed = (lambda: _finish(call())) if any(map(_is_deferred, results)) else call
        returned, reached = list(_arrays(results)), list(_leaves([args, kwargs, _surroundings(fn)]))
        seen, profile, allocated = _precision_of([args, kwargs, results]), mix, _allocated(results, reached)
        touched: float = distinct_bytes(
            (id(owner(array)), address(array), Footprint.of(array)) for array in (*returned, *_arrays(reached))
        )
        seen_on_gpu = any(map(_is_cuda, (fn, *results, *reached)))
        del results, returned
        if flops is None or bytes is None:
            work = count_call(fn, args, kwargs, saved)
            flops, bytes = work.flops if flops is None else flops, work.bytes if bytes is None else bytes
            touched, seen, device = work.working_set, work.dtype or seen, device or work.device
            profile = _in_precision(dataclasses.replace(work.profile, allocated=allocated), work.dtype, dtype)
            touched = max(touched, profile.footprint)
        elif touched > bytes or not arrays or any(map(_may_hold_arrays, reached)):
            touched = bytes  # the most that it can be
        # Work may be launched out of sight. If no trace tells, we wait for the GPU but do not claim to know the device.
        maybe_gpu = bool(CUDA_USERS & sys.modules.keys()) and not missing()
        device = device or ("gpu" if seen_on_gpu else device_at_work(timed) if maybe_gpu else "cpu")
        timer = WatchedCpu() if device == "cpu" else find(device or "gpu")
        warm = time_call(timed, timer, budget / 2 if cold else budget)
        times = call_times(timed, find(device or "gpu"), warm, budget / 2, cold)
    point = Point(
        name,
        flops,
        bytes,
        times.timing.median,
        working_set or touched,
        dtype or seen,
        device,
        threads,
        times.timing.spread,
        times.added_to(profile),
        times.device_seconds,
        cold=cold,
        remarks=times.remarks,
        samples=times.timing.samples,
    )
    return _as_watched(point, timer) if isinstance(timer, WatchedCpu) else point


def _as_watched(point: Point, timer: WatchedCpu) -> Point:
    if (concurrency := timer.concurrency) is None:
        return point
    found, remarks = threads_at_work(concurrency), point.remarks
    if point.threads not in (None, found):
        remarks += (f"threads={point.threads} was given, but {found} did the work",)
    return dataclasses.replace(point, threads=found, concurrency=concurrency, paging=timer.paging, remarks=remarks)


def _mix(moved: float | None, written: float | None) -> Profile | None:
    if written is None:
        return None
    if moved is None or not 0 <= written <= moved:
        raise ValueError(f"written is a part of bytes=, which must be given too; they are {written} and {moved}")
    traffic = Traffic(moved - written, written)
    return Profile(compulsory=traffic, lines=traffic, footprint=max(traffic.read, written))  # in place at best


def _allocated(results: list[Any], reached: list[Any]) -> int:
    """The bytes of the results that are not among the call's inputs, or views of them."""
    old = {id(owner(value)) for value in reached if hasattr(value, "nbytes")}
    new = (value for value in results if not isinstance(value, Lazy) and id(owner(value)) not in old)
    return sum(size for value in new if isinstance(size := getattr(value, "nbytes", 0), int))


def _in_precision(profile: Profile, counted: str | None, given: str | None) -> Profile:
    operations = (
        dataclasses.replace(one, dtype=given) if given and one.dtype == counted else one for one in profile.operations
    )
    return dataclasses.replace(profile, operations=tuple(operations))


def _keywords(kwargs: Any) -> dict[str, Any]:
    if kwargs is not None and not (isinstance(kwargs, Mapping) and all(isinstance(key, str) for key in kwargs)):
        raise ValueError(f"kwargs must map the names of arguments to their values, but is a {type(kwargs).__name__}")
    return dict(kwargs or {})


def _real_name(dtype: Any) -> str:
    """The name of a NumPy, PyTorch or JAX type; for a complex one, that of its parts."""
    with contextlib.suppress(TypeError):
        dtype = np.dtype(dtype).name
    name = str(dtype).removeprefix("torch.")
    return {"complex64": "float32", "complex128": "float64"}.get(name, name)


def _precision(dtype: Any) -> str | None:
    if dtype is not None and _real_name(dtype) not in ALL_PRECISIONS:
        raise ValueError(f"dtype must be complex or one of {', '.join(ALL_PRECISIONS)}, not {dtype!r}")
    return None if dtype is None else _real_name(dtype)


def _precision_of(value: Any) -> str | None:
    """The precision of the floating-point arrays in `value`, of any library, if they agree."""
    arrays = (leaf for leaf in _leaves(value) if getattr(leaf, "ndim", 0) and not isinstance(leaf, type))
    found = {_real_name(array.dtype) for array in arrays if hasattr(array, "dtype")} & {*ALL_PRECISIONS}
    return found.pop() if len(found) == 1 else None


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
