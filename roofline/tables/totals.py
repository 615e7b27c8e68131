"""Leaving out the rows of totals and means that spreadsheets end with."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence

from roofline.tables.header import key
from roofline.tables.numbers import readings, with_point
from roofline.tables.row import Row, UnusedInput

TOTAL = re.compile(r"((grand|sub)_?)?totals?|averages?")
SUMMARY = re.compile(rf"{TOTAL.pattern}|sums?|means?|avg")  # the last three may also be names
MEANS = ("av", "mean")


def without_totals(rows: list[Row], wanted: Sequence[str], named: bool) -> Iterator[Row]:
    """A row with a label such as "Total" is left out if it holds the sums, or means, of those above it.

    Otherwise a row that starts with "Total" is refused, unless rows are `named` by what was measured.
    """
    sums, counts = dict.fromkeys(wanted, 0.0), dict.fromkeys(wanted, 0)
    pending: list[Row] = []  # kept, but not yet in the sums
    for row in rows:
        words = (cell for cell in row.cells.values() if cell and not (with_point(cell) or readings(cell)))
        cell = row.text("name") or next(words, "")
        if SUMMARY.fullmatch(label := key(cell)):
            while pending:
                for name, value in _numbers(pending.pop(), wanted).items():
                    sums[name] += value
                    counts[name] += 1
            if max(counts.values()) > 1 and all(
                math.isclose(value * (counts[name] if label.startswith(MEANS) else 1), sums[name], rel_tol=1e-3)
                or (TOTAL.fullmatch(label) and math.isclose(value * counts[name], sums[name], rel_tol=1e-3))
                for name, value in _numbers(row, wanted).items()
            ):
                if not TOTAL.fullmatch(label):
                    warning = row.error(f"{cell} sums up the rows above it, and is left out; to keep it, rename it")
                    warnings.warn(str(warning), UnusedInput, stacklevel=2)
                continue
            if TOTAL.fullmatch(label) and not named and cell in (row.text("name"), next(iter(row.cells.values()))):
                raise row.error(f"this looks like a row of totals; delete it, or name it other than {label!r}")
        pending.append(row)
        yield row


def _numbers(row: Row, wanted: Sequence[str]) -> dict[str, float]:
    return {name: row.number(name) for name in wanted if name != "name" and readings(row.text(name))}
