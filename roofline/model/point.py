"""One measurement of a kernel."""

import math
from dataclasses import dataclass

from roofline.model.printing import as_html, as_text, duration, known_digits, plural, printable, quantity, rounded
from roofline.profile import Profile

NOISY = 0.2  # a spread above this earns a remark


@dataclass(frozen=True, repr=False)
class Point:
    """One call of a kernel: its time, and the work that it does."""

    name: str
    flops: float
    bytes: float
    seconds: float  # of the whole call, with its launches
    working_set: float | None = None  # distinct bytes touched; if unknown, the point is judged against DRAM
    dtype: str | None = None  # if unknown, the point is judged against the highest peak
    device: str | None = None
    threads: int | None = None  # CPU threads at work; if unknown, the point is judged against the whole device
    spread: float = 0.0
    profile: Profile | None = None  # if it was counted
    device_seconds: float | None = None  # the part of a call for which a GPU works
    concurrency: float | None = None  # CPU time over elapsed time: below `threads` if some of them wait
    cold: bool = False  # whether the caches were emptied before each call, so that DRAM is its level
    remarks: tuple[str, ...] = ()  # on how it was measured; its verdict passes them on
    samples: tuple[float, ...] = ()  # seconds per call; `seconds` is their median
    paging: float = 0.0  # the share of its time that page faults take

    def __post_init__(self) -> None:
        for name in "flops", "bytes", "seconds":
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} of {self.name!r} must be finite and not negative, but is {value}")
        if (self.working_set or 0) < 0:
            raise ValueError(f"working_set of {self.name!r} must not be negative, but is {self.working_set}")
        if not self.seconds:
            raise ValueError(f"seconds of {self.name!r} must be above zero")
        if not all(0 < sample < math.inf for sample in self.samples):
            raise ValueError(f"the samples of {self.name!r} must be finite and above zero")
        if not 0 <= self.paging <= 1:
            raise ValueError(f"paging of {self.name!r} is a share of its time, but is {self.paging}")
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

    @property
    def digits(self) -> int:
        """How many of its time are known."""
        return known_digits(self.spread)

    @property
    def speed(self) -> str:
        """Its time and rates in words."""
        text = f"{duration(self.seconds, self.digits)} a {'cold ' * self.cold}call"
        if self.threads:
            text += f" on {plural(self.threads, 'thread')}"
        text += f": {self._rates(self.seconds)}"
        if self.device_seconds and self.device_seconds < 0.9 * self.seconds:
            text += (
                f"; {duration(self.device_seconds, max(self.digits, 2))} on the GPU: {self._rates(self.device_seconds)}"
            )
        return text + "."

    def _rates(self, seconds: float) -> str:
        flops = "FLOP/s as executed" if self.executed else "FLOP/s"
        pairs = (self.bytes, "B/s"), (self.flops, flops)
        return " and ".join(quantity(work / seconds, unit, self.digits) for work, unit in pairs if work)

    @property
    def executed(self) -> bool:
        """Whether its flops are those that compiled code executed, which may be more than the useful ones."""
        if not (self.profile and self.profile.executed):
            return False
        return math.isclose(self.flops, sum(one.flops for one in self.profile.operations), rel_tol=1e-3)

    def _rows(self) -> list[list[str]]:
        cells = {
            "Flops": quantity(self.flops, "FLOP"),
            "Bytes": quantity(self.bytes, "B"),
            "Intensity": self.bytes and f"{rounded(self.intensity, 3):,g} FLOP/B",
            "Working set": self.working_set and quantity(self.working_set, "B"),
            "Precision": self.dtype,
            "Device": self.device,
            "Spread": self.spread and f"{self.spread:.1%}",
        }
        return [[name for name, cell in cells.items() if cell], [str(cell) for cell in cells.values() if cell]]

    def __str__(self) -> str:
        return as_text(f"{self.name}: {self.speed}", self._rows(), self.remarks)

    def __repr__(self) -> str:
        return printable(f"<Point {self.name!r}, {self.speed[:-1]}>")

    def _repr_html_(self) -> str:
        return as_html(f"{self.name}: {self.speed}", self._rows(), self.remarks)
