"""Charts as the page holds them: drawn for a wide screen and for a narrow one, with the places of their tips."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from roofline.report import fonts, layout
from roofline.report.files import on_all_cores
from roofline.report.page import svg
from roofline.report.panels import Chart, Tips
from roofline.report.sections import Exhibit, Maker

POINTS = 72  # to the inch; the unit of the SVG
BELOW = 36  # points under an axes, for its ticks and label
Tip = tuple[str, np.ndarray]  # its text, and the left, top, right and bottom of its box


@dataclass(eq=False)
class Drawn(Chart):
    """A chart with its drawings in place of its panels."""

    wide: Markup = field(default_factory=Markup)
    narrow: Markup = field(default_factory=Markup)
    tips: Sequence[str] = ()  # of both
    rules: dict[str, str] = field(default_factory=dict)  # the style of each class


def draw(makers: Sequence[Maker]) -> list[list[Exhibit]]:
    """The exhibits of each maker, with their charts drawn. Making them takes time too, so the workers do both."""
    return on_all_cores(_make, list(enumerate(makers)))


def style_sheet(exhibits: Iterable[Exhibit]) -> Markup:
    rules = {name: style for one in exhibits if isinstance(one, Drawn) for name, style in one.rules.items()}
    return Markup("\n".join(f".{name}{{{style}}}" for name, style in rules.items()).replace("<", r"\3c "))


def _make(number: int, maker: Maker) -> list[Exhibit]:
    return [_drawn(one, f"d{number}-{k}") if isinstance(one, Chart) else one for k, one in enumerate(maker())]


def _drawn(chart: Chart, prefix: str) -> Drawn:
    drawn = Drawn(chart.name, chart.heading, chart.caption, (), meanings=chart.meanings)
    figure = chart.figure(None, hover=True, width=layout.WIDE)
    axes, others, shared = svg.parts(figure, prefix, drawn.rules)
    drawn.wide = _whole(figure, [*axes, *others, shared])
    drawn.tips = [text for ax in figure.axes for text, _ in _tips(ax)]
    if chart.columns == 2 and len(axes) == len(chart.panels) > 1:
        drawn.narrow = _stacked(chart, figure, axes, shared, prefix, drawn.rules)
    else:
        figure = chart.figure(None, hover=True, width=layout.NARROW)
        axes, others, shared = svg.parts(figure, prefix, drawn.rules)
        drawn.narrow = _whole(figure, [*axes, *others, shared])
    return drawn


def _whole(figure: Figure, parts: list[Element]) -> Markup:
    width, height = figure.get_size_inches() * POINTS
    return _markup(parts, width, height, [box for ax in figure.axes for _, box in _tips(ax)])


def _stacked(
    chart: Chart, figure: Figure, groups: list[Element], shared: Element, prefix: str, rules: dict[str, str]
) -> Markup:
    """The panels of two columns, one below another. They are narrow already, so they are moved and not drawn again."""
    legend, width = Figure(), layout.WIDE / 2 * POINTS  # on top, since the foot may be screens away
    height = layout.add_legend(legend, chart.legend, width - 8, "lower center") + 1
    legend.set_size_inches(width / POINTS, height / POINTS)
    fonts.add_fonts(fonts.texts_of(legend))
    parts, boxes = [shared, *svg.parts(legend, f"{prefix}-key", rules)[1]], []
    frames = [_in_points(figure, ax.bbox.get_points()) for ax in figure.axes]
    left, above = frames[0].min(axis=0)
    for ax, group, frame in zip(figure.axes, groups, frames, strict=True):
        x, y = (left, height + above) - frame.min(axis=0)
        parts.append(svg.moved([group], x, y))
        boxes += [box + np.array([x, y, x, y]) for _, box in _tips(ax)]
        height += above + np.ptp(frame[:, 1]) + BELOW
    return _markup(parts, width, height, boxes)


def _markup(parts: list[Element], width: float, height: float, boxes: list[np.ndarray]) -> Markup:
    places = json.dumps(np.round(boxes, 2).tolist(), separators=(",", ":"))
    return svg.markup(parts, width, height, **{"data-boxes": places})


def _tips(ax: Axes) -> list[Tip]:
    found: list[Tip] = []
    for tips in (artist for artist in ax.artists if isinstance(artist, Tips)):
        ends = np.array([_in_points(ax.figure, ax.transData.transform(end)) for end in (tips.start, tips.end)])
        boxes = np.c_[ends.min(axis=0), ends.max(axis=0)]
        found += [(text, box) for text, box in zip(tips.texts, boxes, strict=False) if np.isfinite(box).all()]
    return found


def _in_points(figure: Figure | SubFigure, pixels: np.ndarray) -> np.ndarray:
    """From the top left corner, as in SVG."""
    return (pixels * [1, -1] + [0, figure.bbox.height]) * POINTS / figure.dpi
