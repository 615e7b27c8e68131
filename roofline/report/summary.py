"""Results in words and tables, for the report and the terminal alike."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from roofline.model import NOISY, Point, Verdict, quantity
from roofline.model.printing import duration, printable, times
from roofline.report.sheets import Sheet, reasons
from roofline.runner.judging import judge
from roofline.runner.study import resolve

COLUMNS = ["Case", "Time", "GB/s", "GFLOP/s", "FLOP/byte", "Roof", "Share", "Gain", "Causes", "Remarks"]
BRIEF = ["Case", "Speed", "GB/s", "GFLOP/s", "FLOP/B", "Roof", "Share", "Note"]  # fits 80 columns
MOST_NAMED = 2  # of the cases that were skipped for one reason


@dataclass
class Table:
    heading: str
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def show(self) -> None:
        say(": ".join(filter(None, (self.heading, "" if self.rows else self.caption))), bold=True)
        if not self.rows:
            return
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        used = [index for index in range(len(self.columns)) if any(row[index] for row in self.rows)]
        for index in used:
            cells = [row[index] for row in self.rows if row[index]]
            figures = index > 0 and any(re.match(r"[-+±]?\d", cell) for cell in cells)
            whole = max(map(len, cells)) <= 16
            heading = Text(self.columns[index])
            table.add_column(heading, justify="right" if figures else "left", no_wrap=whole, overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(row[index])) for index in used))
        console = Console()
        console = Console(width=console.width if console.is_terminal else 160)
        console.print(table, *[Text(printable(self.caption))] * bool(self.caption))


def say(*lines: str, bold: bool = False, stderr: bool = False) -> None:
    for line in lines:
        Console(stderr=stderr).print(Text(printable(line), "bold" * bold), soft_wrap=True)


def facts(sheet: Sheet) -> dict[str, str]:
    """What was measured, where and when."""
    found, versions = {"Machine": sheet.machine}, {}
    if sheet.runs:
        header = sheet.runs[-1].header
        quick = ", a quick run" if header.get("quick") else ""
        found |= {"Commit": header["commit"][:8], "Measured": header["started"][:16].replace("T", " ") + " UTC" + quick}
        versions = header["versions"]
    if roof := sheet.roof:
        plain = {key: value for key, value in roof.hardware.items() if isinstance(value, str | int | float)}
        found |= {
            "Hardware": ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in plain.items()),
            "Caches": ", ".join(f"{level} {size / 2**10:,.0f} KiB" for level, size in roof.capacity.items()),
            "Bandwidth": ", ".join(f"{level} {quantity(rate, 'B/s')}" for level, rate in roof.bandwidth.items()),
            "Peak": ", ".join(f"{dtype} {quantity(rate, 'FLOP/s')}" for dtype, rate in roof.peak.items()),
            "Roof from": ", ".join(filter(None, (roof.source, roof.date))),
        }
        versions = {name.lower(): version for name, version in (roof.versions | versions).items()}
    found["Versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
    return {name: value for name, value in found.items() if value}


def _cells(name: str, point: Point, verdict: Verdict | None, brief: bool = False) -> list[str]:
    rates = f"{point.bandwidth / 1e9:,.1f}", f"{point.performance / 1e9:,.1f}", f"{float(f'{point.intensity:.3g}'):,g}"
    if verdict is None:
        return [name, duration(point.seconds), *rates, *[""] * (3 if brief else 5)]
    cells = [name, duration(point.seconds), *rates, verdict.roof, f"{verdict.share:.{int(verdict.share < 0.1)}%}"]
    if brief:
        return [*cells, "above roof" if verdict.fault else "noisy" if point.spread > NOISY else ""]
    remarks = (remark for remark in verdict.remarks if remark not in verdict.roof_remarks)  # the page gives those once
    gain = "" if verdict.fault else times(verdict.gain)
    return [*cells, gain, reasons(verdict), "; ".join(filter(None, (verdict.fault, *remarks)))]


def verdicts(sheet: Sheet) -> list[Table]:
    """Every case, in a table for each workload."""
    own = [(point.name, point, judge(sheet.roof, point)) for point in sheet.points]
    groups = {"Your kernels": own} if own else {}
    for workload, rows in sheet.measured.items():
        groups[workload] = list(zip(rows["parameters"], rows["point"], rows["verdict"], strict=True))
    tables = []
    for name, cases in groups.items():
        faults = sum(bool(verdict and verdict.fault) for _, _, verdict in cases)
        heading = f"{name}: {_count(len(cases))}" + f", {faults} above the roof" * bool(faults)
        tables.append(Table(heading, "", COLUMNS, [_cells(*case) for case in cases]))
    return tables


def highlights(sheet: Sheet) -> Table:
    """The user's points, the cases that the studies pick, and the best case of every other workload."""
    cells = [_cells(point.name, point, judge(sheet.roof, point), brief=True) for point in sheet.points]
    units = set()
    for workload, rows in _highlighted(sheet).items():
        for _, row in rows.iterrows():
            name = re.sub(r"(^|, )(device=\w+|\w+=)", " ", row["parameters"])
            cells.append(_cells(" ".join([workload, *name.split()]), row["point"], row["verdict"], brief=True))
            if row.get("rate", 0) > 0:
                cells[-1][1] = quantity(row["rate"], "/s")
                units.add(row.get("unit") or "items")
    caption = "The best case of each workload, at its largest size."
    caption += f" A speed is a time, or else {' or '.join(sorted(units))} a second." * bool(units)
    return Table(sheet.title, caption if sheet.measured else "", BRIEF, cells)


def leading(sheet: Sheet) -> dict[str, pd.DataFrame]:
    """By workload, the rows that its study picks to lead the summary."""
    return {
        workload: resolve(pick)(view.measured[workload])
        for study, view in sheet.views.items()
        for workload, pick in study.highlights.items()
        if pick and workload in view.measured
    }


def best(sheet: Sheet) -> list[pd.Series]:
    """A row of each workload that no study picks from or leaves out."""
    left_out = {name for study in sheet.views for name, pick in study.highlights.items() if not pick} | {
        *leading(sheet)
    }
    return [_best(rows).iloc[0] for name, rows in sheet.measured.items() if name not in left_out]


def _highlighted(sheet: Sheet) -> dict[str, pd.DataFrame]:
    return leading(sheet) | {row["workload"]: row.to_frame().T for row in best(sheet)}


def _best(rows: pd.DataFrame) -> pd.DataFrame:
    """The fastest case, at the greatest `size` if the workload has such a column."""
    rows = rows[rows["size"] == rows["size"].dropna().max()] if "size" in rows else rows
    return rows.loc[[rows["performance" if rows["flops"].any() else "bandwidth"].idxmax()]]


def undrawn(sheets: Iterable[Sheet]) -> list[str]:
    """A note on the measured cases that lack a column that their study needs."""
    return [note for sheet in sheets for view in sheet.views.values() for note in view.notes]


def unmeasured(sheets: Iterable[Sheet]) -> Table:
    """The cases that failed, each by name, and those that were skipped, by reason."""
    cells = []
    for sheet in sheets:
        rows = sheet.cases[sheet.cases.status != "ok"].fillna({"reason": ""})
        for (status, reason), part in rows.groupby(["status", "reason"]):
            named = [f"{row.workload} ({row.parameters})" for row in part.itertuples()]
            if status == "skipped" and len(named) > MOST_NAMED:
                named = [f"{name} ({_count(n)})" for name, n in part.workload.value_counts(sort=False).items()]
            cells.append(["; ".join(named), sheet.machine, str(status), str(reason)])
    cells.sort(key=lambda row: row[2])
    return Table("Not measured", "These appear in no figure.", ["Cases", "Machine", "Status", "Reason"], cells)


def _count(cases: int) -> str:
    return f"{cases} case{'s' * (cases != 1)}"
