"""Device arrays: a fused expression, and the Mandelbrot set."""

from collections.abc import Iterator

from roofline.model.printing import duration, quantity
from roofline.report.panels import Bars, Chart
from roofline.report.roof_charts import Overlay, landmark
from roofline.report.series import GIGA, MILLI, bars, split
from roofline.report.sheets import View
from roofline.report.style import in_turn

MICRO = 1e-6
SMALL = 1e5  # values, below which the cost of a call hides the bandwidth
SCOPES = {"kernel": "Kernel alone", "total": "With allocation and transfer"}


def expression(view: View) -> Iterator[Chart]:
    panels = []
    for size, rows in view.measured["expression"].groupby("size"):
        if rows["size"].iloc[0] < SMALL:
            length, xlabel, unit = rows["seconds"] / MICRO, "Time per call (µs), and calls/s", " µs"
            notes = (1 / rows["seconds"]).apply(quantity, unit="/s")
        else:
            length, xlabel, unit = rows["bandwidth"] / GIGA, "Effective GB/s, and time per value", " GB/s"
            notes = (rows["seconds"] / rows["size"]).map(duration)
        panels.append(Bars(bars(rows, "", "{method}", length, notes), xlabel, f"{size:,.0f} values", unit))
    caption = "One expression, written into an existing array. Triad is the STREAM kernel on arrays of the same size."
    yield Chart("expression", "A fused expression", caption, panels, columns=2)


def mandelbrot(view: View) -> Iterator[Chart]:
    rows = view.measured["mandelbrot"].replace({"method": {"gpu": "device arrays"}})
    time, notes = rows["seconds"] / MILLI, rows["rate"].apply(quantity, unit="/s")
    panels = [
        Bars(bars(part, "{scope}", "{method}", time, notes), "Time (ms), and iterations/s", title, " ms")
        for title, part in split(rows.assign(scope=rows["scope"].replace(SCOPES)), "{size}² pixels")
    ]
    caption = "At most 512 iterations a pixel."
    yield Chart("mandelbrot", "Mandelbrot", caption, panels, columns=2, palette=in_turn(SCOPES.values()))


def expression_overlay(view: View) -> Overlay:
    rows = view.measured["expression"]
    return landmark(rows[rows["method"] == "fused"], "Fused expression")


def mandelbrot_overlay(view: View) -> Overlay:
    rows = view.measured["mandelbrot"]
    return landmark(rows[rows["method"].isin(["simd", "gpu"]) & (rows["scope"] == "kernel")], "Mandelbrot")
