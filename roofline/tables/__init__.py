"""Reading tables as people and spreadsheets save them.

The header is the first line that has the required columns, whatever their case, order and separator. Titles above it,
empty rows, comments, totals and other columns are passed over. A number that could be read in two ways is refused.
"""

import math
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from roofline.tables.numbers import decimal_mark, readings
from roofline.tables.records import Record, are_numbered, headings, is_comment, records

SEPARATORS = ",;\t| "
LARGEST_FILE = 64 << 20
TOTAL = re.compile(r"((grand|sub)_?)?totals?|averages?")
SUMMARY = re.compile(rf"{TOTAL.pattern}|sums?|means?|avg")  # the last three may also be names
Aliases = Mapping[str, str | tuple[str, float]]  # other headings of a column, perhaps with the unit that they imply
Units = Mapping[str, Mapping[str, float]]  # for each column, the size of each unit that its heading may state


class UnusedInput(UserWarning):
    """Part of a user's file that has no effect."""


class Column(NamedTuple):
    name: str
    heading: str
    factor: float | None = None


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    cells: Mapping[str, str]  # by column name, in lower case with underscores
    decimal: str | None  # the table's decimal mark, if it shows one
    overlong: bool
    factors: Mapping[str, float]  # to the base unit, for the columns whose unit is stated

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
        found = readings(cell)
        values = sorted(set(found.values()))
        if not values or not math.isfinite(values[0]):
            raise self.error(f"{column} must be a finite number without a unit, not {cell!r}")
        if len(values) == 1:
            return self._scaled(column, values[0])
        if self.decimal is None:
            raise self.error(f"{column} {cell!r} could be {values[0]:g} or {values[1]:g}; drop thousands separators")
        return self._scaled(column, found[self.decimal])

    def _scaled(self, column: str, value: float) -> float:
        """In decimal arithmetic, so that 3.464 km/s is the very number that 3464 m/s is."""
        return float(Decimal(repr(value)) * Decimal(repr(self.factors[column]))) if column in self.factors else value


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
    aliases: Aliases | None = None,
    units: Units | None = None,
) -> list[Row]:
    """The rows of a CSV file, with a warning that names any other columns. See `parse_table`."""
    rows, columns = _parse(read_text(path), str(path), required, optional, aliases or {}, units or {})
    known = {*required, *optional, ""}
    if unused := [c.heading for c in columns if c.name not in known and any(row.text(c.name) for row in rows)]:
        warnings.warn(f"{path}: these columns are not used: {', '.join(unused)}", UnusedInput, stacklevel=2)
    return rows


def parse_table(
    text: str,
    source: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Aliases | None = None,
    units: Units | None = None,
) -> list[Row]:
    """The rows of `text`, which messages call `source`. A repeated header applies to the rows below it.

    `aliases` maps other spellings of a column to its name. One of its `units` may follow in the heading, or below it.
    """
    return _parse(text, source, required, optional, aliases or {}, units or {})[0]


def _key(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading).casefold()))


def _parse(
    text: str, source: str, required: Sequence[str], optional: Sequence[str], aliases: Aliases, units: Units
) -> tuple[list[Row], list[Column]]:
    wanted = [*required, *optional]
    names = {name: name for name in wanted} | {key: name for key, name in aliases.items() if isinstance(name, str)}
    sizes = {name: {_key(unit): size for unit, size in known.items()} for name, known in units.items()}
    spellings = {key: (name, None) for key, name in names.items()} | {
        f"{key}_{unit}": (name, size) for key, name in names.items() for unit, size in sizes.get(name, {}).items()
    }
    spellings |= {_key(key): pair for key, pair in aliases.items() if isinstance(pair, tuple)}

    def column(heading: str) -> Column:
        name, factor = spellings.get(key := _key(heading), (key, None))
        return Column(name, heading, factor)

    nearest: list[Column] = []
    for separator in SEPARATORS:
        header: list[Column] = []
        found: list[tuple[Record, list[Column]]] = []
        for record in records(text, separator):
            columns = [column(heading) for heading in headings(record.cells, separator)]
            keys = [one.name for one in columns]
            if record.swallows and (header or not _absent(required, columns)):
                raise ValueError(f"{source}, line {record.line}: a lone quote takes in the rows below it; remove it")
            if not _absent(required, columns):
                header = columns
                if twice := [name for name in wanted if keys.count(name) > 1]:
                    raise ValueError(f"{source}, line {record.line}: the column {twice[0]} appears twice")
            elif not header:
                nearest = min(nearest, columns, key=lambda columns: len(_absent(required, columns)))
            elif stated := _with_units(header, record.cells, sizes):
                header = stated
            else:
                found.append((record, header))
        if header:
            numbered = are_numbered([record for record, _ in found])
            rows = _rows([pair for pair in found if not is_comment(pair[0], numbered)], source, wanted, separator)
            if not rows:
                raise ValueError(f"{source} has a header but no rows")
            return list(_without_totals(rows, wanted, "name" in required)), header

    for one in nearest:
        name = names.get(one.name.partition("_")[0], "")
        if name in units and name in _absent(required, nearest):
            raise ValueError(f"{source}: the unit of {one.heading!r} is not one of {', '.join(units[name])}")
    absent = ", ".join(_absent(required, nearest))
    raise ValueError(f"{source} needs a header line with the columns {', '.join(required)}; not found: {absent}")


def _absent(required: Sequence[str], columns: Sequence[Column]) -> list[str]:
    present = {column.name for column in columns}
    return [name for name in required if name not in present]


def _with_units(header: list[Column], cells: list[str], sizes: Units) -> list[Column] | None:
    """`header` with the units of `cells`, if that is a row of units."""
    stated = {one.name: _key(cell) for one, cell in zip(header, cells, strict=False) if one.name in sizes and cell}
    if not stated or not all(unit in sizes[name] for name, unit in stated.items()):
        return None
    return [one._replace(factor=sizes[one.name][stated[one.name]]) if one.name in stated else one for one in header]


def _rows(found: list[tuple[Record, list[Column]]], source: str, wanted: Sequence[str], separator: str) -> list[Row]:
    cells = [{one.name: cell for one, cell in zip(header, record.cells, strict=False)} for record, header in found]
    decimal = decimal_mark([row[name] for row in cells for name in wanted if name in row and name != "name"], separator)
    return [
        Row(
            source,
            record.line,
            row,
            decimal,
            any(record.cells[max(i for i, one in enumerate(header) if one.name) + 1 :]),
            {one.name: one.factor for one in header if one.factor},
        )
        for (record, header), row in zip(found, cells, strict=True)
    ]


def _without_totals(rows: list[Row], wanted: Sequence[str], named: bool) -> Iterator[Row]:
    """A row with a label such as "Total" is left out if it holds sums or means of those above it.

    Otherwise it is refused, unless rows are `named` by what was measured.
    """
    above: list[Row] = []
    for row in rows:
        label = _key(row.text("name") or next((cell for cell in row.cells.values() if cell and not readings(cell)), ""))
        if SUMMARY.fullmatch(label) and len(above) > named and _sums_up(row, above, wanted):
            continue
        if TOTAL.fullmatch(label) and not named:
            raise row.error(f"this looks like a row of totals; delete it, or name it other than {label!r}")
        above.append(row)
        yield row


def _sums_up(row: Row, above: list[Row], wanted: Sequence[str]) -> bool:
    for name in (name for name in wanted if readings(row.text(name))):
        values = [other.number(name) for other in above if readings(other.text(name))]
        if not any(math.isclose(row.number(name) * n, sum(values), rel_tol=1e-3) for n in (1, len(values))):
            return False
    return True
