"""Where NumPy's functions and indices go: into a term, to a view, or to the library."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from roofline.device import library, transfers
from roofline.device.engine import fuses, order_of
from roofline.device.lazy import Lazy, warn_of_loss
from roofline.device.pointwise import apply
from roofline.device.rules import BOOL, conversion, element_type


def ufunc(array: Any, function: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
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
    name = f"{called.__module__}.{called.__name__}".removeprefix("numpy.")
    if not options:
        if name in ("shape", "ndim", "size") and len(args) == 1:
            return getattr(array, name)
        if name == "where" and len(args) == 3:
            return apply(array, name, args)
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
    return array._view(lambda data: data[key if ... in key else (*key, ...)])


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
    key = _parts(key)
    if not _is_basic(key):
        return library.call(array, "getitem", (array, _indices(array, key)), {}, operator.getitem)
    view = _slice(array, key)
    return view if view.shape or ... in key else view.copy()._as_scalar(True)  # one element is a value, as in NumPy


def set_item(array: Any, key: Any, value: Any) -> None:
    array._scalar = False  # written to as an array, it is one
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
