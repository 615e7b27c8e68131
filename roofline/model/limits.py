"""What the probes found on one device."""

import functools
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from roofline.model.curves import MIXES, Curves

MEMORY = "DRAM"  # the outermost level of any device, a GPU's HBM included
PRECISIONS = ("float32", "float64")
TENSOR_PRECISIONS = ("tf32", "float16", "bfloat16")  # their peak, Ceiling("GEMM", ...), binds matrix products alone
ALL_PRECISIONS = PRECISIONS + TENSOR_PRECISIONS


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
        return self.level in ALL_PRECISIONS


@dataclass(frozen=True, repr=False)
class Limits:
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
    # Results a second of the operations that set no peak, such as Ceiling("sin", "float32", 2e9). They are named as in
    # a `Profile`: "divide", "sqrt", "exp", "log", "sin" and so on. On a CPU those are NumPy's loops, as is "sum",
    # and compiled ones have forms: "sin (scalar)", "divide (vector)" and "add (serial)". "gather" is in
    # bytes of "lines" that are read in no order, at several working sets.
    operations: tuple[Ceiling, ...] = ()
    # Seconds. "launch" is what the host takes to start an array operation or kernel that has nothing to do, "kernel"
    # what a GPU takes for one that is replayed from a graph, and "threads" what a CPU takes to fork and join.
    overheads: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.bandwidth:
            raise ValueError("a roof needs at least one bandwidth")
        figures = [*self.bandwidth.items(), *self.peak.items(), *self.capacity.items(), *self.overheads.items()]
        for level, figure in figures + [(c.level, c.rate) for c in self.ceilings + self.sweep + self.operations]:
            if not (isinstance(figure, numbers.Real) and 0 < float(figure) < math.inf):
                raise ValueError(f"the figures of {level} must be positive numbers, but one is {figure!r}")

    @classmethod
    def over(cls, ceilings: Iterable[Ceiling], **details: Any) -> Self:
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

    def one_thread(self) -> Self:
        """The roof of a single thread, if that was measured at every level, and otherwise this one."""
        return self.on(1)

    def on(self, threads: int | None) -> Self:
        """The roof of fewer threads: at most that many times the roof of one. It is this one if that is unknown."""
        if threads is None or threads >= (self.threads or math.inf):
            return self
        if threads not in self._fewer:
            self._fewer[threads] = self._scaled(threads)
        return self._fewer[threads]

    @functools.cached_property
    def _fewer(self) -> dict[int, Self]:
        return {}

    def _scaled(self, threads: int) -> Self:
        own = [c for c in self.ceilings if c.threads == 1]
        if {c.level for c in own} != {*self.bandwidth, *self.peak}:
            return self
        top = self.over(
            replace(c, rate=min(threads * c.rate, (self.best(c.level, c.name) or c).rate), threads=threads) for c in own
        )
        one = self.capacity_one_thread or self.capacity
        capacity = {level: min(threads * size, self.capacity.get(level, size)) for level, size in one.items()}
        return replace(
            self, bandwidth=top.bandwidth, peak=top.peak, ceilings=top.ceilings, capacity=capacity, threads=threads
        )

    @functools.cached_property
    def curves(self) -> dict[int | None, Curves]:
        """Bandwidth against working set for each thread count, or nothing if there is no sweep of every mix."""
        return self._curves(self.sweep + self.ceilings)

    @functools.cached_property
    def plain_curves(self) -> dict[int | None, Curves]:
        """The same without streaming stores, which few kernels use."""
        return self._curves(c for c in self.sweep + self.ceilings if "streaming" not in c.name)

    @functools.cached_property
    def gathers(self) -> Curves:
        return Curves(((c.name, c.working_set, c.rate) for c in self.operations if c.working_set), ())

    def _curves(self, ceilings: Iterable[Ceiling]) -> dict[int | None, Curves]:
        if not {c.kernel for c in self.sweep} >= {*MIXES}:
            return {}
        samples: dict[int | None, list[tuple[str, float, float]]] = {}
        for c in ceilings:
            if c.working_set and not c.is_peak and (c.threads or 0) <= (self.threads or math.inf):
                samples.setdefault(c.threads, []).append((c.kernel, c.working_set, c.rate))
        capacity: dict[int | None, dict[str, int]] = {1: self.capacity_one_thread or self.capacity}
        return {n: Curves(found, capacity.get(n, self.capacity).values()) for n, found in samples.items()}

    def level(self, working_set: float | None) -> str:
        """The innermost level that holds `working_set` bytes."""
        fits = (name for name in self.bandwidth if working_set and working_set <= self.capacity.get(name, 0))
        return next(fits, list(self.bandwidth)[-1])
