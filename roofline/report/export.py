"""Writing a table of results as CSV or JSON."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from roofline.model import Point, Roof
from roofline.report.sheets import Sheet
from roofline.report.workers import forked
from roofline.runner.judging import judge
from roofline.runner.results import EXPORT, Results
from roofline.writing import inert, replacing

VERSION = 1
SHARE = 5000  # points that a worker judges at a time


def everything(sheets: Sequence[Sheet], found: Results, device: str | None = None, commit: str = "") -> pd.DataFrame:
    """The rows of all runs, or of one device or commit, and then the user's points with their verdicts."""
    given = {(sheet.machine, sheet.device): sheet.roof for sheet in sheets if sheet.roof and sheet.roof_file}
    frame = found.judged([run for run in found.runs if run.header["commit"].startswith(commit)], given)
    frame = frame[frame.device == device] if device else frame
    shares = (
        functools.partial(_judged, sheet.roof, sheet.points[start : start + SHARE])
        for sheet in sheets
        for start in range(0, len(sheet.points), SHARE)
    )
    return pd.concat([part for part in (frame, *forked(list(shares))) if len(part)] or [frame], ignore_index=True)


def _judged(roof: Roof | None, points: Sequence[Point]) -> pd.DataFrame:
    figures = ("seconds", "flops", "bytes", "bandwidth", "performance", "intensity")
    return pd.DataFrame(
        {"workload": point.name, "status": "ok"}
        | {name: getattr(point, name) for name in figures}
        | {name: getattr(verdict, name, None) for name in ("roof", "bound", "limit", "share", "gain")}
        for point in points
        for verdict in [judge(roof, point, with_causes=False)]
    )


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.copy()
    for column in frame.select_dtypes(exclude="number"):
        risky = {cell: text for cell in frame[column].unique() if (text := inert(cell)) is not cell}
        safe[column] = frame[column].replace(risky) if risky else frame[column]
    with replacing(path) as draft:
        safe.rename(columns=inert).to_csv(draft, index=False, float_format="%.15g")


def write_json(frame: pd.DataFrame, path: Path) -> None:
    """A versioned object whose `rows` leave out the columns that do not apply to them."""
    rows = [
        {column: cell for column, cell in zip(frame.columns, row, strict=True) if cell == cell and cell is not None}
        for row in frame.replace(float("inf"), float("nan")).to_numpy(object).tolist()
    ]
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format": EXPORT, "version": VERSION, "rows": rows}) + "\n", encoding="utf-8")


def is_export(path: Path) -> bool:
    """Whether a JSON file is empty or from `write_json`, and so no roof or result."""
    with path.open("rb") as file:
        head = file.read(100)
    return not head or f'"{EXPORT}"'.encode() in head


WRITERS = {".csv": write_csv, ".json": write_json}
