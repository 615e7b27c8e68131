"""NumPy's functions on device arrays: products, transforms, reductions, scans, sorts and the rest.

NumPy or CuPy does the work. This module passes arrays in and out, and counts the calls that have a known cost.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.device.arrays.engine import precision
from roofline.device.arrays.lazy import Lazy, settle
from roofline.device.arrays.record import Entry
from roofline.device.arrays.storage import Stored, distinct_bytes

Cost = Callable[[Sequence[Any], Mapping[str, Any], Any], float]  # (args, options, result) -> flops


def foreign(value: Any) -> ValueError:
    name = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")
    return ValueError(f"a {name} cannot be mixed with device arrays; put() or wrap() it first")


def _each(real: int, complex_: int) -> Cost:
    """So many flops for each element that is read."""
    return lambda args, _, result: args[0].size * (complex_ if result.dtype.kind == "c" else real)


def _pointwise(_: Any, __: Any, result: Any) -> float:
    return result.size * (2 if result.dtype.kind == "c" else 1)


def _product(args: Sequence[Any], _: Any, result: Any) -> float:
    terms = args[0].shape[-1] if np.ndim(args[0]) and np.ndim(args[1]) else 1
    return (8 if result.dtype.kind == "c" else 2) * terms * result.size


def _transform(name: str, args: Sequence[Any], options: Mapping[str, Any], result: Any) -> float:
    """5 N log2 N for complex data, and half of it for real: the usual measure, whatever the algorithm."""
    shape = list(result.shape)
    default = {"2": (-2, -1), "n": None}.get(name[-1], -1)
    axes = args[2] if len(args) > 2 else options.get("axes", options.get("axis", default))
    axes = range(len(shape)) if axes is None else np.atleast_1d(axes).tolist()
    if name.startswith("r"):
        length = args[1] if len(args) > 1 else options.get("n", options.get("s"))
        shape[axes[-1]] = args[0].shape[axes[-1]] if length is None else int(np.atleast_1d(length)[-1])
    return (2.5 if "r" in name else 5) * math.prod(shape) * math.log2(math.prod(shape[axis] for axis in axes))


COSTS: dict[str, Cost] = {
    **{name: _pointwise for name, value in vars(np).items() if isinstance(value, np.ufunc) and not value.signature},
    **dict.fromkeys(("matmul", "dot", "inner"), _product),
    "vdot": _each(2, 8),
    "outer": lambda args, _, result: result.size * (6 if result.dtype.kind == "c" else 1),
    **dict.fromkeys(("sum", "mean", "cumsum", "add.reduce", "add.accumulate"), _each(1, 2)),
    **dict.fromkeys(("prod", "cumprod", "multiply.reduce", "multiply.accumulate"), _each(1, 6)),
    **dict.fromkeys(("var", "std"), lambda args, _, result: args[0].size * (8 if args[0].dtype.kind == "c" else 4)),
    **dict.fromkeys(("min", "max", "amin", "amax", "argmin", "argmax", "any", "all"), _each(0, 0)),
    **dict.fromkeys(("sort", "argsort", "reshape", "ravel", "count_nonzero"), _each(0, 0)),
    **{
        f"fft.{name}": functools.partial(_transform, name)
        for name in (kind + rank for kind in ("fft", "ifft", "rfft", "irfft") for rank in ("", "2", "n"))
    },
}
_READ_ONLY = frozenset({*COSTS, "linalg.norm", "getitem"})  # unless given an `out`


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, list | tuple):
        return change(value)
    items = [_mapped(item, change) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def call(first: Any, name: str, args: Sequence[Any], options: Mapping[str, Any], function: Any = None) -> Any:
    """Call NumPy's function `name`, such as "fft.rfft", or else `function`, on the device of the array `first`."""
    engine = first._engine
    try:
        function = function or operator.attrgetter(name)(engine.xp)
    except AttributeError:
        raise ValueError(f"{name} is not available on the {engine.kind.upper()}") from None
    given: dict[Stored, Any] = {}

    def unwrap(value: Any) -> Any:
        if isinstance(value, Lazy):
            value._operand(engine)
            given[stored := value._stored()] = value
            return stored.data
        if hasattr(value, "__dlpack__") and value.ndim:
            raise foreign(value)
        return value

    args = _mapped(tuple(args), unwrap)
    options = {key: _mapped(value, unwrap) for key, value in options.items()}
    if name not in _READ_ONLY or len(args) > 2 or "out" in options:
        for stored in given:
            settle(engine, stored.memory)
    made: list[Stored] = []

    def wrap(value: Any) -> Any:
        if not isinstance(value, engine.xp.ndarray | np.generic):
            return value
        stored = engine.adopt(engine.xp.asarray(value))
        for source, array in given.items():
            if value is source.data:
                return array
            if stored.key.size and source.overlaps(stored):
                return type(first)(engine, engine.adopt(value, source.memory))
        made.append(stored)
        return type(first)(engine, stored)

    def describe(result: Any) -> Entry | None:
        answer.append(_mapped(result, wrap))
        if answer[0] is not result and not made and not any(answer[0] is array for array in given.values()):
            return None  # a view
        out = options.get("out")
        read = [stored for stored in given if stored.data is not (out[0] if isinstance(out, tuple) else out)]
        if name not in COSTS or not (read and hasattr(args[0], "size") and hasattr(result, "size")):
            return Entry(name, "library", None, None)
        real = precision([result.dtype])
        flops = COSTS[name](args, options, result) if real else 0
        moved = distinct_bytes(read) + result.nbytes
        return Entry(name, "library", flops, moved, distinct_bytes([*given, *made]), real)

    answer: list[Any] = []
    with engine.room_for(name):
        result = engine.account(lambda: function(*args, **options), describe)
    return answer[0] if answer else _mapped(result, wrap)
