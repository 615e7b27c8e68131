"""Values that lie in device memory, which NumPy or CuPy owns."""

import functools
import math
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from roofline.hardware.memory import Footprint, address, distinct_bytes

ROW_MAJOR, COLUMN_MAJOR = 1, 2  # bits; an array with at most one long axis has neither
PACK = 16  # bytes of a GPU thread's widest load


class Layout:
    """How an array's elements lie around its first. Equal layouts are one object, so that they hash quickly."""

    def __init__(self, dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...], packed: bool) -> None:
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.packed = packed  # starts at a multiple of PACK bytes
        self.size = math.prod(shape)
        self.footprint = Footprint.of(self)
        self.low, self.high, self.bytes, axes = self.footprint
        self.repeats = self.bytes < self.size * dtype.itemsize
        self.order = 0 if len(axes) < 2 else COLUMN_MAJOR if abs(axes[0][1]) < abs(axes[-1][1]) else ROW_MAJOR


layout_of = functools.lru_cache(4096)(Layout)


class Memory:
    """One allocation, and the views of it. While it has `loans`, another library may change it at any time."""

    __slots__ = ("loans", "views")

    def __init__(self) -> None:
        self.views: weakref.WeakSet[Stored] = weakref.WeakSet()
        self.loans: set[object] = set()


class Stored:
    """A view of memory, as a leaf of an expression. Once `spent`, it has been freed and holds no data."""

    __slots__ = ("__weakref__", "address", "data", "dtype", "key", "memories", "memory", "order", "shape", "spent")
    args = ()
    nodes = 0

    def __init__(self, data: Any, memory: Memory) -> None:
        self.data, self.memory, self.memories = data, memory, frozenset((memory,))
        self.dtype: np.dtype = data.dtype
        self.shape: tuple[int, ...] = data.shape
        self.address = address(data)
        self.key = layout_of(self.dtype, self.shape, data.strides, self.address % PACK == 0)
        self.order = self.key.order
        self.spent = False
        memory.views.add(self)

    @classmethod
    def blank(cls, shape: tuple[int, ...], dtype: np.dtype) -> "Stored":
        """What is left of an array that was freed before it had memory."""
        stored = cls(np.broadcast_to(dtype.type(), shape), Memory())
        stored.release()
        return stored

    def release(self) -> None:
        self.data, self.spent = None, True

    def coincides(self, other: "Stored") -> bool:
        return self.address == other.address and self.key is other.key

    def holds(self, place: int) -> bool:
        return self.key.low <= place - self.address < self.key.high

    def overlaps(self, other: "Stored") -> bool:
        """Whether the two may have bytes in common."""
        distance = other.address - self.address
        return other.key.low + distance < self.key.high and self.key.low < other.key.high + distance


def bytes_under(views: Iterable[Stored]) -> int:
    return distinct_bytes((view.memory, view.address, view.key.footprint) for view in views)
