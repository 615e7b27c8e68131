"""The account of one observed call: its operations, and which elements of which arrays it read and wrote."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roofline.counting.arrays import (
    as_array,
    await_gpu,
    count_set,
    is_array,
    is_writable,
    library_of,
    on_gpu,
    on_host,
    owner,
    span,
)
from roofline.counting.lines import LEAST_GATHER, LINE, crossed_lines, gathered_lines, masked_lines, pattern
from roofline.counting.refusal import Uncountable
from roofline.counting.regions import READ, TOUCHED, WRITTEN, Region, Regions
from roofline.counting.temporaries import LEAST, Temporaries
from roofline.hardware.memory import address
from roofline.profile import Operation, Profile, Traffic

__all__ = ["Ledger", "Uncountable", "Work", "as_array", "is_array", "on_gpu", "owner", "span"]

ENTRY = 200  # about the bytes that a saved part takes besides its values
MOST_KEPT = 64  # ranges of a region that are saved one by one

STREAMS = 32  # that a prefetcher follows at once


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

    def __init__(self, saves: bool = True) -> None:
        self._saves = saves  # whether `undo` covers the values of arrays
        self.flops: Counter[tuple[str, str]] = Counter()  # by function and precision
        self.device = "cpu"  # a counter sets it to "gpu" if it enters no GPU array
        self._operations: Counter[tuple[str, str, int | None, bool]] = Counter()
        self._launches, self._executed = 0, False
        self._instructions: float | None = None
        self._accessed: Traffic | None = None
        self._moved: list[Profile] = []
        self._regions, self._temporaries = Regions(), Temporaries()
        self._unfused_bytes = 0
        self._scattered, self._streaming = 0.0, False
        self._uncoalesced = 0.0
        self._unfused = {READ: 0, WRITTEN: 0}  # in whole lines
        self._elements = {READ: 0, WRITTEN: 0}  # the bytes of single elements, which are part of both
        self._revisits: defaultdict[float, dict[int, float]] = defaultdict(lambda: {READ: 0, WRITTEN: 0})
        self._restorers: dict[int, Callable[[], None]] = {}
        self._saved: list[tuple[Any, Any, Any]] = []

    def launch(self, count: int = 1) -> None:
        """An array operation, a call of a compiled function or the launch of a kernel."""
        self._launches += count
        self._temporaries.time += 1

    def add(self, *operations: Operation, name: str | None = None, executed: bool = False) -> None:
        """`name` is their key in `Work.operations`, by default each one's own."""
        self._executed |= executed
        for one in operations:
            self.flops[name or one.name, one.dtype] += round(one.flops)
            self._operations[one.name, one.dtype, one.lanes, one.serial] += round(one.flops)

    def execute(self, instructions: float, accessed: Traffic, streaming: bool = False, uncoalesced: float = 0) -> None:
        """What compiled code executed, and what its loads and stores moved."""
        self._executed, self._instructions = True, (self._instructions or 0) + instructions
        self._streaming |= streaming
        self._accessed = _sum([self._accessed or Traffic(), accessed])
        self._uncoalesced += uncoalesced

    def move(self, traffic: Profile) -> None:
        """Add `compulsory`, `lines`, `footprint`, `unfused`, `temporaries` and returns that no array stands for."""
        self._moved.append(traffic)

    def adopt(self, array: Any) -> None:
        """`array` comes from outside the call, or outlives it. So does all memory of which it is a view."""
        self._regions.add(array)

    def lasts(self, array: Any) -> bool:
        return self._regions.find(array) is not None

    def made(self, array: Any, written: bool = True, operands: Iterable[Any] = ()) -> None:
        """A new array: a temporary, unless it outlives the call. An operator made it from `operands`."""
        if array.nbytes >= LEAST:
            self._temporaries.add(array, operands)
        if written:
            self._stream(array, WRITTEN)

    def read(self, array: Any, index: Any = ...) -> None:
        """`index` is any NumPy index, such as a mask. What the call has itself written is not read from outside."""
        if index is not ...:
            return self._part(array, index, READ)
        if self._stream(array, READ) and (region := self._regions.find(array)):
            region.enter(array, READ)

    def write(self, array: Any, index: Any = ...) -> None:
        """To be called before the write, which `undo` can then take back, or else after `protect`."""
        if index is not ...:
            return self._part(array, index, WRITTEN)
        size = self._stream(array, WRITTEN)
        if size and (region := self._regions.find(array)) and region.enter(array, WRITTEN):
            self._save(region, array, ..., size)

    def follow(self, sources: Iterable[Any], target: Any) -> None:
        """NumPy reads `sources`, which are already entered, in the order in which `target` lies in memory."""
        for source in sources if isinstance(target, np.ndarray) and target.ndim > 1 else ():
            if crossed := crossed_lines(source, target):
                (distance, visits), first = crossed, pattern(source.shape, source.strides, source.itemsize).lines
                self._revisits[distance][READ] += max(visits - first, 0)
                self._scattered += first * (distance > STREAMS * LINE)

    def element(self, array: Any, index: Any, access: int) -> None:
        """Read or write one element of a NumPy array."""
        self._elements[access] += array.itemsize
        region = self._regions.find(array)
        if region and region.enter_element(array, index, access) and access == WRITTEN and not region.is_kept:
            self._save(region, array, index, array.itemsize)

    def somewhere(self, array: Any, size: int, access: int) -> None:
        """`size` bytes of `array` were read or written, but which is not known. Written ones need `protect`."""
        self._unfused_bytes += size
        self._unfused[access] += size
        if region := self._regions.find(array):
            region.unplaced[access, address(array), array.nbytes] += size

    def mark(self, array: Any, first: int, unit: int, read: Any = None, written: Any = None) -> None:
        """Enter reads and writes of `array` by address: item i of a mask stands for `unit` bytes at `first + i * unit`.

        What lies outside the array is ignored. One range is a mask of one item: `mark(a, low, high - low, [True])`.
        """
        flat, xp = span(array), library_of(array)
        size, skip = flat.itemsize, address(flat) - first
        for enter, mask in (self.read, read), (self.write, written):
            if mask is None:
                continue
            mask = xp.asarray(mask if xp is not np else on_host(mask)).astype(bool, copy=False).reshape(-1)
            start, stop = max(0, -(skip // size)), min(flat.size, -((skip - mask.size * unit) // size))
            if stop <= start or not (chosen := count_set(mask)):
                continue
            if chosen == mask.size:
                enter(flat[start:stop])
            elif unit % size or skip % size:
                enter(flat[start:stop], mask[(skip + size * xp.arange(start, stop)) // unit])
            else:
                each = xp.broadcast_to(mask[:, None], (mask.size, unit // size)).reshape(-1)
                enter(flat[start:stop], each[start + skip // size : stop + skip // size])

    def protect(self, array: Any) -> None:
        """Save the values of `array` for `undo`, so that its writes may be entered after they have happened."""
        if array.size and (region := self._regions.find(array)) and is_writable(array):
            self._save(region, flat := span(array), ..., flat.nbytes)

    def on_undo(self, value: Any, save: Callable[[], Callable[[], None]]) -> None:
        """For an object that is no array. `save` is called the first time, and returns what restores it."""
        if id(value) not in self._restorers:
            self._restorers[id(value)] = save()

    def undo(self) -> None:
        await_gpu(array for array, _, _ in self._saved)
        while self._restorers:
            self._restorers.popitem()[1]()
        while self._saved:
            array, index, values = self._saved[-1]
            array[index] = values
            self._saved.pop()

    def close(self, outputs: Sequence[Any] = ()) -> Work:
        """`outputs` are the arrays and scalars that are still alive. Those that the call made count as written."""
        await_gpu(region.arrays[0] for region in self._regions)
        scalars = sum(value.itemsize for value in outputs if isinstance(value, np.generic))
        made = [value for value in outputs if is_array(value) and value.size and not self.lasts(value)]
        temporaries = self._temporaries.peak(made)
        for array in made:
            if region := self._regions.add(array):
                region.enter(array, WRITTEN)
        totals = [region.totals() for region in self._regions]
        size, lines = (
            {
                access: scalars * (access != READ) + sum(one[access][at] for one in totals)
                for access in (READ, WRITTEN, TOUCHED)
            }
            for at in (0, 1)
        )
        own = Profile(
            compulsory=_traffic(size),
            lines=_traffic(lines),
            footprint=lines[TOUCHED],
            unfused=_traffic(
                {access: max(n + self._elements[access], lines[access]) for access, n in self._unfused.items()}
            ),
            temporaries=temporaries,
            revisits=tuple((distance, _traffic(visits)) for distance, visits in sorted(self._revisits.items())),
        )
        parts = [own, *self._moved]
        profile = Profile(
            operations=tuple(
                Operation(name, dtype, flops, lanes, serial)
                for (name, dtype, lanes, serial), flops in self._operations.most_common()
                if flops
            ),
            executed=self._executed,
            compulsory=_sum(part.compulsory for part in parts),
            lines=_sum(part.lines for part in parts),
            footprint=sum(part.footprint for part in parts),
            unfused=_sum(part.unfused for part in parts),
            temporaries=max(part.temporaries for part in parts),
            launches=self._launches,
            instructions=self._instructions,
            accessed=self._accessed,
            scattered=self._scattered + sum(part.scattered for part in self._moved),
            streaming=self._streaming,
            uncoalesced=self._uncoalesced,
            revisits=_by_distance(visits for part in parts for visits in part.revisits),
            repeats=_by_distance(visits for part in parts for visits in part.repeats),
        )
        return Work(
            flops=self.flops.total(),
            bytes=round(profile.compulsory.total),
            working_set=round(size[TOUCHED] + sum(part.footprint for part in self._moved)),
            unfused_bytes=round(
                self._unfused_bytes + sum(self._elements.values()) + sum(part.unfused.total for part in self._moved)
            ),
            dtype=next(iter(_totals((dtype, flops) for (_, dtype), flops in self.flops.items())), None),
            device=self.device,
            operations=_totals((name, flops) for (name, _), flops in self.flops.items()),
            profile=profile,
        )

    def _stream(self, array: Any, access: int) -> int:
        """Enter the unfused traffic of a whole view, and return its bytes."""
        if on_gpu(array):
            self.device = "gpu"
        if not array.size:
            return 0
        shape = pattern(array.shape, array.strides, array.itemsize)
        self._unfused_bytes += shape.stored
        self._unfused[access] += shape.lines
        return shape.stored

    def _part(self, array: Any, index: Any, access: int) -> None:
        xp = library_of(array)
        if type(index) is type(array) and index.size < LEAST_GATHER and index.dtype.kind in "iu" and array.ndim == 1:
            size = index.size * array.itemsize  # the short way, for the commonest gather
            lines = min(pattern(array.shape, array.strides, array.itemsize).lines, max(size, LINE * index.size))
            return self._enter_part(array, index, access, size, lines)
        index = tuple(_index_part(part, xp) for part in (index if isinstance(index, tuple) else (index,)))
        if not any(map(is_array, index)):
            view = array[index if any(part is ... for part in index) else (*index, ...)]
            return self.read(view) if access == READ else self.write(view)
        if len(index) == 1 and index[0].dtype == bool:
            index = index[0]
            size = count_set(index) * array.nbytes // max(index.size, 1)
            lines = masked_lines(array, index, size) if size else 0
        else:
            size = xp.broadcast_to(xp.zeros((), np.uint8), array.shape)[index].size * array.itemsize
            lines, returns, scattered = gathered_lines(array, index, size)
            self._scattered += scattered
            for distance, visits in returns.items():
                self._revisits[max(LINE, distance)][access] += visits
        self._enter_part(array, index, access, size, lines)

    def _enter_part(self, array: Any, index: Any, access: int, size: int, lines: int) -> None:
        if on_gpu(array):
            self.device = "gpu"
        self._unfused_bytes += size
        self._unfused[access] += lines
        if size and (region := self._regions.find(array)):
            if access == WRITTEN:
                self._save(region, array, index, size)
            region.enter_part(array, index, access)

    def _save(self, region: Region, array: Any, index: Any, size: int) -> None:
        """Copy what is about to be written. Once the parts outweigh the region, copy that and nothing more."""
        if region.is_kept or not (self._saves and is_writable(array)):
            return
        if region.kept or index is ...:
            start, shape = address(array), pattern(array.shape, array.strides, array.itemsize)
            low, high = start + shape.low, start + shape.high
            if any(before <= low and high <= after for before, after in region.kept):
                return
        if region.saved + size > region.high - region.low or len(region.kept) > MOST_KEPT:
            self._saved += [(flat, ..., flat.copy()) for flat in map(span, filter(is_writable, region.arrays))]
            if all(map(is_writable, region.arrays)):
                region.is_kept = True
                return
            region.saved, region.kept = 0, []
        region.saved += size + ENTRY
        self._saved.append((array, _copied(index), array[index].copy()))
        if index is ... and size == high - low and 2 * MOST_KEPT * size > region.high - region.low:
            region.kept.append((low, high))


def _copied(index: Any) -> Any:
    """An index that the kernel cannot change."""
    if type(index) is tuple:
        return tuple([part.copy() if is_array(part) else part for part in index])
    return index.copy() if is_array(index) else index


def _index_part(part: Any, xp: Any) -> Any:
    """A part of an index, with a list as an array, and an array in the memory of `xp`."""
    if isinstance(part, list | tuple | range) and not len(part):
        return xp.empty(0, int)
    if isinstance(part, list | tuple | range | np.ndarray) or on_gpu(part):
        return np.asarray(on_host(part)) if xp is np else xp.asarray(part)
    return part


def _traffic(by_access: Mapping[int, float]) -> Traffic:
    return Traffic(by_access[READ], by_access[WRITTEN])


def _sum(parts: Iterable[Traffic]) -> Traffic:
    return Traffic(*map(sum, zip(*((part.read, part.written) for part in parts), strict=True)))


def _by_distance(returns: Iterable[tuple[float, Traffic]]) -> tuple[tuple[float, Traffic], ...]:
    found: dict[float, list[Traffic]] = {}
    for distance, traffic in returns:
        found.setdefault(distance, []).append(traffic)
    return tuple((distance, _sum(found[distance])) for distance in sorted(found))


def _totals(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for key, flops in pairs:
        totals[key] += flops
    return dict((+totals).most_common())
