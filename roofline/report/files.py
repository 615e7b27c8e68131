"""Saving the figures of results, as PNG, SVG and PDF."""

import functools
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import matplotlib

from roofline.model import Point, Roof
from roofline.report import fonts
from roofline.report.layout import NARROW, WIDE
from roofline.report.panels import Chart
from roofline.report.saving import FORMATS, save_figure
from roofline.report.sections import charts, sections
from roofline.report.sheets import Sheet
from roofline.report.style import RC
from roofline.report.workers import forked

WIDEST = 20
Drawn = TypeVar("Drawn")


def save_sheets(sheets: Iterable[Sheet], folder: Path, formats: Sequence[str] = (), width: float = WIDE) -> list[Path]:
    """Write `<machine>/<device>-<figure>.<format>` under `folder`, `width` inches wide."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {unknown[0]!r}")
    if not NARROW <= width <= WIDEST:
        raise ValueError(f"the width must be from {NARROW} to {WIDEST} inches, not {width:g}")
    kinds = [name for name in FORMATS if name in (formats or FORMATS)]
    jobs = [
        (chart, _subject(sheet, chart), width, [stem.with_suffix(f".{k}") for k in kinds])
        for sheet in sheets
        for chart in charts(sections(sheet))
        for stem in [folder / _plain(sheet.machine) / _plain(f"{sheet.device}-{chart.name}")]
    ]
    fonts.warn_of("".join(on_all_cores(_save, jobs)))
    return [path for *_, paths in jobs for path in paths]


def _subject(sheet: Sheet, chart: Chart) -> str:
    return sheet.title if chart.all_threads or not sheet.roof else sheet.roof.name


def _save(chart: Chart, subject: str, width: float, paths: list[Path]) -> str:
    figure = chart.figure(subject, width=width)
    return "".join(save_figure(figure, path) for path in paths)


def on_all_cores(draw: Callable[..., Drawn], jobs: Sequence[tuple[Any, ...]]) -> list[Drawn]:
    """Call `draw` with each job's arguments, in our style."""
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        fonts.ignore_missing_glyphs()
        return forked([functools.partial(draw, *job) for job in jobs])


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")


def save_roof_figures(points: Iterable[Point], roof: Roof, folder: str | Path) -> list[Path]:
    """Draw the original and the cache-aware roofline, and the working-set sweep if the roof has one."""
    return save_sheets([Sheet("", roof.device or "", roof, points=list(points))], Path(folder))
