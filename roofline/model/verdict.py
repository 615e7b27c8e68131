"""The verdict of a roof on a point."""

import itertools
from dataclasses import dataclass, replace

from roofline.model import bounds, causes
from roofline.model.bounds import Bound
from roofline.model.causes import Cause
from roofline.model.demand import Demand, demand_of
from roofline.model.fit import DISPROVED, WORTH
from roofline.model.limits import ALL_PRECISIONS, MEMORY, Limits
from roofline.model.point import NOISY, Point
from roofline.model.printing import as_html, as_text, percent, plural, printable, quantity, times
from roofline.model.rates import Rates

UNITS = {"bandwidth": "B/s", "peak": "FLOP/s", "rate": "/s"}


@dataclass(frozen=True, repr=False)
class Verdict:
    point: Point
    roof: str  # the one that binds: a memory level, a precision or a function
    limit: float  # its height for this kernel, in bytes, flops or results a second
    share: float  # of that limit; never clipped
    fault: str = ""  # why the share cannot be believed, if it is above all that was probed
    remarks: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()  # largest first
    bound: str = "memory"  # or "compute"
    roof_remarks: tuple[str, ...] = ()  # those of `remarks` that are passed on from the roof

    @property
    def gain(self) -> float:
        """The most that it could speed up on the same threads, without doing fewer flops or moving fewer lines."""
        return 1 / self.share

    @property
    def summary(self) -> str:
        what = "bandwidth" if self.bound == "memory" else "peak" if self.roof in ALL_PRECISIONS else "rate"
        head = f"{percent(self.share)} of the {self.roof} {what} ({quantity(self.limit, UNITS[what])})"
        if self.fault:
            return f"{head}; {self.fault}"
        return f"{head}, which leaves {times(self.gain)}" if self.gain >= 1.05 else f"{head}, so it is at that roof"

    def __str__(self) -> str:
        lines = self.point.speed, *map(str, self.causes), *map(_sentence, self.remarks)
        return as_text(f"{self.point.name}: {self.summary}", notes=lines)

    def __repr__(self) -> str:
        found = "".join(f"; {cause.kind} {times(cause.gain)}" for cause in self.causes[:3])
        return printable(f"<Verdict on {self.point.name!r}: {percent(self.share)} of {self.roof}{found}>")

    def _repr_html_(self) -> str:
        rows = [(cause.kind, times(cause.gain), cause.evidence, cause.mend) for cause in self.causes]
        table = [("Cause", "Gain", "Evidence", "Mend"), *rows] if rows else []
        return as_html(f"{self.point.name}: {self.summary}", table, map(_sentence, self.remarks), self.point.speed)


def _sentence(remark: str) -> str:
    return f"Note: {remark.removesuffix('.')}."


def judge(limits: Limits, point: Point, with_causes: bool = True) -> Verdict:
    """Finding the causes takes most of the time."""
    if not isinstance(point, Point):
        raise ValueError(f"a verdict is on a point from `measure`, not on a {type(point).__name__}")
    if point.device and limits.device and point.device != limits.device:
        raise ValueError(f"{point.name!r} ran on the {point.device}, but this roof is that of a {limits.device}")
    rates = Rates(limits, point.threads)
    demand = demand_of(point, rates.roof)
    demand = _credible(demand, rates, point.seconds)
    useful = replace(demand.with_flops(point.flops), streaming=True)
    memory, peak = bounds.memory(useful, rates), bounds.arithmetic(useful, rates)
    if (loads := bounds.within_first_cache(useful, rates)) and memory.seconds < loads.seconds < WORTH * point.seconds:
        memory = loads
    function = bounds.functions(useful, rates)
    if function and function.seconds > DISPROVED * point.seconds:
        function = None  # this is a faster version of it than the probed ones
    binding = max(filter(None, (memory, peak, function)), key=lambda bound: bound.seconds)
    remarks = [
        *point.remarks,
        *_threads(point, rates.roof),
        *(_lines(point, useful, memory, rates) if binding is memory else ()),
    ]
    if point.flops and not peak:
        if not point.bytes:
            raise ValueError(
                f"{point.name!r} moves no bytes, and this roof has no {point.dtype or 'flop'} peak to judge it by"
            )
        remarks.insert(0, f"this roof has no {point.dtype or 'flop'} peak, so only bandwidth is judged")
    share, fault = binding.seconds / point.seconds, ""
    if share > 1 + 1e-9:
        best = max(rates.bandwidth(demand.size), rates.roof.bandwidth[memory.roof]) if binding is memory else None
        certain = min(binding.work, _once(useful, rates, memory.roof)) if best else binding.work
        excess = certain / point.seconds / (best or rates.roof.peak.get(binding.roof, float("inf")))
        fault = _fault(rates.roof, point, binding.roof, excess) if excess > 1 + 1e-9 else ""
        if share > WORTH and not fault:
            remarks.append(f"it beats the probe of {'its mix of reads and writes' if best else binding.roof}")
    found = () if fault or not with_causes else causes.find(point, demand, rates)
    if point.spread > NOISY:
        launches = any(cause.kind == "overhead" and cause.gain > 2 for cause in found)
        unsteady = {"launches": launches, "cold calls": point.cold, "page faults": point.paging > NOISY}
        known = (f"as those of {what} do" for what, applies in unsteady.items() if applies)
        why = next(known, "so something else may have been using the machine")
        remarks.append(f"its times spread by {point.spread:.0%}, {why}")
    bound = "memory" if binding is memory else "compute"
    limit = float(f"{binding.work / binding.seconds:.15g}")
    return Verdict(point, binding.roof, limit, share, fault, (*remarks, *limits.remarks), found, bound, limits.remarks)


def _credible(demand: Demand, rates: Rates, seconds: float) -> Demand:
    """Without the estimates of traffic that the measured time rules out."""

    def least(demand: Demand) -> float:
        return bounds.memory(replace(demand, streaming=True), rates).seconds

    if least(replace(demand, repeats=())) > DISPROVED * seconds:
        demand = replace(demand, waits=False)  # its order is one that the processor can follow
    # The distances of repeats are known only within a factor of two.
    nearer = replace(demand, repeats=tuple((distance / 2, traffic) for distance, traffic in demand.repeats))
    if not demand.repeats or least(demand) < WORTH * seconds:
        return demand
    return nearer if least(nearer) < DISPROVED * seconds else replace(demand, repeats=())


def _once(demand: Demand, rates: Rates, level: str) -> float:
    """The bytes that move at a level, without repeats."""
    return sum(one.work for one in bounds.transfers(demand, rates) if one.roof == level)


def _lines(point: Point, demand: Demand, memory: Bound, rates: Rates) -> list[str]:
    remarks = []
    if memory.work > 1.1 * point.bytes:
        rate = quantity(memory.work / point.seconds, "B/s", point.digits)
        if memory.work > 1.1 * _once(demand, rates, memory.roof):
            remarks.append(f"bandwidth is judged with the data that it fetches again from {memory.roof}: {rate} in all")
        else:
            unit = "cache lines" if rates.cpu else "sectors"
            remarks.append(f"bandwidth is judged in whole {unit}, which move at {rate}")
    if bounds.memory(demand, rates).seconds > WORTH * bounds.memory(replace(demand, waits=False), rates).seconds:
        ordered = quantity(rates.bandwidth(demand.size, demand.mix), "B/s", 2)
        remarks.append(f"that roof is for lines that come out of order; in order, they could move at {ordered}")
    return remarks


def _threads(point: Point, roof: Limits) -> list[str]:
    if point.threads and roof.threads and point.threads != roof.threads:
        return [f"it ran on {plural(point.threads, 'thread')}, but the roof is that of {roof.threads}"]
    return []


def _fault(roof: Limits, point: Point, level: str, share: float) -> str:
    """The likeliest reason why `point` seems to beat the roof."""
    ceiling, inside = roof.best(level), itertools.takewhile(level.__ne__, roof.bandwidth)
    inner = max(roof.capacity.keys() & inside, key=roof.capacity.__getitem__, default=None)
    if share - 1 < point.spread + (ceiling.spread if ceiling else 0):
        cause = "the excess is within the spread of the two measurements"
    elif level == MEMORY and not (point.working_set and inner):
        cause = "its data may fit in a cache, which cannot be told without its working set and the cache sizes"
    elif level in roof.bandwidth and inner and (point.working_set or 0) < 4 * roof.capacity[inner]:
        cause = f"its working set is under four times the {inner} cache, so part of it stays there"
    elif level == "float32" and roof.device == "gpu":
        cause = 'if it runs on tensor cores, give dtype="tf32"; otherwise check its counts and its timer'
    else:
        cause = "check its counts, that its timer waits for the work, and that the roof is this machine's as it is now"
    return f"above the roof, a measuring fault: {cause}"
