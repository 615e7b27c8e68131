"""The style that all figures share."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

# Okabe and Ito's palette, which stays distinct with colour blindness. The markers tell series apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>p"
INK, GREY, FAINT = "#222222", "#666666", "#E4E4E4"
SMALL = 8
RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": SMALL,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "text.parse_math": False,  # a name such as "$x_1$" stays as it is written
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "roofline",
    "pdf.fonttype": 42,
}

Style = dict[str, Any]


def styles(names: Iterable[str]) -> dict[str, Style]:
    """A colour and a marker for each distinct name."""
    pairs = zip(dict.fromkeys(names), itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in pairs}


@functools.lru_cache(maxsize=4096)
def width(text: str, size: float = SMALL) -> float:
    """Of one line of text, in points."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), ismath=False)[0]


def number(value: float, _position: object = None) -> str:
    """Three figures, with no exponent in the range that axes usually have."""
    return f"{float(f'{value:.3g}'):,.10g}"


def log_ticks(axis: Axis) -> None:
    """Plain numbers at the decades of a logarithmic axis, and between them if the range is short."""
    low, high = axis.get_view_interval()
    steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0) if high > 8 * low else (1.0, 1.5, 2.0, 3.0, 5.0, 7.0)
    axis.set_major_locator(LogLocator(subs=steps, numticks=12))
    axis.set_major_formatter(FuncFormatter(number))
    axis.set_minor_locator(NullLocator())
