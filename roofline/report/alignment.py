"""What it costs when arrays start off a cache line, or a whole number of pages apart."""

from collections.abc import Iterator

import pandas as pd

from roofline.report.panels import Chart, Lines
from roofline.report.series import GIGA, lines, names, split
from roofline.report.sheets import View
from roofline.report.summary import Table

BOUNDARIES = {"line": "Cache-line boundary", "sector": "Sector boundary"}
CURVE = "{access}, in {memory}"


def offsets(view: View) -> Iterator[Chart | Table]:
    rows = view.measured["offsets"]
    plain = (rows["offset"] == 0) & (rows["variant"] == "plain")
    relative = rows["seconds"] / rows["seconds"].where(plain).groupby([rows["access"], rows["memory"]]).transform("max")
    rows = rows[relative.notna()]
    if rows.empty:
        return
    marks, last = _boundaries(rows), int(rows["offset"].max())
    panels = [
        Lines(
            lines(part, "{variant}", "offset", relative, is_time=True),
            "Offset (words)",
            "Time relative to offset 0",
            title[0].upper() + title[1:],
            xticks=range(0, last + 1, 8),
            marks=marks,
            around=1,
            height=1.55,
        )
        for title, part in split(rows.sort_values("access", kind="stable", ascending=False), CURVE)
    ]
    caption = "Times are relative to the plain kernel at offset 0. Error bars span the middle half of the samples."
    yield Chart("offsets", "Runtime against offset", caption, panels, columns=2)
    yield _costs(rows, relative)


def _boundaries(rows: pd.DataFrame) -> dict[str, range]:
    steps = {name: int(rows[key].max() // rows["word"].max()) for key, name in BOUNDARIES.items() if key in rows}
    unique = {step: name for name, step in reversed(steps.items()) if step}
    return {name: range(0, int(rows["offset"].max()) + 1, step) for step, name in reversed(unique.items())}


def _costs(rows: pd.DataFrame, relative: pd.Series) -> Table:
    cells = []
    for _, part in split(rows[rows["offset"] % 8 != 0], CURVE + " {variant}"):
        cost, noise = relative[part.index].median() - 1, ((part["q75"] - part["q25"]) / part["seconds"]).median() / 2
        finding = "none beyond the noise" if abs(cost) <= max(noise, 0.01) else "slower" if cost > 0 else "faster"
        cells.append([names(part, CURVE)[0], part["variant"].iloc[0], f"{cost:+.1%}", f"±{noise:.1%}", finding])
    caption = "The median over the offsets that are no multiple of 8 words, against the plain kernel at offset 0."
    return Table("The cost of misalignment", caption, ["Access", "Variant", "Time", "Noise", "Effect"], cells)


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
    yield Chart("aliasing", "4K aliasing", caption, panels, columns=2)
