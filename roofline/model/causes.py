"""Why a kernel is slow, and what mending each reason would gain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from roofline.model.costs import costs, function_rate
from roofline.model.curves import Mix
from roofline.model.demand import UNKNOWN, Demand, is_function
from roofline.model.fit import WORTH, Fit
from roofline.model.mends import MENDS
from roofline.model.point import Point
from roofline.model.printing import duration, listed, percent, plural, quantity, times
from roofline.model.rates import Rates
from roofline.profile import Profile


@dataclass(frozen=True)
class Cause:
    kind: str  # the name of a function in `mends`, or "threads", "occupancy", "overhead" or "unexplained"
    gain: float  # the speed-up from mending this alone
    evidence: str = ""
    mend: str = ""

    def __str__(self) -> str:
        return " ".join(f"{part}." for part in (f"{self.kind}, {times(self.gain)}: {self.evidence}", self.mend) if part)


def find(point: Point, demand: Demand, rates: Rates) -> tuple[Cause, ...]:
    fit = Fit(point, demand, rates)
    causes = [*_overhead(fit), *_threads(fit), *_idle_warps(fit), _unexplained(fit, demand)]
    for mend in MENDS:
        if found := mend(fit.demand, fit.rates, point):
            left = found.demand.launches / (fit.demand.launches or 1)
            gain = fit.gain(fit.kernel(found.demand) + left * fit.overhead, left)
            causes.append(Cause(mend.__name__, gain, found.evidence, found.advice))
    largest = {cause.kind: cause for cause in sorted(causes, key=lambda cause: cause.gain) if cause.gain >= WORTH}
    return tuple(sorted(largest.values(), key=lambda cause: -cause.gain))


def _overhead(fit: Fit) -> Iterator[Cause]:
    point, launches = fit.point, fit.demand.launches
    if point.seconds > WORTH * fit.seconds:
        yield _waiting(fit)
    elif fit.overhead:
        what = plural(launches, "call" if fit.rates.cpu else "launch")
        evidence = f"starting {what} takes about {percent(min(fit.overhead / fit.seconds, 1))} of the time"
        batched = replace(fit.demand, batches=min(fit.demand.batches, len(fit.demand.operations) + 1))
        yield Cause("overhead", point.seconds / fit.kernel(batched), evidence, "Batch: give fewer calls more data each")


def _waiting(fit: Fit) -> Cause:
    """A GPU that waits for its host. A graph ends the waits, and batching also saves the GPU's own part of a launch."""
    point, profile, launches = fit.point, fit.point.profile or Profile(), fit.demand.launches
    gain, kernels = point.seconds / fit.seconds, len(profile.grids)
    evidence = f"the GPU works for {duration(fit.seconds, 2)} of a call's {duration(point.seconds, 2)}"
    if profile.transfer_seconds > (point.seconds - fit.seconds) / 5:
        evidence += f", and copies to or from the host take {duration(profile.transfer_seconds, 2)}"
        return Cause("overhead", gain, evidence, "Keep the data on the GPU, or copy it through pinned memory")
    if point.cold and launches <= 1:
        return Cause("overhead", gain, f"{evidence}; the rest is starting it and timing it", "Give it more work")
    evidence += ", and then waits for the next launch"
    if kernels:
        share = kernels / launches  # of the launches, if each kernel had one
        batched = point.seconds / max(fit.seconds - (1 - share) * fit.overhead, share * point.seconds)
        if batched > WORTH * gain:
            advice = (
                f"Batch its {launches:,} launches into {kernels}; replaying them from a CUDA graph gains {times(gain)}"
            )
            return Cause("overhead", batched, evidence, advice)
    return Cause("overhead", gain, evidence, "Replay the launches from a CUDA graph, or give each more work")


def _threads(fit: Fit) -> Iterator[Cause]:
    """All of the time but that of launches is shared out, as far as the bandwidth of all threads allows."""
    point, whole = fit.point, Rates(fit.rates.whole, None)
    if not (point.threads and (most := whole.roof.threads)) or (busy := point.concurrency or point.threads) >= most:
        return
    speedup = whole.speedup / fit.rates.speedup * min(point.threads, most) / busy
    together = costs(fit.demand, whole)
    # The caches of all cores may hold what those of one do not.
    cached = fit.stretch * together.total + (fit.rest + fit.demand.paging) / speedup
    even = min((fit.seconds - fit.overhead) / speedup, cached)
    shared = max(even, (together.memory + together.passes) * min(fit.stretch, 1))
    starting = fit.demand.launches * whole.roof.overheads.get("threads", 0) * (point.threads == 1)
    evidence = f"it keeps {busy:.2g} of {most} threads at work"
    if shared > WORTH * even:
        evidence += ", and on all of them bandwidth would bind"
    advice = (
        "Run it in parallel" if busy > 0.9 * point.threads else "Share the work out evenly, and leave less of it serial"
    )
    yield Cause("threads", fit.gain(shared + fit.overhead + starting), evidence, advice)


def _idle_warps(fit: Fit) -> Iterator[Cause]:
    """A call that uses part of a GPU could be that much faster, as far as the probed rates allow."""
    for kind, (share, evidence, advice) in fit.shortfalls.items():
        if kind == "occupancy" and (alone := costs(fit.demand, fit.rates)).issue:
            memory, issue = (percent(min(part / fit.seconds, 1)) for part in (alone.memory + alone.passes, alone.issue))
            evidence += f"; its memory traffic needs {memory} of the time, and issuing its instructions {issue}"
        yield Cause(kind, fit.gain(max(share * fit.seconds, fit.work + fit.overhead)), evidence, advice)


def _unexplained(fit: Fit, demand: Demand) -> Cause:
    """It also says what the costs leave out."""
    rates, profile, best = fit.rates, fit.point.profile, costs(fit.demand, fit.rates)
    expected = best.total / math.prod(one.share for one in fit.shortfalls.values()) + fit.overhead + demand.paging
    evidence = [f"at the probed rates it would take {duration(expected, 2)}"]
    functions = {one for one in fit.counted.operations if is_function(one)}
    if names := sorted({one.name for one in functions if not function_rate(one, rates)}):
        evidence.append(f"this roof has no rate for {listed(names)}")
    if names := sorted({one.name for one in functions - {*fit.demand.operations}}):
        evidence.append(f"its {listed(names)} beats the probed one, so its cost is unknown")
    if demand.used and not demand.mix and rates.whole.curves and best.memory == best.total:
        reading = quantity(rates.bandwidth(demand.size, Mix(0)), "B/s", 2)
        evidence.append(f"its mix of reads and writes is unknown, and reads alone reach {reading}")
    elif any(one.name == UNKNOWN for one in demand.operations) and rates.ceiling(demand.dtype, "FMA and add"):
        evidence.append(f"FMAs alone reach {quantity(rates.ceiling(demand.dtype, 'FMA') or 0, 'FLOP/s', 2)}")
    advice = ""
    if not (profile and profile.launches):
        evidence.append("its code was not counted, so most causes cannot be seen")
        advice = "Leave out flops= or bytes= to have it counted" if fit.point.samples else ""
    return Cause("unexplained", fit.gain(expected), "; ".join(evidence), advice)
