"""Which bytes of the memory that outlives a call were read and written, so that overlapping views count once."""

import bisect
import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from roofline.counting.arrays import count_set, library_of, on_gpu, owner
from roofline.counting.lines import LINE, lines_in, pattern
from roofline.hardware.memory import address

READ, WRITTEN = 1, 2
TOUCHED = READ | WRITTEN
MOST_RANGES = 64
MOST_VIEWS = 100_000  # that are remembered, to skip them when they come again
MOST_OBJECTS = 256
CHUNK = 1 << 24


class Region:
    """A range of addresses. It keeps a list of the ranges used, until a stride or an index calls for flags.

    What the call has itself written is not read from outside, so a read marks only what has no mark yet.
    """

    def __init__(self, array: Any) -> None:
        start, shape = address(array), pattern(array.shape, array.strides, array.itemsize)
        self.low, self.high, self.xp = start + shape.low, start + shape.high, library_of(array)
        self.arrays = [array]  # that cover it, and keep it alive
        self.saved = 0  # bytes that were copied for undoing
        self.kept: list[tuple[int, int]] = []  # ranges of which there is a whole copy
        self.is_kept = False  # whether there is a copy of all of it
        self.unplaced: Counter[tuple[int, int, int]] = (
            Counter()
        )  # bytes used somewhere in a view: access, address, size
        self._ranges: list[tuple[int, int, int]] = []
        self._flags: Any = None  # one for each `_unit` bytes, from the start of the first line
        self._unit = LINE
        self._used = self.high, self.low
        self._written = False
        self._seen: set[tuple[Any, ...]] = set()
        self._met: dict[tuple[int, int], Any] = {}  # the latest of them, by identity, which is quicker
        self._views: dict[int, tuple[Any, Any]] = {}

    def enter(self, array: Any, access: int) -> bool:
        """All of a view. Returns whether it may be new."""
        if (id(array), access) in self._met:
            return False
        if len(self._met) > MOST_OBJECTS:
            self._met.clear()
        start, self._met[id(array), access] = address(array), array
        if (key := (start, array.shape, array.strides, array.itemsize, access)) in self._seen:
            return False
        if len(self._seen) > MOST_VIEWS:
            self._seen.clear()
        self._seen.add(key)
        low, high, run, axes, *_ = pattern(*key[1:4])
        if not axes and self._flags is None and len(self._ranges) < MOST_RANGES:
            self._ranges.append((start + low, start + high, access))
        else:
            self._prepare(start + low, start + high, run, *[stride for _, stride in axes])
            self._set(self._runs(start + low, run, axes), access)
        return True

    def enter_part(self, array: Any, index: Any, access: int) -> None:
        for flags in self._shaped(array):
            if getattr(index, "dtype", None) == np.bool_ and index.shape == array.shape and flags.flags.c_contiguous:
                flags |= index.view(np.uint8) * np.uint8(access) * (access == WRITTEN or flags == 0)
            elif access == WRITTEN:
                flags[index] |= np.uint8(WRITTEN)
            else:
                flags[index] = self.xp.maximum(flags[index], np.uint8(READ)) if self._written else READ
        self._written |= access == WRITTEN

    def enter_element(self, array: Any, index: Any, access: int) -> bool:
        """Returns whether it changed the flags, as the first write to an element does."""
        new = False
        for flags in known[1] if (known := self._views.get(id(array))) else self._shaped(array):
            if access > (old := flags.item(index)):
                flags[index], new = old | access, True
                self._written |= access == WRITTEN
        return new

    def absorb(self, other: "Region") -> None:
        """Take over an overlapping region, before anything is entered here."""
        self._ranges += other._ranges
        self.unplaced += other.unplaced
        self.arrays += other.arrays
        if other._flags is not None:
            self._prepare(*other._used, other._unit)
            other._prepare(*other._used, self._unit)
            low, high = other._used
            mine = self._runs(low, high - low, ())
            mine |= other._runs(low, high - low, ())
            self._written |= other._written

    def totals(self) -> dict[int, tuple[int, int]]:
        """For what was read, written and touched: its bytes, and those of its lines."""
        found = {access: self._total(access) for access in (READ, WRITTEN, TOUCHED)}
        for access, (size, lines) in found.items():
            views: dict[tuple[int, int], int] = {}
            for (kind, start, most), used in self.unplaced.items():
                if kind & access:
                    views[start, most] = max(used, views.get((start, most), 0))
            if views:  # they may be the bytes that are marked already
                room = min(sum(most for _, most in views), self.high - self.low)
                size = max(size, min(size + sum(views.values()), room))
                found[access] = size, max(size, lines)
        return found

    def _total(self, access: int) -> tuple[int, int]:
        size = lines = 0
        if self._flags is not None:
            low, high = self._used[0] // LINE * LINE, -(-self._used[1] // LINE) * LINE
            used = self._runs(low, max(0, high - low), ())
            for start in range(0, used.size, CHUNK):
                flags = used[start : start + CHUNK] & np.uint8(access)
                size += self._unit * count_set(flags)
                lines += lines_in(flags, LINE // self._unit)
            return size, LINE * lines
        done = 0
        for low, high in itertools.pairwise(sorted({edge for *edges, _ in self._ranges for edge in edges})):
            accesses = [kind for start, stop, kind in self._ranges if start <= low and high <= stop]
            if accesses and access & (accesses[0] | max(accesses)):
                size += high - low
                lines += (end := -(-high // LINE)) - max(low // LINE, done)
                done = end
        return size, LINE * lines

    def _prepare(self, low: int, high: int, *steps: int) -> None:
        """Make flags that are fine enough for an access from `low` to `high`."""
        if self._flags is None:
            ranges, self._ranges = self._ranges, []
            self._unit = math.gcd(LINE, low, high, *steps, *[edge for *edges, _ in ranges for edge in edges])
            self._flags = self.xp.zeros((-(-self.high // LINE) - self.low // LINE) * LINE // self._unit, np.uint8)
            for start, stop, access in ranges:
                self._prepare(start, stop)
                self._set(self._runs(start, stop - start, ()), access)
        if (unit := math.gcd(self._unit, low, high, *steps)) < self._unit:
            finer = self.xp.empty((self._flags.size, self._unit // unit), np.uint8)
            finer[...] = self._flags[:, None]
            self._flags, self._unit = finer.reshape(-1), unit
            self._views.clear()
        if low < self._used[0] or high > self._used[1]:
            self._used = min(low, self._used[0]), max(high, self._used[1])

    def _set(self, flags: Any, access: int) -> None:
        if access == WRITTEN:
            flags |= np.uint8(WRITTEN)
            self._written = True
        elif self._written:
            self.xp.maximum(flags, np.uint8(READ), out=flags)
        else:
            flags[...] = READ

    def _runs(self, start: int, run: int, axes: tuple[tuple[int, int], ...]) -> Any:
        if not axes:
            first = (start - self.low // LINE * LINE) // self._unit
            return self._flags[first : first + run // self._unit]
        shape, strides = zip(*axes, (run // self._unit, self._unit), strict=True)
        return self._strided(start, shape, strides)

    def _shaped(self, array: Any) -> list[Any]:
        """Flags in the shape of `array`: several sets, if its elements are wider than a unit."""
        if id(array) not in self._views:
            start, (low, high, *_) = address(array), pattern(array.shape, array.strides, array.itemsize)
            strides = [stride * (extent > 1) for extent, stride in zip(array.shape, array.strides, strict=True)]
            self._prepare(start + low, start + high, array.itemsize, *strides)
            if len(self._views) > MOST_OBJECTS:
                self._views.clear()
            parts = range(start, start + array.itemsize, self._unit)
            self._views[id(array)] = array, [self._strided(part, array.shape, strides) for part in parts]
        return self._views[id(array)][1]

    def _strided(self, start: int, shape: Any, strides: Any) -> Any:
        first, steps = (start - self.low // LINE * LINE) // self._unit, [stride // self._unit for stride in strides]
        if self.xp is np:
            return np.ndarray(shape, np.uint8, self._flags, first, steps)
        return self.xp.ndarray(shape, np.uint8, self._flags.data + first, tuple(steps))


class Regions:
    """The memory that outlives a call, found by address."""

    def __init__(self) -> None:
        self._sorted: dict[bool, list[Region]] = {False: [], True: []}  # on the host, and on the GPU
        self._owners: dict[int, tuple[Any, Region]] = {}

    def __iter__(self) -> Iterator[Region]:
        return itertools.chain(*self._sorted.values())

    def find(self, array: Any) -> Region | None:
        """None for a temporary."""
        if known := self._owners.get(id(array if (base := array.base) is None else base)):
            return known[1]
        base = owner(array)
        if known := self._owners.get(id(base)):
            return known[1]
        if (type(base) is np.ndarray and base.base is None) or not array.size:
            return None  # it owns its memory, and was not added
        regions, start = self._sorted[on_gpu(array)], address(array)
        at = bisect.bisect_right(regions, start, key=operator.attrgetter("low")) - 1
        if at < 0 or start >= regions[at].high:
            return None
        low, high, *_ = pattern(array.shape, array.strides, array.itemsize)
        return regions[at] if regions[at].low <= start + low and start + high <= regions[at].high else self.add(array)

    def add(self, array: Any) -> Region | None:
        if id(base := owner(array)) in self._owners or not array.size:
            return self.find(array)
        new, regions = Region(base if on_gpu(base) else np.asarray(base)), self._sorted[on_gpu(array)]
        first = bisect.bisect_right(regions, new.low, key=operator.attrgetter("high"))
        met = regions[first : bisect.bisect_left(regions, new.high, key=operator.attrgetter("low"))]
        if met and met[0].low <= new.low and new.high <= met[0].high:
            met[0].arrays += new.arrays
            new = met[0]
        else:
            new.low, new.high = min(one.low for one in (new, *met)), max(one.high for one in (new, *met))
            for region in sorted(met, key=lambda one: one._flags is not None):
                new.absorb(region)
            regions[first : first + len(met)] = [new]
            if met:
                self._owners = {key: (one, new if old in met else old) for key, (one, old) in self._owners.items()}
        self._owners[id(base)] = base, new
        return new
