"""Reading a folder of benchmark results into a tidy table."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from roofline.model import Roof
from roofline.roof_files import from_dict
from roofline.runner import journal, judging, machines, study, units
from roofline.runner.journal import RATIOS, Journal

EXPORT = "roofline-table"
ASV_START, ASV_END = re.compile(rb'{"commit_hash": "(\w+)"'), re.compile(rb'"version": 2}$')
KEY = ["workload", "parameters"]
LABELS = ["machine", "commit", "committed", "run", *KEY, "status", "reason", "device", "dtype", "unit", "limited_by"]
MEASURED = ["threads", "seconds", "best", "q25", "q75", "spread", "samples", "flops", "bytes", "working_set", "items"]
STANDARD = [*LABELS, *MEASURED, *RATIOS, *units.COLUMNS]


@dataclass
class Results:
    """Runs in the order of their commits, and a note on each file that could not be used in full."""

    runs: list[Journal] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        faults = (f"{run.path.parent.name}/{run.path.name}: {fault}" for run in self.runs for fault in run.faults)
        return list(dict.fromkeys([*faults, *self.left_out]))

    def roofs(self, run: Journal) -> dict[str, Roof]:
        """The roofs that were measured in `run`, by device."""
        found = {}
        for device, stored in run.roofs.items():
            try:
                found[device] = from_dict(stored)
            except (ValueError, TypeError, KeyError) as error:
                self.left_out.append(f"{run.path.name}: its {device} roof was left out: {error}")
        return found

    def judged(self, runs: Sequence[Journal], given: Mapping[tuple[str, str], Roof] | None = None) -> pd.DataFrame:
        """The table of `runs`, with verdicts under the roof of each run, or one `given` for its machine and device."""
        frame, roofs = table(runs), {run.path.stem: self.roofs(run) for run in runs}
        for (machine, device), roof in (given or {}).items():
            for run in (run for run in runs if run.header["machine"] == machine):
                roofs[run.path.stem][device] = roof
        verdicts = judging.columns(frame, roofs)
        rest = frame.iloc[:, (split := frame.columns.get_loc(units.COLUMNS[-1]) + 1) :]  # type: ignore[operator]
        return pd.concat([frame.iloc[:, :split], verdicts.drop(columns=list(rest), errors="ignore"), rest], axis=1)


def read(path: str | Path) -> Results:
    """The runs in a folder and below it, or the one in a file. Raises ValueError if there is none."""
    path, results = Path(path), Results()
    if not path.exists():
        raise ValueError(f"{path} does not exist; give the folder that a benchmark run wrote")
    files = sorted(file for file in path.rglob("*.json*") if file.is_file()) if path.is_dir() else [path]
    upgrades = {name: upgrade for one in study.registered() for name, upgrade in one.upgrades.items()}
    commits: set[tuple[Path, str]] = set()
    for file in sorted(files, key=lambda file: file.suffix == ".json"):  # journals first: asv's files refer to them
        try:
            if file.suffix == ".json":
                _check_companion(file, commits)
            else:
                results.runs.append(run := journal.read(file, upgrades))
                commits.add((file.parent, run.header["commit"]))
        except (ValueError, OSError) as error:
            results.left_out.append(f"{file.relative_to(path) if path.is_dir() else file.name} was left out: {error}")
    if not results.runs:
        raise ValueError("; ".join([f"{path} holds no benchmark results", *results.notes]))
    for run, machine in zip(results.runs, machines.names(results.runs), strict=True):
        run.header.update(machine=machine, stored_as=run.header["machine"])
    results.runs.sort(key=lambda run: (run.header["committed"], run.header["started"]))
    return results


def _check_companion(file: Path, commits: set[tuple[Path, str]]) -> None:
    """Raise unless a JSON file is one that asv or an export leaves beside the journals of `commits`, by folder."""
    text = file.read_bytes()
    try:
        whole = ASV_END.search(text[-20:]) and ASV_START.match(text)  # parsing all of asv's files takes seconds
        content = {"commit_hash": whole[1].decode()} if whole else json.loads(text)
    except ValueError:
        raise ValueError("it is cut short, or not JSON") from None
    content = content if isinstance(content, dict) else {}
    if "commit_hash" in content:
        if (file.parent, str(content["commit_hash"])) not in commits:
            raise ValueError(f"it holds asv's figures alone, and the {journal.SUFFIX} file of its run was not read")
    elif file.name not in ("machine.json", "benchmarks.json") and content.get("format") != EXPORT:
        raise ValueError("it is not a benchmark result (a roof goes after --roof)")


def table(runs: Iterable[Journal], cases: Callable[[Journal], list[dict[str, Any]]] | None = None) -> pd.DataFrame:
    """A row for each of the `cases` of each run, by default all. One that was skipped or failed has no figures."""
    rows = [
        _row(case, run.header, name)
        for run in runs
        for name in [run.path.stem]
        for case in (cases(run) if cases else run.cases)
    ]
    frame = pd.DataFrame(rows)
    own = [column for column in frame if column not in (*STANDARD, "axes", "details")]
    frame = frame.reindex(columns=[*STANDARD, *own]).astype({"reason": object, "limited_by": object})
    frame[MEASURED] = frame[MEASURED].apply(pd.to_numeric, errors="coerce").astype(float)
    work = frame[["seconds", "flops", "bytes"]]
    sound = np.isfinite(work).all(axis=1) & (work >= 0).all(axis=1) & (work.seconds * (work.flops + work.bytes) > 0)
    frame.loc[(frame.status == "ok") & ~sound, ["status", "reason"]] = "failed", "its stored figures are damaged"
    frame.loc[frame.status != "ok", MEASURED] = np.nan
    frame["items"] = frame["items"].where(frame["items"] > 0)
    ratios = {name: frame[above] / frame[below] for name, (above, below) in RATIOS.items()}
    return frame.assign(**ratios, **units.columns(frame))


def _row(record: dict[str, Any], header: dict[str, Any], run: str) -> dict[str, Any]:
    row = {**record.get("details", {}), **record["axes"], **record}
    row.update(machine=header["machine"], commit=header["commit"], committed=header["committed"], run=run)
    row["parameters"] = parameters(record["axes"])
    return row


def parameters(axes: dict[str, Any]) -> str:
    return ", ".join([f"{axis}={value}" for axis, value in axes.items()])


def latest(frame: pd.DataFrame) -> pd.DataFrame:
    """The newest row of each case. Skipping a case does not hide an earlier measurement of it."""
    ranked = frame.iloc[np.argsort((frame.status != "skipped").to_numpy(), kind="stable")]
    return ranked.drop_duplicates(KEY, keep="last").sort_index()


def load(path: str | Path = "results") -> pd.DataFrame:
    """Every case of every run under `path`, one to a row, in bytes, flops and seconds.

    Each file that is foreign, cut short or too new is named in a warning, and in the table's `attrs["notes"]`.
    """
    results = read(path)
    frame = results.judged(results.runs)
    for note in results.notes:
        warnings.warn(note, stacklevel=2)
    frame.attrs["notes"] = results.notes
    return frame
