"""Copies between the host and a device."""

import contextlib
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roofline.device.engine import Engine, order_of
from roofline.device.lazy import Lazy
from roofline.device.rules import element_type
from roofline.device.storage import COLUMN_MAJOR, Stored, layout_of
from roofline.device.terms import Term
from roofline.hardware.gpu import gpu

LEAST_LOCKED, MOST_LOCKED = 1 << 18, 1 << 29  # bytes of one result, and of all that are alive
_locked: dict[int, int] = {}


def check_order(order: str, allowed: str = "CF") -> str:
    if order not in tuple(allowed):
        raise ValueError(f"order must be one of {', '.join(map(repr, allowed))}, not {order!r}")
    return order


def lies_in(data: Any, order: str) -> bool:
    """Whether a NumPy or CuPy array is contiguous in `order`."""
    return data.flags.f_contiguous if order == "F" else data.flags.c_contiguous


def put(engine: Engine, values: Any, dtype: DTypeLike | None = None, order: str = "K", offset: int = 0) -> Stored:
    if np.ma.is_masked(values):
        raise ValueError("device arrays have no mask; fill the masked values first")
    host = np.asarray(values, dtype)
    if check_order(order, "KCF") == "K":
        order = "F" if layout_of(host.dtype, host.shape, host.strides, False).order == COLUMN_MAJOR else "C"
    target = engine.allocate(host.shape, element_type(host.dtype), order, offset)
    engine.upload(host.astype(target.dtype, copy=False), target)
    return target


def _host_array(engine: Engine, shape: tuple[int, ...], dtype: np.dtype, order: Any) -> NDArray[Any]:
    """A GPU copies several times as fast into page-locked memory. That cannot be swapped, so it is rationed."""
    size = math.prod(shape) * dtype.itemsize
    if engine.kind == "gpu" and LEAST_LOCKED <= size <= MOST_LOCKED - sum(_locked.values()):
        with contextlib.suppress(engine.xp.cuda.runtime.CUDARuntimeError):
            host = gpu().staging(shape, dtype, order)
            _locked[id(host)] = size
            weakref.finalize(host, _locked.pop, id(host))
            return host
    return np.empty(shape, dtype, order)


def get(array: Lazy, out: NDArray[Any] | None) -> NDArray[Any]:
    engine = array._engine
    term = array._operand(engine)
    if out is None and engine.kind == "cpu" and type(term) is Term:
        return engine.compute(term)
    order, source = order_of(term), array._stored()
    if out is None:
        out = _host_array(engine, term.shape, term.dtype, order)
    elif not isinstance(out, np.ndarray) or (out.shape, out.dtype) != (term.shape, term.dtype):
        raise ValueError(f"out must be a NumPy array of {term.dtype} and shape {term.shape}")
    elif not (out.flags.forc and out.flags.writeable):
        raise ValueError("out must be contiguous and writable")
    order = order if lies_in(out, order) else "C" if order == "F" else "F"
    if engine.kind == "gpu" and not lies_in(source.data, order):
        source = engine.evaluate(source, order=order)
    engine.download(source, out)
    return out
