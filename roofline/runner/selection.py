"""Choosing the newest results of each device of each machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from roofline.model import Roof
from roofline.model.printing import plural
from roofline.runner import results
from roofline.runner.journal import Journal
from roofline.runner.results import Results


@dataclass
class Selection:
    """The cases of one commit on one device."""

    machine: str
    device: str
    roof: Roof | None  # of the run that measured most of them
    cases: pd.DataFrame = field(default_factory=lambda: results.table([]))
    runs: Sequence[Journal] = ()  # all of this machine, up to that commit
    roofs: dict[str, Roof] = field(default_factory=dict)  # of the run that each case was measured in
    warnings: list[str] = field(default_factory=list)  # of what went wrong beyond its cases


def newest(found: Results, commit: str = "") -> list[Selection]:
    """For each machine, the last commit that has figures, among those whose hash starts with `commit`."""
    selections = []
    for machine in sorted({run.header["machine"] for run in found.runs}):
        runs = [run for run in found.runs if run.header["machine"] == machine]
        wanted = [run for run in runs if run.header["commit"].startswith(commit)]
        if not wanted:
            continue
        useful = (run for run in reversed(wanted) if any(case["status"] == "ok" for case in run.cases))
        commit_shown = next(useful, wanted[-1]).header["commit"]
        shown = [run for run in runs if run.header["commit"] == commit_shown]
        cases, warnings = _latest(shown), _warnings(shown[-1], wanted[-1])
        used = {*cases.run, *(run.path.stem for run in shown[-1:])}
        roofs = {run.path.stem: found.roofs(run) for run in shown if run.path.stem in used}
        for device in sorted({*cases.device, *(device for own in roofs.values() for device in own)}):
            rows = cases[cases.device == device]
            own = {run: by_device[device] for run, by_device in roofs.items() if device in by_device}
            counts = rows.run[rows.status == "ok"].value_counts()
            main = max(reversed(own), key=lambda run: counts.get(run, 0), default="")
            history = runs[: runs.index(shown[-1]) + 1]
            selections.append(Selection(machine, device, own.get(main), rows, history, own, warnings))
    if not selections:
        raise ValueError(f"there are no results for commit {commit}" if commit else "no run got as far as a result")
    return selections


def _warnings(shown: Journal, last: Journal) -> list[str]:
    machine, commit = last.header["machine"], last.header["commit"]
    found = [f"The {name.upper()} of {machine} could not be used: {why}" for name, why in shown.unusable.items()]
    if commit != shown.header["commit"]:
        failed = plural(sum(case["status"] == "failed" for case in last.cases), "case")
        older = shown.header["commit"][:8]
        found.append(f"Commit {commit[:8]} measured nothing on {machine} ({failed} failed), so {older} is shown")
    return found


def _latest(runs: Sequence[Journal]) -> pd.DataFrame:
    """The newest row of each case, without parsing the lines that a later run repeats."""
    seen: set[bytes] = set()
    fresh = {run: run.unseen(seen) for run in reversed(runs)} | {runs[-1]: runs[-1].cases}
    return results.latest(results.table(runs, fresh.__getitem__))
