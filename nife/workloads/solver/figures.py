"""The wave solver: against mesh size and threads, variant by variant, and operator by operator."""

from collections.abc import Iterator

import pandas as pd

from roofline.model import MEMORY, quantity
from roofline.model.printing import duration
from roofline.report.panels import Bars, Chart, Inverse, Lines, Series
from roofline.report.roof_charts import Overlay
from roofline.report.series import GIGA, MEGA, MILLI, bars, lines, millions, names, split, word
from roofline.report.sheets import View
from roofline.report.style import BLUE, GREEN, GREY, PURPLE, RED, SKY, look
from roofline.report.summary import Table

VARIANT = "{backend} {variant}"
BACKEND = "{backend}, {size}³ nodes"
LADDER = ("operators", "fused", "blocked")
SIZE, RATE, NODE = "Mesh size (nodes a side)", "Million node updates/s", "node update"
# The back ends of the CPU and the GPU never meet in a figure, so a variant has one colour on both.
BACKENDS = {"NumPy": look(SKY), "Numba": look(PURPLE), "CuPy": look(PURPLE)}
PALETTE = {
    f"{backend} {variant}": look(colour)
    for backend in ("Numba", "CuPy")
    for variant, colour in zip(LADDER, (BLUE, RED, GREEN), strict=True)
} | {"NumPy operators": BACKENDS["NumPy"]}
PHASES = {"stress": look(BLUE), "acceleration": look(RED), "transfer": look(GREY, "s")}
ERROR_BARS = "Error bars span the middle half of the samples."


def sizes(view: View) -> Iterator[Chart]:
    rows = view.measured["solver"]
    at = sorted({*rows["size"]})
    runtime = lines(rows, VARIANT, "size", rows["seconds"] / rows["steps"] / MILLI, is_time=True)
    caption = f"Random fields and a different material in every cell. {ERROR_BARS}"
    panel = Lines(runtime, SIZE, "Time per step (ms)", "", "xy", at, inverse=Inverse("Steps/s", MILLI, is_time=False))
    yield Chart("runtime", "Runtime against mesh size", caption, [panel], palette=PALETTE)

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
    yield Chart("bandwidth", "Bandwidth against mesh size", caption, [panel], palette=PALETTE)

    panel = Lines(lines(rows, VARIANT, "size", rows["rate"] / MEGA), SIZE, RATE, "", "x", at, inverse=millions(NODE))
    caption = f"A node update is one node taken through one step. {ERROR_BARS}"
    yield Chart("throughput", "Throughput against mesh size", caption, [panel], palette=PALETTE)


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
        groups={name: list(part["point"]) for name, part in split(rows, VARIANT)},
        labels=dict(zip(last["point"], names(last, VARIANT + " {size}³"), strict=True)),
        ladder=joined,
        caption=caption if len(joined) > 1 else "",
        palette=PALETTE,
        minor=list(rows["point"].drop(last.index)),
        minor_note="Small markers: smaller meshes",
    )


def ladder(view: View) -> Iterator[Table]:
    rows = rungs(view.measured["solver"])
    if len(rows) < 2:
        return
    columns = ["Variant", "Bytes per update", "FLOP/byte", "GB/s", "GFLOP/s", RATE, "Time per update", "Speed-up"]
    columns += ["Of its roof"]
    cells = [
        [
            name,
            f"{row['bytes'] / row['items']:,.1f}",
            f"{row['intensity']:.2f}",
            *(f"{value:,.1f}" for value in (row["bandwidth"] / GIGA, row["performance"] / GIGA, row["rate"] / MEGA)),
            duration(1 / row["rate"]),
            f"{row['rate'] / rows['rate'].iloc[0]:.1f}×",
            f"{row['verdict'].share:.0%} of {row['verdict'].roof}" if row["verdict"] else "",
        ]
        for name, (_, row) in zip(names(rows, VARIANT), rows.iterrows(), strict=True)
    ]
    caption = "One pass through memory for each operator, then one for each step, then one for several steps."
    yield Table(f"From operators to time blocking, at {word(rows['size'].iloc[0])}³", caption, columns, cells)


def scaling(rows: pd.DataFrame, template: str, item: str) -> Lines:
    """Speed against threads, with the ideal that the fastest single thread implies."""
    series, counts = lines(rows, template, "threads", rows["rate"] / MEGA), sorted(set(rows["threads"]))
    if counts[0] == 1 and len(counts) > 1:
        single = rows["rate"][rows["threads"] == 1].max() / MEGA
        series.append(Series("Ideal", counts, [single * count for count in counts], guide=True, like=""))
    log = "xy" if counts[-1] > 4 else ""
    return Lines(series, "Threads", f"Million {item}s/s", "", log, counts, height=2.8, inverse=millions(item))


def threads(view: View) -> Iterator[Chart]:
    panel = scaling(view.measured["solver_threads"], "Numba {variant}", NODE)
    caption = "Each thread is pinned to a physical core of its own."
    yield Chart("threads", "Scaling with threads", caption, [panel], palette=PALETTE, all_threads=False)


def operators(view: View) -> Iterator[Chart]:
    rows = view.measured["operators"]
    rows, once = rows.assign(ms=rows["seconds"] / MILLI), rows["phase"] == "transfer"
    xlabel = "Time per step (ms), and nodes/s"
    speed = (rows["size"] ** 3 / rows["seconds"]).apply(quantity, unit="/s")
    panels = []
    for name, part in split(rows[~once], BACKEND):
        sums, nodes = part.groupby("phase", sort=False)["ms"].sum(), part["size"].iloc[0] ** 3
        series = [Series(str(k), [str(k)], [ms], notes=[quantity(nodes / ms / MILLI, "/s")]) for k, ms in sums.items()]
        panels.append(Bars(series, xlabel, name, " ms"))
    if panels:
        caption = "The operators of each half of a step, added up."
        yield Chart("phases", "Stress against acceleration", caption, panels, columns=2, palette=PHASES)
    panels = [
        Bars(bars(part, "{phase}", "{operator}", rows["ms"], notes), label, name, " ms")
        for chosen, label, notes in (  # a transfer is far longer than an operator, so it has an axis apart
            (~once, xlabel, speed),
            (once, "Time per transfer (ms), and its rate", rows["bandwidth"].apply(quantity, unit="B/s")),
        )
        for name, part in split(rows[chosen], BACKEND)
    ]
    caption = "All of one step's launches of each operator. The transfers happen once in a run, not in each step."
    yield Chart("operators", "Time per operator and transfer", caption, panels, columns=2, palette=PHASES)


def cases(view: View) -> Iterator[Chart]:
    rows = view.measured["solver_cases"]
    cubes = rows[rows["side"] == "cube"].drop_duplicates(["backend", "problem"], keep="last")
    rows = rows[rows["side"] == "problem"].merge(
        cubes[["backend", "problem", "rate"]], on=["backend", "problem"], suffixes=("", "_cube")
    )
    if len(rows):
        share = 100 * rows["rate"] / rows["rate_cube"]
        notes = rows["rate"].map(lambda rate: f"{quantity(rate, '/s')}, {duration(1 / rate)} each")
        series = bars(rows, "{backend} {chosen}", "{problem}", share, notes)
        panel = Bars(series, "Node updates/s, in % of the cube's", unit="%")
        caption = (
            "Each problem against a random float32 cube of as many nodes with free faces, each on its default variant."
        )
        yield Chart("cases", "Other problems", caption, [panel], palette=PALETTE)


def history(view: View) -> Iterator[Chart]:
    if len({run.header["commit"] for run in view.runs}) < 2:
        return
    followed = largest(view.measured["solver"])["parameters"]
    rows = view.history("solver", followed).drop_duplicates(["commit", "parameters"], keep="last")
    order, commits = pd.factorize(rows["commit"])
    rows = rows.assign(order=order, tip=names(rows, VARIANT + " {size}³, commit ") + rows["commit"].str[:8])
    series = lines(rows, VARIANT + " {size}³", "order", rows["rate"] / MEGA)
    for one in series:
        one.like = one.name.rpartition(" ")[0]
    at: dict[float, str] = {place: commit[:8] for place, commit in enumerate(commits)}
    panel = Lines(series, "Commit, oldest first", RATE, xticks=at, inverse=millions(NODE))
    yield Chart("history", "Throughput by commit", "Each variant on its largest mesh.", [panel], palette=PALETTE)
