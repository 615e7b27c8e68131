"""The experiment of the 2009 CUDA port of SORD, beside the times in that paper's Table 1."""

from collections.abc import Iterator

import pandas as pd

from nife.workloads.solver.figures import BACKENDS, SIZE
from roofline.model.printing import duration
from roofline.report.panels import Chart, Inverse, Lines, Series
from roofline.report.series import lines, split
from roofline.report.sheets import View
from roofline.report.style import BLACK, GREY, ORANGE, look
from roofline.report.summary import Table

STEPS = 100
PUBLISHED = pd.DataFrame(
    {
        "Fortran (2009 hardware)": [3.05, 19.07, 45.49, 85.05, 146.54, 217.80, 597.46],
        "C++ (2009 hardware)": [4.10, 24.49, 55.14, 101.71, 183.48, 290.31, 894.26],
        "CUDA (2009 hardware)": [0.64, 1.88, 3.03, 4.58, 9.19, 16.597, 53.934],
    },
    index=[37, 61, 73, 85, 109, 133, 200],
)
PALETTE = BACKENDS | dict(zip(PUBLISHED, (look(BLACK, "o"), look(GREY, "s"), look(ORANGE)), strict=True))
CAPTION = (
    f"{STEPS} steps from a point source in a uniform material. The published times are whole runs on 2009 hardware, "
    "a Xeon E5410 and one GPU of a Tesla S1070. Those measured here are of the time loop alone."
)


def experiment(view: View) -> Iterator[Chart | Table]:
    rows = view.measured["paper"]
    whole = rows["seconds"] * STEPS / rows["steps"]
    series = lines(rows, "{backend}", "size", whole, is_time=True)
    series += [Series(name, PUBLISHED.index, times, guide=True) for name, times in PUBLISHED.items()]
    panel = Lines(series, SIZE, f"Time for {STEPS} steps (s)", log="xy", xticks=list(PUBLISHED.index))
    panel.inverse = Inverse("Steps/s", 1 / STEPS, is_time=False)
    yield Chart("paper", "The 2009 experiment", CAPTION, [panel], palette=PALETTE)

    table = PUBLISHED.map(lambda seconds: f"{seconds:g} s")
    for name, part in split(rows[rows["size"].isin(PUBLISHED.index)], "{backend}"):
        table[name] = "not measured"
        for size, steps, seconds in zip(part["size"], part["steps"], whole[part.index], strict=True):
            scaled = f", from {steps:g} step{'s' * (steps > 1)}" if steps != STEPS else ""
            speedup = PUBLISHED.iloc[:, 0][int(size)] / seconds
            table.loc[int(size), name] = f"{duration(seconds)} ({speedup:,.{int(speedup < 10)}f}×{scaled})"
    caption = f"The time for {STEPS} steps. "
    caption += "In brackets, the speed-up over the 2009 Fortran. A slow back end takes fewer steps, and is scaled up."
    cells = [[f"{size}³", *row] for size, *row in table.itertuples()]
    yield Table("Table 1 of the 2009 paper, and today", caption, ["Mesh", *table.columns], cells)
