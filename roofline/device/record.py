"""Accounting: what ran on a device, for how long, and with how many flops and bytes."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from roofline.hardware.device import Device
from roofline.model import Point, quantity
from roofline.timing import Timing

Result = TypeVar("Result")
MOST_CLOCKS = 1024  # that may be unread; on a GPU each holds two events


@dataclass(frozen=True)
class Entry:
    """One kernel or transfer. A count that is not known is None."""

    name: str
    kind: str  # "fused", "library", "own" or "transfer"
    flops: float | None
    bytes: float | None
    working_set: float | None = None
    dtype: str | None = None  # the precision of its flops
    threads: int | None = None
    seconds: float = 0.0


def clocked(device: Device, call: Callable[[], Result]) -> tuple[Result, Callable[[], float]]:
    """The result of `call`, and a function that gives its seconds. Only that function waits for a GPU."""
    if device.kind == "cpu":
        begin = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - begin
        return result, lambda: seconds
    cuda = device.xp.cuda
    start, stop = cuda.Event(), cuda.Event()
    start.record()
    result = call()
    stop.record()

    def read() -> float:
        stop.synchronize()
        return cuda.get_elapsed_time(start, stop) / 1e3

    return result, read


class Record:
    """The kernels and transfers of a `with device.record()` block. Iterating gives its `points`."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._entries: list[Entry] = []
        self._unread: list[tuple[Entry, Callable[[], float]]] = []

    def add(self, entry: Entry, clock: Callable[[], float]) -> None:
        self._unread.append((entry, clock))
        if len(self._unread) > MOST_CLOCKS:
            self._read_clocks()

    def _read_clocks(self) -> None:
        unread, self._unread = self._unread, []
        self._entries += [replace(entry, seconds=clock()) for entry, clock in unread]

    @property
    def entries(self) -> list[Entry]:
        """Every kernel and transfer, in order."""
        self._read_clocks()
        return list(self._entries)

    @property
    def kernels(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind != "transfer"]

    @property
    def transfers(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "transfer"]

    def _repeats(self) -> dict[Entry, Timing]:
        seconds: dict[Entry, list[float]] = {}
        for entry in self.entries:
            seconds.setdefault(replace(entry, seconds=0.0), []).append(entry.seconds)
        return {entry: Timing(tuple(samples)) for entry, samples in seconds.items()}

    @property
    def points(self) -> list[Point]:
        """One for each distinct kernel that has flops, at the median time of its calls."""
        return [
            Point(e.name, e.flops, e.bytes, t.median, e.working_set, e.dtype, self._device, e.threads, t.spread)
            for e, t in self._repeats().items()
            if e.flops and e.bytes
        ]

    def __iter__(self) -> Iterator[Point]:
        return iter(self.points)

    def __str__(self) -> str:
        """A table of the distinct kernels and transfers, the costliest first."""
        totals = [(sum(timing.samples), len(timing.samples), entry) for entry, timing in self._repeats().items()]
        whole = sum(total for total, _, _ in totals)
        rows: list[tuple[Any, ...]] = [("name", "kind", "calls", "ms", "share", "bandwidth", "performance")]
        for total, calls, entry in sorted(totals, key=lambda row: -row[0]):
            counts = (entry.bytes, "B/s"), (entry.flops, "FLOP/s")
            rates = (
                "not counted" if n is None else quantity(n * calls / total, unit) if n else "-" for n, unit in counts
            )
            rows.append((entry.name, entry.kind, calls, f"{total * 1e3:.3f}", f"{total / whole:.0%}", *rates))
        width = max(len(row[0]) for row in rows)
        return "\n".join("{:{width}}  {:8} {:>6} {:>10} {:>5} {:>12} {:>13}".format(*row, width=width) for row in rows)
