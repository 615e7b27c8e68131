"""NumPy's functions on device arrays: products, transforms, reductions, scans, sorts and the rest.

NumPy or CuPy does the work. This module passes arrays in and out, and counts the calls that have a known cost.
"""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.counting.rules import OVERWRITING, rule_of
from roofline.device.costs import library_flops
from roofline.device.lazy import Lazy, settle
from roofline.device.record import Entry
from roofline.device.storage import Stored, bytes_under
from roofline.hardware.memory import address

# Those that may give a view, or a 0-d array where the rest give a scalar. CuPy gives arrays throughout.
_KEEP_ARRAYS = frozenset(
    {"reshape", "ravel", "squeeze", "expand_dims", "broadcast_to", "atleast_1d", "atleast_2d", "atleast_3d"}
    | {"copy", "empty_like", "zeros_like", "ones_like", "full_like", "where", "tensordot"}
)


def foreign(value: Any) -> ValueError:
    name = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")
    return ValueError(f"a {name} cannot be mixed with device arrays; put() or wrap() it first")


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, list | tuple):
        return change(value)
    items = [_mapped(item, change) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def _may_write(name: str, args: Sequence[Any], options: Mapping[str, Any]) -> bool:
    if not (rule := rule_of(name)):
        return name != "getitem"
    return "out" in options or name in OVERWRITING or (rule.out is not None and max(len(args), 1) > rule.out)


def _entry(name: str, result: Any, args: Sequence[Any], options: Mapping[str, Any], given: Collection[Stored]) -> Entry:
    rule = rule_of(name)
    inputs = [arg for at, arg in enumerate(args) if rule and at != rule.out]
    unread = None if any(arg is result for arg in inputs) else result  # an output is read only if it is an input too
    read = [stored for stored in given if stored.data is not unread and rule and rule.reads]
    if not (known := library_flops(name, result, args, options)):
        return Entry(name, "library", None, None)
    written = sum(getattr(one, "nbytes", 0) for one in (result if isinstance(result, list | tuple) else [result]))
    moved = bytes_under(read) + written
    touched = moved - written * any(stored.data is result for stored in read)
    return Entry(name, "library", known[0], moved, touched, known[1])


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
            value = value._viewable() if name in _KEEP_ARRAYS else value
            given[stored := value._stored()] = value
            return stored.data
        if hasattr(value, "__dlpack__") and value.ndim:
            raise foreign(value)
        return value

    def source_of(value: Any) -> Stored | None:
        """The argument of which `value` is a view."""
        if not isinstance(value, engine.xp.ndarray) or not value.size:
            return None
        return next((stored for stored in given if stored.holds(address(value))), None)

    def wrap(value: Any) -> Any:
        if not isinstance(value, engine.xp.ndarray | np.generic):
            return value
        for stored, array in given.items():
            if value is stored.data:
                return array
        source = source_of(value)
        array = type(first)(engine, engine.adopt(engine.xp.asarray(value), source and source.memory))
        return array._as_scalar(not source and name not in _KEEP_ARRAYS)

    def describe(result: Any) -> Entry | None:
        return _entry(name, result, args, options, given) if writes or not source_of(result) else None

    args = _mapped(tuple(args), unwrap)
    options = {key: _mapped(value, unwrap) for key, value in options.items()}
    if writes := _may_write(name, args, options):
        for stored in given:
            settle(engine, stored.memory)
    with engine.room_for(name):
        return _mapped(engine.account(lambda: function(*args, **options), describe), wrap)
