"""Where arrays lie in memory: their addresses, the bytes that they cover, and aligned allocation."""

import math
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike


def address(array: Any) -> int:
    """Where a NumPy or CuPy array starts."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


class Footprint(NamedTuple):
    """The memory under a strided array, from the address of its first element."""

    low: int  # the first byte
    high: int  # past the last byte
    bytes: int  # not counting the repeats of a broadcast
    axes: tuple[tuple[int, int], ...]  # the extent and stride of each axis along which the address changes

    @classmethod
    def of(cls, array: Any) -> "Footprint":
        """For anything with a `shape`, `strides` and a `dtype`."""
        pairs, itemsize = zip(array.shape, array.strides, strict=True), array.dtype.itemsize
        axes = tuple((extent, stride) for extent, stride in pairs if extent > 1 and stride)
        reach = [(extent - 1) * stride for extent, stride in axes]
        size = math.prod(extent for extent, _ in axes) * itemsize if all(array.shape) else 0
        return cls(sum(min(0, step) for step in reach), sum(max(0, step) for step in reach) + itemsize, size, axes)


def distinct_bytes(views: Iterable[tuple[Hashable, int, Footprint]]) -> int:
    """Bytes under views, each given by its allocation, address and footprint.

    Views of one allocation count no more than the range that they span together.
    """
    groups = defaultdict(set)
    for allocation, start, footprint in views:
        groups[allocation].add((start, footprint))
    total = 0
    for group in groups.values():
        span = max(start + one.high for start, one in group) - min(start + one.low for start, one in group)
        total += min(span, sum(one.bytes for _, one in group))
    return total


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
