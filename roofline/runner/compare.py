"""Setting the stored results of two commits, machines, runs or files of points side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from roofline.hardware.machine import this_hardware
from roofline.model import Roof
from roofline.point_files import read_points
from roofline.runner import machines, results
from roofline.runner.gate import SERIOUS, Change
from roofline.runner.journal import Journal
from roofline.runner.origin import commit_of
from roofline.runner.results import KEY, Results
from roofline.runner.selection import Selection, newest
from roofline.workload import matching

BETWEEN_RUNS = 0.03  # allowed for how two processes differ, which the samples of one cannot show
UNKNOWN_SPREAD = 0.1  # taken for a time that has fewer than three samples


@dataclass
class Side:
    """The newest figures of one commit on one machine, or those of a file of points."""

    name: str
    cases: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    run: Journal | None = None  # the last one
    is_commit: bool = False  # whether it was chosen by its commit alone

    @property
    def machine(self) -> str:
        return self.run.header["machine"] if self.run else ""

    @property
    def is_here(self) -> bool:
        """Whether it ran on this kind of hardware."""
        return bool(self.run and machines.record(self.run).hardware.known.items() <= this_hardware().known.items())

    @property
    def in_existing_environment(self) -> bool:
        return bool(self.run and any(self.run.path.parent.glob(f"{self.run.header['commit'][:8]}-existing-*.json")))


def project_commits(*names: str) -> list[str]:
    """The hashes of `names`, if all are commits of an asv project in the working folder."""
    if not any(Path().glob("asv.conf.json*")) or any(Path(name).exists() for name in names):
        return []
    return hashes if all(hashes := [commit_of(name) for name in names]) else []


def candidates(choice: str, folder: Path) -> list[Side]:
    """What a path, a machine, a commit or `machine:commit` may mean: one side for each machine that it fits."""
    if Path(choice).suffix.lower() in (".csv", ".tsv", ".txt") and not Path(choice).is_dir():
        return [Side(choice, _points(Path(choice)))]
    if Path(choice).exists():
        found, machine, commit = results.read(choice), choice, ""
    else:
        found = results.read(folder)
        names = sorted(
            {(run.header["machine"], run.header[key]) for run in found.runs for key in ("machine", "stored_as")}
        )
        machine, colon, commit = choice.rpartition(":")
        if not colon and (any(choice in pair for pair in names) or not _commit(choice, found)):
            machine, commit = choice, ""
        fitting = (
            {name for name, _ in names if machine == name}
            or {name for name, stored_as in names if machine == stored_as}
            or {name for name, stored_as in names if machine in stored_as}
        )
        hashes = _commit(commit, found) if commit else [""]
        if not fitting or not hashes:
            known = ", ".join(dict(names))
            raise ValueError(f"{choice!r} is no path, and no commit or machine in {folder}, which has {known}")
        if len(hashes) > 1:
            raise ValueError(f"{commit!r} is the start of several commits: {', '.join(one[:12] for one in hashes)}")
        found, commit = Results([run for run in found.runs if run.header["machine"] in fitting], found.notes), hashes[0]
    devices: dict[str, list[Selection]] = {}
    for chosen in newest(found, commit):
        devices.setdefault(chosen.machine, []).append(chosen)
    return [
        Side(f"{name}:{own[0].runs[-1].header['commit'][:8]}", _cases(own), found.notes, own[0].runs[-1], not machine)
        for name, own in devices.items()
    ]


def _cases(devices: list[Selection]) -> pd.DataFrame:
    rows = pd.concat([chosen.cases for chosen in devices])
    roofs = {(chosen.device, run): roof for chosen in devices for run, roof in chosen.roofs.items()}
    rows = rows.assign(roof=[roofs.get(key) for key in zip(rows.device, rows.run, strict=True)])
    rows["spread"] = np.where(rows.samples >= 3, rows.spread, np.nan)
    return rows[rows.status != "skipped"].set_index(KEY)


def _points(path: Path) -> pd.DataFrame:
    """Points go by their names. Those of one name, such as the sizes of a sweep, go by their order too."""
    rows, seen = [], Counter[str]()
    for point in read_points(path):
        seen[point.name] += 1
        key = {"workload": point.name, "parameters": f"number {seen[point.name]}" * (seen[point.name] > 1)}
        spread = point.spread if len(point.samples) >= 3 or (point.spread and not point.samples) else np.nan
        times = {"seconds": point.seconds, "best": min(point.samples, default=point.seconds), "spread": spread}
        rows.append(key | times | {"bandwidth": point.bandwidth, "status": "ok"})
    return (
        pd.DataFrame(rows)
        .assign(items=np.nan, unit_seconds=np.nan, work_unit="calls", roof=None, reason=None)
        .set_index(KEY)
    )


def _commit(name: str, found: Results) -> list[str]:
    """The measured commits that start with `name`, or else the one that git calls so, such as HEAD~1."""
    commits = {run.header["commit"] for run in found.runs}
    return sorted([commit for commit in commits if commit.startswith(name)] or commits & {commit_of(name)})


def pairs(before: list[Side], after: list[Side], or_none: bool = False) -> list[tuple[Side, Side]]:
    """One against one, or else each machine against itself. Two commits never meet across machines unasked."""
    are_commits = all(side.is_commit for side in before + after)
    if len(before) == len(after) == 1 and not are_commits:
        return [(before[0], after[0])]
    shared = [(old, new) for old in before for new in after if old.machine == new.machine]
    if shared or or_none:
        return shared
    choices = ", ".join(side.name for side in before + after) + ", or time both here with --measure" * are_commits
    raise ValueError(f"the two sides have no machine in common; choose two of {choices}")


def changes(before: Side, after: Side, threshold: float, patterns: Sequence[str] = ()) -> pd.DataFrame:
    """For each case, the fields of its `Change` and a `verdict`.

    The bounds take in the ratio of the medians and that of the best samples, and then the noise: the mean of the two
    spreads, an allowance for the processes, and the drift between the roofs if both ran on one machine.
    """
    old, new = before.cases.align(after.cases, join="outer", axis=0)
    work = (new["items"] / old["items"]).fillna(1)  # a run may take more steps than another
    ratio, best = new.seconds / old.seconds / work, new.best / old.best / work
    drift = [_drift(*roofs) if before.machine == after.machine else 0 for roofs in zip(old.roof, new.roof, strict=True)]
    spread = (old.spread.fillna(UNKNOWN_SPREAD) + new.spread.fillna(UNKNOWN_SPREAD)) / 2
    margin = 1 + np.hypot(spread, BETWEEN_RUNS) + np.array(drift)
    low, high = (np.fmin(ratio, best) / margin).fillna(0), np.fmax(ratio, best) * margin
    judged = [Change(*bounds).verdict(threshold) for bounds in zip(ratio, low, high, strict=True)]
    gaps = {"failed": new.status == "failed", "missing": new.status != "ok", "new": old.status != "ok"}
    outcome = {
        "verdict": np.select(list(gaps.values()), list(gaps), np.array(judged, str)),
        "reason": new.reason.fillna(""),
    }
    counted = (old["items"].notna() | old.seconds.isna()) & (new["items"].notna() | new.seconds.isna())
    before_time, after_time = (side.unit_seconds.where(counted, side.seconds) for side in (old, new))
    unit = new.work_unit.where(new.seconds.notna(), old.work_unit).where(counted, "calls")
    sides = {"before": before_time, "after": after_time, "unit": unit, "was": old.bandwidth, "now": new.bandwidth}
    found = pd.DataFrame(sides | {"ratio": ratio, "low": low, "high": high} | outcome)
    workloads = found.index.get_level_values(0)
    return found[workloads.isin(matching(list(workloads.unique()), patterns))]


def could_hide(found: pd.DataFrame) -> pd.Series:
    """Which cases leave room for a serious slowdown."""
    return (found.verdict == "unsure") & (found.high >= 1 + SERIOUS)


def _drift(old: object, new: object) -> float:
    """How far the same probes moved between two runs: memory bandwidth or a peak, whichever moved most."""
    if not isinstance(old, Roof) or not isinstance(new, Roof):
        return 0.0
    first, second = ({"memory": list(roof.bandwidth.values())[-1]} | roof.peak for roof in (old, new))
    return max(max(first[key] / second[key], second[key] / first[key]) for key in first.keys() & second) - 1
