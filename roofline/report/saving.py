"""Writing a figure as PNG, SVG or PDF, with its text legible in any script."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from roofline.report import fonts
from roofline.report.style import RC
from roofline.writing import replacing

# Without a date, the same figure gives the same bytes. SVG is first, as the others may change the figure's text.
FORMATS: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "png": {}, "pdf": {"CreationDate": None}}
DPI = 200


def save_figure(figure: Figure, path: Path) -> str:
    """Returns the letters that no font has. SVG keeps them, as its viewer draws the text."""
    kind, texts = path.suffix[1:].lower(), fonts.texts_of(figure)
    # Type 42 cannot hold the outlines of an OpenType font such as Noto Sans CJK, whose letters would be blank.
    embedding: dict[Any, Any] = {"pdf.fonttype": 3} if fonts.add_fonts(texts) else {}
    named = {axis: axis.get_ticklabels() for axis in fonts.named_axes(figure)}
    if lacking := "" if kind == "svg" else fonts.spell_in_latin(texts):
        for axis, labels in named.items():  # or drawing would restore them
            axis.set_ticklabels([label.get_text() for label in labels])
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, matplotlib.rc_context(RC | embedding), warnings.catch_warnings():
        fonts.ignore_missing_glyphs()
        figure.savefig(draft, format=kind, dpi=DPI, metadata=FORMATS[kind])
    return lacking
