"""The roofline itself: the original one, against memory alone, and the cache-aware one."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes

from roofline.model import MEMORY, PRECISIONS, Point, Roof, quantity
from roofline.model.printing import plural, printable
from roofline.report.labels import Labels, in_margin, make_margin
from roofline.report.panels import Series, add_tips
from roofline.report.sheets import tip
from roofline.report.style import GREY, INK, Style, log_ticks
from roofline.runner.judging import judge

GIGA = 1e9
GEMM = {"float32": "SGEMM", "float64": "DGEMM"}
MOST_LABELS = 60
Place = tuple[float, float]


@dataclass(frozen=True)
class Limit:
    name: str
    rate: float
    sloped: bool
    main: bool  # part of the roof, not a lower ceiling

    @property
    def label(self) -> str:
        gap = ", " if self.name[-1:].isdigit() else " "
        return self.name + gap + quantity(self.rate, "B/s" if self.sloped else "FLOP/s")

    @property
    def colour(self) -> str:
        return INK if self.main else GREY


@dataclass
class Roofline:
    roof: Roof
    groups: Mapping[str, Sequence[Point]]  # each has a marker of its own; "" stays out of the legend
    labels: Mapping[Point, str] = field(default_factory=dict)
    cache_aware: bool = False
    ceilings: Mapping[str, float] = field(default_factory=dict)  # more peaks, in flop/s
    ladders: Sequence[Sequence[Point]] = ()  # the points of each are joined by arrows
    title: str = ""
    marked: Sequence[Point] = ()  # each gets a bar at the roof that its verdict is against

    @property
    def drawn(self) -> Roof:
        """The roof of as many threads as the points ran on, if they agree."""
        counts = {point.threads for point in self.points}
        return self.roof.on(counts.pop()) if len(counts) == 1 else self.roof

    @property
    def series(self) -> list[Series]:
        return [Series(name, [], []) for name in self.groups]

    def room(self) -> tuple[float, float]:
        return 0.85, 4.2

    def limits(self) -> list[Limit]:
        roof, found = self.drawn, []
        outermost = list(roof.bandwidth)[-1]
        used = {point.dtype for point in self.points}
        used |= {*PRECISIONS} if None in used or self.cache_aware or not used & roof.peak.keys() else set()
        precisions = [name for name in roof.peak if name in used]
        rates = {level: rate for level, rate in roof.bandwidth.items() if self.cache_aware or level == outermost}
        for level, rate in (rates | {name: roof.peak[name] for name in precisions}).items():
            sloped, best = level in rates, roof.best(level)
            if not sloped and best and best.kernel == "ERT":  # its peaks have the user's names, as in "ERT (No-FMA)"
                peaks = (c for c in roof.ceilings if c.level == level)
                found += [Limit(f"{level} {c.name[5:-1] or c.name}", c.rate, False, c is best) for c in peaks]
                continue
            place = "HBM" if level == MEMORY and "HBM" in roof.name else level
            named = {"triad": "STREAM triad"} if level == outermost else {"GEMM": GEMM.get(level, f"{level} GEMM")}
            own = next((label for name, label in named.items() if best is roof.best(level, name)), None)
            kernel = (own or best.kernel) if best else "" if sloped else "peak"
            found.append(Limit(own if own and not sloped else f"{place} {kernel}".strip(), rate, sloped, True))
            lower = () if sloped else ("FMA", "add") if self.cache_aware else ("FMA",)
            for name, label in (named | {name: f"{level} {name}" for name in lower}).items():
                if (ceiling := roof.best(level, name)) and ceiling is not best:
                    found.append(Limit(label, ceiling.rate, sloped, False))
        return found + [Limit(name, rate, False, False) for name, rate in self.ceilings.items()]

    def draw(self, ax: Axes, style_of: Mapping[str, Style], hover: bool) -> None:
        draw_together([self], ax, style_of, hover)

    @property
    def points(self) -> list[Point]:
        return [point for group in self.groups.values() for point in group]

    @functools.cached_property
    def bars(self) -> list[tuple[Place, Place]]:
        """From each marked point up to its roof."""
        verdicts = filter(None, (judge(self.roof, point) for point in filter(_drawable, self.marked[:MOST_LABELS])))
        return [(_place(v.point), (v.point.intensity, v.point.performance * v.gain / GIGA)) for v in verdicts]

    def _paint(self, ax: Axes, labels: Labels, style_of: Mapping[str, Style], hover: bool) -> None:
        limits, bars, (left, right), (bottom, top) = self.limits(), self.bars, ax.get_xlim(), ax.get_ylim()
        steepest = max(limit.rate for limit in limits if limit.sloped) / GIGA
        highest = max((limit.rate / GIGA for limit in limits if not limit.sloped), default=top)
        ends = {}
        for limit in limits:
            rate = limit.rate / GIGA
            start, end = max(left, bottom / rate), min(right, highest / rate)
            sloped = (start, start * rate), (end, end * rate)
            ends[limit] = sloped if limit.sloped else ((right, rate), (max(left, rate / steepest), rate))
            weight, dashes = (1.2, "-") if limit.main else (0.8, "--")
            ax.plot(*zip(*ends[limit], strict=True), color=limit.colour, linewidth=weight, linestyle=dashes)
            labels.avoid_line(*ends[limit])
        for place, bar in bars:
            ax.plot(
                *zip(place, bar, strict=True),
                ":_",
                color=GREY,
                linewidth=0.8,
                markevery=[1],
                markersize=9,
                mew=1.4,
                mec=INK,
            )
            labels.avoid_line(place, bar)
        if bars:
            labels.note("Bar: the roof for that kernel's threads, working set and mix")
        if (drawn := self.drawn) is not self.roof:
            labels.note(f"The roofs are those of {plural(drawn.threads or 1, 'thread')}")
        for name, group in self.groups.items():
            self._mark(ax, [point for point in group if _drawable(point)], style_of[name], labels, hover)
        steps = (pair for ladder in self.ladders for pair in itertools.pairwise(ladder))
        for low, high in (pair for pair in steps if all(map(_drawable, pair)) and labels.apart(*map(_place, pair))):
            arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.8, "shrinkA": 5, "shrinkB": 5}
            ax.annotate("", _place(high), _place(low), arrowprops=arrow)
            labels.avoid_line(_place(low), _place(high))
        for limit in sorted(limits, key=lambda limit: not limit.main):
            if limit.sloped:
                labels.along(limit.label, *ends[limit], above=limit.main, colour=limit.colour)

    def _frame(self, ax: Axes, limits: list[Limit], places: list[Place]) -> None:
        slopes = [limit.rate / GIGA for limit in limits if limit.sloped]
        peaks = [limit.rate / GIGA for limit in limits if not limit.sloped]
        xs, ys = [x for x, _ in places], [y for _, y in places]
        ridge = max(peaks) / min(slopes) if peaks else max(xs, default=4)
        left = min(min(xs, default=math.inf) / 2.5, (max(peaks) / max(slopes) if peaks else ridge) / 20)
        right = max(max(xs, default=0) * 3, ridge * 5)
        bottom = min(min(ys + peaks, default=math.inf) / 2.5, left * min(slopes))
        top = max([*ys, *(peaks or [right * max(slopes) / 2])]) * 2
        ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(bottom, top))
        ax.set(xlabel="Operational intensity (FLOP/byte)", ylabel="Performance (GFLOP/s)")
        if self.title:
            ax.set_title(self.title)
        log_ticks(ax.xaxis)
        log_ticks(ax.yaxis)
        ax.grid(True)

    def _mark(self, ax: Axes, points: list[Point], style: Style, labels: Labels, hover: bool) -> None:
        if not points:
            return
        places, cached = (
            np.array([_place(point) for point in points]),
            np.array([self._cached(point) for point in points]),
        )
        for chosen, face in (cached, "white"), (~cached, style["color"]):
            if chosen.any():
                ax.plot(*places[chosen].T, linestyle="none", markersize=5.5, markerfacecolor=face, zorder=4, **style)
        labels.avoid_markers(places)
        if hover:
            add_tips(ax, places[:, 0], places[:, 1], [tip(point, judge(self.roof, point)) for point in points])

    def _cached(self, point: Point) -> bool:
        roof = self.roof.on(point.threads)
        return not point.cold and roof.level(point.working_set) != roof.level(None)

    def _name_points(self, ax: Axes, labels: Labels, points: list[Point]) -> None:
        """Label what there is room for, and say in a corner what was left out."""
        if hidden := [point.name for point in points if not _drawable(point)]:
            labels.note(f"Not shown, having no flops or no bytes: {_short(', '.join(hidden))}")
        if any(map(self._cached, points)):
            labels.note("Hollow: the data fits in cache")
        if not self.roof.peak:
            labels.note("This roof gives bandwidth only, and no peak")
        wanted = [(point, text) for point, text in self.labels.items() if _drawable(point)]
        placed = sum(labels.beside(_short(text), _place(point)) for point, text in wanted[:MOST_LABELS])
        if placed < len(wanted):
            labels.note(f"No room for {len(wanted) - placed} of the labels")


def draw_together(panels: Sequence[Roofline], ax: Axes, style_of: Mapping[str, Style], hover: bool = False) -> None:
    """Several rooflines in one frame that holds them all."""
    limits = [limit for panel in panels for limit in panel.limits()]
    places = [_place(point) for panel in panels for point in panel.points if _drawable(point)]
    panels[0]._frame(ax, limits, places + [top for panel in panels for _, top in panel.bars])
    peaks = [(limit.rate / GIGA, limit.label, limit.colour) for limit in limits if not limit.sloped]
    make_margin(ax, [label for _, label, _ in peaks])
    labels = Labels(ax)
    for panel in panels:
        panel._paint(ax, labels, style_of, hover)
    in_margin(ax, peaks)
    for panel in panels:
        panel._name_points(ax, labels, panel.points)


def _drawable(point: Point) -> bool:
    return bool(point.flops and point.bytes)


def _place(point: Point) -> Place:
    return point.intensity, point.performance / GIGA


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= 40 else text[:39] + "…"
