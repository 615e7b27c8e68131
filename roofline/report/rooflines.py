"""The roofline itself: the original one, against memory alone, and the cache-aware one."""

import functools
import itertools
import math
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from roofline.model import Point, Roof
from roofline.model.printing import plural
from roofline.report import layout, roof_lines, ticks
from roofline.report.fonts import wrapped
from roofline.report.geometry import Array, Mask
from roofline.report.labels import Labels, make_margin
from roofline.report.panels import Series, add_tips, with_values
from roofline.report.roof_lines import Limit
from roofline.report.series import GIGA
from roofline.report.sheets import tip
from roofline.report.style import FAINT, GREY, INK, MANY, PAPER, SMALL, Style, number, shortened
from roofline.runner.judging import judge

INTENSITY, PERFORMANCE = "Operational intensity (FLOP/byte)", "Performance (GFLOP/s)"
MOST_LABELS, MOST_ARROWS = 30, 200
CROWD = 500  # points, beyond which none is named, and all are drawn small
NOTE = SMALL - 1  # the size of the notes in the corner
MINOR: Style = {"markersize": 2.8, "mew": 0.6, "alpha": 0.6, "zorder": 3.5}
ROOMY = 330  # points of width, below which a key names the peaks
Place = tuple[float, float]


class Cloud(NamedTuple):
    """The points of a group that have a place."""

    points: list[Point]
    places: Array
    cached: Mask  # whether the data of each fits in cache


@dataclass
class Roofline:
    roof: Roof
    groups: Mapping[str, Sequence[Point]]  # each has a marker of its own; "" stays out of the legend
    labels: Mapping[Point, str] = field(default_factory=dict)
    cache_aware: bool = False
    ceilings: Mapping[str, float] = field(default_factory=dict)  # more peaks, in flop/s
    ladders: Sequence[Sequence[Point]] = ()  # the points of each are joined by arrows
    title: str = ""
    marked: Sequence[Point] = ()  # each gets a bar at the roof that its verdict is against, unless they are too many
    minor: Collection[Point] = ()  # drawn small
    minor_note: str = ""
    height: float = 4.2
    tips: Mapping[Point, str] = field(default_factory=dict)  # in place of those that the points alone allow

    def __post_init__(self) -> None:
        """All that goes through every point is done here. In a forked worker it would copy their memory."""
        self.points = [point for group in self.groups.values() for point in group]
        counts, self.dtypes = {point.threads for point in self.points}, {point.dtype for point in self.points}
        # The roof of as many threads as the points ran on, if they agree.
        self.drawn = self.roof.on(counts.pop()) if len(counts) == 1 else self.roof
        self.hidden = [point.name for point in self.points if not _drawable(point)]
        groups = {name: list(filter(_drawable, group)) for name, group in self.groups.items()}
        self.shown = {name: self._cloud(points) for name, points in groups.items() if points}

    def _cloud(self, points: list[Point]) -> Cloud:
        flops, moved, seconds, sizes, threads = np.array(
            [(p.flops, p.bytes, p.seconds, 0 if p.cold else p.working_set or 0, p.threads or 0) for p in points], float
        ).T
        cached = np.zeros(len(points), bool)
        for count in np.unique(threads):
            roof = self.roof.on(int(count) or None)
            largest = max((roof.capacity.get(level, 0) for level in list(roof.bandwidth)[:-1]), default=0)
            cached |= (threads == count) & (sizes > 0) & (sizes <= largest)
        return Cloud(points, np.c_[flops / moved, flops / seconds / GIGA], cached)

    @property
    def series(self) -> list[Series]:
        return [Series(name, [], []) for name in self.groups]

    def room(self) -> tuple[float, float]:
        return 0.85, self.height

    @functools.cached_property
    def limits(self) -> list[Limit]:
        return [
            *roof_lines.slopes(self.drawn, self.cache_aware),
            *roof_lines.peaks(self.drawn, self.dtypes, self.cache_aware),
            *(Limit(name, rate, False, False) for name, rate in self.ceilings.items()),
        ]

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        draw_together([self], ax, style_of, hover)

    @functools.cached_property
    def named(self) -> dict[Point, str]:
        """The labels to draw: of too many, those of the points that take longest."""
        if len(self.points) > CROWD:
            return {}
        wanted = sorted(filter(_drawable, self.labels), key=lambda point: -point.seconds)
        return {point: self.labels[point] for point in wanted[:MOST_LABELS]}

    @functools.cached_property
    def bars(self) -> list[tuple[Place, Place]]:
        """From each marked point up to its roof."""
        few = filter(_drawable, self.marked if len(self.marked) <= MOST_LABELS else ())
        verdicts = filter(None, (judge(self.roof, point, with_causes=False) for point in few))
        return [(_place(v.point), (v.point.intensity, v.point.performance * v.gain / GIGA)) for v in verdicts]

    @functools.cached_property
    def arrows(self) -> list[tuple[Point, ...]]:
        return [pair for ladder in self.ladders for pair in itertools.pairwise(ladder) if all(map(_drawable, pair))]

    def notes(self) -> Iterator[str]:
        """What its signs mean, and what it leaves out."""
        if self.minor:
            yield self.minor_note
        if self.bars:
            yield "Bar: the roof for that kernel's threads, working set and mix"
        if self.drawn is not self.roof:
            yield f"The roofs are those of {plural(self.drawn.threads or 1, 'thread')}"
        if hidden := self.hidden:
            names = shortened(", ".join(hidden), 30) if len(hidden) < 4 else plural(len(hidden), "point")
            yield f"Not shown, having no flops or no bytes: {names}"
        if any(cached.any() for _, _, cached in self.shown.values()):
            yield "Hollow: the data fits in cache"
        if not self.roof.peak:
            yield "This roof gives bandwidth only, and no peak"
        if len(self.points) > CROWD:
            yield f"{len(self.points):,} points, too many to name"
        elif sum(map(_drawable, self.labels)) > MOST_LABELS:
            yield f"Labels are for the {MOST_LABELS} kernels that take longest"
        if len(self.arrows) > MOST_ARROWS:
            yield f"{len(self.arrows):,} arrows, too many to draw"

    def _draw_limits(self, ax: Axes, labels: Labels, margin: Mapping[Limit, str]) -> None:
        left, right = ax.get_xlim()
        steepest = max(limit.rate for limit in self.limits if limit.sloped) / GIGA
        highest = max((limit.rate / GIGA for limit in self.limits if not limit.sloped), default=ax.get_ylim()[1])
        for limit in self.limits:
            rate = limit.rate / GIGA
            if limit.sloped:
                ends = [(x, x * rate) for x in (left, min(right, highest / rate))]
                labels.name(limit.label, ends, limit.colour, above=limit.main)
            else:
                ends = [(right, rate), (max(left, rate / steepest), rate)]
                labels.name_in_margin(margin[limit], rate, limit.colour)
            weight, dashes = (1.2, "-") if limit.main else (0.8, "--")
            ax.plot(*zip(*ends, strict=True), color=limit.colour, linewidth=weight, linestyle=dashes)
            labels.avoid_lines(ends)

    def _draw_points(self, ax: Axes, labels: Labels, style_of: Mapping[str, Style], hover: bool) -> None:
        crowd, many = len(self.points) > CROWD, len(self.points) > MANY
        size: Style = {"markersize": 5.5, "zorder": 4}
        if crowd:  # which lies under the lines
            size = {"markersize": 1.5 if many else 3, "mew": 0.4, "alpha": 0.5, "zorder": 1.5}
        for name, (points, places, cached) in self.shown.items():
            style: Style = size | style_of[name] | {"linestyle": "none", "rasterized": many}
            minor = np.array([point in self.minor for point in points] if self.minor else [False] * len(points))
            for part, look in (minor, style | MINOR), (~minor, style):
                for chosen, face in (part & cached, PAPER), (part & ~cached, style["color"]):
                    if chosen.any():
                        ax.plot(*places[chosen].T, markerfacecolor=face, **look)
                labels.avoid_markers(places[part], look["markersize"])
            if hover and not many:
                tips = (self.tips.get(point) or tip(point, judge(self.roof, point)) for point in points)
                plotted = {INTENSITY: map(number, places[:, 0]), PERFORMANCE: map(number, places[:, 1])}
                add_tips(ax, places[:, 0], places[:, 1], with_values(tips, plotted))
        for point, text in self.named.items():
            labels.name(shortened(text), _place(point))

    def _draw_joins(self, ax: Axes, labels: Labels) -> None:
        cap = 10 ** (5 / np.ptp(labels.points([(1, 1), (10, 1)])[:, 0]))  # half a bar's width, as a factor
        for place, (x, y) in self.bars:
            style = {"color": GREY, "linewidth": 0.8, "markevery": [1], "markersize": 9, "mew": 1.4, "mec": INK}
            ax.plot([x, x], [place[1], y], ":_", **style)  # type: ignore[arg-type]
            labels.avoid_lines([(place, (x, y)), ((x / cap, y), (x * cap, y))])
        for pair in self.arrows if len(self.arrows) <= MOST_ARROWS else ():
            tail, head = map(_place, pair)
            length = math.dist(*labels.points([tail, head]))
            if length > 11:  # with less room, matplotlib would draw it backwards
                arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}
                ax.annotate("", head, tail, arrowprops=arrow | {"mutation_scale": min(8, 2 * (length - 9))})
                labels.avoid_lines([tail, head])


def draw_together(
    panels: Sequence[Roofline],
    ax: Axes,
    style_of: Mapping[str, Style],
    hover: bool = False,
    legend: Mapping[str, Style] | None = None,
) -> None:
    """Several rooflines in one frame that holds them all. The legend and the notes lie below every line and point."""
    limits = [limit for panel in panels for limit in panel.limits]
    margin, key = _margin([limit for limit in limits if not limit.sloped], ticks.size_of(ax)[0])
    make_margin(ax, margin.values())
    labels, (room, height) = Labels(ax), ticks.size_of(ax)
    floor = layout.add_legend(ax, legend or {}, room - 8, "lower right")
    said = [*key, *dict.fromkeys(note for panel in panels for note in panel.notes())]
    notes = [line for note in said for line in wrapped(note, NOTE, room - 8).split("\n")][::-1]
    for row, text in enumerate([*notes, ""]):
        shift = -3, floor + 8 + (NOTE + 3) * row
        labels.omitted = ax.annotate(
            text, (1, 0), shift, "axes fraction", "offset points", ha="right", va="center", size=NOTE, c=GREY, zorder=1
        )
        labels.omitted.set_bbox({"facecolor": PAPER, "edgecolor": "none", "pad": 0.5})
    labels.floor = min(floor + 3 + (NOTE + 3) * (len(notes) + 1), height / 2)
    places = [places for panel in panels for _, places, _ in panel.shown.values()]
    tops = np.reshape([top for panel in panels for _, top in panel.bars], (-1, 2))
    _frame(ax, limits, np.concatenate([*places, tops]), labels.floor / height)
    if panels[0].title:
        ax.set_title(panels[0].title)
    for panel in panels:
        panel._draw_limits(ax, labels, margin)
        panel._draw_joins(ax, labels)
        panel._draw_points(ax, labels, style_of, hover)
    labels.place()


def _margin(peaks: Sequence[Limit], room: float) -> tuple[dict[Limit, str], list[str]]:
    """What stands beside each peak, and the key to it if that is only a letter."""
    if room > ROOMY:
        return {peak: peak.stacked if len(peaks) < 4 else peak.label for peak in peaks}, []
    letters = dict(zip(sorted({*peaks}, key=lambda p: (-p.rate, p.name)), itertools.cycle(string.ascii_uppercase)))
    return letters, [f"{letter}: {peak.label}" for peak, letter in letters.items()]


def _frame(ax: Axes, limits: Sequence[Limit], places: Array, floor: float) -> None:
    """Room for the ridge and the points, and on their left for the names of the slopes. `floor` is a share of it."""
    slopes = [limit.rate / GIGA for limit in limits if limit.sloped]
    peaks = [limit.rate / GIGA for limit in limits if not limit.sloped]
    (least_x, least_y), (most_x, most_y) = places.min(axis=0, initial=math.inf), places.max(axis=0, initial=0)
    ridge = max(peaks) / min(slopes) if peaks else most_x or 4
    right = max(most_x * 2.5, ridge * 4)
    left = min(least_x / 2.5, (min(peaks) / max(slopes) if peaks else ridge) / 3)
    left /= max((right / left) ** 0.12, 2)
    bottom = min(min([least_y, *peaks]) / 1.5, left * min(slopes) / 1.1)
    top = max([most_y, *(peaks or [right * max(slopes) / 2])]) * 1.7
    bottom /= (top / bottom) ** (floor / (1 - floor))
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top), xlabel=INTENSITY, ylabel=PERFORMANCE)
    ticks.logarithmic(ax, ax.xaxis)
    ticks.logarithmic(ax, ax.yaxis)
    ax.grid(True, color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


def _drawable(point: Point) -> bool:
    return bool(point.flops and point.bytes)


def _place(point: Point) -> Place:
    return point.intensity, point.performance / GIGA
