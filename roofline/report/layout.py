"""Panels, a title and a legend laid out by arithmetic. A layout engine would double the time that drawing takes."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from roofline.report.fonts import width, wrapped
from roofline.report.style import SMALL, Style, shortened

WIDE, NARROW = 7.2, 3.5  # inches: two columns of a journal; and one, which also suits a phone
LEAST_PANEL = 2.3
TITLE = 10  # its size, in points
HANDLE = 31  # the points that an entry of a legend takes besides its text


def arrange(
    rooms: Sequence[tuple[float, float]],
    columns: int,
    inches: float,
    title: str,
    entries: Mapping[str, Style],
    titled: bool,
) -> tuple[Figure, list[Axes]]:
    """Axes for panels that each need a room: inches on their left, and their height. `titled` is whether they are."""
    columns = max(min(columns, len(rooms), int(inches / LEAST_PANEL)), 1)
    parts = title.split(": ", 1) if width(title, TITLE) > inches * 70 else [title]
    figure, title = Figure(), ":\n".join(wrapped(part, TITLE, inches * 69) for part in parts)
    heights = [max(room[1] for room in rooms[i : i + columns]) for i in range(0, len(rooms), columns)]
    left, gap = max(room[0] for room in rooms), 0.62 + 0.2 * titled
    top = 0.15 + 0.2 * titled + (0.2 * (title.count("\n") + 1) + 0.05) * bool(title)
    foot = 0.55 + add_legend(figure, entries, inches * 70, "lower center") / 72
    height = top + sum(heights) + gap * (len(heights) - 1) + foot
    figure.set_size_inches(inches, height)
    figure.text(0.5, 1 - 0.1 / height, title, size=TITLE, ha="center", va="top")
    axes, cell = [], (inches - 0.22) / columns
    for index in range(len(rooms)):
        row, column = divmod(index, columns)
        bottom = height - top - sum(heights[: row + 1]) - gap * row
        box = (column * cell + left) / inches, bottom / height, (cell - left) / inches, heights[row] / height
        axes.append(figure.add_axes(box))
    return figure, axes


def add_legend(owner: Figure | Axes, entries: Mapping[str, Style], room: float, place: str) -> float:
    """One of the fewest rows that is at most `room` points wide. Returns its height."""
    if not entries:
        return 0
    names = [wrapped(shortened(name, 100), SMALL, room - HANDLE) for name in entries]
    across = _across([width(name, SMALL) + HANDLE for name in names], room)
    usual: Style = {"linewidth": 1.1, "markersize": 5}
    handles = [Line2D([], [], **usual | style) for style in entries.values()]
    options = {"loc": place, "ncols": across, "frameon": False, "columnspacing": 1}
    legend = owner.legend(handles, ["name"] * len(names), **options)  # type: ignore[call-overload]
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # matplotlib may drop a label that starts with an underscore
    heights = [SMALL * (1.6 + 1.25 * name.count("\n")) for name in names]
    return max(map(sum, np.array_split(heights, across))) + 5


def _across(widths: Sequence[float], room: float) -> int:
    """matplotlib fills one column after another."""
    for rows in range(1, len(widths)):
        across = math.ceil(len(widths) / rows)
        if sum(map(max, np.array_split(widths, across))) < room:
            return across
    return 1
