"""The wave solver: against mesh size and threads, variant by variant, and operator by operator."""

from collections.abc import Iterator

import pandas as pd

from roofline.model import MEMORY, quantity
from roofline.report.panels import Bars, Chart, Lines, Series
from roofline.report.roof_charts import Overlay
from roofline.report.series import GIGA, MEGA, MILLI, bars, lines, names, split, word
from roofline.report.sheets import View
from roofline.report.summary import Table

VARIANT = "{backend} {variant}"
BACKEND = "{backend}, {size}³ nodes"
LADDER = ("operators", "fused", "blocked")
SIZE, RATE = "Mesh size (nodes a side)", "Million node updates per second"


def ticks(sizes: pd.Series) -> list[float]:
    """The sizes, less any that would crowd its neighbour on a logarithmic axis."""
    kept: list[float] = []
    for size in sorted(set(sizes)):
        if not kept or size / kept[-1] > (sizes.max() / sizes.min()) ** 0.05:
            kept.append(size)
    return kept


def sizes(view: View) -> Iterator[Chart]:
    rows = view.measured["solver"]
    at = ticks(rows["size"])
    runtime = lines(rows, VARIANT, "size", rows["seconds"] / rows["steps"] / MILLI, is_time=True)
    caption = "Random fields and a different material in every cell. Error bars span the middle half of the samples."
    yield Chart(
        "runtime", "Runtime against mesh size", caption, [Lines(runtime, SIZE, "Time per step (ms)", "", "xy", at)]
    )

    series = lines(rows, VARIANT, "size", rows["bandwidth"] / GIGA)
    one_pass = rows["one_pass_bytes"]
    for name, part in split(rows[(rows["variant"] == "blocked") & (one_pass > rows["bytes"])], VARIANT):
        effective = one_pass[part.index] / part["seconds"] / GIGA
        series.append(Series(f"{name}, one-pass equivalent", part["size"], effective, guide=True, like=name))
    levels = {}
    if view.roof and (triad := view.roof.best(MEMORY, "triad")):
        levels[f"STREAM triad {quantity(triad.rate, 'B/s')}"] = triad.rate / GIGA
    caption = (
        "Compulsory bytes divided by time. A small mesh stays in cache, and may beat STREAM. A kernel that takes "
        "several steps per pass moves fewer bytes; its one-pass equivalent is what a one-pass kernel would need."
    )
    panel = Lines(series, SIZE, "Effective bandwidth (GB/s)", "", "x", at, levels)
    yield Chart("bandwidth", "Bandwidth against mesh size", caption, [panel])

    panel = Lines(lines(rows, VARIANT, "size", rows["rate"] / MEGA), SIZE, RATE, "", "x", at)
    yield Chart(
        "throughput", "Throughput against mesh size", "A node update is one node taken through one step.", [panel]
    )


def rungs(rows: pd.DataFrame) -> pd.DataFrame:
    """The variants of the back end that has most, on the largest mesh that they share, from simplest to best."""
    rows = rows[rows["variant"].isin(LADDER)]
    count = rows.groupby(["backend", "size"])["variant"].transform("count")
    rows = rows[count == count.max()]
    rows = rows[rows["size"] == rows["size"].max()].drop_duplicates("variant", keep="last")
    return rows.sort_values("variant", key=lambda variants: variants.map(LADDER.index))


def largest(rows: pd.DataFrame) -> pd.DataFrame:
    """Each variant of each back end on its largest mesh."""
    return rows[rows["size"] == rows.groupby(["backend", "variant"])["size"].transform("max")]


def overlay(view: View) -> Overlay:
    rows = view.measured["solver"]
    last, joined = largest(rows), list(rungs(rows)["point"])
    caption = "Each variant of the solver is shown at every mesh size. Arrows join them at one size."
    return Overlay(
        groups={f"Nife, {name}": list(part["point"]) for name, part in split(rows, VARIANT)},
        labels=dict(zip(last["point"], names(last, VARIANT + " {size}³"), strict=True)),
        ladder=joined,
        caption=caption if len(joined) > 1 else "",
    )


def ladder(view: View) -> Iterator[Table]:
    rows = rungs(view.measured["solver"])
    if len(rows) < 2:
        return
    columns = ["Variant", "Bytes a node", "FLOP/byte", "GB/s", "GFLOP/s", "Million nodes/s", "Speed-up", "Of its roof"]
    cells = [
        [
            name,
            f"{row['bytes'] / row['items']:,.1f}",
            f"{row['intensity']:.2f}",
            *(f"{value:,.1f}" for value in (row["bandwidth"] / GIGA, row["performance"] / GIGA, row["rate"] / MEGA)),
            f"{row['rate'] / rows['rate'].iloc[0]:.1f}×",
            f"{row['verdict'].share:.0%} of {row['verdict'].roof}" if row["verdict"] else "",
        ]
        for name, (_, row) in zip(names(rows, VARIANT), rows.iterrows(), strict=True)
    ]
    caption = "One pass through memory for each operator, then one for each step, then one for several steps."
    yield Table(f"From operators to time blocking, at {word(rows['size'].iloc[0])}³", caption, columns, cells)


def scaling(rows: pd.DataFrame, template: str, ylabel: str) -> Lines:
    """Speed against threads, with the ideal that the fastest single thread implies."""
    series, counts = lines(rows, template, "threads", rows["rate"] / MEGA), sorted(set(rows["threads"]))
    if counts[0] == 1 and len(counts) > 1:
        single = rows["rate"][rows["threads"] == 1].max() / MEGA
        series.append(Series("Ideal", counts, [single * count for count in counts], guide=True, like=""))
    return Lines(series, "Threads", ylabel, log="xy" if counts[-1] > 4 else "", xticks=counts, height=2.8)


def threads(view: View) -> Iterator[Chart]:
    rows = view.measured["solver_threads"]
    panel = scaling(rows, "Nife {variant}", RATE)
    yield Chart("threads", "Scaling with threads", "Each thread is pinned to a physical core of its own.", [panel])


def operators(view: View) -> Iterator[Chart]:
    rows = view.measured["operators"]
    time = rows["seconds"] / MILLI
    panels = [
        Bars([Series("", sums.index, sums)], "Time per step (ms)", name)
        for name, part in split(rows[rows["phase"] != "transfer"], BACKEND)
        for sums in [time[part.index].groupby(part["phase"], sort=False).sum()]
    ]
    if panels:
        caption = "The operators of each half of a step, added up."
        yield Chart("phases", "Stress against acceleration", caption, panels, columns=2)
    once = rows["phase"] == "transfer"  # far longer than an operator, so on an axis apart
    panels = [
        Bars(bars(part, "{phase}", "{operator}", time), xlabel, name)
        for chosen, xlabel in ((~once, "Time per step (ms)"), (once, "Time per transfer (ms)"))
        for name, part in split(rows[chosen], BACKEND)
    ]
    caption = "All of one step's launches of each operator. The transfers happen once in a run, not in each step."
    yield Chart("operators", "Time per operator and transfer", caption, panels, columns=2)


def cases(view: View) -> Iterator[Chart]:
    rows = view.measured["solver_cases"]
    cubes = rows[rows["side"] == "cube"].drop_duplicates(["backend", "problem"], keep="last")
    rows = rows[rows["side"] == "problem"].merge(
        cubes[["backend", "problem", "rate"]], on=["backend", "problem"], suffixes=("", "_cube")
    )
    if len(rows):
        share = 100 * rows["rate"] / rows["rate_cube"]
        panel = Bars(bars(rows, "{backend} {chosen}", "{problem}", share), "Speed (% of the cube's)")
        caption = (
            "Each problem against a random float32 cube of as many nodes with free faces, each on its default variant."
        )
        yield Chart("cases", "Other problems", caption, [panel])


def history(view: View) -> Iterator[Chart]:
    if len({run.header["commit"] for run in view.runs}) < 2:
        return
    followed = largest(view.measured["solver"])["parameters"]
    rows = view.history("solver").drop_duplicates(["commit", "parameters"], keep="last")
    rows = rows[rows["parameters"].isin(followed)]
    tips = [f"{commit[:8]}: {rate / MEGA:,.1f} million/s" for commit, rate in zip(rows.commit, rows.rate, strict=True)]
    rows = rows.assign(order=pd.factorize(rows["commit"])[0] + 1, tip=tips)
    panel = Lines(lines(rows, VARIANT + " {size}³", "order", rows["rate"] / MEGA), "Commits measured, in order", RATE)
    yield Chart("history", "Throughput by commit", "Each variant on its largest mesh.", [panel])
