"""Text in any script: in an installed font that has its letters, or else in Latin ones."""

import contextlib
import functools
import textwrap
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import matplotlib
from anyascii import anyascii
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator
from rich.cells import cell_len


class Lettering(NamedTuple):
    text: str
    families: tuple[str, ...]  # that it needs besides the usual font


def lettering(text: str) -> Lettering:
    if text.isascii():
        return Lettering(text, ())
    usual = font_manager.findfont(FontProperties())
    lacking = {letter: _family_with(letter) for letter in text if letter != "\n" and not _has(usual, letter)}
    if None in lacking.values():
        text = "".join(one if lacking.get(one, True) else anyascii(one) or f"U+{ord(one):04X}" for one in text)
    return Lettering(text, tuple(dict.fromkeys(filter(None, lacking.values()))))


def _has(path: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # removed since matplotlib listed it, or not scalable
        return False


@functools.cache
def _installed() -> list[FontEntry]:
    """Upright fonts, the plainest first. matplotlib's own list lacks those that were installed after its first use."""
    manager = font_manager.fontManager
    for path in sorted({*font_manager.findSystemFonts()} - {font.fname for font in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError):
            manager.addfont(path)
    boxes = "Last Resort"  # has every letter, as a box
    usable = (f for f in manager.ttflist if (f.style, f.weight) == ("normal", 400) and not f.name.startswith(boxes))
    return sorted(usable, key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.name))


@functools.cache
def _family_with(letter: str) -> str | None:
    return next((font.name for font in _installed() if _has(font.fname, letter)), None)


def width(text: str, size: float) -> float:
    """Of the longest line of `text` as it will be drawn, in points."""
    shown, families = lettering(text)
    drawn = max(_width(line, size, (*matplotlib.rcParams["font.family"], *families)) for line in shown.split("\n"))
    return drawn if shown == text else max(drawn, size * cell_len(text) * 0.6)  # or as a viewer of SVG will draw it


@functools.lru_cache(maxsize=4096)
def _width(line: str, size: float, families: tuple[str, ...]) -> float:
    return text_to_path.get_text_width_height_descent(line, FontProperties(family=list(families), size=size), False)[0]


def wrapped(text: str, size: float, room: float) -> str:
    """In lines of at most `room` points, broken at spaces if there are any."""
    letters, lines = len(text), text
    while letters > 8 and (needed := width(lines, size)) > room:
        letters = min(letters - 1, int(max(map(len, lines.split("\n"))) * room / needed) + 2)
        lines = textwrap.fill(text, max(letters, 8))
    return lines


def texts_of(owner: Figure | Axes) -> list[Text]:
    """All but the numbers on the axes, which are slow to make."""
    if isinstance(owner, Figure):
        legends, texts = owner.legends, [text for ax in owner.axes for text in texts_of(ax)]
        texts += [label for axis in named_axes(owner) for label in axis.get_ticklabels()]
    else:
        legends, texts = list(filter(None, [owner.get_legend()])), [owner.xaxis.label, owner.yaxis.label]
    texts += [child for child in owner.get_children() if isinstance(child, Text)]
    return texts + [text for legend in legends for text in legend.get_texts()]


def named_axes(figure: Figure) -> list[Axis]:
    """Those whose ticks were given one by one."""
    axes = (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis))
    return [axis for axis in axes if isinstance(axis.get_major_locator(), FixedLocator)]


def add_fonts(texts: Iterable[Text]) -> bool:
    """Give each text the installed fonts that it needs. Returns whether any does."""
    needy = [(text, families) for text in texts if (families := lettering(text.get_text()).families)]
    for text, families in needy:
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return bool(needy)


def ignore_missing_glyphs() -> None:
    """matplotlib warns of them even in SVG, whose viewer has fonts of its own."""
    warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")


def spell_in_latin(texts: Iterable[Text]) -> str:
    """Replace the letters that no installed font has, and return them."""
    lacking = ""
    for text in texts:
        if (shown := lettering(written := text.get_text()).text) != written:
            text.set_text(shown)
            lacking += "".join(letter for letter in written if letter not in shown)
    return lacking


def warn_of(lacking: str) -> None:
    if lacking:
        warnings.warn(
            f"no installed font has {''.join(dict.fromkeys(lacking))[:8]!r}, so PNG and PDF figures spell such letters "
            "in Latin ones. Install a font for that script, such as Noto Sans (on Debian, fonts-noto-cjk or "
            "fonts-noto-core), and draw again",
            stacklevel=1,
        )
