"""`plot` and `plot_sweep`: users' points on matplotlib axes, to which later calls can add."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from roofline.model import Point, Roof
from roofline.report import fonts, layout, own_points, ticks
from roofline.report.rooflines import Roofline, draw_together
from roofline.report.style import GREY, RC, Style, shortened, styles
from roofline.runner.judging import judge

Points = Iterable[Point] | Point
MOST_ENTRIES = 70  # as many as there are styles


class _Series(NamedTuple):
    name: str  # "" keeps it out of the legend
    points: list[Point]
    roof: Roof | None
    arrows: bool = False  # from the series before it
    cache_aware: bool = False


@dataclass
class _Drawing:
    """What earlier calls have put on some axes."""

    kind: str
    series: list[_Series] = field(default_factory=list)
    artists: set[Artist] = field(default_factory=set)
    narrowed: float = 1  # the share of their width that the labels in the margin left them
    title: str | None = None  # if it is ours

    @property
    def roofs(self) -> list[Roof]:
        roofs = [one.roof for one in self.series if one.roof]
        return [roof for k, roof in enumerate(roofs) if roof not in roofs[:k]]


def plot(
    points: Points | Mapping[str, Points],
    roof: Roof,
    ax: Axes | None = None,
    cache_aware: bool = False,
    arrows: bool = True,
) -> Axes:
    """Draw `points` under `roof`, on `ax` or in a new figure. `cache_aware` adds the slope of each cache level.

    A dict gives named series, with `arrows` from each point to that of the same name in the next series. A later call
    on the same axes adds its points, and its roof if that is another.
    """
    if not isinstance(roof, Roof):
        raise ValueError("plot takes points from `measure`, and then a roof from `probe` or `read_roof`")
    added = [one._replace(arrows=arrows, cache_aware=cache_aware) for one in _series("plot", points, roof)]
    with _redrawing("plot", ax, added) as (ax, drawing):
        keyed = {str(k): one for k, one in enumerate(drawing.series)}
        named = [one for one in drawing.series if one.name]
        joined = [
            pair
            for before, after in itertools.pairwise(named)
            for pair in own_points.arrows({"before": before.points, "after": after.points})
            if after.arrows
        ]
        panels = []
        for each in drawing.roofs:
            own = {key: one for key, one in keyed.items() if one.roof == each}
            groups = {key: one.points for key, one in own.items()}
            labels, levels = own_points.labels(groups.values(), joined), any(one.cache_aware for one in own.values())
            marked = [point for group in groups.values() for point in group]
            panels.append(Roofline(each, groups, labels, levels, marked=marked))
        panels[0].ladders, style_of = joined, styles(keyed)
        entries = _entries((one.name, style_of[key] | {"linestyle": "none"}) for key, one in keyed.items())
        draw_together(panels, ax, style_of, legend=entries)
    return ax


def plot_sweep(points: Points | Mapping[str, Points], roof: Roof | None = None, ax: Axes | None = None) -> Axes:
    """Draw bandwidth against working set, with a line for each kernel of each series, under the levels of `roof`.

    A kernel's points have one name, or names that differ in their last number. If no two do, the series is one line.
    """
    if not isinstance(roof, Roof | None):
        raise ValueError("plot_sweep takes points from `measure`, and then a roof from `probe` or `read_roof`, if any")
    added = _series("plot_sweep", points, roof)
    if not any(point.bytes for one in added for point in one.points):
        raise ValueError("plot_sweep needs points that move some bytes")
    with _redrawing("plot_sweep", ax, added) as (ax, drawing):
        curves: dict[str, list[Point]] = {}
        origins = []
        for one in drawing.series:
            found = own_points.sweeps(one.points)
            if len(found) > 1 and all(len(same) == 1 for same in found.values()):
                found = {"": sorted((same[0] for same in found.values()), key=own_points.size)}
            for kernel, same in found.items():
                name = own_points.qualified(one.name, kernel)
                name = f"{name} ({len(curves) + 1})" if name in curves else name
                curves[name] = same
                origins.append((name, one.name, kernel))
        panel = own_points.sweep_panel(curves, drawing.roofs)
        palette = own_points.sweep_palette(origins, styles(one.name for one in drawing.series))
        panel.title, style_of = ax.get_title(), styles((one.name for one in panel.series if not one.guide), palette)
        style_of |= {one.name: {"color": GREY, "linestyle": "--"} for one in panel.series if one.guide}
        ax.relim()
        ax.set_autoscale_on(True)
        panel.draw(ax, style_of, False)
        (room, height), (low, high) = ticks.size_of(ax), ax.get_ylim()
        floor = min(layout.add_legend(ax, _entries(style_of.items()), room - 8, "lower right") / height, 0.5)
        ax.set_ylim(low / (high / low) ** (floor / (1 - floor)), high)  # so that the legend lies below the lines
        ticks.logarithmic(ax, ax.yaxis)
    return ax


def _series(caller: str, points: Points | Mapping[str, Points], roof: Roof | None) -> list[_Series]:
    found = []
    for name, some in points.items() if isinstance(points, Mapping) else [("", points)]:
        listed = list(some) if isinstance(some, Iterable) else [some]
        if not all(isinstance(point, Point) for point in listed):
            raise ValueError(f"{caller} takes points from `measure` or `read_points`, or a dict of named lists of them")
        for point in {point.device: point for point in listed}.values():
            judge(roof, point, with_causes=False)  # refuses a point of another device
        found.append(_Series(str(name), listed, roof))
    return found or [_Series("", [], roof)]


@contextlib.contextmanager
def _redrawing(kind: str, ax: Axes | None, added: list[_Series]) -> Iterator[tuple[Axes, _Drawing]]:
    """The axes without what earlier calls drew, for the block to draw all series on. The user's own artists stay."""
    if not isinstance(ax, Axes | None):
        raise ValueError(f"ax must be matplotlib axes, not {type(ax).__name__}")
    with matplotlib.rc_context(RC):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(7.2, 4.8), gridspec_kw={"left": 0.12, "right": 0.97, "top": 0.93})[1]
            vars(ax)["_roofline"] = _Drawing(kind, title="")
        drawing = vars(ax).setdefault("_roofline", _Drawing(kind))
        left = drawing.artists.intersection(ax.get_children())
        if left and drawing.kind != kind:
            raise ValueError(f"these axes hold a figure from {drawing.kind}; give {kind} axes of its own")
        for artist in left:
            artist.remove()
        drawing.kind, drawing.series = kind, _merged(drawing.series if left else [], added)  # none after `ax.clear()`
        if drawing.title == ax.get_title():
            drawing.title = ax.set_title(" and ".join(filter(None, (roof.name for roof in drawing.roofs)))).get_text()
        box, others = ax.get_position(), set(ax.get_children())
        if drawing.narrowed != 1:
            ax.set_position((box.x0, box.y0, box.width / drawing.narrowed, box.height))
        width = ax.get_position().width
        try:
            yield ax, drawing
            ours = [text for text in fonts.texts_of(ax) if text not in others or text.get_text() == drawing.title]
            fonts.add_fonts(ours)
            titled = drawing.title == ax.get_title()
            fonts.warn_of(fonts.spell_in_latin(ours))
            drawing.title = ax.get_title() if titled else drawing.title
        finally:
            drawing.artists, drawing.narrowed = set(ax.get_children()) - others, ax.get_position().width / width


def _merged(series: list[_Series], added: list[_Series]) -> list[_Series]:
    """A name that comes again under the same roof adds to its series."""
    series = list(series)
    for new in added:
        same = next(
            (k for k, old in enumerate(series) if new.name and (old.name, old.roof) == (new.name, new.roof)), None
        )
        if same is None:
            series.append(new)
        else:
            old = series[same]
            series[same] = old._replace(points=old.points + new.points, cache_aware=old.cache_aware or new.cache_aware)
    return series


def _entries(series: Iterable[tuple[str, Style]]) -> dict[str, Style]:
    """Those of the legend. A name may come again under another roof."""
    entries: dict[str, Style] = {}
    for name, style in itertools.islice(((shortened(name), style) for name, style in series if name), MOST_ENTRIES):
        entries[f"{name} ({len(entries) + 1})" if name in entries else name] = style
    return entries
