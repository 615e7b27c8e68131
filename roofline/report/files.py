"""Saving the figures of results, as PNG, SVG and PDF."""

import gc
import multiprocessing
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import matplotlib

from roofline.hardware.topology import default_threads
from roofline.model import Point, Roof
from roofline.report.panels import Chart
from roofline.report.sections import charts, sections
from roofline.report.sheets import Sheet
from roofline.report.style import RC
from roofline.writing import replacing

# Without a date, the same results give the same bytes.
FORMATS: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
DPI = 160
Drawn = TypeVar("Drawn")


def save_sheets(sheets: Iterable[Sheet], folder: Path, formats: Sequence[str] = ()) -> list[Path]:
    """Write `<machine>/<device>-<figure>.<format>` under `folder`."""
    if unknown := [name for name in formats if name not in FORMATS]:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {unknown[0]!r}")
    jobs = [
        (chart, sheet.title, [stem.with_suffix(f".{name}") for name in formats or FORMATS])
        for sheet in sheets
        for chart in charts(sections(sheet))
        for stem in [folder / _plain(sheet.machine) / _plain(f"{sheet.device}-{chart.name}")]
    ]
    on_all_cores(_save, jobs)
    return [path for _, _, paths in jobs for path in paths]


def _save(chart: Chart, subject: str, paths: list[Path]) -> None:
    figure = chart.figure(subject)
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:], dpi=DPI, metadata=FORMATS[path.suffix[1:]])


def on_all_cores(draw: Callable[..., Drawn], jobs: Sequence[tuple[Any, ...]]) -> list[Drawn]:
    """Call `draw` with each job's arguments, in our style. The workers are forked, so they import nothing again."""
    if not jobs:
        return []
    workers, fork = min(default_threads(), len(jobs)), multiprocessing.get_context("fork")
    with matplotlib.rc_context(RC), ProcessPoolExecutor(workers, fork, gc.freeze) as pool:
        return list(pool.map(draw, *zip(*jobs, strict=True)))


def _plain(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")


def save_roof_figures(points: Iterable[Point], roof: Roof, folder: str | Path) -> list[Path]:
    """Draw the original and the cache-aware roofline, and the working-set sweep if the roof has one."""
    return save_sheets([Sheet("", roof.device or "", roof, points=list(points))], Path(folder))
