"""The best bandwidth at any working set and for any mix of reads and writes, from a sweep."""

import bisect
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

MIXES = ("read", "copy", "triad", "update")  # the kernels of a sweep


class Mix(NamedTuple):
    """Shares of some traffic."""

    written: float
    in_place: float = 0  # written to lines that are also read, which then need no fetch of their own


class Curves:
    """Those of one thread count, from samples of a kernel's name, its working set and its rate."""

    def __init__(self, samples: Iterable[tuple[str, float, float]], capacities: Iterable[int]) -> None:
        rates: dict[str, dict[float, float]] = {}
        for kernel, size, rate in sorted(samples, key=lambda sample: sample[2]):
            rates.setdefault(kernel, {})[size] = rate
        self._curves = {kernel: _envelope(found, list(capacities)) for kernel, found in rates.items()}

    def rate(self, kernel: str, size: float) -> float:
        """Zero for a kernel that was not run."""
        sizes, rates = self._curves.get(kernel, ([1.0], [0.0]))
        if not 0 < (right := bisect.bisect_left(sizes, size)) < len(sizes):
            return rates[right and -1]
        weight = math.log(size / sizes[right - 1]) / math.log(sizes[right] / sizes[right - 1])
        return 1 / ((1 - weight) / rates[right - 1] + weight / rates[right])

    @property
    def kernels(self) -> Iterable[str]:
        return self._curves.keys()


def _envelope(rates: dict[float, float], capacities: list[int]) -> tuple[list[float], list[float]]:
    """A curve that never rises, since noise only lowers a rate, and that keeps a cache's last rate up to its end."""
    ends = {float(end): rates[max(inside)] for end in capacities if (inside := [s for s in rates if s <= end])}
    sizes = sorted(rates := ends | rates)
    return sizes, [max(rates[later] for later in sizes[i:]) for i in range(len(sizes))]


def bandwidth(curves: Iterable[Curves], size: float, mix: Mix | None) -> float:
    """The best of `curves` for a working set of `size` bytes; with no `mix`, the best of all mixes."""
    best: dict[str, float] = {}
    for one in curves:
        best |= {kernel: max(one.rate(kernel, size), best.get(kernel, 0)) for kernel in one.kernels}
    if mix is None or not best.keys() >= {*MIXES}:
        return max(best.values())

    def apart(written: float) -> float:
        """Seconds for a byte, if writes go to other arrays than reads. No probe writes more than it reads."""
        known = (
            (0, 1 / best["read"]),
            (1 / 3, 1 / best["triad"]),
            (1 / 2, 1 / best["copy"]),
            (1, 1 / max(best.values())),
        )
        (x0, y0), (x1, y1) = next(pair for pair in itertools.pairwise(known) if written <= pair[1][0])
        return y0 + (y1 - y0) * (written - x0) / (x1 - x0)

    updated = min(2 * mix.in_place, 1)
    rest = (1 - updated) * apart(min((mix.written - mix.in_place) / (1 - updated), 1)) if updated < 1 else 0
    return 1 / min(updated / best["update"] + rest, apart(mix.written))
