"""The solver's step across offsets: beside the copy, as bandwidth, and under the roof."""

from collections.abc import Iterator

import pandas as pd

from nife.workloads.solver.figures import BACKENDS
from roofline.report import alignment
from roofline.report.panels import Chart
from roofline.report.roof_charts import Overlay, tips_of
from roofline.report.rooflines import Roofline
from roofline.report.series import GIGA, lines, names, split
from roofline.report.sheets import View
from roofline.report.style import ORANGE, PURPLE, look
from roofline.report.summary import Table

CURVE = "{backend}, {form} form"
CASE = "{backend} in {memory}"
COPY = "Plain copy"
PALETTE = {f"{backend}, unaligned form": style for backend, style in BACKENDS.items()}
PALETTE |= {f"{backend}, aligned form": look(ORANGE) for backend in BACKENDS}
PALETTE |= BACKENDS | {COPY: alignment.PALETTE["plain"]}
MEANINGS = {f"{backend}, aligned form": "the usual kernel, where it can run" for backend in BACKENDS}
MEANINGS[COPY] = "one array into another"


def curves(view: View) -> Iterator[Chart | Table]:
    # Stores, loads and both are timed in turn, so the aligned cases of all three make up a baseline.
    rows = alignment.with_baselines(view.measured["solver_offsets"], ["backend", "memory", "form"])
    if rows.empty:
        return
    copies = dict(alignment.in_panels(_plain_copy(view))) if "offsets" in view.measured else {}
    times, rates = [], []
    for title, part in alignment.in_panels(rows):
        series = lines(part, CURVE, "offset", part["relative"], is_time=True)
        if (copy := copies.get(title)) is not None:
            [beside] = lines(copy, COPY, "offset", copy["relative"], is_time=True)
            beside.guide = True
            series.append(beside)
        times.append(alignment.panel(title, part, series))
        series = lines(part, CURVE, "offset", part["bandwidth"] / GIGA)
        rates.append(alignment.panel(title, part, series, "Bandwidth (GB/s)"))
    meshes = "Meshes: " + "; ".join(dict.fromkeys(names(rows, CASE + ", {mesh}"))) + "."
    caption = f"{alignment.BASELINE} {meshes}"
    yield Chart(
        "solver-offsets", "The solver's runtime against offset", caption, times, 2, palette=PALETTE, meanings=MEANINGS
    )
    caption = (
        "Compulsory bytes divided by time. An aligned form has streaming stores or vector loads and stores, and is "
        "timed at the offsets that those allow."
    )
    yield Chart(
        "solver-offsets-bandwidth",
        "The solver's bandwidth against offset",
        caption,
        rates,
        2,
        palette=PALETTE,
        meanings=MEANINGS,
    )
    heading = "The cost of misalignment in the solver"
    yield alignment.costs(heading, rows, "{backend} " + alignment.PANEL, "form", "unaligned")


def _plain_copy(view: View) -> pd.DataFrame:
    rows = view.measured["offsets"]
    return alignment.copies(rows[(rows["variant"] == "plain") & (rows["dtype"] == "float32")])


def extremes(rows: pd.DataFrame) -> pd.DataFrame:
    """The best and the worst case of each back end and mesh, with a `label`, in the form that runs at every offset."""
    rows = rows[rows["form"] == "unaligned"]
    seconds = rows.groupby(["backend", "memory"], sort=False)["seconds"]
    found = pd.concat([rows.loc[seconds.idxmin()].assign(end="best"), rows.loc[seconds.idxmax()].assign(end="worst")])
    found = found[~found.index.duplicated()]
    return found.assign(label=names(found, "{end}: {access} +{offset}"))


def roofline(view: View) -> Iterator[Chart]:
    rows = extremes(view.measured["solver_offsets"])
    if view.roof and len(rows):
        panels = [
            Roofline(
                view.roof,
                {name: list(own["point"]) for name, own in split(part, "{backend}")},
                dict(zip(part["point"], part["label"], strict=True)),
                cache_aware=title == "In cache",
                title=title,
                height=3.4,
                tips=tips_of(part),
            )
            for title, part in split(rows, "In {memory}")
        ]
        caption = (
            "An offset changes neither flops nor bytes, so it moves a point straight down. Where offsets cost nothing, "
            "the gap between the best and the worst is the noise."
        )
        yield Chart("solver-offsets-roofline", "The best and worst offsets", caption, panels, palette=PALETTE)


def overlay(view: View) -> Overlay:
    """The device's roofline is crowded, so it gets the fastest back end alone, beyond the caches if that was timed."""
    rows = extremes(view.measured["solver_offsets"])
    if rows.empty:
        return Overlay()
    top = rows.sort_values(["memory", "rate"], ascending=[True, False]).iloc[0]
    rows = rows[(rows["backend"] == top["backend"]) & (rows["memory"] == top["memory"])]
    name = f"{top['backend']}, best and worst offset"
    return Overlay(groups={name: list(rows["point"])}, palette={name: look(PURPLE, "_") | {"markersize": 11}})
