"""What is wrong with a figure, found from its rendered artists with Shapely and none of the code that placed them."""

import itertools

import numpy as np
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Annotation, Text
from shapely import LineString, Point, affinity

SLACK = 0.4  # points; a text's box is a little larger than its letters


def outline(text):
    """Of a text at any angle, in points."""
    angle = text.get_rotation()
    centre = Text.get_window_extent(text).get_points().mean(axis=0)
    text.set_rotation(0)
    half = Text.get_window_extent(text).size / 2 - SLACK
    text.set_rotation(angle)
    return affinity.rotate(shapely.box(*(centre - half), *(centre + half)), angle)


def shown(texts):
    return [text for text in texts if text.get_visible() and text.get_text()]


def tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high][: len(axis.get_majorticklocs())]
    return [label for tick in ticks for label in (tick.label1, tick.label2)]


def faults(figure):
    figure.set_dpi(72)
    FigureCanvasAgg(figure).draw()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for ax in figure.axes:
        texts += [ax.title, *ax.texts, *(ax.get_legend().get_texts() if ax.get_legend() else ())]
        for axis in ax.xaxis, ax.yaxis, *(child.yaxis for child in ax.child_axes):
            texts += [axis.label, *tick_labels(axis)]
    boxes = {text: outline(text) for text in shown(texts)}
    page = shapely.box(*figure.bbox.extents)
    found = [f"{text.get_text()!r} is cut off" for text, box in boxes.items() if not page.contains(box)]
    names = [text.get_text() for text in boxes]
    for one, other in shapely.STRtree([*boxes.values()]).query([*boxes.values()], "intersects").T:
        found += [f"{names[one]!r} touches {names[other]!r}"] * int(one < other)
    for ax in figure.axes:
        found += _within(ax, boxes)
    return found


def _within(ax, boxes):
    frame, lines, leaders, markers = shapely.box(*ax.bbox.extents), [], [], []
    for line in (line for line in ax.lines if line.get_visible()):
        xy = line.get_transform().transform(line.get_xydata())
        if line.get_label() == "_leader":
            leaders.append(LineString(xy))
        elif line.get_linestyle() == "None":
            markers += [(Point(at), line.get_markersize() / 2) for at in xy if frame.intersects(Point(at))]
        elif len(xy) > 1 and np.isfinite(xy).all():
            lines.append(LineString(xy) & frame)
    notes = [text for text in ax.texts if isinstance(text, Annotation) and text.get_visible()]
    arrows = [text.arrow_patch for text in notes if text.arrow_patch]
    lines += [LineString(part) for arrow in arrows for part in arrow.get_path().to_polygons(closed_only=False)]
    for text in shown([*ax.texts, *(ax.get_legend().get_texts() if ax.get_legend() else ())]):
        name, box = repr(text.get_text()), boxes[text]
        if shapely.intersects(box, lines + leaders).any():
            yield f"a line crosses {name}"
        if any(box.distance(at) < radius for at, radius in markers):
            yield f"{name} covers a point"
        if text.get_bbox_patch() and text.xycoords == "data":
            yield from _ownership(name, box, Point(ax.transData.transform(text.xy)), markers, lines, leaders)
    if any(one.crosses(other) for one, other in itertools.combinations(leaders, 2)):
        yield "two leaders cross"


def _ownership(name, box, own, markers, lines, leaders):
    """A label has a leader from what it names, or else is nearer to that than to anything like it."""
    if any(Point(one.coords[0]).distance(own) < 4.5 and Point(one.coords[-1]).distance(box) < 4.5 for one in leaders):
        return
    centres = [at for at, _ in markers]
    rivals = centres if any(at.distance(own) < 1e-6 for at in centres) else _parallel(own, lines)
    if box.distance(own) > 11 or min(shapely.distance(box, rivals)) < box.distance(own) - 0.3:
        yield f"{name} is not beside its own, and has no leader"


def _parallel(own, lines):
    straight = [line for line in lines if line.length and len(line.coords) == 2]
    angle = [np.arctan2(*np.diff(line.coords, axis=0)[0]) for line in straight]
    mine = angle[shapely.distance(own, straight).argmin()]
    return [line for line, its in zip(straight, angle, strict=True) if abs(its - mine) < 0.01] + [own]
