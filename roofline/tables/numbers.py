"""Numbers as people write them: with either decimal mark, and with thousands separators."""

import re


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{thousands} \xa0\u202f'’]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?=[{decimal}]?\d){whole}([{decimal}]\d*)?([eEdD][-+−]?\d+)?")


_NUMBERS = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by decimal mark
_PLAIN = re.compile(r"-?\d+(\.(?!\d{3}(?!\d))\d+)?([eE][-+]?\d+)?")  # most cells, which have one value
with_point = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?").fullmatch  # a number, if the decimal mark is a point
_SHAPES = str.maketrans("23456789", "1" * 8)
_SPELLINGS = str.maketrans("−dD", "-ee")  # d is Fortran's exponent


def plain(cell: str) -> bool:
    """Whether `float` reads it, and no other convention reads it otherwise."""
    return bool(_PLAIN.fullmatch(cell))


def readings(cell: str) -> dict[str, float]:
    """What `cell` is worth under each decimal mark that fits it."""
    if plain(cell):
        return dict.fromkeys("." if "." in cell else ".,", float(cell))
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", cell.translate(_SPELLINGS)).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


def decimal_mark(cells: list[str], separator: str) -> str | None:
    """That of a table with these cells, if they show one.

    Where no cell settles it, 1.234 is a fraction, unless semicolons or a 1,234 hint at another convention.
    """
    shapes = set("\0".join(cells).translate(_SHAPES).split("\0"))  # few, and each is read as its cells are
    marks = {mark for reading in map(readings, shapes) if len(reading) == 1 for mark in reading}
    if not marks and separator != ";" and not any("," in cell and readings(cell) for cell in shapes):
        return "."
    return marks.pop() if len(marks) == 1 else None
