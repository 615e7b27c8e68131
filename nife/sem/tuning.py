"""The choices that fit the spectral-element kernel to a GPU."""

from dataclasses import dataclass

from nife.backends.tuning import as_json


@dataclass(frozen=True, kw_only=True)
class GpuTuning:
    """The defaults are the fastest found on an H100."""

    usual_threads: int = 416  # the most in a block, unless it needs more to hold `long_row` elements
    long_row: int = 8  # elements side by side that make stores long enough
    phase_nodes: int = 2048  # per multiprocessor: about half of what it works on at a time
    lookahead: int = 128  # a block prefetches the indices of the one that starts this many later
    deep_order: int = 4  # up to this order two planes of terms are read ahead into registers, and above it one

    def to_json(self) -> str:
        return as_json(self)
