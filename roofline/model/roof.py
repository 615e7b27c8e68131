"""A device's limits as users meet them: something that judges points, and prints."""

from roofline.model.limits import MEMORY, Limits
from roofline.model.point import Point
from roofline.model.printing import as_html, as_text, plural, printable, quantity
from roofline.model.verdict import Verdict, judge


class Roof(Limits):
    def verdict(self, point: Point) -> Verdict:
        """Which roof binds `point`, its share of that roof, and why it is not faster."""
        return judge(self, point)

    @property
    def _title(self) -> str:
        return (
            ", ".join(filter(None, (self.name, plural(self.threads, "thread") if self.threads else ""))) or "a device"
        )

    def _rows(self) -> list[list[str]]:
        one, rows = self.one_thread(), [["Level", "Size", "Roof", "Set by", "One thread"]]
        for level, rate in (self.bandwidth | self.peak).items():
            unit, size, best = "FLOP/s" if level in self.peak else "B/s", self.capacity.get(level), self.best(level)
            single = "" if one is self else quantity((one.bandwidth | one.peak)[level], unit)
            held = f"{size / 2**10:,.0f} KiB" if size else ""
            rows.append([level, held, quantity(rate, unit), best.kernel if best else "", single])
        used = [index for index, column in enumerate(zip(*rows, strict=True)) if any(column[1:])]
        return [[row[index] for index in used] for row in rows]

    def __str__(self) -> str:
        return as_text(self._title, self._rows(), self.remarks)

    def __repr__(self) -> str:
        level = MEMORY if MEMORY in self.bandwidth else list(self.bandwidth)[-1]
        figures = [f"{level} {quantity(self.bandwidth[level], 'B/s')}"]
        figures += [f"{dtype} {quantity(rate, 'FLOP/s')}" for dtype, rate in self.peak.items()]
        return printable(f"<Roof of {self._title}: {', '.join(figures)}>")

    def _repr_html_(self) -> str:
        return as_html(self._title, self._rows(), self.remarks)
