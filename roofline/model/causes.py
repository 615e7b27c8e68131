"""Why a kernel is slow, and what mending each reason would gain."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    kind: str  # "temporaries", "stride", "scalar", "functions", "threads", "overhead" or "unexplained"
    gain: float  # the speed-up from mending this alone
    evidence: str = ""
    mend: str = ""

    def __str__(self) -> str:
        return f"{self.kind}, {self.gain:.1f}x: {self.evidence}. {self.mend}".strip()
