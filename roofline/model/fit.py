"""The costs of a call, fitted to its measured time.

Probed rates are best cases. The costs that follow from them are stretched to fit the measured time, but only so far,
and a mend is credited with its part of that alone. Time that is left over stays, whatever is mended.
"""

from dataclasses import replace

from roofline.model import grids
from roofline.model.costs import costs, function_time
from roofline.model.demand import PRODUCTS, Demand, is_function, without_refinements
from roofline.model.point import Point
from roofline.model.rates import Rates
from roofline.profile import Profile

WORTH = 1.1  # a smaller gain is not listed
STRETCH = 2  # ordinary loops take up to this many times as long as a probe's
# Two costs stretch by that to this power. Other libraries' launches cost far more than NumPy's, and lines in no order
# miss the TLB or compete for cache sets far more in some patterns than in the probe's.
WIDER = 3
COMPARABLE = 1 / 3  # the least ratio of two times that are about as long
DISPROVED = 2  # a cost that is this many times the measured time cannot be that of this code


class Fit:
    def __init__(self, point: Point, demand: Demand, rates: Rates) -> None:
        self.point, self.rates = point, rates
        self.seconds = min(point.device_seconds or point.seconds, point.seconds)
        if not rates.cpu and point.profile and point.profile.executed:
            demand = replace(demand, operations=without_refinements(demand.operations))
        self.counted, self.demand = demand, self._credible(demand)
        self.shortfalls = _shortfalls(point.profile or Profile(), demand)
        overheads = rates.roof.overheads
        self.launching = demand.launches * overheads.get("kernel" if point.device_seconds else "launch", 0)
        self.work, left = costs(self.demand, rates).total, self.seconds - demand.paging
        if rates.cpu and demand.instructions and rates.roof.level(demand.size) not in ("L1", "L2"):
            self.demand = replace(self.demand, exposed=self._exposed(left - self.launching * STRETCH**WIDER))
            self.work = costs(self.demand, rates).total
        low, high = 0.0, float(STRETCH)
        for _ in range(30):
            self.stretch = (low + high) / 2
            if demand.waits and (demand.scattered or demand.revisits):
                self.demand = replace(self.demand, slowdown=max(self.stretch, 1) ** (WIDER - 1))
                self.work = costs(self.demand, rates).total
            low, high = (self.stretch, high) if self.stretch * self.work + self.overhead < left else (low, self.stretch)
        self.rest = max(left - self.stretch * self.work - self.overhead, 0)
        # A GPU's host launches beside the work, so a call takes the longer of the two.
        waits = point.seconds > WORTH * self.seconds
        self.host = point.seconds if waits else min(demand.launches * overheads.get("launch", 0), point.seconds)

    @property
    def overhead(self) -> float:
        return self.launching * self.stretch**WIDER

    def _exposed(self, seconds: float) -> float:
        """Where a core and memory need about as long, time beyond the longer is put down to their taking turns."""
        found = costs(self.demand, self.rates)
        shorter = min(found.memory, found.core)
        return min(max(seconds / WORTH - found.total, 0) / shorter, 1) if shorter > COMPARABLE * found.total else 0

    def _credible(self, demand: Demand) -> Demand:
        """Without the costs that were probed on NumPy or the C library, if this code is evidently faster."""
        limit = DISPROVED * self.seconds
        if costs(demand, self.rates).sums > limit:
            demand = replace(demand, sums=0)
        operations = (
            replace(one, name="multiply") if is_function(one) and function_time(one, self.rates) > limit else one
            for one in demand.operations
        )
        return replace(demand, operations=tuple(operations))

    def kernel(self, demand: Demand) -> float:
        """The seconds of another demand, launches aside. It is not expected to beat the probes."""
        return max(self.stretch, 1) * costs(demand, self.rates).total + demand.paging + self.rest

    def gain(self, seconds: float, launches: float = 1) -> float:
        """If its device took `seconds`, with that share of the launches."""
        return self.point.seconds / max(seconds, launches * self.host if self.point.device_seconds else 0)


def _shortfalls(profile: Profile, demand: Demand) -> dict[str, grids.Shortfall]:
    """A library's routines and kernels on tensor cores hide their waits in other ways than by occupancy."""
    found = {"threads": grids.threads(profile.grids), "stride": grids.coalescing(profile)}
    if profile.executed and not any(one.name in (*PRODUCTS, "fft") for one in demand.operations):
        found["occupancy"] = grids.occupancy(profile.grids)
    return {kind: shortfall for kind, shortfall in found.items() if shortfall}
