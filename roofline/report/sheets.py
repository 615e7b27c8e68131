"""What the figures and the report show: the newest results of each device of each machine, with their roof."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from roofline.model import Point, Verdict
from roofline.model.printing import quantity, times
from roofline.point_files import read_points
from roofline.roof_files import read_roof
from roofline.runner import results, units
from roofline.runner.journal import SUFFIX, Case
from roofline.runner.judging import judge_case, point_of
from roofline.runner.results import Results
from roofline.runner.selection import Selection, newest
from roofline.runner.study import Function, Study, registered, resolve

SAVED_ROOF = "roof*.json"


@dataclass
class Sheet(Selection):
    points: Sequence[Point] = ()  # the user's own
    studies: Sequence[Study] | None = None  # by default, those that are registered
    series: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # `points` by file, if there are several
    roof_file: str = ""  # the name of the file that `roof` was read from, if it is not that of a run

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
        points = [point_of(row) for row in rows.itertuples()]
        roofs = [self.roofs.get(row.run, self.roof) if pd.isna(row.limited_by) else None for row in rows.itertuples()]
        verdicts = list(map(judge_case, roofs, points))
        tips = list(map(tip, points, verdicts, rows.itertuples()))
        rows = rows.assign(point=points, verdict=verdicts, tip=tips)
        return {  # where no roof applies, all verdicts are None
            str(name): part.dropna(axis=1, how="all").assign(verdict=part["verdict"])
            for name, part in rows.groupby("workload", sort=False)
        }

    @functools.cached_property
    def views(self) -> dict[Study, "View"]:
        """What each study is given to draw, in the order of the report's sections."""
        studies = registered() if self.studies is None else self.studies
        return {study: View(self, study) for study in sorted(studies, key=lambda study: study.rank)}


class View:
    """A sheet as one study sees it: only its workloads, and only the rows that have the columns that it declares."""

    def __init__(self, sheet: Sheet, study: Study) -> None:
        self.device, self.roof, self.runs, self._study = sheet.device, sheet.roof, sheet.runs, study
        self.measured: dict[str, pd.DataFrame] = {}
        self.notes: list[str] = []
        for workload in [name for name in study.columns if name in sheet.measured]:
            rows = sheet.measured[workload]
            if len(usable := self._usable(rows, workload)):
                self.measured[workload] = usable
            if left_out := len(rows) - len(usable):
                lacking = [name for name in study.columns[workload] if name not in rows or rows[name].isna().any()]
                self.notes.append(
                    f"{sheet.title}: '{study.heading}' leaves out {left_out} of the {len(rows)} cases of {workload}, "
                    f"which lack {', '.join(lacking)}"
                )

    def _usable(self, rows: pd.DataFrame, workload: str) -> pd.DataFrame:
        columns, names = list(self._study.columns[workload]), self._study.names
        rows = rows[rows.reindex(columns=columns).notna().all(axis=1)]
        spelt = {name: rows[name].map(lambda value: names.get(value, value)) for name in columns if name in rows}
        return rows.assign(**spelt)

    def history(self, workload: str, parameters: Iterable[str] | None = None) -> pd.DataFrame:
        """The measured rows of `workload` on this device in every run, oldest first: all, or those of `parameters`."""
        chosen, known = None if parameters is None else {*parameters}, dict[bytes, bool]()

        def wanted(case: Case) -> bool:
            return case["device"] == self.device and (chosen is None or results.parameters(case["axes"]) in chosen)

        rows = results.table(self.runs, lambda run: run.measured(workload, wanted, known))
        return self._usable(rows[rows.status == "ok"], workload)

    def calls(self, functions: Mapping[Function, Sequence[str]]) -> list[Callable[[], Any]]:
        """Each function that has rows of one of its workloads, bound to this view."""
        ready = [function for function, wanted in functions.items() if self.measured.keys() & wanted]
        return [functools.partial(resolve(function), self) for function in ready]


def tip(point: Point, verdict: Verdict | None, row: Any = None) -> str:
    """A point in words. With its `row` of the table, its time is that of a unit of work."""
    unit, seconds = (row.work_unit, row.unit_seconds) if row else ("calls", point.seconds)
    speed = [units.pace(seconds, unit), *[units.rate(1 / seconds, unit)] * bool(row and unit not in units.SYMBOLS)]
    rates = (quantity(rate, per) for rate, per in ((point.bandwidth, "B/s"), (point.performance, "FLOP/s")) if rate)
    lines = [point.name, ", ".join([*speed, f"spread {point.spread:.0%}"]), ", ".join(rates)]
    if verdict:
        lines += [verdict.summary, reasons(verdict)]
    elif row and pd.notna(row.limited_by):
        lines += [f"No roof applies: it is limited by the {row.limited_by}"]
    return "\n".join(lines).strip()


def reasons(verdict: Verdict) -> str:
    return ", ".join(f"{cause.kind} {times(cause.gain)}" for cause in verdict.causes)


def gather(
    source: Path | None,
    roof: Path | None = None,
    points: Path | Sequence[Path] | None = None,
    device: str | None = None,
    commit: str = "",
) -> tuple[list[Sheet], Results]:
    """The sheets for results, a roof file and tables of points, in any combination that leaves something to draw."""
    if device not in (None, "cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', not {device!r}")
    files = [points] if isinstance(points, Path) else list(points or ())
    if source and source.suffix.lower() in (".csv", ".tsv", ".txt"):
        files, source = [source, *files], None
    other, (own, series) = read_roof(roof) if roof else None, _own_points(files)
    name = roof.name if roof else ""
    if source is None and other:
        return [Sheet("", other.device or "", other, points=own, series=series, roof_file=name)], Results()
    if source is None and files:
        raise ValueError(f"{files[0]} needs a roof to be drawn on: pass --roof FILE, which `roofline probe` can make")
    sheets, found = _sheets_in(source or Path("results"), commit)
    device = device or (other.device if other else None)
    if not (sheets := [sheet for sheet in sheets if device in (None, sheet.device)]):
        raise ValueError(f"there are no results for the {device}")
    if other or own:
        usable = [sheet for sheet in sheets if sheet.roof or (sheet.cases.status == "ok").any()] or sheets[:1]
        if len(usable) > 1:
            choices = ", ".join(f"{sheet.machine} {sheet.device}" for sheet in usable)
            raise ValueError(f"{roof or files[0]} fits one of {choices}: name a machine's folder, and --device")
        usable[0].points, usable[0].series = own, series
        if other:
            usable[0].roof, usable[0].roofs, usable[0].roof_file = other, {}, name
    return sheets, found


def _own_points(files: Sequence[Path]) -> tuple[list[Point], dict[str, list[Point]]]:
    """All points, and if there are several files a series for each. Then a point's name starts with its file's."""
    if len(files) < 2:
        return [point for file in files for point in read_points(file)], {}
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("a file of points is given twice")
    alike = len({file.stem for file in files}) < len(files)
    series = {str(file) if alike else file.stem: read_points(file) for file in files}
    return [replace(point, name=f"{name}: {point.name}") for name, own in series.items() for point in own], series


def _sheets_in(source: Path, commit: str) -> tuple[list[Sheet], Results]:
    """Those of benchmark results, or else of the roofs that `roofline probe -o` saves."""
    saved = [source] if source.match(SAVED_ROOF) else sorted(source.glob(SAVED_ROOF))
    if saved and not any(source.rglob(f"*{SUFFIX}")):
        roofs = {file.name: read_roof(file) for file in saved}
        return [Sheet("", roof.device or "", roof, roof_file=name) for name, roof in roofs.items()], Results()
    found = results.read(source)
    return [Sheet(**vars(selection)) for selection in newest(found, commit)], found
