"""Tables, and the cases that stand for the rest, for the report and the terminal alike."""

import heapq
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from roofline.model import Point
from roofline.model.printing import printable
from roofline.report.sheets import Sheet
from roofline.runner.study import resolve

EXPORT_ALL = "For a verdict on each, export them: roofline report ... -o verdicts.csv"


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
    left_out = [name for study in sheet.views for name, pick in study.highlights.items() if not pick]
    left_out += leading(sheet)
    return [_best(rows).iloc[0] for name, rows in sheet.measured.items() if name not in left_out]


def highlighted(sheet: Sheet) -> dict[str, pd.DataFrame]:
    """By workload, the rows that stand for it."""
    return leading(sheet) | {row["workload"]: row.to_frame().T for row in best(sheet)}


def longest(points: Sequence[Point], most: int) -> Sequence[Point]:
    """All in their own order, or of too many those that take longest."""
    return points if len(points) <= most else heapq.nlargest(most, points, key=lambda point: point.seconds)


def _best(rows: pd.DataFrame) -> pd.DataFrame:
    """The fastest case, at the greatest `size` if the workload has such a column."""
    rows = rows[rows["size"] == rows["size"].dropna().max()] if "size" in rows else rows
    return rows.loc[[rows["performance" if rows["flops"].any() else "bandwidth"].idxmax()]]


def undrawn(sheets: Iterable[Sheet]) -> list[str]:
    """A note on the measured cases that lack a column that their study needs."""
    return [note for sheet in sheets for view in sheet.views.values() for note in view.notes]
