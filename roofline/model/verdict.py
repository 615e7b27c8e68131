"""The verdict of a roof on a point."""

import itertools
from dataclasses import dataclass

from roofline.model.causes import Cause
from roofline.model.limits import ALL_PRECISIONS, MEMORY, PRECISIONS, Limits
from roofline.model.point import NOISY, Point
from roofline.model.printing import quantity


@dataclass(frozen=True)
class Verdict:
    point: Point
    roof: str  # the one that binds: a memory level or a precision
    limit: float  # its height, in bytes/s or flop/s
    share: float  # of that limit; never clipped
    fault: str = ""  # why the share cannot be believed, if it is above 1
    remarks: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()  # largest first

    @property
    def bound(self) -> str:
        return "compute" if self.roof in ALL_PRECISIONS else "memory"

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


def judge(limits: Limits, point: Point) -> Verdict:
    """Which roof binds `point`, its share of that roof, and the most that it could gain."""
    if point.device and limits.device and point.device != limits.device:
        raise ValueError(f"{point.name!r} ran on the {point.device}, but this roof is that of a {limits.device}")
    roof = limits.one_thread() if point.threads == 1 else limits
    level = roof.level(None if point.cold else point.working_set)
    shares = {level: point.bandwidth / roof.bandwidth[level]}
    remarks = list(point.remarks)
    precision = point.dtype or max(roof.peak.keys() & PRECISIONS, key=roof.peak.__getitem__, default="flop")
    if precision in roof.peak:
        shares[precision] = point.performance / roof.peak[precision]
    elif not point.bytes:
        raise ValueError(f"{point.name!r} moves no bytes, and this roof has no {precision} peak to judge it by")
    elif point.flops:
        remarks.append(f"this roof has no {precision} peak, so only bandwidth is judged")
    if point.spread > NOISY:
        remarks.append(f"its times spread by {point.spread:.0%}, so something else was using the machine")
    binding = max(shares, key=shares.__getitem__)
    fault = _fault(roof, point, binding, shares[binding]) if shares[binding] > 1 + 1e-9 else ""
    return Verdict(point, binding, (roof.bandwidth | roof.peak)[binding], shares[binding], fault, tuple(remarks))


def _fault(limits: Limits, point: Point, level: str, share: float) -> str:
    """The likeliest reason why `point` seems to beat the roof."""
    ceiling, inside = limits.best(level), itertools.takewhile(level.__ne__, limits.bandwidth)
    inner = max(limits.capacity.keys() & inside, key=limits.capacity.__getitem__, default=None)
    if share - 1 < point.spread + (ceiling.spread if ceiling else 0):
        cause = "the excess is within the spread of the two measurements"
    elif level == MEMORY and not (point.working_set and inner):
        cause = "its data may fit in a cache, which cannot be told without its working set and the cache sizes"
    elif level in limits.bandwidth and inner and (point.working_set or 0) < 4 * limits.capacity[inner]:
        cause = f"its working set is under four times the {inner} cache, so part of it stays there"
    else:
        cause = "check its counts, that its timer waits for the work, and that the roof is this machine's as it is now"
    return f"above the roof, a measuring fault: {cause}"
