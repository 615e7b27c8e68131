"""Points as a table of name, flops, bytes and seconds: from users' own tools, or whole from `save`."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from roofline.model import ALL_PRECISIONS, Point
from roofline.profile import Profile
from roofline.tables import Row, read_table
from roofline.writing import inert, original, replacing

REQUIRED = ("name", "flops", "bytes", "seconds")
ALIASES = {"kernel": "name", "flop": "flops", "precision": "dtype"}
SIZES = {"B": 1} | {f"{p}{i}B": base**k for k, p in enumerate("kMGT", 1) for i, base in (("", 1000), ("i", 1024))}
TIMES = {"s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
TIME_HEADINGS = {f"time ({unit})": ("seconds", size) for unit, size in TIMES.items()}  # a bare time could be in any
UNITS = {"seconds": TIMES, "bytes": SIZES, "working_set": SIZES}
Reader = Callable[[Row, str], Any]


def _at_least(least: int, kind: Callable[[float], float] = float) -> Reader:
    def read(row: Row, column: str) -> float:
        if (value := row.number(column)) < least:
            raise row.error(f"{column} must be at least {least}, not {row.text(column)!r}")
        return kind(value)

    return read


def _one_of(*values: object) -> Reader:
    spelt = {str(value).lower(): value for value in values}

    def read(row: Row, column: str) -> object:
        if (word := row.text(column).lower()) not in spelt:
            raise row.error(f"{column} must be {' or '.join(spelt)}, not {row.text(column)!r}")
        return spelt[word]

    return read


def _list_of(*kinds: type) -> Callable[[str], tuple[Any, ...]]:
    def parse(text: str) -> tuple[Any, ...]:
        if not isinstance(items := json.loads(text), list) or any(type(item) not in kinds for item in items):
            raise ValueError(f"it must be a list of {kinds[0].__name__}")
        return tuple(items)

    return parse


def _json(parse: Callable[[str], object]) -> Reader:
    def read(row: Row, column: str) -> object:
        try:
            return parse(row.text(column))
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise row.error(f"{column} is not as `save` wrote it ({error}); mend or empty the cell") from error

    return read


# A column for each further field of a point. An empty cell stands for the field's default.
OPTIONAL: dict[str, Reader] = {
    "working_set": _at_least(0),
    "dtype": _one_of(*ALL_PRECISIONS),
    "device": _one_of("cpu", "gpu"),
    "threads": _at_least(1, round),
    "spread": _at_least(0),
    "device_seconds": _at_least(0),
    "concurrency": _at_least(0),
    "paging": _at_least(0),
    "cold": _one_of(True, False),
    "remarks_json": _json(_list_of(str)),
    "samples_json": _json(_list_of(float, int)),
    "profile_json": _json(Profile.from_json),
}
FIELDS = {column: column.removesuffix("_json") for column in (*REQUIRED, *OPTIONAL)}


def read_points(path: str | os.PathLike[str]) -> list[Point]:
    """One point for each row of a CSV file. Flops and bytes are totals for the time given, not rates."""
    return [_point(row) for row in read_table(path, REQUIRED, list(OPTIONAL), {**ALIASES, **TIME_HEADINGS}, UNITS)]


def _point(row: Row) -> Point:
    if not row.text("name"):
        raise row.error("name is missing")
    flops, bytes, seconds = map(row.number, REQUIRED[1:])
    details = {FIELDS[column]: read(row, column) for column, read in OPTIONAL.items() if row.cells.get(column)}
    try:
        return Point(original(row.text("name")), flops, bytes, seconds, **details)
    except ValueError as error:
        raise row.error(str(error)) from error


def save(points: Iterable[Point] | Point, path: str | os.PathLike[str]) -> None:
    """Write `points` to a CSV file, for `read_points` and the commands `plot`, `report` and `compare`.

    An earlier file is replaced only when the new one is whole, and has been read back.
    """
    points = list(points) if isinstance(points, Iterable) else [points]
    if not isinstance(path, str | os.PathLike) or not all(isinstance(point, Point) for point in points):
        raise ValueError("save takes points from `measure`, and then the name of a file")
    if not points:
        raise ValueError(f"there are no points to save in {path}")
    if Path(path).suffix.lower() != ".csv":
        raise ValueError(f"points are saved as CSV, so the name must end in .csv, unlike {path}")
    with replacing(path) as draft:
        with draft.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to see UTF-8
            csv.writer(file).writerow(FIELDS)
            rows = ([_cell(getattr(point, field)) for field in FIELDS.values()] for point in points)
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        try:
            read_points(draft)
        except ValueError as error:
            raise ValueError(f"{path} was not written: {str(error).replace(str(draft), 'the table')}") from None


class _Number(float):
    """Written with every digit, and so that 1.234 cannot be taken for 1234."""

    def __str__(self) -> str:
        text = float.__repr__(self).removesuffix(".0")
        return text + "0" if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) else text

    __repr__ = __str__


def _cell(value: Any) -> object:
    if isinstance(value, Profile):
        return value.to_json()
    if isinstance(value, tuple | list):
        return json.dumps(value, ensure_ascii=False, default=float) if value else None
    if value is None or isinstance(value, str | bool):
        return inert(value)
    return _Number(value)
