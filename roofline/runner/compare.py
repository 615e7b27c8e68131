"""Setting two commits, machines or runs side by side, and telling a slowdown from noise."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from roofline.model import Roof
from roofline.runner import results
from roofline.runner.results import KEY, Results
from roofline.runner.selection import Selection, newest


@dataclass
class Side:
    """The newest figures of one commit on one machine."""

    devices: list[Selection]
    notes: list[str]

    @property
    def machine(self) -> str:
        return self.devices[0].machine

    @property
    def name(self) -> str:
        return f"{self.machine}:{self.devices[0].runs[-1].header['commit'][:8]}"

    def cases(self) -> pd.DataFrame:
        rows = pd.concat([chosen.cases for chosen in self.devices])
        roofs = {(chosen.device, run): roof for chosen in self.devices for run, roof in chosen.roofs.items()}
        rows = rows.assign(roof=[roofs.get(key) for key in zip(rows.device, rows.run, strict=True)])
        return rows[rows.status != "skipped"].set_index(KEY)


def candidates(choice: str, folder: Path) -> list[Side]:
    """What a path, a machine, a commit or `machine:commit` may mean: one side for each machine that it fits."""
    if Path(choice).exists():
        found, commit = results.read(choice), ""
    else:
        found = results.read(folder)
        machines = sorted({run.header["machine"] for run in found.runs})
        machine, colon, commit = choice.rpartition(":")
        if not colon and (choice in machines or not _commit(choice, found)):
            machine, commit = choice, ""
        fitting = [machine] if machine in machines else [name for name in machines if machine in name]
        hashes = _commit(commit, found) if commit else [""]
        if not fitting or not hashes:
            raise ValueError(
                f"{choice!r} is no path, and no commit or machine in {folder}, which has {', '.join(machines)}"
            )
        if len(hashes) > 1:
            raise ValueError(f"{commit!r} is the start of several commits: {', '.join(one[:12] for one in hashes)}")
        found, commit = Results([run for run in found.runs if run.header["machine"] in fitting], found.notes), hashes[0]
    sides: dict[str, Side] = {}
    for chosen in newest(found, commit):
        sides.setdefault(chosen.machine, Side([], found.notes)).devices.append(chosen)
    return list(sides.values())


def _commit(name: str, found: Results) -> list[str]:
    """The measured commits that start with `name`, or else the one that git calls so, such as HEAD~1."""
    commits = sorted({run.header["commit"] for run in found.runs})
    if matches := [commit for commit in commits if commit.startswith(name)]:
        return matches
    try:
        git = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"]
        resolved = subprocess.run(git, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return []
    return [commit for commit in commits if commit == resolved]


def pairs(before: list[Side], after: list[Side]) -> list[tuple[Side, Side]]:
    """One against one, or else each machine against itself."""
    if len(before) == len(after) == 1:
        return [(before[0], after[0])]
    if shared := [(old, new) for old in before for new in after if old.machine == new.machine]:
        return shared
    choices = ", ".join(side.name for side in before + after)
    raise ValueError(f"the two sides have no machine in common; choose two of {choices}")


def changes(before: Side, after: Side, threshold: float) -> pd.DataFrame:
    """For each case, its `speed` after against before (more is better), the `noise` in that, and a `verdict`.

    Noise is half the spread of each side, plus the drift between their roofs if both ran on one machine. A change
    counts if it exceeds `threshold` plus the noise, in the best samples as well as in the medians.
    """
    old, new = before.cases().align(after.cases(), join="outer", axis=0)
    work = (new["items"] / old["items"]).fillna(1)  # a run may take more steps than another
    speed, best = work * old.seconds / new.seconds, work * old.best / new.best
    drift = [_drift(*roofs) if before.machine == after.machine else 0 for roofs in zip(old.roof, new.roof, strict=True)]
    noise = (old.spread.fillna(0) + new.spread.fillna(0)) / 2 + np.array(drift)
    margin = 1 + threshold + noise
    verdicts = {
        "failed": new.status == "failed",
        "missing": new.status != "ok",
        "new": old.status != "ok",
        "slower": np.fmax(speed, best) * margin < 1,
        "faster": np.fmin(speed, best) > margin,
    }
    verdict = np.select(list(verdicts.values()), list(verdicts), "same")
    sides = {"before": old.seconds, "after": new.seconds, "was": old.bandwidth, "now": new.bandwidth}
    return pd.DataFrame(sides | {"speed": speed, "noise": noise, "verdict": verdict})


def _drift(old: object, new: object) -> float:
    """How far the same probes moved between two runs: memory bandwidth or a peak, whichever moved most."""
    if not isinstance(old, Roof) or not isinstance(new, Roof):
        return 0.0
    first, second = ({"memory": list(roof.bandwidth.values())[-1]} | roof.peak for roof in (old, new))
    return max(max(first[key] / second[key], second[key] / first[key]) for key in first.keys() & second) - 1
