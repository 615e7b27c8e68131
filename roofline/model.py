"""The roofline model: a machine's limits, a kernel's measurement, and the verdict of one on the other.

All quantities are in bytes, flops and seconds. An FMA is two flops, and bytes leave out write-allocate traffic.
"""

import itertools
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from roofline.profile import Profile

MEMORY = "DRAM"  # the outermost level of any device, a GPU's HBM included
PRECISIONS = ("float32", "float64")
NOISY = 0.2  # a spread above this earns a remark


def quantity(value: float, unit: str) -> str:
    """Three figures and a decimal prefix, such as "51.9 TFLOP/s"."""
    value = float(f"{value:.3g}")
    power = min(int(math.log10(max(value, 1)) // 3), 5)
    return f"{value / 1000**power:.3g} {' kMGTP'[power].strip()}{unit}"


@dataclass(frozen=True)
class Ceiling:
    """The best rate that one named kernel reached."""

    name: str  # such as "triad", "read", "FMA", "add" or "GEMM"
    level: str  # a memory level if `rate` is in bytes/s, or a precision if it is in flop/s
    rate: float
    threads: int | None = None
    spread: float = 0.0
    working_set: int | None = None

    @property
    def kernel(self) -> str:
        """The name without its form: "triad" for "triad (streaming)"."""
        return self.name.split(" (")[0]

    @property
    def is_peak(self) -> bool:
        return self.level in PRECISIONS


@dataclass(frozen=True)
class Point:
    """One call of a kernel: its time, and the work that it does."""

    name: str
    flops: float
    bytes: float
    seconds: float
    working_set: float | None = None  # distinct bytes touched; if unknown, the point is judged against DRAM
    dtype: str | None = None  # if unknown, the point is judged against the highest peak
    device: str | None = None
    threads: int | None = None
    spread: float = 0.0
    profile: Profile | None = field(default=None, repr=False)  # if it was counted

    def __post_init__(self) -> None:
        for name in "flops", "bytes", "seconds":
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} of {self.name!r} must be finite and not negative, but is {value}")
        if (self.working_set or 0) < 0:
            raise ValueError(f"working_set of {self.name!r} must not be negative, but is {self.working_set}")
        if not self.seconds:
            raise ValueError(f"seconds of {self.name!r} must be above zero")
        if not self.flops and not self.bytes:
            raise ValueError(f"{self.name!r} has neither flops nor bytes")

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes if self.bytes else math.inf

    @property
    def bandwidth(self) -> float:
        return self.bytes / self.seconds

    @property
    def performance(self) -> float:
        """Flops per second."""
        return self.flops / self.seconds


@dataclass(frozen=True)
class Verdict:
    point: Point
    roof: str  # the one that binds: a memory level or a precision
    limit: float  # its height, in bytes/s or flop/s
    share: float  # of that limit; never clipped
    fault: str = ""  # why the share cannot be believed, if it is above 1
    remarks: tuple[str, ...] = ()

    @property
    def bound(self) -> str:
        return "compute" if self.roof in PRECISIONS else "memory"

    @property
    def gain(self) -> float:
        """The most that it could speed up without doing fewer flops or moving fewer bytes."""
        return 1 / self.share

    def __str__(self) -> str:
        what, unit = ("peak", "FLOP/s") if self.bound == "compute" else ("bandwidth", "B/s")
        outlook = self.fault or f"it could be at most {self.gain:.2f}x as fast"
        share = f"{self.share:.0%}" if self.share >= 0.1 else f"{self.share:.1%}"
        head = f"{self.point.name}: {share} of the {self.roof} {what} ({quantity(self.limit, unit)})"
        return "; ".join((head, outlook, *self.remarks))


@dataclass(frozen=True)
class Roof:
    """The limits of one device: the best over access mixes and thread counts."""

    bandwidth: dict[str, float]  # per memory level, innermost first
    peak: dict[str, float]  # per precision; empty for a roof from a bandwidth benchmark
    capacity: dict[str, int] = field(default_factory=dict)  # bytes of each cache level, over all threads
    capacity_one_thread: dict[str, int] = field(default_factory=dict)
    ceilings: tuple[Ceiling, ...] = ()  # each kernel's best at each level and thread count
    sweep: tuple[Ceiling, ...] = ()  # bandwidth against working set
    name: str = ""
    device: str | None = None
    threads: int | None = None
    source: str = ""  # the tool that measured it
    date: str = ""
    hardware: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.bandwidth:
            raise ValueError("a roof needs at least one bandwidth")
        figures = [*self.bandwidth.items(), *self.peak.items(), *self.capacity.items()]
        for level, figure in figures + [(c.level, c.rate) for c in self.ceilings + self.sweep]:
            if not (isinstance(figure, numbers.Real) and 0 < float(figure) < math.inf):
                raise ValueError(f"the figures of {level} must be positive numbers, but one is {figure!r}")

    @classmethod
    def over(cls, ceilings: Iterable[Ceiling], **details: Any) -> "Roof":
        """The roof that the highest of `ceilings` form at each level."""
        ceilings = tuple(ceilings)
        bandwidth: dict[str, float] = {}
        peak: dict[str, float] = {}
        for ceiling in sorted(ceilings, key=lambda c: (c.level == MEMORY, c.level)):
            rates = peak if ceiling.is_peak else bandwidth
            rates[ceiling.level] = max(ceiling.rate, rates.get(ceiling.level, 0.0))
        return cls(bandwidth, peak, ceilings=ceilings, **details)

    def best(self, level: str, name: str | None = None) -> Ceiling | None:
        """The highest ceiling at a level or precision, or the highest of any form of the kernel `name` there."""
        found = (c for c in self.ceilings if c.level == level and name in (None, c.name, c.kernel))
        return max(found, key=lambda c: c.rate, default=None)

    def one_thread(self) -> "Roof":
        """The roof of a single thread, if that was measured at every level, and otherwise this one."""
        own = [c for c in self.ceilings if c.threads == 1]
        if {c.level for c in own} != {*self.bandwidth, *self.peak}:
            return self
        top = Roof.over(own)
        capacity = self.capacity_one_thread or self.capacity
        return replace(
            self, bandwidth=top.bandwidth, peak=top.peak, ceilings=top.ceilings, capacity=capacity, threads=1
        )

    def level(self, working_set: float | None) -> str:
        """The innermost level that holds `working_set` bytes."""
        fits = (name for name in self.bandwidth if working_set and working_set <= self.capacity.get(name, 0))
        return next(fits, list(self.bandwidth)[-1])

    def verdict(self, point: Point) -> Verdict:
        """Which roof binds `point`, its share of that roof, and the most that it could gain."""
        if point.device and self.device and point.device != self.device:
            raise ValueError(f"{point.name!r} ran on the {point.device}, but this roof is that of a {self.device}")
        roof = self.one_thread() if point.threads == 1 else self
        level = roof.level(point.working_set)
        shares = {level: point.bandwidth / roof.bandwidth[level]}
        remarks = []
        precision = point.dtype or max(roof.peak, key=roof.peak.__getitem__, default="flop")
        if precision in roof.peak:
            shares[precision] = point.performance / roof.peak[precision]
        elif not point.bytes:
            raise ValueError(f"{point.name!r} moves no bytes, and this roof has no {precision} peak to judge it by")
        elif point.flops:
            remarks.append(f"this roof has no {precision} peak, so only bandwidth is judged")
        if point.spread > NOISY:
            remarks.append(f"its times spread by {point.spread:.0%}, so something else was using the machine")
        binding = max(shares, key=shares.__getitem__)
        fault = roof._fault(point, binding, shares[binding]) if shares[binding] > 1 + 1e-9 else ""
        return Verdict(point, binding, (roof.bandwidth | roof.peak)[binding], shares[binding], fault, tuple(remarks))

    def _fault(self, point: Point, level: str, share: float) -> str:
        """The likeliest reason why `point` seems to beat the roof."""
        ceiling, inside = self.best(level), itertools.takewhile(level.__ne__, self.bandwidth)
        inner = max(self.capacity.keys() & inside, key=self.capacity.__getitem__, default=None)
        if share - 1 < point.spread + (ceiling.spread if ceiling else 0):
            cause = "the excess is within the spread of the two measurements"
        elif level == MEMORY and not (point.working_set and inner):
            cause = "its data may fit in a cache, which cannot be told without its working set and the cache sizes"
        elif level in self.bandwidth and inner and (point.working_set or 0) < 4 * self.capacity[inner]:
            cause = f"its working set is under four times the {inner} cache, so part of it stays there"
        else:
            cause = (
                "check its counts, that its timer waits for the work, and that the roof is this machine's as it is now"
            )
        return f"above the roof, a measuring fault: {cause}"
