"""Recognising a table's columns, and their units, by their headings."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Aliases = Mapping[str, str | tuple[str, float]]  # other headings of a column, perhaps with the unit that they imply
Units = Mapping[str, Mapping[str, float]]  # for each column, the size of each unit that its heading may state


class Column(NamedTuple):
    name: str  # empty if there is no heading
    heading: str
    factor: float | None = None
    rank: int = 0  # of its spelling; the lowest is used where a table has several


def key(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", heading).casefold()))


def _letters(heading: str) -> str:
    """So that "Vp (km/s)" and "v_p_kms" are one."""
    return key(heading).replace("_", "")


class Headings:
    """The columns that a reader wants, in all their spellings."""

    def __init__(self, required: Sequence[str], optional: Sequence[str], aliases: Aliases, units: Units) -> None:
        self.required, self.wanted, self._units = required, [*required, *optional], units
        self._sizes = {name: {_letters(unit): size for unit, size in known.items()} for name, known in units.items()}
        self._known: dict[str, tuple[str, float | None, int]] = {}
        for rank, (spelling, meaning) in enumerate([*zip(self.wanted, self.wanted, strict=True), *aliases.items()]):
            name, factor = (meaning, None) if isinstance(meaning, str) else meaning
            sizes = {} if factor else self._sizes.get(name, {})
            for unit, size in {"": factor, **sizes}.items():
                self._known.setdefault(_letters(spelling) + unit, (name, size, rank))

    def columns(self, cells: Sequence[str]) -> list[Column]:
        found = []
        for heading in cells:
            name, factor, rank = self._known.get(_letters(heading), (key(heading), None, 0))
            found.append(Column(name, heading, factor, rank))
        best = {one.name: one.rank for one in sorted(found, key=lambda one: -one.rank)}
        return [one if one.rank == best[one.name] else Column(f"unused {one.heading}", one.heading) for one in found]

    def absent(self, columns: Sequence[Column]) -> list[str]:
        present = {column.name for column in columns}
        return [name for name in self.required if name not in present]

    def with_units(self, header: list[Column], cells: Sequence[str]) -> list[Column] | None:
        """`header` with the units of `cells`, if that is a row of units."""
        pairs = zip(header, cells, strict=False)
        sizes = {
            one.name: self._sizes[one.name].get(_letters(unit))
            for one, unit in pairs
            if unit and one.name in self._sizes
        }
        if not sizes or None in sizes.values():
            return None
        return [one._replace(factor=sizes.get(one.name, one.factor)) for one in header]

    def not_found(self, source: str, nearest: Sequence[Column]) -> ValueError:
        """For a table whose line that is most like a header has the columns `nearest`."""
        absent = self.absent(nearest)
        for one in nearest:
            name = self._known.get(one.name.partition("_")[0], [""])[0]
            if name in self._units and name in absent:
                return ValueError(f"{source}: the unit of {one.heading!r} is not one of {', '.join(self._units[name])}")
        return ValueError(
            f"{source} needs a header line with the columns {', '.join(self.required)}; not found: {', '.join(absent)}"
        )
