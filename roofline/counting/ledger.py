"""The account of one observed call: its operations, and which elements of which arrays it read and wrote."""

import copy
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roofline.hardware.memory import Footprint, address, stored_bytes

READ, WRITTEN = np.uint8(1), np.uint8(2)
MOST_OPERATIONS = 50_000
FEW = 64  # Python numbers that may go uncounted, such as coefficients
refusals: ContextVar[list["Uncountable"]] = ContextVar("refusals")  # of the current count; a kernel may catch them


class Uncountable(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"cannot count {what}; give flops= and bytes= to measure()")
        refusals.get([]).append(self)


@dataclass(frozen=True)
class Work:
    flops: int
    bytes: int  # compulsory traffic
    working_set: int  # distinct bytes of inputs and outputs
    unfused_bytes: int  # the traffic if each operation goes through memory on its own, as NumPy's and CuPy's do
    dtype: str | None  # the precision of most of the flops
    device: str
    operations: Mapping[str, int] = field(default_factory=dict)  # flops by function

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes if self.bytes else float("inf")


def on_gpu(array: Any) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"


def is_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) or (on_gpu(value) and type(value).__name__ == "ndarray")


def owner(array: Any) -> Any:
    """The array whose memory `array` is a view of."""
    link = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if is_array(link) else array
    return array


class Ledger:
    """Keeps a byte of flags for each element of every array that outlives the call, so that overlaps count once."""

    def __init__(self) -> None:
        self.flops: Counter[tuple[str, str]] = Counter()  # by function and precision
        self.unfused = self.steps = 0
        self.escaped = 0  # values that became Python floats, on which work goes unseen
        self.living: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # traced arrays
        self._lasting: dict[int, Any] = {}  # the owners of arrays from outside
        self._flags: dict[tuple[int, int], tuple[int, Any]] = {}  # by owner and item size: first address, flags
        self._seen: set[tuple[Any, ...]] = set()
        self._saved: list[tuple[Any, Any, Any]] = []
        self._device = "cpu"

    def adopt(self, array: Any) -> None:
        """`array` comes from outside the call."""
        self._lasting[id(owner(array))] = owner(array)

    def step(self) -> None:
        self.steps += 1
        if self.steps > MOST_OPERATIONS:
            raise Uncountable(f"a loop of more than {MOST_OPERATIONS:,} array operations")

    def read(self, array: Any, index: Any = ..., size: int | None = None) -> None:
        """An element that the call has itself written is not read from outside."""
        self.unfused += stored_bytes(array) if size is None else size
        if (flags := self._fresh(array, index, READ)) is not None:
            index = _on_host(index)
            flags[index] |= flags[index] == 0

    def write(self, array: Any, index: Any = ..., size: int | None = None) -> None:
        """To be called before the write, which `undo` can then take back."""
        self.unfused += stored_bytes(array) if size is None else size
        if (flags := self._fresh(array, index, WRITTEN)) is not None and not np.all(flags[_on_host(index)] & WRITTEN):
            if on_gpu(array) or array.flags.writeable:
                self._saved.append((array, copy.deepcopy(index), array[index].copy()))
            flags[_on_host(index)] |= WRITTEN

    def undo(self) -> None:
        while self._saved:
            array, index, values = self._saved.pop()
            array[index] = values

    def close(self, _result: Any) -> Work:
        """Arrays made by the call and still alive, in its result or elsewhere, are its outputs."""
        if self.escaped > FEW + self.flops.total() / 100:
            raise Uncountable("work on elements that become Python numbers, as in float() and the math module")
        made = [traced.value for traced in self.living.values() if id(owner(traced.value)) not in self._lasting]
        scalars = sum(value.itemsize for value in made if not is_array(value))
        for array in filter(is_array, made):
            self.adopt(array)
            if (flags := self._fresh(array, ..., WRITTEN)) is not None:
                flags[...] = WRITTEN
        moved = touched = scalars
        for (_, itemsize), (_, flags) in self._flags.items():
            used = int(np.count_nonzero(flags))
            touched += itemsize * used
            moved += itemsize * (used + int(np.count_nonzero(flags == READ | WRITTEN)))
        precisions = _totals((real, flops) for (_, real), flops in self.flops.items())
        operations = _totals((name, flops) for (name, _), flops in self.flops.items())
        return Work(
            self.flops.total(), moved, touched, self.unfused, next(iter(precisions), None), self._device, operations
        )

    def _fresh(self, array: Any, index: Any, access: Any) -> Any:
        """The flags of `array`, in its shape; None for a temporary, and for a whole view that was met before."""
        if on_gpu(array):
            self._device = "gpu"
        base, size = owner(array), array.itemsize
        if id(base) not in self._lasting or not array.size:
            return None
        if index is ...:
            if (view := (address(array), array.shape, array.strides, size, access)) in self._seen:
                return None
            self._seen.add(view)
        if any(stride % size for stride in array.strides):
            raise Uncountable("a field of a packed structured array")
        if (id(base), size) not in self._flags:
            low, high, *_ = Footprint.of(base)
            self._flags[id(base), size] = address(base) + low, np.zeros((high - low) // size, np.uint8)
        first, flags = self._flags[id(base), size]
        return np.ndarray(
            array.shape, np.uint8, flags, (address(array) - first) // size, [s // size for s in array.strides]
        )


def _totals(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for key, flops in pairs:
        totals[key] += flops
    return dict((+totals).most_common())


def _on_host(index: Any) -> Any:
    return tuple(map(_on_host, index)) if isinstance(index, tuple) else index.get() if on_gpu(index) else index
