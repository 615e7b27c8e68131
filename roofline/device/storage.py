"""Values that lie in device memory, which NumPy or CuPy owns."""

import ctypes
import functools
import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.device import bytecode
from roofline.hardware.memory import Footprint, address, distinct_bytes

ROW_MAJOR, COLUMN_MAJOR = 1, 2  # bits; an array with at most one long axis has neither
PACK = 16  # bytes of a GPU thread's widest load
_word_at, _HEAD = ctypes.c_size_t.from_address, object.__basicsize__


def host_address(array: NDArray[Any]) -> int:
    """`PyArray_DATA` of NumPy's C API: the word after the object's head. `array.ctypes` takes ten times as long."""
    return _word_at(id(array) + _HEAD).value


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


class Views:
    """A weak set, which is added to several times as fast as `weakref.WeakSet`."""

    __slots__ = ("_references",)

    def __init__(self) -> None:
        self._references: set[weakref.ref[Stored]] = set()

    def add(self, view: "Stored") -> None:
        self._references.add(weakref.ref(view, self._references.discard))

    def __len__(self) -> int:
        return len(self._references)

    def __iter__(self) -> Iterator["Stored"]:
        return (view for reference in self._references.copy() if (view := reference()))


class Memory:
    """One allocation, and the views of it. While it has `loans`, another library may change it at any time."""

    __slots__ = ("loans", "views")

    def __init__(self) -> None:
        self.views = Views()
        self.loans: set[object] = set()

    def lend(self, token: object) -> None:
        self.loans.add(token)
        for view in self.views:
            view.form = view.form.guarded

    def take_back(self, token: object) -> None:
        self.loans.discard(token)
        for view in self.views:
            if not (self.loans or view.spent):
                view.form = form_of(view.form.engine, view.dtype, view.shape, view.order)


class Form:
    """The device, type, shape and order of a value. Equal forms are one object, so one comparison checks them all.

    A value that is spent or lent has the `guarded` twin, for which there are no `loops`, and so no short ways.
    """

    __slots__ = ("dtype", "engine", "guarded", "loops", "order", "shape", "small")

    def __init__(self, engine: Any, dtype: np.dtype, shape: tuple[int, ...], order: int, guarded: bool = False) -> None:
        self.engine, self.dtype, self.shape, self.order = engine, dtype, shape, order
        self.small = math.prod(shape) * dtype.itemsize <= bytecode.SMALL
        self.loops: dict[str, Any] = {}
        self.guarded: Form = self if guarded else Form(engine, dtype, shape, order, True)


form_of = functools.lru_cache(4096)(Form)


class Stored:
    """A view of memory, as a leaf of an expression. Once `spent`, it has been freed and holds no data."""

    __slots__ = (
        *("__weakref__", "address", "code", "data", "dtype", "form", "key", "memories", "memory", "nodes", "order"),
        *("read_only", "shape", "slices", "spent"),
    )
    args = ()

    def __init__(self, engine: Any, data: Any, memory: Memory) -> None:
        self.data, self.memory, self.memories = data, memory, frozenset((memory,))
        self.nodes, self.spent, self.code = 0, False, b""
        self.slices: dict[Any, Stored] | None = None  # views of it that were asked for lately
        on_host = type(data) is np.ndarray
        self.address = start = host_address(data) if on_host else address(data)
        self.key = key = layout_of(data.dtype, data.shape, data.strides, start % PACK == 0)
        self.dtype, self.shape, self.order = key.dtype, key.shape, key.order
        form = form_of(engine, key.dtype, key.shape, key.order)
        self.form = form.guarded if memory.loans else form
        self.read_only = key.size > 0 and (key.repeats or (on_host and not data.flags.writeable))
        if on_host and not key.repeats:
            self.code = bytecode.operand(key, start, key.shape, key.order == COLUMN_MAJOR)
        memory.views.add(self)

    @classmethod
    def blank(cls, shape: tuple[int, ...], dtype: np.dtype) -> "Stored":
        """What is left of an array that was freed before it had memory."""
        stored = cls(None, np.broadcast_to(dtype.type(), shape), Memory())
        stored.release()
        return stored

    def release(self) -> None:
        self.data, self.spent, self.form = None, True, self.form.guarded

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
