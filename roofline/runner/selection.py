"""Choosing the newest results of each device of each machine."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from roofline.model import Roof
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


def newest(found: Results, commit: str = "") -> list[Selection]:
    """For each machine, the last commit that has figures, among those whose hash starts with `commit`."""
    selections = []
    for machine in sorted({run.header["machine"] for run in found.runs}):
        runs = [run for run in found.runs if run.header["machine"] == machine]
        wanted = [run for run in runs if run.header["commit"].startswith(commit)]
        useful = [run for run in wanted if any(case["status"] == "ok" for case in run.cases)]
        if not wanted:
            continue
        last = (useful or wanted)[-1]
        shown = [run for run in runs if run.header["commit"] == last.header["commit"]]
        roofs = {run.path.stem: found.roofs(run) for run in shown}
        cases = results.latest(results.table(shown))
        for device in sorted({*cases.device, *(device for own in roofs.values() for device in own)}):
            rows = cases[cases.device == device]
            own = {run: by_device[device] for run, by_device in roofs.items() if device in by_device}
            counts = rows.run[rows.status == "ok"].value_counts()
            main = max(reversed(own), key=lambda run: counts.get(run, 0), default="")
            selections.append(Selection(machine, device, own.get(main), rows, runs[: runs.index(shown[-1]) + 1], own))
    if not selections:
        raise ValueError(f"there are no results for commit {commit}" if commit else "no run got as far as a result")
    return selections
