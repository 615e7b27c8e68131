"""The least time that each of a machine's limits allows for some work. The longest of them is the roof."""

from collections import Counter
from typing import NamedTuple

from roofline.model.curves import Mix
from roofline.model.demand import PRODUCTS, UNKNOWN, Demand, is_function
from roofline.model.limits import PRECISIONS
from roofline.model.rates import Pipes, Rates
from roofline.profile import Operation, Traffic


class Bound(NamedTuple):
    roof: str  # a memory level, a precision or a function
    work: float  # bytes, flops or results
    seconds: float


def mix_of(traffic: Traffic) -> Mix:
    return Mix(traffic.written / traffic.total if traffic.total else 0)


def transfers(demand: Demand, rates: Rates) -> list[Bound]:
    """The lines of the working set, and then those that are fetched again, from the level that still holds them."""

    def transfer(moved: float, scattered: float, size: float | None, mix: Mix | None) -> Bound:
        rate = rates.bandwidth(size, mix, demand.streaming)
        slower = min(rates.gather(size), rate) if demand.waits else rate
        return Bound(rates.roof.level(size), moved, (moved - scattered) / rate + demand.slowdown * scattered / slower)

    again = (transfer(one.total, one.total, distance, mix_of(one)) for distance, one in demand.revisits)
    return [transfer(demand.moved, min(demand.scattered, demand.moved), demand.size, demand.mix), *again]


def repeats(demand: Demand, rates: Rates) -> list[Bound]:
    """The lines of further passes, whose writes are as often in place as those of the first."""
    in_place = demand.mix.in_place / demand.mix.written if demand.mix and demand.mix.written else 0
    found = []
    for distance, one in demand.repeats:
        mix = Mix(one.written / one.total, min(in_place * one.written, one.read) / one.total)
        rate = rates.bandwidth(distance, mix, demand.streaming)
        found.append(Bound(rates.roof.level(distance), one.total, one.total / rate))
    return found


def within_first_cache(demand: Demand, rates: Rates) -> Bound | None:
    """No lines move if a CPU's L1 holds the working set. Its traffic is then that of the loads and stores."""
    if not (rates.cpu and demand.accessed.total > demand.moved and rates.roof.level(demand.size) == "L1"):
        return None
    written = mix_of(demand.accessed).written
    rate = rates.bandwidth(demand.size, Mix(written, min(written, 1 - written)))
    return Bound("L1", demand.accessed.total, demand.accessed.total / rate)


def memory(demand: Demand, rates: Rates) -> Bound:
    """That of the level that takes longest."""
    found = transfers(demand, rates) + repeats(demand, rates)
    levels = ([one for one in found if one.roof == level] for level in dict.fromkeys(one.roof for one in found))
    totals = (Bound(own[0].roof, sum(one.work for one in own), sum(one.seconds for one in own)) for own in levels)
    return max(totals, key=lambda bound: bound.seconds)


def issue_time(pipes: Pipes, multiplies: float, adds: float) -> float:
    """An FMA is one of the `multiplies`."""
    return max(multiplies / pipes.multiply, adds / pipes.add, (multiplies + adds) / pipes.together)


def routine_peak(operation: Operation, rates: Rates) -> float | None:
    """The peak for flops whose instructions are not known."""
    peak = rates.roof.peak
    dtype = operation.dtype or max(peak.keys() & PRECISIONS, key=peak.__getitem__, default="")
    if not rates.cpu and operation.name in ("sparse", UNKNOWN) and (fma := rates.ceiling(dtype, "FMA")):
        return fma  # a higher GEMM ran on tensor cores
    if operation.name in PRODUCTS:
        return rates.product(operation.dtype)
    if operation.name == UNKNOWN:
        return peak.get(dtype)
    pipes = rates.pipes(operation.dtype)
    return pipes and pipes.multiply + pipes.together


def arithmetic(demand: Demand, rates: Rates) -> Bound | None:
    """On whole vectors, and with every multiply fused to an add that there is one for. None if a peak is missing."""
    seconds: dict[str, float] = {}
    for dtype in {one.dtype for one in demand.operations}:
        flops, taken = Counter[str](), 0.0
        for one in (one for one in demand.operations if one.dtype == dtype):
            if one.name not in (*PRODUCTS, "fft", UNKNOWN):
                flops[one.name] += one.flops  # type: ignore[assignment]
            elif peak := routine_peak(one, rates):
                taken += one.flops / peak
            else:
                return None
        if flops:
            if not (pipes := rates.pipes(dtype)):
                return None
            adds = flops["add"] + flops["fma"] / 2
            multiplies = flops.total() - adds
            taken += issue_time(pipes, multiplies, max(adds - multiplies, 0))
        name = dtype if dtype in rates.roof.peak else "float32" if dtype else _highest(rates)
        seconds[name] = seconds.get(name, 0) + taken
    return _longest(seconds, demand.flops)


def functions(demand: Demand, rates: Rates) -> Bound | None:
    """Those that were probed, each in its fastest form."""
    seconds: dict[str, float] = {}
    results = 0.0
    for one in filter(is_function, demand.operations):
        if rate := rates.operation(one.name, one.dtype):
            seconds[one.name], results = seconds.get(one.name, 0) + one.flops / rate, results + one.flops
    return _longest(seconds, results)


def _highest(rates: Rates) -> str:
    return max(rates.roof.peak.keys() & PRECISIONS, key=rates.roof.peak.__getitem__)


def _longest(seconds: dict[str, float], work: float) -> Bound | None:
    return Bound(max(seconds, key=seconds.__getitem__), work, sum(seconds.values())) if work else None
