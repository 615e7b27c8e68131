"""The labels of one pair of axes. They are placed again whenever the axes' size or limits have changed."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.text import Annotation, Text
from numpy.typing import ArrayLike

from roofline.report import placement
from roofline.report.fonts import width
from roofline.report.geometry import Array
from roofline.report.style import GREY, INK, PAPER, SMALL
from roofline.report.ticks import size_of

LINE = 1.25 * SMALL  # from one line of text to the next, in points
INDENT = 12  # of the names in the margin


class Label(NamedTuple):
    text: Annotation
    leader: Line2D
    words: str
    target: Array  # a marker, or the two ends of a line
    above: bool


class Labels(Artist):
    """Takes what is drawn and what is to be named, in data coordinates. It draws nothing itself."""

    zorder = -1  # so that its turn comes before that of the texts

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.ax = ax
        self.markers, self.radii, self.lines = np.empty((0, 2)), np.empty(0), np.empty((0, 2, 2))
        self.labels: list[Label] = []
        self.margin: list[tuple[float, Annotation, Annotation]] = []
        self.floor = 0.0  # the height in points that is kept free at the bottom
        self.omitted: Text | None = None  # says how many had no room
        self._placed_for: list[float] = []
        self.set_in_layout(False)
        ax.add_artist(self)

    def points(self, xy: ArrayLike) -> Array:
        xy = np.asarray(xy, float)
        return self.ax.transData.transform(xy.reshape(-1, 2)).reshape(xy.shape) * 72 / self.ax.figure.dpi

    def avoid_markers(self, xy: Array, size: float) -> None:
        self.markers = np.concatenate([self.markers, xy])
        self.radii = np.concatenate([self.radii, np.full(len(xy), min(0.73 * size, placement.RADIUS))])

    def avoid_lines(self, ends: ArrayLike) -> None:
        self.lines = np.concatenate([self.lines, np.reshape(ends, (-1, 2, 2))])

    def name(self, text: str, target: ArrayLike, colour: str = INK, above: bool = True) -> None:
        """Label the marker at a point, or the line between two, if possible on the side given."""
        target = np.asarray(target, float)
        # Its background lies over the grid, and under every other line.
        background = {"facecolor": PAPER, "edgecolor": "none", "pad": 0.5}
        style: dict[str, Any] = {"ha": "center", "va": "center", "rotation_mode": "anchor", "bbox": background}
        label = self.ax.annotate(
            text, (1, 1), (0, 0), textcoords="offset points", size=SMALL, color=colour, zorder=1, **style
        )
        dot: dict[str, Any] = {"marker": "o", "markersize": 2, "markevery": [0]} if target.ndim > 1 else {}
        leader = Line2D([], [], color=GREY, linewidth=0.6, zorder=3, label="_leader", **dot)
        self.ax.add_artist(leader)
        self.labels.append(Label(label, leader, text, target, above))

    def name_in_margin(self, text: str, y: float, colour: str) -> None:
        """Label a horizontal line. `make_margin` makes the room."""
        place: dict[str, Any] = {"xycoords": self.ax.get_yaxis_transform(), "textcoords": "offset points"}
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 2, "shrinkB": 1}
        leader = self.ax.annotate("", (1, y), (INDENT, 0), arrowprops=line, **place)
        label = self.ax.annotate(text, (1, y), (INDENT, 0), size=SMALL, color=colour, va="center", **place)
        self.margin.append((y, label, leader))

    def draw(self, renderer: RendererBase) -> None:
        self.place()

    def place(self) -> None:
        corners = self.ax.bbox.get_points() * 72 / self.ax.figure.dpi
        frame = [*np.diff(corners, axis=0)[0].round(1), *self.ax.viewLim.extents]
        if frame == self._placed_for:
            return
        self._placed_for = frame
        self._spread_margin(corners[1, 1])
        for label in self.labels:
            self._move(label, None)
        seen = [label for label in self.labels if label.target.ndim > 1 or self.ax.viewLim.contains(*label.target)]
        if not seen:
            return
        markers, lines = self.points(self.markers), self.points(self.lines)
        # Of a crowd, one marker in each square of two points will do.
        kept = np.unique((markers // 2) @ (1, 1j), return_index=True)[1] if len(markers) > 500 else slice(None)
        radii = self.radii[kept] + 2 * (len(markers) > 500)
        drawing = placement.Drawing(corners + np.array([[0, self.floor], [0, 0]]), markers[kept], lines, radii)
        options = [self._places(label, label.words, drawing) for label in seen]
        chosen = placement.choose(options)
        if None in chosen:  # two lines may fit where one does not
            folded = (self._places(label, _folded(label.words), drawing) for label in seen)
            options = [
                placement.joined(one, two._replace(cost=two.cost + 4)) for one, two in zip(options, folded, strict=True)
            ]
            chosen = placement.choose(options)
        for label, place in zip(seen, chosen, strict=True):
            self._move(label, place)
        if self.omitted:
            missing = sum(place is None for place in chosen)
            self.omitted.set_text(f"No room for {missing} of the labels" if missing else "")

    def _places(self, label: Label, words: str, drawing: placement.Drawing) -> placement.Places:
        target, half = self.points(label.target), _half(words)
        if target.ndim == 1:
            return placement.beside(target, half, drawing)
        return placement.along(target[0], target[1], half, label.above, drawing)

    def _move(self, label: Label, place: placement.Places | None) -> None:
        label.text.set_visible(place is not None)
        label.leader.set_visible(place is not None and bool(place.led[0]))
        if place is None:
            return
        [anchor], [tip], [centre], [ahead] = place.anchor, place.tip, place.text.centre, place.text.ahead
        gap = (placement.RADIUS - 0.5) * (label.target.ndim == 1) / max(float(np.linalg.norm(tip - anchor)), 1)
        ends = np.array([anchor, anchor + gap * (tip - anchor), tip]) * self.ax.figure.dpi / 72
        at, *leader = self.ax.transData.inverted().transform(ends)
        label.text.xy, label.text.xyann = tuple(at), tuple(centre - anchor)
        if (place.text.half[0, 1] > SMALL) != ("\n" in (shown := label.text.get_text())):
            label.text.set_text(shown.replace("\n", " ") if "\n" in shown else _folded(shown))
        label.text.set_rotation(math.degrees(math.atan2(ahead[1], ahead[0])))
        label.leader.set_data(*np.transpose(leader))

    def _spread_margin(self, top: float) -> None:
        """Move the names apart where they would touch, each crowd about its own middle."""
        for y, label, leader in self.margin:
            label.set_visible(self.ax.viewLim.containsy(y))
            leader.set_visible(label.get_visible())
        if not (ordered := sorted((one for one in self.margin if one[1].get_visible()), key=lambda one: -one[0])):
            return
        wanted = self.points([(1, y) for y, _, _ in ordered])[:, 1]
        heights = np.array([LINE * (1.4 * label.get_text().count("\n") + 1) + 0.5 for _, label, _ in ordered])
        below = np.cumsum(heights) - heights / 2
        pushed_down, pushed_up = np.minimum.accumulate(wanted + below), np.maximum.accumulate((wanted + below)[::-1])
        placed = np.minimum((pushed_down + pushed_up[::-1]) / 2, top + LINE) - below
        for (_, label, leader), shift in zip(ordered, placed - wanted, strict=True):
            label.xyann = leader.xyann = (INDENT, shift)


def _half(words: str) -> Array:
    """Of their width and height, in points."""
    return np.array([width(words, SMALL) * 1.02 + 1, (LINE + 2) * words.count("\n") + SMALL + 1]) / 2


def _folded(words: str) -> str:
    """On two lines, broken at the space nearest the middle that does not follow a number."""
    spaces = [found.start() for found in re.finditer(r"(?<!\d) ", words)]
    at = min(spaces, key=lambda index: abs(2 * index - len(words)), default=0)
    return f"{words[:at]}\n{words[at + 1 :]}" if at and len(words) > 12 else words


def make_margin(ax: Axes, texts: Iterable[str], least: float = 0) -> None:
    """Narrow the axes, as a colour bar would, so that `texts` fit on their right."""
    box, needed = ax.get_position(), max((width(text, SMALL) + INDENT for text in texts), default=least)
    share = min(needed / size_of(ax)[0], 0.6)
    ax.set_position((box.x0, box.y0, box.width * (1 - share), box.height))
    ax.set_in_layout(True)
