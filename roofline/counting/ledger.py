"""The account of one observed call: its operations, and which elements of which arrays it read and wrote."""

import copy
import importlib
import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roofline.hardware.memory import Footprint, address, stored_bytes
from roofline.profile import Operation, Profile, Traffic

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
    profile: Profile = field(default_factory=Profile, repr=False)

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes if self.bytes else float("inf")


def on_gpu(array: Any) -> bool:
    return type(array).__module__.partition(".")[0] == "cupy"


def is_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) or (on_gpu(value) and type(value).__name__ == "ndarray")


def as_array(value: Any) -> Any:
    """A NumPy or CuPy array over the memory of any library's array, or None if `value` is no array."""
    if is_array(value):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if type(value).__module__.partition(".")[0] == "torch" and hasattr(value, "detach"):
        value = value.detach()
        value = value.view(sys.modules["torch"].int16) if str(value.dtype) == "torch.bfloat16" else value
        if value.device.type == "cpu":
            return value.numpy()
    if hasattr(type(value), "__cuda_array_interface__"):
        return importlib.import_module("cupy").asarray(value)
    return None


def span(array: Any) -> Any:
    """A flat view of all memory from the lowest element of a NumPy or CuPy array to its highest."""
    low, high, *_ = Footprint.of(array)
    lowest = array[(*(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides), ...)]
    tricks = importlib.import_module("cupy.lib.stride_tricks") if on_gpu(array) else np.lib.stride_tricks
    return tricks.as_strided(lowest, ((high - low) // array.itemsize if array.size else 0,), (array.itemsize,))


def owner(array: Any) -> Any:
    """The array whose memory `array` is a view of."""
    link = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if is_array(link) else array
    return array


class Ledger:
    """A counter of compiled code reports one call or launch like this:

        ledger.launch()
        ledger.protect(array)                   # before it runs, for each array that it may write
        ...                                     # run it once
        ledger.add(Operation("fma", "float32", 2 * n, lanes=8), name="saxpy", executed=True)
        ledger.execute(instructions, Traffic(loaded, stored))
        ledger.read(array, mask)                # then its reads, and last its writes; or both with `mark`
        ledger.write(array, mask)

    Arrays are NumPy's or CuPy's; `as_array` gives such a view of another library's. The ledger knows which came from
    outside the call, and works out overlaps, whole lines and unfused traffic. An array that `run` returns is entered
    as made and written whole. A framework's counter must `adopt` its inputs, or else report its own totals by `move`.
    """

    def __init__(self) -> None:
        self.flops: Counter[tuple[str, str]] = Counter()  # by function and precision
        self.unfused = self.steps = 0
        self.escaped = 0  # values that became Python floats, on which work goes unseen
        self.living: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # traced arrays
        self._lasting: dict[int, Any] = {}  # the owners of arrays from outside
        self._flags: dict[tuple[int, int], tuple[int, Any]] = {}  # by owner and item size: first address, flags
        self._seen: set[tuple[Any, ...]] = set()
        self._saved: list[tuple[Any, Any, Any]] = []
        self.device = "cpu"  # a counter sets it to "gpu" if it enters no GPU array
        self._operations: Counter[tuple[str, str, int | None, bool]] = Counter()
        self._launches, self._executed = 0, False
        self._instructions: float | None = None
        self._accessed: Traffic | None = None
        self._moved: list[Profile] = []
        self._protected: set[int] = set()

    def launch(self, count: int = 1) -> None:
        """An array operation, a call of a compiled function or the launch of a kernel."""
        self._launches += count

    def add(self, *operations: Operation, name: str | None = None, executed: bool = False) -> None:
        """`name` is their key in `Work.operations`, by default each one's own."""
        self._executed |= executed
        for one in operations:
            self.flops[name or one.name, one.dtype] += round(one.flops)
            self._operations[one.name, one.dtype, one.lanes, one.serial] += round(one.flops)

    def execute(self, instructions: float, accessed: Traffic) -> None:
        """What compiled code executed, and what its loads and stores moved."""
        self._executed, self._instructions = True, (self._instructions or 0) + instructions
        self._accessed = _sum([self._accessed or Traffic(), accessed])

    def move(self, traffic: Profile) -> None:
        """Add `compulsory`, `lines`, `footprint`, `unfused` and `temporaries` that are not entered as arrays."""
        self._moved.append(traffic)

    def protect(self, array: Any) -> None:
        """Save the values of `array` for `undo`, so that its writes may be entered after they have happened."""
        if id(owner(array)) in self._lasting and (on_gpu(array) or array.flags.writeable):
            self._protected.add(id(owner(array)))
            self._saved.append((array, ..., array.copy()))

    def mark(self, array: Any, first: int, unit: int, read: Any = None, written: Any = None) -> None:
        """Enter reads and writes of `array` by address: item i of a mask stands for `unit` bytes at `first + i * unit`.

        What lies outside the array is ignored. One range is a mask of one item: `mark(a, low, high - low, [True])`.
        """
        flat = span(array)
        items = (address(flat) - first + flat.itemsize * np.arange(flat.size)) // unit
        for enter, mask in (self.read, read), (self.write, written):
            if mask is not None:
                mask = np.asarray(_on_host(mask), bool)
                chosen = (items >= 0) & (items < mask.size) & mask[items.clip(0, mask.size - 1)]
                enter(flat, chosen)

    def adopt(self, array: Any) -> None:
        """`array` comes from outside the call."""
        self._lasting[id(owner(array))] = owner(array)

    def step(self) -> None:
        self.steps += 1
        if self.steps > MOST_OPERATIONS:
            raise Uncountable(f"a loop of more than {MOST_OPERATIONS:,} array operations")

    def read(self, array: Any, index: Any = ..., size: int | None = None) -> None:
        """`index` is any NumPy index, such as a mask. What the call has itself written is not read from outside."""
        self.unfused += _bytes(array, index) if size is None else size
        if (flags := self._fresh(array, index, READ)) is not None:
            index = _on_host(index)
            flags[index] |= flags[index] == 0

    def write(self, array: Any, index: Any = ..., size: int | None = None) -> None:
        """To be called before the write, which `undo` can then take back."""
        self.unfused += _bytes(array, index) if size is None else size
        if (flags := self._fresh(array, index, WRITTEN)) is not None and not np.all(flags[_on_host(index)] & WRITTEN):
            if id(owner(array)) not in self._protected and (on_gpu(array) or array.flags.writeable):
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
        read, written, touched = 0, scalars, scalars
        for (_, itemsize), (_, flags) in self._flags.items():
            touched += itemsize * int(np.count_nonzero(flags))
            read += itemsize * int(np.count_nonzero(flags & READ))
            written += itemsize * int(np.count_nonzero(flags & WRITTEN))
        own = Traffic(read, written)
        parts = [Profile(compulsory=own, lines=own, footprint=touched, unfused=Traffic(self.unfused)), *self._moved]
        profile = Profile(
            tuple(Operation(name, dtype, n, *how) for (name, dtype, *how), n in self._operations.items() if n),  # type: ignore[arg-type]
            self._executed,
            _sum(part.compulsory for part in parts),
            _sum(part.lines for part in parts),
            sum(part.footprint for part in parts),
            _sum(part.unfused for part in parts),
            sum(part.temporaries for part in parts),
            self._launches,
            self._instructions,
            self._accessed,
        )
        precisions = _totals((real, flops) for (_, real), flops in self.flops.items())
        operations = _totals((name, flops) for (name, _), flops in self.flops.items())
        sizes = map(round, (profile.compulsory.total, profile.footprint, profile.unfused.total))
        return Work(self.flops.total(), *sizes, next(iter(precisions), None), self.device, operations, profile)  # type: ignore[call-arg, arg-type]

    def _fresh(self, array: Any, index: Any, access: Any) -> Any:
        """The flags of `array`, in its shape; None for a temporary, and for a whole view that was met before."""
        if on_gpu(array):
            self.device = "gpu"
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


def _sum(parts: Iterable[Traffic]) -> Traffic:
    return Traffic(*map(sum, zip(*((part.read, part.written) for part in parts), strict=True)))


def _bytes(array: Any, index: Any) -> int:
    return stored_bytes(array) if index is ... else array[index].nbytes
