"""What it costs when arrays start off a cache line, or a whole number of pages apart.

A curve is one kernel at each offset. Its baseline is the median over its own aligned offsets, so that one noisy case
does not move it, and what a variant costs even when aligned is not taken for a cost of misalignment.
"""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from roofline.model import PRECISIONS
from roofline.report import roof_lines
from roofline.report.panels import Chart, Lines, Series
from roofline.report.probe_study import MEANINGS
from roofline.report.series import GIGA, lines, split
from roofline.report.sheets import View
from roofline.report.style import BLACK, GREEN, RED, look
from roofline.report.summary import Table

BOUNDARIES = {"line": "Cache-line boundary", "sector": "Sector boundary"}
PANEL = "{access}, in {memory}"
ALIGNED = 64  # bytes: a CPU's cache line, or a pair of a GPU's sectors
PARTLY_ALIGNED = 32  # bytes: a sector or a 256-bit vector, which is enough on some devices
LEAST_EFFECT = 0.01
FEW_CONTROLS = 3  # two of so few may be disturbed, which only adds time, so a gain must hold against the quickest
PALETTE = {"plain": look(BLACK, "o"), "peeled": look(RED), "staged": look(GREEN)}
ACCESSES = {"store": "Stores", "load": "Loads", "both": "Both"}
BASELINE = (
    "Each kernel's time is relative to its own median over the offsets that are multiples of 64 bytes. "
    "Error bars span the middle half of the samples."
)


def with_baselines(rows: pd.DataFrame, shared: Sequence[str]) -> pd.DataFrame:
    """`rows` with a `baseline` in seconds, the number of its `controls`, and the time `relative` to it.

    Rows that agree in the columns `shared` have one baseline, so they must be one kernel, timed in turn. Those with no
    aligned offset are left out.
    """
    aligned = rows["seconds"].where(rows["offset"] * rows["word"] % ALIGNED == 0).groupby([rows[key] for key in shared])
    rows = rows.assign(baseline=aligned.transform("median"), controls=aligned.transform("count"))
    return rows.assign(relative=rows["seconds"] / rows["baseline"])[rows["controls"] > 0]


def copies(rows: pd.DataFrame) -> pd.DataFrame:
    """The copy's rows with their baselines, which stores, loads and both share.

    Runs without the axis `dtype` were in float32. They timed those three one after another, so there each has its own.
    """
    turn = rows["access"].mask(rows["parameters"].str.contains("dtype="), "")
    return with_baselines(rows.assign(turn=turn), ["dtype", "memory", "variant", "turn"])


def in_panels(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The title and rows of each panel: stores, loads and both, each in cache and in DRAM."""
    return split(rows.sort_values(["access", "memory"], kind="stable", ascending=False), PANEL)


def panel(title: str, rows: pd.DataFrame, series: Sequence[Series], ylabel: str = "") -> Lines:
    """`series` against offset, with the boundaries that `rows` name. Without `ylabel` they are relative times."""
    return Lines(
        series,
        "Offset (words)",
        ylabel or "Time relative to aligned",
        re.sub(r"^\w+", lambda word: f"{ACCESSES.get(word[0], word[0])} shifted", title),
        xticks=range(0, int(rows["offset"].max()) + 1, 8),
        marks=_boundaries(rows),
        covers=() if ylabel else (0.9, 1.1),
        height=1.55,
    )


def _boundaries(rows: pd.DataFrame) -> dict[str, range]:
    rows = rows.dropna(axis=1, how="all")
    steps = {name: int(rows[key].max() // rows["word"].max()) for key, name in BOUNDARIES.items() if key in rows}
    unique = {step: name for name, step in reversed(steps.items()) if step}
    return {name: range(0, int(rows["offset"].max()) + 1, step) for step, name in reversed(unique.items())}


def _misaligned(curve: pd.DataFrame) -> pd.DataFrame:
    return curve[curve["offset"] * curve["word"] % PARTLY_ALIGNED != 0]


def _noise(curve: pd.DataFrame) -> float:
    """The most that chance moves the misaligned median from the baseline, 99 times in 100."""
    misaligned, aligned = _misaligned(curve), curve["controls"].iloc[0]
    quartile, of_median = ndtri(0.75), math.sqrt(math.pi / 2)  # in standard deviations, and over the error of a mean
    # The error of one case: from its samples, or from the scatter between neighbouring offsets if that is more.
    within = ((curve["q75"] - curve["q25"]) / curve["seconds"] / 2 * of_median / curve["samples"] ** 0.5).median()
    between = misaligned.sort_values("offset")["relative"].pct_change().abs().median() / math.sqrt(2)
    error = np.fmax(within, between) / quartile * of_median * math.sqrt(1 / aligned + 1 / len(misaligned))
    return float(ndtri(0.995) * error * misaligned["relative"].median())


def costs(heading: str, rows: pd.DataFrame, case: str, variant: str, usual: str) -> Table:
    """For each `case`, a template, and each value of the column `variant`: what misalignment and the variant cost."""
    cells = []
    for name, rivals in split(rows, case):
        reference = rivals[rivals[variant] == usual]
        for value, curve in rivals.groupby(variant, sort=False):
            if (misaligned := _misaligned(curve)).empty:
                continue
            cost, noise = misaligned["relative"].median() - 1, _noise(curve)
            if cost < 0 and curve["controls"].iloc[0] <= FEW_CONTROLS:
                noise += 1 - curve["relative"][curve["offset"] * curve["word"] % ALIGNED == 0].min()
            effect = "none beyond the noise" if abs(cost) <= max(noise, LEAST_EFFECT) else _direction(cost)
            others = _misaligned(reference[reference["offset"].isin(misaligned["offset"])])
            pairs = (curve["baseline"], reference["baseline"]), (misaligned["seconds"], others["seconds"])
            against = [
                f"{own.median() / other.median() - 1:+.1%}" if value != usual and len(other) else ""
                for own, other in pairs
            ]
            cells.append([name, str(value), f"{cost:+.1%}", f"±{noise:.1%}", effect, *against])
    caption = (
        f"Misalignment is the median time at offsets that are no multiple of 32 bytes, against the same {variant} "
        f"aligned. The last two columns set a {variant} against the {usual} one: when both are aligned, and when "
        "neither is."
    )
    columns = ["Case", variant.title(), "Misalignment", "Noise", "Effect", "If aligned", "If misaligned"]
    return Table(heading, caption, columns, cells)


def _direction(cost: float) -> str:
    return "slower" if cost > 0 else "faster"


def offsets(view: View) -> Iterator[Chart | Table]:
    for dtype, rows in split(copies(view.measured["offsets"]), "{dtype}"):
        panels = [
            panel(title, part, lines(part, "{variant}", "offset", part["relative"], is_time=True))
            for title, part in in_panels(rows)
        ]
        name = "offsets" if dtype == PRECISIONS[0] else f"offsets-{dtype}"
        heading = f"Runtime against offset, {dtype} copy"
        yield Chart(name, heading, BASELINE, panels, columns=2, palette=PALETTE, meanings=MEANINGS)
        table = costs(f"The cost of misalignment in a {dtype} copy", rows, PANEL, "variant", "plain")
        table.caption += "".join(f" {variant.title()} {meaning}." for variant, meaning in MEANINGS.items())
        yield table


def aliasing(view: View) -> Iterator[Chart]:
    rows = view.measured["aliasing"]
    xlabel = "Distance modulo 4096 (bytes)"
    panels = [
        Lines(
            lines(part, "{kernel}", "distance", rows["bandwidth"] / GIGA), xlabel, "Bandwidth (GB/s)", title, height=2
        )
        for title, part in split(rows, "In {memory}")
    ]
    caption = "A load may wait for an earlier store whose address has the same low twelve bits."
    yield Chart("aliasing", "4K aliasing", caption, panels, columns=2, palette=roof_lines.PALETTE)
