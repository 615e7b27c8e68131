"""A row of a table, and its numbers."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from roofline.tables.numbers import plain, readings, with_point


class UnusedInput(UserWarning):
    """Part of a user's file that has no effect."""


class Row(NamedTuple):
    source: str
    line: int
    cells: Mapping[str, str]  # by column name, in lower case with underscores
    decimal: str | None  # the table's decimal mark, if it shows one
    fault: str  # why its cells may not lie under their headings, if so
    factors: Mapping[str, float]  # to the base unit, for the columns whose unit is stated

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.source}, line {self.line}: {message}")

    def text(self, column: str) -> str:
        """The cell, which is empty if the column is absent."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        if self.fault:
            raise self.error(self.fault)
        if not (cell := self.text(column)):
            raise self.error(f"{column} is missing")
        if (with_point(cell) if self.decimal == "." else plain(cell)) and math.isfinite(value := float(cell)):
            return self._scaled(column, value)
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
