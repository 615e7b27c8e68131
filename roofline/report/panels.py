"""Charts as plain data, and how lines and bars are drawn."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from roofline.report.labels import Labels
from roofline.report.style import GREY, INK, SMALL, Style, log_ticks, number, styles, width

WIDTH = 7.2  # inches: two columns of a journal
DASHES: tuple[Any, ...] = ("--", ":", "-.")


@dataclass
class Series:
    name: str
    x: ArrayLike  # in bars, the name of each
    y: ArrayLike
    span: tuple[ArrayLike, ArrayLike] | None = None  # the ends of the error bars
    tips: Sequence[str] = ()
    guide: bool = False  # not measured here: a model, an ideal or a published figure
    like: str | None = None  # the series whose style this one borrows; "" for plain grey


class Panel(Protocol):
    title: str

    @property
    def series(self) -> Sequence[Series]: ...

    def room(self) -> tuple[float, float]:
        """Inches for the labels on the left, and for the height of the axes."""

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None: ...


def add_tips(ax: Axes, x: ArrayLike, y: ArrayLike, tips: Sequence[str]) -> None:
    """Invisible markers that carry text into an SVG file as links, for the report to show on hover."""
    if len(tips):
        targets = ax.scatter(x, y, s=70, color="#00000001", linewidths=0, zorder=9)
        targets.set_urls([f"tip:{quote(tip)}" for tip in tips])


@dataclass
class Lines:
    series: Sequence[Series]
    xlabel: str
    ylabel: str
    title: str = ""
    log: str = ""  # the logarithmic axes: "x", "y" or "xy"
    xticks: Sequence[float] = ()
    levels: Mapping[str, float] = field(default_factory=dict)  # named horizontal lines
    marks: Mapping[str, Sequence[float]] = field(default_factory=dict)  # named kinds of vertical line
    around: float | None = None  # a value to keep within the linear y axis, which otherwise starts at zero
    height: float = 3.2

    def room(self) -> tuple[float, float]:
        highest = max((np.max(np.asarray(series.y, float)) for series in self.series), default=0)
        return 0.72 if highest < 5000 else 0.85, self.height

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        for series in self.series:
            x, y = np.asarray(series.x, float), np.asarray(series.y, float)
            style = _guide(style_of[series.name]) if series.guide else style_of[series.name]
            ax.plot(x, y, linewidth=1.1, markersize=2.2 if len(x) > 16 else 4, **style)
            if series.span:  # added as an artist, so that error bars do not widen the axes
                gap = np.full_like(x, np.nan)
                bars = np.c_[x, x, gap].ravel(), np.c_[*series.span, gap].ravel()
                ax.add_artist(Line2D(*bars, color=style["color"], linewidth=0.7, alpha=0.7))
            add_tips(ax, x, y, series.tips if hover else ())
        for level in self.levels.values():
            ax.axhline(level, color=GREY, linewidth=0.8, linestyle="--")
        for (name, places), dashes in zip(self.marks.items(), DASHES, strict=False):
            for place in places:
                ax.axvline(place, color=GREY, linewidth=0.7, linestyle=dashes, label=name, zorder=1)
        self._frame(ax)
        if self.levels:
            self._name_levels(ax)

    def _frame(self, ax: Axes) -> None:
        for name, axis in ("x", ax.xaxis), ("y", ax.yaxis):
            if name in self.log:
                ax.set(**{f"{name}scale": "log"})
                log_ticks(axis)
            else:
                axis.set_major_locator(MaxNLocator(5, integer=name == "x", steps=[1, 2, 5, 10]))
                axis.set_major_formatter(FuncFormatter(number))
        if "y" not in self.log:
            low, high = ax.get_ylim()
            middle = self.around
            ax.set_ylim((0, high * 1.08) if middle is None else (min(low, 0.9 * middle), max(high, 1.1 * middle)))
        elif self.levels:
            ax.set_ylim(top=ax.get_ylim()[1] * 1.3)
        if len(self.xticks):
            ax.set_xticks(self.xticks, [f"{tick:,g}" for tick in self.xticks])
            ax.xaxis.set_minor_locator(NullLocator())
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel, title=self.title)
        ax.grid(axis="y")

    def _name_levels(self, ax: Axes) -> None:
        labels, (left, right) = Labels(ax), ax.get_xlim()
        for series in self.series:
            path = np.c_[series.x, series.y]
            labels.avoid_markers(path)
            for start, end in itertools.pairwise(path):
                labels.avoid_line(start, end)
        for level in self.levels.values():
            labels.avoid_line((left, level), (right, level))
        for name, level in self.levels.items():
            labels.along(name, (right, level), (left, level), colour=GREY)


@dataclass
class Bars:
    """Horizontal bars, each with its value. The series of a bar gives it its colour."""

    series: Sequence[Series]
    xlabel: str
    title: str = ""

    def _names(self) -> list[str]:
        return [str(name) for series in self.series for name in np.asarray(series.x)]

    def room(self) -> tuple[float, float]:
        return max(map(width, self._names())) / 72 + 0.25, 0.2 * len(self._names()) + 0.1

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        row, longest = 0, max(np.max(np.asarray(series.y, float)) for series in self.series)
        for series in self.series:
            values = np.asarray(series.y, float)
            rows, row = row + np.arange(len(values)), row + len(values)
            bars = ax.barh(rows, values, 0.7, color=style_of[series.name]["color"])
            for place, value in zip(rows.tolist(), values, strict=True):
                ax.text(value + 0.008 * longest, place, number(value), size=SMALL, va="center_baseline", color=INK)
            for bar, tip in zip(bars, series.tips if hover else (), strict=False):
                bar.set_url(f"tip:{quote(tip)}")
        ax.set_yticks(range(row), self._names())
        ax.tick_params(axis="y", length=0)
        room = ax.bbox.width * 72 / ax.figure.dpi
        end = longest / (1 - (width(number(longest)) + 6) / room)
        ax.xaxis.set(
            major_locator=MaxNLocator(int(room / 36), steps=[1, 2, 5, 10]), major_formatter=FuncFormatter(number)
        )
        ax.set(xlim=(0, end), ylim=(row - 0.4, -0.6), xlabel=self.xlabel, title=self.title)
        ax.grid(axis="x")


@dataclass(eq=False)
class Chart:
    name: str  # of its files
    heading: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 1

    def figure(self, subject: str, hover: bool = False) -> Figure:
        """Lay the panels out by arithmetic, as a layout engine would double the time that drawing takes."""
        series = [series for panel in self.panels for series in panel.series]
        style_of = styles(one.name for one in series if one.like is None)
        plain = {"color": GREY, "marker": "none"}
        style_of |= {
            one.name: style_of.get(one.like, plain) if one.like else plain for one in series if one.like is not None
        }
        columns = min(self.columns, len(self.panels))
        rooms = [panel.room() for panel in self.panels]
        heights = [max(room[1] for room in rooms[i : i + columns]) for i in range(0, len(rooms), columns)]
        left, top, gap = max(room[0] for room in rooms), 0.6 if any(panel.title for panel in self.panels) else 0.4, 0.8
        entries = self._legend(series, style_of)
        across = max(1, int(WIDTH * 70 / (max(map(width, entries), default=0) + 40)))
        foot = 0.55 + 0.18 * math.ceil(len(entries) / across)
        height = top + sum(heights) + gap * (len(heights) - 1) + foot
        figure, cell = Figure(figsize=(WIDTH, height)), (WIDTH - 0.2) / columns
        for index, panel in enumerate(self.panels):
            row, column = divmod(index, columns)
            bottom = height - top - sum(heights[: row + 1]) - gap * row
            box = (column * cell + left) / WIDTH, bottom / height, (cell - left) / WIDTH, heights[row] / height
            panel.draw(figure.add_axes(box), style_of, hover)
        title = textwrap.shorten(f"{self.heading}: {subject}" if subject else self.heading, 92, placeholder="…")
        figure.text(0.5, 1 - 0.1 / height, title, size=10, ha="center", va="top")
        if entries:
            figure.legend(entries.values(), entries, loc="lower center", ncols=across, frameon=False, columnspacing=1)
        return figure

    def _legend(self, series: list[Series], style_of: Mapping[str, Style]) -> dict[str, Artist]:
        entries: dict[str, Artist] = {}
        line = "-" if isinstance(self.panels[0], Lines) else "none"
        for one in series:
            style = _guide(style_of[one.name]) if one.guide else {"linestyle": line, **style_of[one.name]}
            style |= {"marker": "s"} if isinstance(self.panels[0], Bars) else {}
            entries[one.name] = Line2D([], [], linewidth=1.1, markersize=5, **style)
        entries.pop("", None)
        for panel in self.panels:
            for name, dashes in zip(getattr(panel, "marks", ()), DASHES, strict=False):
                entries[name] = Line2D([], [], color=GREY, linewidth=0.7, linestyle=dashes)
        return entries


def _guide(style: Style) -> Style:
    return style | {"linestyle": "--", "markerfacecolor": "white"}
