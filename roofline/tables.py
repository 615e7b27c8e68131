"""Reading tables as people and spreadsheets save them.

The header is the first line that has the required columns, whatever their case, order and separator. Titles above it,
empty rows, comments and other columns are passed over. A number that could be read in two ways is refused.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SEPARATORS = ",;\t| "
LARGEST_FILE = 64 << 20


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands} \xa0\u202f'’]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?=[{decimal}]?\d){whole}([{decimal}]\d*)?([eE][-+−]?\d+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by decimal mark


def _readings(cell: str) -> dict[str, float]:
    """What `cell` is worth under each decimal mark that fits it."""
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", cell.replace("−", "-")).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    cells: Mapping[str, str]  # by column name, in lower case with underscores
    decimal: str | None  # the table's decimal mark, if it shows one
    overlong: bool

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.line}: {message}")

    def text(self, column: str) -> str:
        """The cell, which is empty if the column is absent."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        if self.overlong:
            raise self.error("there are more cells than the header has; quote any cell that contains the separator")
        if not (cell := self.text(column)):
            raise self.error(f"{column} is missing")
        readings = _readings(cell)
        values = sorted(set(readings.values()))
        if not values or not math.isfinite(values[0]):
            raise self.error(f"{column} must be a finite number without a unit, not {cell!r}")
        if len(values) == 1:
            return values[0]
        if self.decimal is None:
            raise self.error(f"{column} {cell!r} could be {values[0]:g} or {values[1]:g}; drop thousands separators")
        return readings[self.decimal]


def read_text(path: str | os.PathLike[str]) -> str:
    """A user's text file, of 64 MiB at most."""
    if Path(path).stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than {LARGEST_FILE >> 20} MiB")
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_table(
    path: str | os.PathLike[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Row]:
    """The rows of a CSV file. `aliases` maps other spellings of a column, such as "time_s", to its name."""
    return parse_table(read_text(path), str(path), required, optional, aliases)


def parse_table(
    text: str,
    source: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Row]:
    """The rows of `text`, which messages call `source`. A repeated header applies to the rows below it."""

    def names(cells: list[str]) -> list[str]:
        keys = ("_".join(re.findall(r"[^\W_]+", cell.casefold())) for cell in cells)
        return [(aliases or {}).get(key, key) for key in keys]

    wanted, nearest = {*required, *optional}, list(required)
    for separator in SEPARATORS:
        header: list[str] = []
        found = []
        for line, cells in _records(text, separator):
            keys = names(cells)
            if not (absent := [name for name in required if name not in keys]):
                header = keys
                if twice := [name for name in wanted if keys.count(name) > 1]:
                    raise ValueError(f"{source}, line {line}: the column {twice[0]} appears twice")
            elif not header:
                nearest = min(nearest, absent, key=len)
            elif not cells[0].startswith("#") or any(map(_readings, cells[1:])):
                overlong = any(cells[max(i for i, key in enumerate(header) if key) + 1 :])
                found.append((line, dict(zip(header, cells, strict=False)), overlong))
        if header and not found:
            raise ValueError(f"{source} has a header but no rows")
        if header:
            readings = (_readings(cell) for _, cells, _ in found for name, cell in cells.items() if name in wanted)
            marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
            marks = marks or _usual_marks(separator, [cells.get(name, "") for _, cells, _ in found for name in wanted])
            decimal = marks.pop() if len(marks) == 1 else None
            return [Row(source, line, cells, decimal, overlong) for line, cells, overlong in found]
    raise ValueError(
        f"{source} needs a header line with the columns {', '.join(required)}; not found: {', '.join(nearest)}"
    )


def _usual_marks(separator: str, cells: list[str]) -> set[str]:
    """Where no cell settles it, 1.234 is a fraction, unless semicolons or a 1,234 hint at another convention."""
    return set() if separator == ";" or any("," in cell and _readings(cell) for cell in cells) else {"."}


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each line that holds a letter or a digit."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.isalnum, "".join(cells))):
                yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} of the table cannot be read: {error}") from error
