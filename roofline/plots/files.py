"""Saving the figures of results, as PNG, SVG and PDF."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib

from roofline.model import Point, Roof
from roofline.plots.panels import Chart
from roofline.plots.style import RC
from roofline.sheets import Sheet, gather
from roofline.studies import sections

# Without a date, the same results give the same bytes.
FORMATS: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
DPI = 160


def save_sheets(sheets: Iterable[Sheet], folder: Path, notes: list[str], formats: Sequence[str] = ()) -> list[Path]:
    """Write `<machine>/<device>-<figure>.<format>` under `folder`."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {unknown[0]!r}")
    written = []
    for sheet in sheets:
        charts = [one for section in sections(sheet, notes) for one in section.exhibits if isinstance(one, Chart)]
        for chart in charts:
            stem = folder / _plain(sheet.machine) / _plain(f"{sheet.device}-{chart.name}")
            stem.parent.mkdir(parents=True, exist_ok=True)
            with matplotlib.rc_context(RC):
                figure = chart.figure(sheet.title)
                for name in formats or FORMATS:
                    written.append(stem.with_suffix(f".{name}"))
                    figure.savefig(written[-1], dpi=DPI, metadata=FORMATS[name])
    return written


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")


def save_figures(results: str | Path, folder: str | Path) -> list[Path]:
    """Draw whatever the results in a folder or a journal hold."""
    return save_sheets(gather(Path(results))[0], Path(folder), [])


def save_roof_figures(points: Iterable[Point], roof: Roof, folder: str | Path) -> list[Path]:
    """Draw the original and the cache-aware roofline, and the working-set sweep if the roof has one."""
    return save_sheets([Sheet("", roof.device or "", roof, points=list(points))], Path(folder), [])
