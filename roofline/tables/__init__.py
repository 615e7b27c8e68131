"""Reading tables as people and spreadsheets save them.

The header is the first line that has the required columns, whatever their case, order and separator. Titles above it,
empty rows, comments, totals and other columns are passed over. A number that could be read in two ways is refused.
"""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from roofline.tables.header import Aliases, Column, Headings, Units
from roofline.tables.numbers import decimal_mark, readings
from roofline.tables.records import COMMENT, Record, are_numbered, headings, is_comment, records
from roofline.tables.row import Row, UnusedInput
from roofline.tables.totals import without_totals

__all__ = ["Row", "Units", "UnusedInput", "parse_table", "read_table", "read_text"]

SEPARATORS = ",;\t| "
LARGEST_FILE = 64 << 20
Body = list[tuple[Record, list[Column]]]  # each record, with the header that it stands under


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
    rows, columns = _parse(read_text(path), str(path), Headings(required, optional, aliases or {}, units or {}))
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
    Of several spellings in one header, the column's name is used, or else the first of the aliases.
    """
    return _parse(text, source, Headings(required, optional, aliases or {}, units or {}))[0]


def _parse(text: str, source: str, expected: Headings) -> tuple[list[Row], list[Column]]:
    nearest: list[Column] = []
    for separator in SEPARATORS:
        if separator != " " and separator not in text:
            continue
        header, body = _split(text, separator, source, expected)
        nearest = min(nearest, header, key=lambda columns: len(expected.absent(columns)))
        numbered = are_numbered([record for record, _ in body])
        body = [pair for pair in body if not is_comment(pair[0], numbered)]
        if any(len(record.cells) >= min(2, len(header)) for record, _ in body):  # or a title looked like a header
            rows = _rows(body, source, expected.wanted, separator)
            return list(without_totals(rows, expected.wanted, "name" in expected.required)), header
    if expected.absent(nearest):
        raise expected.not_found(source, nearest)
    raise ValueError(f"{source} has a header but no rows with its separator")


def _split(text: str, separator: str, source: str, expected: Headings) -> tuple[list[Column], Body]:
    """The last header, or else the line that is most like one, and the records below the first header."""
    header: list[Column] = []
    nearest: list[Column] = []
    body: Body = []
    places: list[int] = []  # of the header's required columns of numbers
    commented = False  # whether the header is; only then may a comment repeat it
    for record in records(text, separator):
        cells = headings(record.cells, separator)
        if header and not record.swallows and _is_numeric(cells, places, len(expected.required)):
            body.append((record, header))
            continue
        columns = expected.columns(cells)
        is_header, marked = not expected.absent(columns), bool(COMMENT.match(record.cells[0]))
        if record.swallows and (header or is_header):
            raise ValueError(f"{source}, line {record.line}: a lone quote takes in the rows below it; remove it")
        if is_header and header and marked:
            is_header = commented and (not body or {one.name for one in columns} == {one.name for one in header})
        if is_header:
            header, commented, names = columns, marked, [one.name for one in columns]
            places = [place for place, name in enumerate(names) if name in expected.required and name != "name"]
            if twice := [name for name in expected.wanted if names.count(name) > 1]:
                raise ValueError(f"{source}, line {record.line}: the column {twice[0]} appears twice")
        elif not header:
            nearest = min(nearest, columns, key=lambda columns: len(expected.absent(columns)))
        elif stated := expected.with_units(header, cells):
            header = stated
        else:
            body.append((record, header))
    return header or nearest, body


def _is_numeric(cells: list[str], places: list[int], required: int) -> bool:
    """Whether it cannot be a header: it has numbers where the last one asks for them, or too few words."""
    if places and places[-1] < len(cells) and all(cells[place][:1].isdigit() for place in places):
        return True
    return sum(not cell[:1].isdigit() for cell in cells) < required


def _rows(body: Body, source: str, wanted: Sequence[str], separator: str) -> list[Row]:
    if separator == " " and all(r.cells[0] == str(n) and len(r.cells) > len(h) for n, (r, h) in enumerate(body, 1)):
        body = [(record, [Column("", "#"), *header]) for record, header in body]  # the mark headed row numbers
    cells = [{one.name: cell for one, cell in zip(header, record.cells, strict=False)} for record, header in body]
    decimal = decimal_mark([row[name] for row in cells for name in wanted if name in row and name != "name"], separator)
    # Between spaces, an empty cell moves the later ones to the left.
    full = max(len(record.cells) * bool(readings(record.cells[-1])) for record, _ in body) if separator == " " else 0
    rows, last = [], None
    for (record, header), row in zip(body, cells, strict=True):
        if header is not last:
            last, factors = header, {one.name: one.factor for one in header if one.factor}
            width = max(i for i, one in enumerate(header) if one.name) + 1
        fault = ""
        if any(record.cells[width:]):
            fault = "there are more cells than the header has; quote any cell that contains the separator"
        elif len(record.cells) < min(full, width) and readings(record.cells[0]):
            fault = "a cell is missing, and between spaces it is unclear which; fill it in"
        rows.append(Row(source, record.line, row, decimal, fault, factors))
    return rows
