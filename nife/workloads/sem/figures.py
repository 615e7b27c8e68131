"""The spectral-element study: order, access, vector width and threads."""

from collections.abc import Iterator

import pandas as pd

from nife.workloads.solver.figures import scaling
from roofline.report.panels import Bars, Chart
from roofline.report.roof_charts import Overlay, landmark
from roofline.report.rooflines import Roofline
from roofline.report.series import GIGA, MEGA, bars, names, split, word
from roofline.report.sheets import View
from roofline.report.summary import Table

KERNEL, RATE = "Order {order}, {access}", "Million elements per second"


def overlay(view: View) -> Overlay:
    rows = view.measured["sem"].query("cores == 'all'") if "sem" in view.measured else view.measured["sem_gpu"]
    return landmark(rows[(rows["order"] == 4) & (rows["access"] == "indirect")], "Spectral elements")


def kernels(view: View) -> Iterator[Chart | Table]:
    if "sem" not in view.measured:
        rows = view.measured["sem_gpu"]
        yield from _roofline(view, rows, "all")
        panels = [
            Bars(bars(part, "", "{access}", rows["rate"] / MEGA), RATE, title)
            for title, part in split(rows, "Order {order}")
        ]
    else:
        rows = view.measured["sem"]
        rows = rows.assign(
            vector=[f"{width} bits".replace("scalar bits", "scalar") for width in names(rows, "{width}")]
        )
        for cores, part in split(rows, "{cores}"):
            yield from _roofline(view, part, cores)
        panels = [
            Bars(bars(part, "{access}", "{vector}", rows["rate"] / MEGA), RATE, title.replace("one cores", "one core"))
            for title, part in split(rows, "Order {order}, {cores} cores")
        ]
    caption = "Direct access walks a structured block. Indirect access goes through an index table."
    yield Chart("sem-speed", "Spectral elements per second", caption, panels, columns=2)
    yield _counts(rows)


def _roofline(view: View, rows: pd.DataFrame, cores: str) -> Iterator[Chart]:
    if view.roof is None:
        return
    ceilings, labels = {}, {}
    if (peaks := view.measured.get("sem_peak")) is not None:
        peaks = peaks[peaks["cores"] == cores]
        ceilings = dict(zip(names(peaks, "Order {order} in cache"), peaks["performance"], strict=True))
    if "vector" in rows:
        direct = rows[rows["access"] == "direct"]
        direct = direct[direct["order"] == direct["order"].max()]
        labels = dict(zip(direct["point"], direct["vector"], strict=True))
    groups = {name: list(part["point"]) for name, part in split(rows, KERNEL)}
    one = cores == "one"
    panel = Roofline(view.roof.one_thread() if one else view.roof, groups, labels, ceilings=ceilings)
    caption = "Flops and bytes are counted from this kernel."
    caption += " The ceilings marked 'in cache' are its application peaks, on a mesh that stays there." * bool(ceilings)
    yield Chart("sem-roofline" + "-one-core" * one, "Spectral elements" + " on one core" * one, caption, [panel])


def _counts(rows: pd.DataFrame) -> Table:
    best = rows.loc[rows.groupby(["order", "access"])["rate"].idxmax()]
    cells = [
        [
            word(row["order"]),
            row["access"],
            *(
                text
                for flops, size in (
                    (row["paper_flops"], row["paper_bytes"]),
                    (row["element_flops"], row["element_bytes"]),
                )
                for text in (f"{flops:,.0f}", f"{size:,.0f}", f"{flops / size:.2f}")
            ),
            f"{row['rate'] / MEGA:,.3g}",
            f"{row['rate'] * row['paper_flops'] / GIGA:,.1f}",
        ]
        for _, row in best.iterrows()
    ]
    counts = [f"{whose} {what}" for whose in ("Paper's", "Our") for what in ("flops", "bytes", "FLOP/byte")]
    columns = ["Order", "Access", *counts, "Best million elements/s", "GFLOP/s by the paper's count"]
    caption = "Per element. The model is Table I of the EFISPEC roofline study. The plots use our own counts."
    return Table("The paper's model and this kernel", caption, columns, cells)


def threads(view: View) -> Iterator[Chart]:
    rows = view.measured["sem_scaling"]
    panels = [scaling(part, "{access}", RATE) for _, part in split(rows, "{order}")]
    for panel, (title, _) in zip(panels, split(rows, "Order {order}"), strict=True):
        panel.title, panel.height = title, 2.3
    yield Chart("sem-threads", "Spectral elements against threads", "With the widest vectors.", panels, columns=3)


def placement(view: View) -> Iterator[Chart]:
    kinds = ("sem_ordering", "{ordering}", "Order of the mesh"), ("sem_numa", "{placement}", "NUMA placement")
    panels = [
        Bars(bars(rows, "", label, rows["rate"] / MEGA), RATE, title)
        for workload, label, title in kinds
        if (rows := view.measured.get(workload)) is not None
    ]
    caption = "Order 4 with indirect access. The shuffled mesh is renumbered by reverse Cuthill-McKee in rcm."
    yield Chart("sem-locality", "Spectral elements and locality", caption, panels, columns=2)
