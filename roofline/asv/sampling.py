"""Timing two commits in turn, round after round, until each case is settled or the budget ends.

Addresses and pages make one process faster than another throughout, so each round starts both anew, and gives one
ratio for each case.
"""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from roofline.asv.process import Crashed, Installation, Process
from roofline.runner import gate
from roofline.runner.gate import Change
from roofline.runner.results import KEY, parameters
from roofline.workload import matching

PAIRS, FEWEST_PAIRS = 6, 2  # of samples in a round
SHORT = 0.004  # seconds a sample, at most
# A wait for the processor adds the same time to both sides of a short sample, which shrinks their ratio. A sample that
# spans many time slices waits in proportion to its work.
LONG = 0.04


@dataclass
class Case:
    workload: str
    axes: dict[str, Any]
    ratios: list[float] = field(default_factory=list)
    seconds: list[tuple[float, ...]] = field(default_factory=list)  # before and after, in each round
    prepared: Sequence[dict[str, Any]] = ()  # what each side said of its job
    change: Change = field(default_factory=Change)
    verdict: str = ""  # if it is not one of `change`
    reason: str = ""
    is_open: bool = True

    def close(self, verdict: str, reason: str = "") -> None:
        self.verdict, self.reason, self.is_open = verdict, reason, False


@dataclass
class Plan:
    """One workload's cases that both commits have."""

    name: str
    budget: float
    groups: list[list[Case]]
    spent: float = 0

    @property
    def open_groups(self) -> list[list[Case]]:
        return [cases for group in self.groups if (cases := [case for case in group if case.is_open])]


def sample(
    sides: Sequence[Installation],
    patterns: Sequence[str],
    quick: bool,
    threshold: float,
    budget: float,
    progress: Callable[[int, int], object] = lambda settled, cases: None,
) -> list[Case]:
    """The cases of the workloads that match `patterns`, each with the change from the first side to the second."""
    plans, unshared = _plans(sides, patterns, quick)
    cases = [case for plan in plans for group in plan.groups for case in group]
    deadline = time.monotonic() + budget
    while (unsettled := [plan for plan in plans if plan.open_groups]) and (start := time.monotonic()) < deadline:
        plan = min(unsettled, key=lambda plan: plan.spent)  # a slow workload must not use up the time of the rest
        _round(plan, sides, deadline)
        compared = sum(not case.verdict for case in cases)
        for case in (case for group in plan.open_groups for case in group):
            case.change = gate.from_rounds(case.ratios, compared)
            case.is_open = not case.change.is_settled(threshold) and len(case.ratios) < gate.MOST_ROUNDS
        plan.spent += time.monotonic() - start
        progress(sum(not case.is_open for case in cases), len(cases))
    return [case for case in cases + unshared if case.verdict != "skipped"]


def table(cases: Sequence[Case], threshold: float) -> pd.DataFrame:
    """As `compare.changes` gives it for stored results."""
    rows = []
    for case in cases:
        seconds = [statistics.median(side) for side in zip(*case.seconds, strict=True)] or [math.nan] * 2
        rates = [job["bytes"] / each for job, each in zip(case.prepared, seconds, strict=False)] or [math.nan] * 2
        outcome = *vars(case.change).values(), case.verdict or case.change.verdict(threshold), case.reason
        counts, unit = [job["items"] for job in case.prepared], "calls"
        if counts and all(counts):
            seconds = [each / count for each, count in zip(seconds, counts, strict=True)]
            unit = case.prepared[-1]["unit"] or "items"
        rows.append([case.workload, parameters(case.axes), *seconds, unit, *rates, *outcome])
    columns = [*KEY, "before", "after", "unit", "was", "now", *vars(Change()), "verdict", "reason"]
    return pd.DataFrame(rows, columns=columns).set_index(KEY)


def _plans(sides: Sequence[Installation], patterns: Sequence[str], quick: bool) -> tuple[list[Plan], list[Case]]:
    with Process(sides[0]) as first, Process(sides[1]) as second:
        before, after = first.call("groups"), second.call("groups")
    names = matching(list(before | after), patterns)
    if quick:
        names = [name for name in names if (before | after)[name]["quick"]] or names
    plans, unshared = [], []
    for name in names:
        old, new = _groups(before.get(name), quick), _groups(after.get(name), quick)
        unmatched = {frozenset(axes.items()): axes for group in old for axes in group}
        groups = [[Case(name, axes) for axes in group] for group in new]
        for case in (case for group in groups for case in group):
            if unmatched.pop(frozenset(case.axes.items()), None) is None:
                case.close("new")
        unshared += [Case(name, axes, verdict="missing") for axes in unmatched.values()]
        plans.append(Plan(name, (before | after)[name]["budget"], groups))
    return plans, unshared


def _groups(workload: dict[str, Any] | None, quick: bool) -> list[list[dict[str, Any]]]:
    return (quick and workload["quick"]) or workload["full"] if workload else []


def _round(plan: Plan, sides: Sequence[Installation], deadline: float) -> None:
    order = random.sample([0, 1], 2)  # so that whatever comes of being first is noise, and not bias
    with contextlib.ExitStack() as stack:
        workers = {side: stack.enter_context(Process(sides[side])) for side in order}
        for worker in workers.values():
            stack.callback(worker.finish)
        for group in plan.open_groups:
            if time.monotonic() > deadline:
                return
            try:
                _prepare(plan.name, group, workers)
                for side in order:
                    sides[side].check_imports(workers[side])
                for index, case in enumerate(group):
                    if case.is_open and time.monotonic() < deadline:
                        _time(case, index, workers, plan.budget)
            except Crashed as crash:
                verdict = "failed" if workers[1].has_crashed else "new"
                for case in (case for case in group if case.is_open):
                    case.close(verdict, str(crash))
                return


def _prepare(name: str, group: list[Case], workers: dict[int, Process]) -> None:
    for worker in workers.values():
        worker.call("prepare", name, [])  # frees the last group's memory
    outcomes = {side: worker.call("prepare", name, [case.axes for case in group]) for side, worker in workers.items()}
    for case, old, new in zip(group, outcomes[0], outcomes[1], strict=True):
        statuses, reason = (old["status"], new["status"]), new.get("reason") or old.get("reason", "")
        if statuses == ("ok", "ok"):
            case.prepared = old, new
        elif new["status"] == "failed":
            case.close("failed", reason)
        elif "ok" not in statuses:
            case.close("skipped")
        elif reason.startswith("TooLarge"):
            case.close("", "memory does not hold both commits' copies")
        else:
            case.close("new" if new["status"] == "ok" else "missing", reason)


def _time(case: Case, index: int, workers: dict[int, Process], budget: float) -> None:
    pairs, preempted = _pairs(index, workers, min(SHORT, budget / PAIRS / 2), budget)
    if preempted > 1 / 3 and min(map(min, pairs)) < LONG:
        pairs, _ = _pairs(index, workers, LONG, 6 * LONG)
    old, new = (job["items"] for job in case.prepared)
    work = new / old if old and new else 1  # a commit may take more steps in a call
    case.ratios.append(math.exp(statistics.median(math.log(after / before) for before, after in pairs)) / work)
    case.seconds.append(tuple(map(statistics.median, zip(*pairs, strict=True))))


def _pairs(index: int, workers: dict[int, Process], length: float, budget: float) -> tuple[list[list[float]], float]:
    """Seconds before and after, taken in the order ABBA, and the share of the samples that were preempted."""
    pairs: list[list[float]] = []
    order, preempted, end = list(workers), 0, time.monotonic() + budget
    while len(pairs) < FEWEST_PAIRS or len(pairs) % 2 or (len(pairs) < PAIRS and time.monotonic() < end):
        samples = {side: workers[side].call("sample", index, length) for side in order}
        pairs.append([samples[0][0], samples[1][0]])
        preempted += samples[0][1] + samples[1][1]
        order.reverse()
    return pairs, preempted / len(pairs) / 2
