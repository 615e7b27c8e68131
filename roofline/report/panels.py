"""Charts as plain data, and how lines and bars are drawn."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from roofline.model.printing import duration, quantity, rounded
from roofline.report import fonts, layout, ticks
from roofline.report.labels import Labels, make_margin
from roofline.report.style import FAINT, GREY, MANY, PAPER, SMALL, Palette, Style, number, shortened, styles

DASHES: tuple[Any, ...] = (":", "-.", "--")
DENSE = 16  # points on a line, beyond which its markers are small and its error bars become a band
SECOND_AXIS = 56  # points
PLAIN = {"color": GREY, "marker": "none"}


@dataclass(frozen=True)
class Inverse:
    """Gives a rate also as the time for one unit of work, or a time also as a rate."""

    label: str  # such as "Time per element"
    scale: float  # the units a second, or the seconds a unit, that the plotted value 1 stands for
    is_time: bool = True  # whether the inverse is

    def __call__(self, value: float) -> str:
        inverse = 1 / (value * self.scale)
        return (
            duration(inverse) if self.is_time else quantity(inverse, "").strip() if inverse > 999e3 else number(inverse)
        )


@dataclass
class Series:
    name: str
    x: ArrayLike  # in bars, the name of each
    y: ArrayLike
    span: tuple[ArrayLike, ArrayLike] | None = None  # the ends of the error bars
    tips: Sequence[str] = ()
    guide: bool = False  # not measured here: a model, an ideal or a published figure
    like: str | None = None  # the series whose style this one borrows; "" for plain grey
    notes: Sequence[str] = ()  # in bars, what follows the value of each, in brackets


class Panel(Protocol):
    title: str

    @property
    def series(self) -> Sequence[Series]: ...

    def room(self) -> tuple[float, float]:
        """Inches for the labels on the left, and for the height of the axes."""

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None: ...


class Tips(Artist):
    """Text for the report to show on hover. Each belongs to a box from `start` to `end`, which may be one point."""

    def __init__(self, start: ArrayLike, end: ArrayLike, texts: Sequence[str]) -> None:
        super().__init__()
        self.start, self.end, self.texts = start, end, texts
        self.set_visible(False)


def add_tips(ax: Axes, x: ArrayLike, y: ArrayLike, tips: Sequence[str]) -> None:
    if 0 < len(tips) <= MANY:
        ax.add_artist(Tips(places := np.c_[x, y], places, tips))


def with_values(tips: Iterable[str], plotted: Mapping[str, Iterable[str]]) -> list[str]:
    """Each tip with what its chart plots, by the name of each axis, below its first line."""
    found = []
    for tip, *values in zip(tips, *plotted.values(), strict=False):
        name, *rest = tip.split("\n")
        found.append("\n".join([name, *map(": ".join, zip(plotted, values, strict=True)), *rest]))
    return found


@dataclass
class Lines:
    series: Sequence[Series]
    xlabel: str
    ylabel: str
    title: str = ""
    log: str = ""  # the logarithmic axes: "x", "y" or "xy"
    xticks: Sequence[float] | Mapping[float, str] = ()
    levels: Mapping[str, float] = field(default_factory=dict)  # named horizontal lines
    marks: Mapping[str, Sequence[float]] = field(default_factory=dict)  # named kinds of vertical line
    covers: Sequence[float] = ()  # values to keep within the linear y axis, which otherwise starts at zero
    height: float = 3.2
    inverse: Inverse | None = None  # for an axis on the right

    def room(self) -> tuple[float, float]:
        values = np.concatenate([[1], *(np.asarray(series.y, float) for series in self.series)])
        ends = values.max() * 2, values[values > 0].min() if "y" in self.log else 0.25
        return max(fonts.width(number(rounded(end, 1)), SMALL) for end in ends) / 72 + 0.45, self.height

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        for series in self.series:
            x, y = np.asarray(series.x, float), np.asarray(series.y, float)
            style = _guide(style_of[series.name]) if series.guide else style_of[series.name]
            ax.plot(x, y, linewidth=1.1, markersize=2.2 if len(x) > DENSE else 4, rasterized=len(x) > MANY, **style)
            if series.span and not series.guide and len(x) <= MANY:
                _add_span(ax, x, *series.span, style["color"])
            if hover:
                add_tips(ax, x, y, with_values(series.tips, _plotted(self.ylabel, y, self.inverse)))
        for (name, places), dashes in zip(self.marks.items(), DASHES, strict=False):
            for place in places:
                ax.axvline(place, color=GREY, linewidth=0.7, linestyle=dashes, label=name, zorder=1)
        for level in self.levels.values():
            ax.axhline(level, color=GREY, linewidth=0.8, linestyle="--")
        levels = {fonts.wrapped(name, SMALL, 62): level for name, level in self.levels.items()}
        if levels or self.inverse:
            make_margin(ax, levels, SECOND_AXIS)
        self._frame(ax)
        if levels:
            labels = Labels(ax)
            for name, level in levels.items():
                labels.name_in_margin(name, level, GREY)
            labels.place()
        elif self.inverse:
            ticks.restate(ax, self.inverse.label, self.inverse)

    def _frame(self, ax: Axes) -> None:
        ax.set(**{f"{name}scale": "log" for name in self.log})
        if "y" not in self.log:
            low, high = ax.get_ylim()
            ax.set_ylim((min(low, *self.covers), max(high, *self.covers)) if self.covers else (0, high * 1.08))
        for name, axis in ("x", ax.xaxis), ("y", ax.yaxis):
            if name in self.log:
                ticks.logarithmic(ax, axis)
            else:
                ticks.linear(ax, axis, integer=name == "x")
        if len(self.xticks):
            ticks.named(ax, self.xticks if isinstance(self.xticks, Mapping) else {x: f"{x:,g}" for x in self.xticks})
        ax.set(xlabel=self.xlabel, ylabel=self.ylabel, title=self.title)
        ax.grid(axis="y", color=FAINT, linewidth=0.6)


def _plotted(label: str, values: Iterable[float], inverse: Inverse | None) -> dict[str, Iterable[str]]:
    return {label: map(number, values)} | ({inverse.label: map(inverse, values)} if inverse else {})


def _add_span(ax: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
    """Error bars, or a band. They are added as artists, so that they do not widen the axes."""
    if np.size(x) > DENSE:
        outline = np.r_[np.c_[x, low], np.c_[x, high][::-1]]
        ax.add_collection(PolyCollection([outline], facecolors=colour, linewidths=0, alpha=0.13), autolim=False)
    else:
        gap = np.full(np.size(x), np.nan)
        ax.add_artist(Line2D(np.c_[x, x, gap].ravel(), np.c_[low, high, gap].ravel(), color=colour, linewidth=0.7))


@dataclass
class Bars:
    """Horizontal bars, each with its value. The series of a bar gives it its colour."""

    series: Sequence[Series]
    xlabel: str
    title: str = ""
    unit: str = ""  # follows each value

    def _names(self) -> list[str]:
        return [fonts.wrapped(shortened(name), SMALL, 80) for series in self.series for name in np.asarray(series.x)]

    def room(self) -> tuple[float, float]:
        names = self._names()
        pitch = 0.2 + 0.11 * max(name.count("\n") for name in names)
        return max(fonts.width(name, SMALL) for name in names) / 72 + 0.25, pitch * len(names) + 0.1

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        row, end, (room, height) = 0, 0.0, ticks.size_of(ax)
        thickness = min(0.7, 15 * len(self._names()) / height)
        tall = height > 22 * len(self._names())  # so that a bar has room for two lines
        text: dict[str, Any] = {"textcoords": "offset points", "size": SMALL, "va": "center"}
        for series in self.series:
            values = np.asarray(series.y, float)
            rows, row = row + np.arange(len(values)), row + len(values)
            ax.barh(rows, values, thickness, color=style_of[series.name]["color"])
            notes = [f" ({note})" for note in series.notes] or [""] * len(values)
            said = [number(value) + self.unit + note for value, note in zip(values, notes, strict=True)]
            for place, value, words in zip(rows.tolist(), values, said, strict=True):
                words = words.replace(" (", "\n(") if tall and fonts.width(words, SMALL) > 0.6 * room else words
                ax.annotate(words, (value, place), (3, 0), **text)
                end = max(end, value / max(1 - (fonts.width(words, SMALL) + 4) / room, 0.1))
            tips = with_values(series.tips, {self.xlabel: said}) if hover else []
            if tips:
                ax.add_artist(Tips(np.c_[0 * values, rows - 0.35], np.c_[values, rows + 0.35], tips))
        for place, name in enumerate(self._names()):
            ax.annotate(name, (0, place), (-4, 0), ha="right", annotation_clip=False, **text)
        ax.set(xlim=(0, end or 1), ylim=(row - 0.4, -0.6), yticks=[])
        ticks.linear(ax, ax.xaxis)
        # Long ones end with the axes, and run on under the names.
        for put, words in (ax.set_xlabel, self.xlabel), (ax.set_title, self.title):
            put(words, **({"x": 1, "ha": "right"} if fonts.width(words, 9) > room else {}))  # type: ignore[arg-type]


@dataclass(eq=False)
class Chart:
    name: str  # of its files
    heading: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 1
    _: KW_ONLY
    palette: Palette = field(default_factory=dict)
    meanings: Mapping[str, str] = field(default_factory=dict)  # what the legend adds to the names of series
    all_threads: bool = True  # whether the title may give the threads of the whole device

    @property
    def styles(self) -> dict[str, Style]:
        series = [series for panel in self.panels for series in panel.series]
        own = styles((one.name for one in series if one.like is None), self.palette)
        lent = {**self.palette, **own, "": PLAIN}
        return own | {one.name: lent.get(one.like, PLAIN) for one in series if one.like is not None}

    def figure(self, subject: str | None, hover: bool = False, width: float = layout.WIDE) -> Figure:
        """A figure `width` inches wide, whose text has one size at any width. At `layout.NARROW` panels stack.

        Its title is the heading and `subject`, or nothing if that is None. `hover` adds details to each point.
        """
        style_of, rooms = self.styles, [panel.room() for panel in self.panels]
        title = "" if subject is None else ": ".join(filter(None, (self.heading, shortened(subject, 60))))
        titled = any(panel.title for panel in self.panels)
        figure, axes = layout.arrange(rooms, self.columns, width, title, self.legend, titled)
        for panel, ax in zip(self.panels, axes, strict=True):
            panel.draw(ax, style_of, hover)
        return figure

    @property
    def legend(self) -> dict[str, Style]:
        entries, style_of = {}, self.styles
        for panel in self.panels:
            for one in (one for one in panel.series if one.name):
                style = _guide(style_of[one.name]) if one.guide else style_of[one.name]
                form = {Lines: style, Bars: style | {"linestyle": "none", "marker": "s"}}
                name = f"{one.name}: {self.meanings[one.name]}" if one.name in self.meanings else one.name
                entries[name] = form.get(type(panel), style | {"linestyle": "none"})
        for panel in self.panels:
            for (name, places), dashes in zip(getattr(panel, "marks", {}).items(), DASHES, strict=False):
                entries |= {name: {"color": GREY, "linewidth": 0.7, "linestyle": dashes}} if len(places) else {}
        return entries


def _guide(style: Style) -> Style:
    return style | {"linestyle": "--", "markerfacecolor": PAPER, "zorder": 1.9}
