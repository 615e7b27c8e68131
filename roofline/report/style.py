"""The style that all figures share."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from roofline.model.printing import printable, rounded

# Figures use no colours but these, so that a page can give them another theme.
INK, GREY, FAINT, PAPER = "#222222", "#666666", "#E4E4E4", "#FFFFFF"
# Okabe and Ito's palette, which stays distinct with colour blindness. The markers tell series apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
BLUE, RED, GREEN, PURPLE, ORANGE, SKY, BLACK = COLOURS
MARKERS = "osD^vPX<>p"
MANY = 2000  # points in a series, beyond which vector files hold them as an image, and the report gives no details
SMALL = 8
RC: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), PAPER),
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
Palette = Mapping[str, Style]  # for the series that keep their style from figure to figure, by name


def look(colour: str, marker: str = "") -> Style:
    """By default with the marker that goes with that colour."""
    return {"color": colour, "marker": marker or MARKERS[COLOURS.index(colour)]}


def in_turn(names: Iterable[str], besides: Iterable[Style] = ()) -> dict[str, Style]:
    """A colour and a marker for each distinct name. The colours of `besides` come last."""
    taken = {style["color"] for style in besides}
    colours = sorted(COLOURS, key=taken.__contains__)
    markers = [look(colour)["marker"] for colour in colours] + list(MARKERS[len(COLOURS) :])
    return {
        name: look(*pair)
        for name, *pair in zip(dict.fromkeys(names), itertools.cycle(colours), itertools.cycle(markers))
    }


def styles(names: Iterable[str], palette: Palette | None = None) -> dict[str, Style]:
    """The style that `palette` has for each name, or else one that it leaves free."""
    names, palette = list(names), palette or {}
    fixed = {name: palette[name] for name in names if name in palette}
    return fixed | in_turn((name for name in names if name not in fixed), fixed.values())


def shortened(text: str, letters: int = 40) -> str:
    """A user's name on one line. Names often differ only at their end, so a long one loses its middle."""
    text = printable(text)
    return text if len(text) <= letters else text[: letters - 1 - letters // 3] + "…" + text[-(letters // 3) :]


def number(value: float, _position: object = None) -> str:
    """Three figures, with no exponent in the range that axes usually have."""
    return f"{rounded(value, 3):,.{7 if value < 1e7 else 3}g}"
