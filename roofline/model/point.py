"""One measurement of a kernel."""

import math
from dataclasses import dataclass, field

from roofline.profile import Profile

NOISY = 0.2  # a spread above this earns a remark


@dataclass(frozen=True)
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
    profile: Profile | None = field(default=None, repr=False)  # if it was counted
    device_seconds: float | None = None  # the part of a call for which a GPU works
    concurrency: float | None = None  # CPU time over elapsed time: below `threads` if some of them wait
    cold: bool = False  # whether the caches were emptied before each call, so that DRAM is its level
    remarks: tuple[str, ...] = ()  # on how it was measured; its verdict passes them on
    samples: tuple[float, ...] = field(default=(), repr=False)  # seconds per call; `seconds` is their median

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
