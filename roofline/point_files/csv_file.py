"""Points that users measured with other tools, from a table of name, flops, bytes and seconds."""

import os

from roofline.model import PRECISIONS, Point
from roofline.tables import Row, read_table

REQUIRED = ("name", "flops", "bytes", "seconds")
OPTIONAL = ("working_set", "dtype", "device", "threads")
ALIASES = {"kernel": "name", "flop": "flops", "time_s": "seconds", "seconds_s": "seconds", "precision": "dtype"}


def read_points(path: str | os.PathLike[str]) -> list[Point]:
    """One point for each row of a CSV file. Flops and bytes are totals for the time given, not rates."""
    return [_point(row) for row in read_table(path, REQUIRED, OPTIONAL, ALIASES)]


def _point(row: Row) -> Point:
    def choice(column: str, allowed: tuple[str, ...]) -> str | None:
        if (value := row.text(column).lower()) and value not in allowed:
            raise row.error(f"{column} must be {' or '.join(allowed)}, not {row.text(column)!r}")
        return value or None

    def whole(column: str) -> int | None:
        if row.text(column) and row.number(column) < 1:
            raise row.error(f"{column} must be at least 1, not {row.text(column)!r}")
        return round(row.number(column)) if row.text(column) else None

    if not row.text("name"):
        raise row.error("name is missing")
    flops, bytes, seconds = map(row.number, REQUIRED[1:])
    details = whole("working_set"), choice("dtype", PRECISIONS), choice("device", ("cpu", "gpu")), whole("threads")
    try:
        return Point(row.text("name"), flops, bytes, seconds, *details)
    except ValueError as error:
        raise row.error(str(error)) from error
