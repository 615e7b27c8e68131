"""Putting labels where they cover least of what is drawn already."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike, NDArray

from roofline.report.style import GREY, INK, SMALL, width

Array = NDArray[np.float64]
HALF = SMALL * 0.55  # half the height of a label, in points
LINE, MARKER, TEXT, OUTSIDE = 1, 30, 100, 1000  # the cost of touching each
DIRECTIONS = [(1, 0), (-1, 0), (0.7, -0.7), (0.7, 0.7), (-0.7, 0.7), (-0.7, -0.7), (0, -1), (0, 1)]


class Labels:
    """Finds free places for text. Lines, markers and text at any angle are approximated by discs, in points."""

    def __init__(self, ax: Axes) -> None:
        self.ax = ax
        self.scale = 72 / ax.figure.dpi
        self.corners = ax.bbox.get_points() * self.scale
        self.discs = np.empty((0, 4))  # x, y, radius, cost
        self.notes: list[str] = []

    def _points(self, xy: ArrayLike) -> Array:
        return self.ax.transData.transform(np.asarray(xy, float)) * self.scale

    def _occupy(self, centres: Array, radius: float, cost: float) -> None:
        self.discs = np.vstack([self.discs, np.c_[centres, np.tile([radius, cost], (len(centres), 1))]])

    def apart(self, one: ArrayLike, other: ArrayLike) -> bool:
        """Whether an arrow has room between two markers. In less, matplotlib would draw it backwards."""
        return bool(np.linalg.norm(self._points(one) - self._points(other)) > 11)

    def avoid_markers(self, xy: ArrayLike) -> None:
        self._occupy(self._points(xy), 3.5, MARKER)

    def avoid_line(self, start: ArrayLike, end: ArrayLike) -> None:
        self._occupy(_chain(self._points(start), self._points(end)), 0.3, LINE)

    def _cost(self, chain: Array) -> float:
        low, high = chain.min(axis=0), chain.max(axis=0)
        outside = (low - HALF < self.corners[0]).any() or (high + HALF > self.corners[1]).any()
        near = self.discs[((self.discs[:, :2] > low - 10) & (self.discs[:, :2] < high + 10)).all(axis=1)]
        distance = np.linalg.norm(near[:, None, :2] - chain, axis=2).min(axis=1)
        return OUTSIDE * outside + near[distance < near[:, 2] + HALF, 3].sum()

    def note(self, text: str) -> None:
        """Add a line to the lower right corner, unless it is there."""
        if text in self.notes:
            return
        shift = np.array([-3, 7 + 10 * len(self.notes)])
        self.notes.append(text)
        end = np.array([self.corners[1, 0], self.corners[0, 1]]) + shift
        self._occupy(_chain(end - (width(text, SMALL - 1), 0), end), HALF, TEXT)
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "right"}
        self.ax.annotate(text, (1, 0), tuple(shift), va="center", size=SMALL - 1, color=GREY, **place)

    def along(self, text: str, start: ArrayLike, end: ArrayLike, above: bool = True, colour: str = INK) -> None:
        """Write `text` beside a straight line: near its start and on the given side if there is room, or else on it."""
        first, last = self._points(start), self._points(end)
        length, reach = float(np.linalg.norm(last - first)), width(text) / 2
        ahead = (last - first) / length
        up = np.array([-ahead[1], ahead[0]]) * np.sign(ahead[0])
        options = []
        for side, penalty in (1, 0.9 * (not above)), (-1, 0.9 * above), (0, 3):
            for step, distance in enumerate(np.arange(reach + 8, max(length - reach / 4, reach + 9), 8)):
                foot, lift = first + distance * ahead, up * side * (HALF + 1.5)
                chain = _chain(foot + lift - (reach - 2) * ahead, foot + lift + (reach - 2) * ahead)
                cost = self._cost(chain) - (side == 0) * LINE * len(chain)  # covering its own line is free
                cost += 2 * (distance > max(length - reach, reach + 8))  # running past the line's end costs a little
                options.append((cost + penalty + step / 1000, foot, lift, chain))
                if cost <= 0:
                    break
        cost, foot, lift, chain = min(options, key=lambda option: option[0])
        self._occupy(chain, HALF + 1, TEXT)
        x, y = self.ax.transData.inverted().transform(foot / self.scale)
        shifted = offset_copy(self.ax.transData, self.ax.figure, lift[0], lift[1], units="points")  # type: ignore[arg-type]
        angle = math.degrees(math.atan(ahead[1] / ahead[0]))
        place: dict[str, Any] = {"rotation": angle, "rotation_mode": "anchor", "ha": "center", "va": "center_baseline"}
        if cost > 1 or not lift.any():
            place["bbox"] = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
        self.ax.text(x, y, text, place, transform=shifted, size=SMALL, color=colour, parse_math=False)

    def beside(self, text: str, xy: tuple[float, float], colour: str = INK) -> bool:
        """Write `text` near a marker, with a leader if it has to move away. Returns whether there was room."""
        at, reach = self._points(xy), np.array([width(text) / 2, 0])
        options = []
        for radius in 7, 16, 28, 42, 60, 85:
            for direction in np.array(DIRECTIONS):
                tip = at + radius * direction
                centre = tip + np.sign(direction) * (reach[0], HALF / 2)
                chain = _chain(centre - reach + (3, 0), centre + reach - (3, 0))
                cost = self._cost(chain) + radius / 10
                if radius > 7 and cost < MARKER:
                    cost += min(self._cost(_chain(at + 9 * direction, tip)) / 2, MARKER / 2)
                options.append((cost, radius, tip, centre, chain))
            cost, distance, tip, centre, chain = min(options, key=lambda option: option[0])
            if cost < radius / 10 + 0.5:
                break
        if cost >= MARKER:
            return False
        self._occupy(chain, HALF, TEXT)
        style = {"textcoords": "offset points", "ha": "center", "va": "center_baseline", "annotation_clip": False}
        self.ax.annotate(text, xy, tuple(centre - at), size=SMALL, color=colour, parse_math=False, **style)  # type: ignore[arg-type]
        if distance > 7:
            self._occupy(_chain(at, tip), 0.3, MARKER)
            leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 1, "shrinkB": 4}
            self.ax.annotate("", xy, tuple(tip - at), arrowprops=leader, **style)  # type: ignore[arg-type]
        return True


def make_margin(ax: Axes, texts: Iterable[str]) -> None:
    """Narrow the axes, as a colour bar would, so that `texts` fit on their right."""
    box, needed = ax.get_position(), max((width(text) + 12 for text in texts), default=0)
    share = min(needed / (ax.bbox.width * 72 / ax.figure.dpi), 0.45)
    ax.set_position((box.x0, box.y0, box.width * (1 - share), box.height))
    ax.set_in_layout(True)


def in_margin(ax: Axes, labels: Iterable[tuple[float, str, str]]) -> None:
    """Name horizontal lines, given as height, text and colour, moving the names apart where they would touch."""
    ordered = sorted(labels, reverse=True)
    wanted = np.array([ax.transData.transform((1, y))[1] * 72 / ax.figure.dpi for y, _, _ in ordered])
    pitch = 2.5 * HALF * np.arange(len(ordered))
    shifts = np.minimum.accumulate(wanted + pitch) - pitch - wanted
    for (y, text, colour), shift in zip(ordered, shifts + min(-shifts.sum() / max(len(shifts), 1), 12), strict=True):
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "shrinkA": 1, "shrinkB": 1}
        place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        ax.annotate("", (1, y), (11, shift), arrowprops=leader, **place)
        ax.annotate(text, (1, y), (12, shift), size=SMALL, color=colour, va="center_baseline", **place)


def _chain(start: Array, end: Array) -> Array:
    return start + np.linspace(0, 1, int(np.linalg.norm(end - start) / 4) + 2)[:, None] * (end - start)
