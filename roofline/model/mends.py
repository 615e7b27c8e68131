"""For each kind of cause: the evidence for it, and what the call would ask of the machine once it is mended."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from roofline.model import bounds
from roofline.model.costs import DIVIDER, costs, function_rate, function_time, slots, vector_use
from roofline.model.demand import ARITHMETIC, Demand, is_function
from roofline.model.point import Point
from roofline.model.printing import amount, listed, percent, quantity, times
from roofline.model.rates import Rates
from roofline.profile import WARP, Operation, Traffic


class Mend(NamedTuple):
    demand: Demand
    evidence: str
    advice: str


def temporaries(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if not demand.passes.total:
        return None
    moved = quantity(demand.moved + demand.passes.total, "B", 2)
    movers = f"its {demand.launches:,} operations move" if demand.launches > 1 else "with its temporary arrays it moves"
    evidence = f"{movers} {moved}, where {quantity(demand.moved, 'B', 2)} would do"
    # A new result takes the place of a temporary, and its page faults stay.
    result = point.profile.allocated if point.profile else 0
    paging = demand.paging * (min(result / demand.temporaries, 1) if demand.temporaries else 1)
    if paging < 0.9 * demand.paging:
        evidence += f", and page faults take {percent(point.paging)} of the time"
    share = demand.moved / (demand.moved + demand.passes.total)  # of the launches too, as each makes one pass
    fused = replace(
        demand,
        passes=Traffic(),
        temporaries=0,
        sums=0,
        paging=paging,
        launches=max(round(share * demand.launches), min(demand.launches, 1)),
    )
    if demand.accessed.total > demand.passes.total:
        kept = 1 - demand.passes.total / demand.accessed.total
        fused = replace(fused, instructions=kept * demand.instructions, accessed=_scaled(demand.accessed, kept))
    return Mend(fused, evidence, "Fuse them into one loop or kernel")


def allocation(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    evidence = f"page faults on new arrays take {percent(point.paging)} of the time"
    return Mend(replace(demand, paging=0), evidence, "Write into existing arrays, as with out=")


def stores(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if demand.streaming or not demand.mix:
        return None
    fetched = quantity(demand.moved * (demand.mix.written - demand.mix.in_place), "B", 2)
    evidence = f"its plain stores first fetch the {fetched} that they overwrite"
    return Mend(replace(demand, streaming=True), evidence, "Update an input in place, or use streaming stores")


def stride(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    again = sum(traffic.total for _, traffic in demand.revisits)
    if not demand.used or demand.moved + again + demand.scattered < 1.05 * demand.used:
        return None
    share, unit = demand.used / demand.moved, "cache lines" if rates.cpu else "sectors"
    used, moved = quantity(demand.used, "B", 2), quantity(demand.moved + again, "B", 2)
    evidence = f"it uses {used} of the {moved} of {unit} that it moves"
    if demand.waits and (jumps := (again + demand.scattered) / (again + demand.moved)) > 0.1:
        evidence += f", and {percent(min(jumps, 1))} of them come out of order"
    dense = replace(demand, moved=demand.used, revisits=(), scattered=0, size=demand.size and demand.size * share)
    return Mend(dense, evidence, "Lay out or order the data so that neighbours in memory are used together")


def reuse(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if not demand.repeats:
        return None
    level = bounds.memory(demand, rates).roof
    again = sum(one.work for one in bounds.repeats(demand, rates) if one.roof == level)
    evidence = f"it comes back to its data, and so moves {quantity(again, 'B', 2)} more to and from {level}"
    advice = "Tile or fuse its loops, so that each part is used up while a smaller cache holds it"
    return Mend(replace(demand, repeats=(), exposed=1), evidence, advice)  # a tile is fetched, and then worked on


def overlap(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if not demand.exposed:
        return None
    found = costs(demand, rates)
    core, memory = (percent(part / point.seconds) for part in (found.core, found.memory))
    evidence = f"its instructions alone need {core} of the time and its traffic {memory}, so they seem to take turns"
    advice = "Prefetch, or spread the loads and stores evenly among the arithmetic"
    return Mend(replace(demand, exposed=0), evidence, advice)


def scalar(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    use, serial = vector_use(demand, rates), sum(one.flops for one in demand.operations if one.serial)
    facts, advice = [], []
    if use < 0.9:
        lanes = rates.lanes(demand.dtype)
        facts.append(f"its arithmetic fills {use * lanes:.2g} of the {lanes} lanes of a vector")
        advice.append("take branches, checks and unknown strides out of the inner loop")
    if serial:
        facts.append(f"{percent(serial / demand.flops)} of its flops each wait for the one before")
        advice.insert(0, "allow sums to be reordered, as fastmath=True does")
    if demand.sums and (rate := rates.operation("sum", demand.dtype)):
        facts.append(f"NumPy sums only {amount(rate)} values a second")
        advice.append("sum with a dot product or in compiled code")
    if not facts:
        return None
    return Mend(
        replace(_vectorised(demand, rates), sums=0), " and ".join(facts), f"Let it vectorise: {', and '.join(advice)}"
    )


def _vectorised(demand: Demand, rates: Rates) -> Demand:
    """Calls of the C library's functions stay one value at a time."""
    operations = tuple(
        replace(one, lanes=max(one.lanes, rates.lanes(one.dtype)), serial=False)
        if one.lanes and one.name in (*ARITHMETIC, *DIVIDER)
        else one
        for one in demand.operations
    )
    vectorised = replace(demand, operations=operations)
    return replace(
        vectorised, instructions=demand.instructions * vector_use(demand, rates) / vector_use(vectorised, rates)
    )


def functions(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    """Each is taken to cost a multiplication. A call makes its loop scalar and spills its registers, which ends too."""
    known = [(one, rate) for one in demand.operations if is_function(one) and (rate := function_rate(one, rates))]
    if not known:
        return None
    known.sort(key=lambda pair: -function_time(pair[0], rates))
    results: dict[str, float] = defaultdict(float)  # a loop's vector body and its remainder may call the same function
    for one, rate in known:
        results[f"{one.dtype} {one.name} at {amount(rate)} a second"] += one.flops
    named = [f"{amount(count)} {what}" for what, count in results.items()][:2]
    operations = tuple(replace(one, name="multiply") if is_function(one) else one for one in demand.operations)
    cheap = replace(demand, operations=operations)
    if any(one.lanes and one.name not in DIVIDER for one, _ in known):
        cheap = _lean(cheap if any(one.serial for one in operations) else _vectorised(cheap, rates), rates)
    slowest, rate = known[0]
    advice = (
        "Multiply by a reciprocal, or divide less often"
        if slowest.name == "divide"
        else "Compute fewer, or cheaper ones"
    )
    if (best := rates.operation(slowest.name, "float32") or 0) > 1.5 * rate and slowest.name not in DIVIDER:
        library = "NumPy's " * rates.cpu
        advice += f"; {library}float32 {slowest.name} is {times(best / rate)} as fast"
    return Mend(cheap, f"it computes {listed(named)}", advice)


def redundant(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if not (point.profile and point.profile.executed and 0 < point.flops < 0.95 * demand.flops):
        return None
    share = point.flops / demand.flops
    useful = replace(
        demand.with_flops(point.flops),
        instructions=share * demand.instructions,
        accessed=_scaled(demand.accessed, share),
    )
    return Mend(
        useful, f"it executes {times(1 / share)} the useful flops", "Repeat less work at the rims of tiles and vectors"
    )


def fma(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    """At best, each multiply finds an add."""
    own = [one for one in demand.operations if one.dtype == demand.dtype and one.name in ARITHMETIC and not one.serial]
    flops = {name: sum(one.flops for one in own if one.name == name) for name in ARITHMETIC}
    if not (point.profile and point.profile.executed and (pairs := min(flops["add"], flops["multiply"]))):
        return None
    kept = {"fma": 1, "add": 1 - pairs / flops["add"], "multiply": 1 - pairs / flops["multiply"]}
    lanes = max(own, key=lambda one: one.flops).lanes
    operations = [replace(one, flops=one.flops * kept[one.name]) if one in own else one for one in demand.operations]
    fused = replace(demand, operations=(*operations, Operation("fma", demand.dtype, 2 * pairs, lanes)))
    saved = _arithmetic_instructions(demand, rates) - _arithmetic_instructions(fused, rates)
    evidence = f"FMAs do {percent(flops['fma'] / sum(flops.values()))} of its flops"
    advice = "Let the compiler fuse multiplies and adds, as fastmath=True does"
    return Mend(replace(fused, instructions=max(demand.instructions - saved, 0)), evidence, advice)


def instructions(demand: Demand, rates: Rates, point: Point) -> Mend | None:
    if not demand.instructions:
        return None
    arithmetic, now, lean = _arithmetic_instructions(demand, rates), costs(demand, rates), _lean(demand, rates)
    share = lean.accessed.total / demand.accessed.total if demand.accessed.total else 1
    evidence = f"arithmetic is {percent(min(arithmetic / demand.instructions, 1))} of its instructions"
    if 0 < share < 0.9:
        evidence += f", and its loads and stores move {times(1 / share)} the compulsory bytes"
    if now.loads > now.issue:
        return Mend(lean, evidence, "Keep more values in registers")
    return Mend(lean, evidence, "Spend fewer instructions on indices, branches and moving values")


def _lean(demand: Demand, rates: Rates) -> Demand:
    """With only the arithmetic, and one load or store for each compulsory value."""
    width = rates.vector_bytes * vector_use(demand, rates) if rates.cpu else 16 * WARP
    accessed = _scaled(demand.accessed, min(demand.used / (demand.accessed.total or 1), 1))
    fewest = _arithmetic_instructions(demand, rates) + accessed.total / max(width, 1)
    return replace(demand, instructions=min(fewest, demand.instructions), accessed=accessed)


def _arithmetic_instructions(demand: Demand, rates: Rates) -> float:
    own = [one for one in demand.operations if one.name in ARITHMETIC or is_function(one)]
    return sum(slots(one, rates) / (rates.lanes(one.dtype) if rates.cpu else WARP) for one in own)


def _scaled(traffic: Traffic, factor: float) -> Traffic:
    return Traffic(factor * traffic.read, factor * traffic.written)


MENDS: tuple[Callable[[Demand, Rates, Point], Mend | None], ...] = (
    temporaries,
    allocation,
    stores,
    stride,
    reuse,
    overlap,
    scalar,
    functions,
    redundant,
    fma,
    instructions,
)
