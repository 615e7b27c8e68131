"""What the figures and the report show: the newest results of each device of each machine, with their roof."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from roofline.model import Point, Roof, Verdict
from roofline.point_files import read_points
from roofline.roof_files import read_roof
from roofline.runner import results
from roofline.runner.journal import SUFFIX, Journal
from roofline.runner.results import Results

SAVED_ROOF = "roof*.json"
HISTORY = "solver"  # the workload that is followed from commit to commit


@dataclass
class Sheet:
    machine: str
    device: str
    roof: Roof | None
    cases: pd.DataFrame = field(default_factory=lambda: results.table([]))
    points: Sequence[Point] = ()  # the user's own
    runs: Sequence[Journal] = ()  # all of this machine, up to the commit shown
    roofs: dict[str, Roof] = field(default_factory=dict)  # of the run that each case was measured in

    @property
    def title(self) -> str:
        if not self.roof or not self.roof.name:
            return f"{self.machine} {self.device.upper()}".strip()
        threads = self.device == "cpu" and self.roof.threads
        return self.roof.name + (f", {threads} thread{'s' * (threads > 1)}" if threads else "")

    @functools.cached_property
    def measured(self) -> dict[str, pd.DataFrame]:
        """The cases that have figures, by workload, each with its `point`, its `verdict` and a `tip` to hover over."""
        rows = self.cases[self.cases.status == "ok"]
        points = [_point(row) for row in rows.itertuples()]
        verdicts = [judge(self.roofs.get(run, self.roof), point) for run, point in zip(rows.run, points, strict=True)]
        tips = [tip(point, verdict) for point, verdict in zip(points, verdicts, strict=True)]
        rows = rows.assign(point=points, verdict=verdicts, tip=tips)
        return {
            str(name): part.dropna(axis=1, how="all").assign(verdict=part["verdict"])  # with no roof, all are None
            for name, part in rows.groupby("workload", sort=False)
        }

    def history(self) -> pd.DataFrame:
        rows = results.table(self.runs, HISTORY)
        return rows[(rows.device == self.device) & (rows.status == "ok")]


def _point(row: Any) -> Point:
    known = {
        name: value for name in ("working_set", "dtype", "threads", "spread") if pd.notna(value := getattr(row, name))
    }
    return Point(f"{row.workload} ({row.parameters})", row.flops, row.bytes, row.seconds, **known)


def judge(roof: Roof | None, point: Point) -> Verdict | None:
    """The verdict, unless there is no roof that applies."""
    return roof.verdict(point) if roof and (point.bytes or roof.peak) else None


def tip(point: Point, verdict: Verdict | None) -> str:
    rates = (
        f"{point.bandwidth / 1e9:,.4g} GB/s, {point.performance / 1e9:,.5g} GFLOP/s, {point.intensity:.3g} FLOP/byte"
    )
    lines = [point.name, f"{duration(point.seconds)}, spread {point.spread:.0%}", rates]
    return "\n".join([*lines, str(verdict).removeprefix(f"{point.name}: ")] if verdict else lines)


def duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]), (1e-9, "ns"))
    return f"{seconds / scale:,.4g} {unit}"


def newest(found: Results, commit: str = "") -> list[Sheet]:
    """For each machine, the last commit that has figures, among those whose hash starts with `commit`."""
    sheets = []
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
            sheets.append(Sheet(machine, device, own.get(main), rows, (), runs[: runs.index(shown[-1]) + 1], own))
    if not sheets:
        raise ValueError(f"there are no results for commit {commit}" if commit else "no run got as far as a result")
    return sheets


def gather(
    source: Path | None,
    roof: Path | None = None,
    points: Path | None = None,
    device: str | None = None,
    commit: str = "",
) -> tuple[list[Sheet], Results]:
    """The sheets for results, a roof file and a table of points, in any combination that leaves something to draw."""
    if device not in (None, "cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', not {device!r}")
    if source and source.suffix.lower() in (".csv", ".tsv", ".txt") and not points:
        source, points = None, source
    other, own = read_roof(roof) if roof else None, read_points(points) if points else []
    if source is None and other:
        return [Sheet("", other.device or "", other, points=own)], Results()
    if source is None and points:
        raise ValueError(f"{points} needs a roof to be drawn on: pass --roof FILE, which `roofline probe` can make")
    sheets, found = _sheets_in(source or Path("results"), commit)
    device = device or (other.device if other else None)
    if not (sheets := [sheet for sheet in sheets if device in (None, sheet.device)]):
        raise ValueError(f"there are no results for the {device}")
    if other or own:
        usable = [sheet for sheet in sheets if sheet.roof or (sheet.cases.status == "ok").any()] or sheets[:1]
        if len(usable) > 1:
            choices = ", ".join(f"{sheet.machine} {sheet.device}" for sheet in usable)
            raise ValueError(f"{roof or points} fits one of {choices}: name a machine's folder, and --device")
        usable[0].points = own
        if other:
            usable[0].roof, usable[0].roofs = other, {}
    return sheets, found


def _sheets_in(source: Path, commit: str) -> tuple[list[Sheet], Results]:
    """Those of benchmark results, or else of the roofs that `roofline probe -o` saves."""
    saved = [source] if source.match(SAVED_ROOF) else sorted(source.glob(SAVED_ROOF))
    if saved and not any(source.rglob(f"*{SUFFIX}")):
        return [Sheet("", roof.device or "", roof) for roof in map(read_roof, saved)], Results()
    found = results.read(source)
    return newest(found, commit), found
