"""A comparison of two sides as a table."""

import math
from typing import Any

import pandas as pd

from roofline.model.printing import duration
from roofline.report.summary import Table
from roofline.runner.compare import could_hide
from roofline.runner.gate import SERIOUS, Change
from roofline.runner.units import singular

COLUMNS = ["Case", "Before", "After", "Per", "GB/s before", "GB/s after", "Speed", "Between", "Verdict", "Note"]
ORDER = ["slower", "failed", "faster", "unsure", "same", "new", "missing"]
MOST_ROWS = 40  # beyond this, only changes are listed, and this many of the least certain cases


def tabulate(found: pd.DataFrame, heading: str, threshold: float, everything: bool) -> Table:
    counts = found.verdict.value_counts()
    caption = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ORDER if verdict in counts)
    if hiding := could_hide(found).sum():
        caption += f"; {hiding} could hide a {SERIOUS:.0%} slowdown"
    shown = found.assign(rank=found.verdict.map(ORDER.index)).sort_values(["rank", "high"], ascending=[True, False])
    if len(found) > MOST_ROWS and not everything:
        shown = pd.concat([shown[shown.verdict.isin(ORDER[:3])], shown[shown.verdict == "unsure"][:MOST_ROWS]])
    cells = [_cells(row, threshold) for row in shown.itertuples()]
    return Table(heading, caption + ("; --all lists every case" if len(shown) < len(found) else ""), COLUMNS, cells)


def _cells(row: Any, threshold: float) -> list[str]:
    (workload, parameters), change = row.Index, Change(row.ratio, row.low, row.high)
    times = ["" if pd.isna(seconds) else duration(seconds) for seconds in (row.before, row.after)]
    times.append(singular(row.unit) if any(times) else "")
    rates = ["" if pd.isna(rate) else f"{rate / 1e9:,.1f}" for rate in (row.was, row.now)]
    speed = "" if pd.isna(change.ratio) else f"{1 / change.ratio:.2f}×"
    bounds = f"{1 / change.high:.2f}–{1 / change.low:.2f}" if change.low else ""
    note = row.reason
    if row.verdict == "unsure" and not note:
        least = change.least_shown(threshold)
        note = f"shows no change under {least:.0%}" if least < math.inf else "too few rounds to show any change"
    return [f"{workload} ({parameters})" if parameters else workload, *times, *rates, speed, bounds, row.verdict, note]
