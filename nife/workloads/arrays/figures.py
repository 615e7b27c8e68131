"""Device arrays: a fused expression, and the Mandelbrot set."""

from collections.abc import Iterator

from roofline.report.panels import Bars, Chart
from roofline.report.roof_charts import Overlay, landmark
from roofline.report.series import GIGA, MILLI, bars, split
from roofline.report.sheets import View

MICRO = 1e-6
SMALL = 1e5  # values, below which the cost of a call hides the bandwidth


def expression(view: View) -> Iterator[Chart]:
    rows, panels = view.measured["expression"], []
    for size, part in rows.groupby("size"):
        small = part["size"].iloc[0] < SMALL
        length, xlabel = (
            (rows["seconds"] / MICRO, "Time per call (µs)")
            if small
            else (rows["bandwidth"] / GIGA, "Effective bandwidth (GB/s)")
        )
        panels.append(Bars(bars(part, "", "{method}", length), xlabel, f"{size:,.0f} values"))
    caption = "One expression, written into an existing array. Triad is the STREAM kernel on arrays of the same size."
    yield Chart("expression", "A fused expression", caption, panels, columns=2)


def mandelbrot(view: View) -> Iterator[Chart]:
    rows = view.measured["mandelbrot"]
    scopes = rows["scope"].replace({"kernel": "Kernel alone", "total": "With allocation and transfer"})
    panels = [
        Bars(bars(part, "{scope}", "{method}", rows["seconds"] / MILLI), "Time (ms)", title)
        for title, part in split(rows.assign(scope=scopes), "{size}² pixels")
    ]
    yield Chart("mandelbrot", "Mandelbrot", "At most 512 iterations a pixel.", panels, columns=2)


def expression_overlay(view: View) -> Overlay:
    rows = view.measured["expression"]
    return landmark(rows[rows["method"] == "fused"], "Fused expression")


def mandelbrot_overlay(view: View) -> Overlay:
    rows = view.measured["mandelbrot"]
    return landmark(rows[rows["method"].isin(["simd", "gpu"]) & (rows["scope"] == "kernel")], "Mandelbrot")
