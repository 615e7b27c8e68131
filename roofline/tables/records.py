"""Splitting a table's text into cells, and telling comments from rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roofline.tables.numbers import readings

COMMENT = re.compile(r"#|%|!|//")
NUMBERED = re.compile(r"#\d+\b")  # may be a name
REMARK = re.compile(r"(?<=[\d.])[ \t]+(#|!|//)(?=\s*[^\W\d])")  # after a row's last number


class Record(NamedTuple):
    line: int  # on which it starts
    cells: list[str]
    quoted: bool  # whether its first cell is
    swallows: bool  # whether a quote in it runs on over lines that look like rows


def records(text: str, separator: str) -> Iterator[Record]:
    """Those that hold a letter or a digit."""
    text = "".join(map(_without_remark, io.StringIO(text))) if re.search(r"[ \t](#|!|//)", text) else text
    lines = io.StringIO(text).readlines()
    if separator == " ":
        lines = [line.replace("\t", " ").rstrip() + "\n" for line in lines]
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            if any(map(str.isalnum, "".join(cells))):
                later = (line for cell in cells for line in cell.split("\n")[1:])
                swallows = reader.line_num > start + 1 and any(_is_row(line, separator) for line in later)
                quoted = lines[start].lstrip().startswith('"')
                yield Record(start + 1, [cell.strip() for cell in cells], quoted, swallows)
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {start + 1} of the table cannot be read, perhaps for a lone quote: {error}") from error


def _without_remark(line: str) -> str:
    """The line up to a comment that follows its numbers."""
    found = REMARK.search(line)
    numbers = found and '"' not in line and sum(map(bool, map(readings, re.split(r"[,;|\s]", line[: found.start()]))))
    return line[: found.start()] + "\n" if found and numbers and numbers > 2 else line


def _is_row(line: str, separator: str) -> bool:
    return sum(bool(readings(cell.strip(' "\r\n'))) for cell in line.split(separator)) > 2


def headings(cells: list[str], separator: str) -> list[str]:
    """Between spaces, a unit in brackets belongs to the word before it, and a leading comment mark is no column."""
    if separator != " ":
        return cells
    joined: list[str] = []
    for cell in cells[bool(COMMENT.fullmatch(cells[0])) :]:
        if joined and (cell.startswith(("(", "[")) or re.search(r"[(\[][^)\]]*$", joined[-1])):
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return joined


def is_comment(record: Record, numbered: bool) -> bool:
    """A name may start with a comment mark if it is quoted, or as in "#1" unless other rows are `numbered`."""
    first, *rest = record.cells
    if not COMMENT.match(first):
        return False
    return not any(map(readings, rest)) or not (record.quoted or (NUMBERED.match(first) and not numbered))


def are_numbered(found: Sequence[Record]) -> bool:
    return any(readings(record.cells[0]) for record in found)
