"""Where NumPy's functions and indices go: into a term, to a view, or to the library."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from roofline.device import library, transfers
from roofline.device.engine import order_of
from roofline.device.lazy import Lazy, warn_of_loss
from roofline.device.plans import fuses
from roofline.device.pointwise import apply
from roofline.device.rules import BOOL, conversion, element_type
from roofline.device.short_ways import SHORT_WAYS, assign
from roofline.device.storage import Stored

MOST_SLICES = 32  # that an array remembers
_BOUNDS = frozenset({int, type(None)})
_hashable: Any = slice.__reduce__  # its type and its bounds; a TypeError for what is no slice


def ufunc(array: Any, function: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
    if not options and method == "__call__" and (ways := SHORT_WAYS.get(function)):
        if len(args) == 1:
            return ways[0](array)
        return ways[0](array, args[1]) if args[0] is array else ways[1](array, args[0])
    name = function.__name__
    if getattr(np, name, None) is not function:  # such as those of scipy.special
        return library.call(array, name, args, options, getattr(function, method))
    if method != "__call__":
        return library.call(array, f"{name}.{method}", args, options)
    if function.nout == 1 and "out" in options:
        (options["out"],) = options["out"]
        if not isinstance(options["out"], Lazy):
            raise library.foreign(options["out"])
    if function.nout > 1 or function.signature or options.keys() - {"out"}:
        return library.call(array, name, args, options)
    return apply(array, name, args, options.get("out"))


def astype(array: Any, dtype: DTypeLike, order: str) -> Any:
    engine, dtype = array._engine, element_type(dtype)
    term = array._operand(engine)
    warn_of_loss(term, dtype)
    kept = transfers.check_order(order, "KCF") in ("K", order_of(term))
    if kept and fuses(engine.kind, conversion(dtype)) and fuses(engine.kind, conversion(term.dtype)):
        return array._result(array._term_of(conversion(dtype), [array]))
    return type(array)(engine, engine.evaluate(term, dtype, None if kept else order))


def _clip(array: Any, low: Any = None, high: Any = None) -> Any:
    if array.dtype.kind in "iu":  # a Python integer beyond the type's range is no limit
        low = None if type(low) is int and low <= np.iinfo(array.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(array.dtype).max else high
    array = array.copy("K") if low is None else np.maximum(array, low)
    return array if high is None else np.minimum(array, high)


def function(array: Any, called: Callable[..., Any], _: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if called is np.where and len(args) == 3:
        return apply(array, "where", args)
    name = f"{called.__module__}.{called.__name__}".removeprefix("numpy.")
    if not options:
        if name in ("shape", "ndim", "size") and len(args) == 1:
            return getattr(array, name)
        if name == "clip" and len(args) <= 3 and args[0] is array:
            return _clip(*args)
    return library.call(array, name, args, options)


def _parts(key: Any) -> tuple[Any, ...]:
    """An integer that NumPy would hold as a scalar, such as an `argmax`, selects a view as Python's integers do."""
    return tuple(
        int(part) if isinstance(part, Lazy) and part._scalar and part._term.dtype.kind in "iu" else part  # type: ignore[call-overload]
        for part in (key if isinstance(key, tuple) else (key,))
    )


def _is_basic(key: tuple[Any, ...]) -> bool:
    return all(
        part is None or part is ... or type(part) in (int, slice) or isinstance(part, np.integer) for part in key
    )


def _slice(array: Any, key: tuple[Any, ...]) -> Any:
    view = array._view(lambda data: data[key if ... in key else (*key, ...)])
    if all(type(part) is slice and _BOUNDS.issuperset(map(type, _hashable(part)[1])) for part in key) and view.shape:
        stored = array._term
        if not stored.slices or len(stored.slices) >= MOST_SLICES:
            stored.slices = {}
        stored.slices[_hashable(key[0]) if len(key) == 1 else tuple(map(_hashable, key))] = view._term
    return view


def _known_slice(array: Any, key: Any) -> Stored | None:
    """The view that these slices gave before. Making one takes as long as four operators."""
    stored = array._term
    if type(stored) is not Stored or not stored.slices or stored.spent:
        return None
    try:
        return stored.slices.get(tuple(map(_hashable, key)) if type(key) is tuple else _hashable(key))
    except TypeError:  # not all are slices, or a bound is an array
        return None


def _on_device(array: Any, value: Any, dtype: np.dtype | None = None) -> Any:
    return value if isinstance(value, Lazy) else type(array)(array._engine, transfers.put(array._engine, value, dtype))


def _indices(array: Any, key: tuple[Any, ...]) -> tuple[Any, ...]:
    """`key` with its lists and arrays on the device. CuPy wraps an index that is out of bounds, so check them here."""
    parts = [np.empty(0, int) if isinstance(part, list) and not part else part for part in key]
    parts = [_on_device(array, part) if isinstance(part, list | np.ndarray) else part for part in parts]
    if array.device == "gpu":
        masks = [part.ndim if isinstance(part, Lazy) and part.dtype == bool else None for part in parts]  # type: ignore[attr-defined]
        widths = [
            int(p is not None and p is not ...) if mask is None else mask for p, mask in zip(parts, masks, strict=True)
        ]
        axis = 0
        for part, mask, width in zip(parts, masks, widths, strict=True):
            if isinstance(part, type(array)) and mask is None and part.size and axis < array.ndim:
                extent = array.shape[axis]
                for index in part.min().item(), part.max().item():
                    if not -extent <= index < extent:
                        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}")
            axis += array.ndim - sum(widths) if part is ... else width
    return tuple(parts)


def get_item(array: Any, key: Any) -> Any:
    if view := _known_slice(array, key):
        return type(array)(array._engine, view)
    key = _parts(key)
    if not _is_basic(key):
        return library.call(array, "getitem", (array, _indices(array, key)), {}, operator.getitem)
    view = _slice(array, key)
    return view if view.shape or ... in key else view.copy()._as_scalar(True)  # one element is a value, as in NumPy


def set_item(array: Any, key: Any, value: Any) -> None:
    array._scalar = False  # written to as an array, it is one
    if key is ... and isinstance(value, Lazy):
        return assign(array, value, value._term)
    if isinstance(value, Lazy) and (view := _known_slice(array, key)):
        return assign(type(array)(array._engine, view), value, value._term)
    whole = key is ... or (type(key) is slice and key == slice(None) and array.shape)
    key = _parts(key)
    if not (whole or _is_basic(key)):
        mask = key[0] if len(key) == 1 and isinstance(key[0], type(array)) else None
        if mask is not None and (mask.dtype, mask.shape) == (BOOL, array.shape) and np.isscalar(value):
            return array._assign(np.where(mask, array.dtype.type(value), array))
        array._writable()
        value = _on_device(array, value, array.dtype)
        library.call(array, "setitem", (array, _indices(array, key), value.copy("K")), {}, operator.setitem)
        return
    target = array if whole else _slice(array, key)
    if not isinstance(value, Lazy):
        if hasattr(value, "__cuda_array_interface__") and not isinstance(value, np.ndarray):
            raise library.foreign(value)
        value = np.asanyarray(value, array.dtype)
        if value.shape == target.shape != () and type(value) is np.ndarray and target._stored().data.flags.forc:
            return array._engine.upload(value, target._writable())
        value = _on_device(array, value) if value.ndim else value[()]
    target._assign(value)
