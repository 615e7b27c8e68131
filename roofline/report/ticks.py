"""Ticks that are plain numbers, and no closer than their labels allow."""

import math
from collections.abc import Callable, Mapping

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from roofline.model.printing import rounded
from roofline.report.fonts import width
from roofline.report.style import SMALL, number

ROUND = [1, 2, 5, 10]


def size_of(ax: Axes) -> tuple[float, float]:
    """Its width and height, in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def _room(ax: Axes, axis: Axis) -> float:
    """How many labels fit along it."""
    across, up = size_of(ax)
    widest = max(width(number(rounded(end, 1)), SMALL) for end in axis.get_view_interval())
    return up / 16 if axis is ax.yaxis else across / (widest + 10)


def linear(ax: Axes, axis: Axis, integer: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(max(min(int(_room(ax, axis)) - 1, 7), 1), integer=integer, steps=ROUND))
    axis.set_major_formatter(FuncFormatter(number))


def logarithmic(ax: Axes, axis: Axis) -> None:
    """At the decades, and between them if the range is short."""
    low, high = axis.get_view_interval()
    room = _room(ax, axis)
    decade = room / math.log10(high / low)
    steps: tuple[float, ...] = (1.0, 1.5, 2.0, 3.0, 5.0, 7.0) if high < 8 * low and decade > 8 else (1.0, 2.0, 5.0)
    steps = steps if high < 300 * low and (decade > 3.4 or high < 10 * low) else (1.0,)
    linear(ax, axis)
    if high >= 3 * low:
        axis.set_major_locator(LogLocator(subs=steps, numticks=12 if decade > 1 else max(2, int(room) - 1)))
    axis.set_minor_locator(NullLocator())


def named(ax: Axes, names: Mapping[float, str]) -> None:
    """Along x. From the right, each is left out that would touch its neighbour."""
    ax.set_xticks([min(names), max(names)])  # widens the axis to hold them
    kept, edge = {}, math.inf
    for tick in sorted(names, reverse=True):
        at, reach = ax.transData.transform((tick, 1))[0] * 72 / ax.figure.dpi, width(names[tick], SMALL) / 2 + 2
        if at + reach <= edge:
            kept[tick], edge = names[tick], at - reach
    ax.set_xticks(list(kept), list(kept.values()))
    ax.xaxis.set_minor_locator(NullLocator())


def restate(ax: Axes, label: str, spell: Callable[[float], str]) -> None:
    """A second y axis, which gives each positive tick of the first in other terms."""
    low, high = ax.get_ylim()
    values = [value for value in ax.get_yticks() if low <= value <= high and value > 0]
    right = ax.secondary_yaxis("right")
    right.set_ticks(values, list(map(spell, values)))
    right.set_ylabel(label)
    right.minorticks_off()
