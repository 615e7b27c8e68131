"""Arrays at a chosen distance from an aligned address."""

import math
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def address(array: Any) -> int:
    """Where a NumPy or CuPy array starts."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def aligned_empty(
    shape: int | Sequence[int],
    dtype: DTypeLike = "float32",
    alignment: int = 4096,
    offset: int = 0,
    order: str = "C",
    xp: ModuleType = np,
) -> Any:
    """An uninitialised array that starts `offset` elements after a multiple of `alignment` bytes.

    `xp` is the module that allocates it: NumPy or CuPy.
    """
    kind = np.dtype(dtype)
    extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    if alignment < kind.itemsize or alignment & (alignment - 1):
        raise ValueError(f"alignment must be a power of two of at least {kind.itemsize} bytes, not {alignment}")
    if offset < 0 or any(extent < 0 for extent in extents):
        raise ValueError(f"shape and offset must not be negative, but are {extents} and {offset}")
    size, skip = math.prod(extents) * kind.itemsize, offset * kind.itemsize
    raw = xp.empty(size + skip + alignment, np.uint8)
    start = -address(raw) % alignment + skip
    return raw[start : start + size].view(kind).reshape(extents, order=order)
