"""The spectral-element study: order, access, vector width and threads."""

from collections.abc import Iterator

import pandas as pd

from nife.workloads.solver.figures import scaling
from roofline.model.printing import duration
from roofline.report.panels import Chart
from roofline.report.roof_charts import Overlay, landmark, tips_of
from roofline.report.rooflines import Roofline
from roofline.report.series import GIGA, MEGA, names, rate_bars, split, word
from roofline.report.sheets import View
from roofline.report.style import BLUE, GREEN, ORANGE, PURPLE, RED, look
from roofline.report.summary import Table

KERNEL, ITEM = "Order {order}, {access}", "element"
MEANINGS = {"direct": "a structured block", "indirect": "through an index table"}
ACCESSES = {"direct": look(BLUE), "indirect": look(RED)}
PALETTE = ACCESSES | {
    KERNEL.format(order=order, access=access): style | {"color": colour}
    for order, colour in ((2, GREEN), (4, PURPLE), (8, ORANGE))
    for access, style in ACCESSES.items()
}


def overlay(view: View) -> Overlay:
    rows = view.measured["sem"].query("cores == 'all'") if "sem" in view.measured else view.measured["sem_gpu"]
    return landmark(rows[(rows["order"] == 4) & (rows["access"] == "indirect")], "Spectral elements")


def kernels(view: View) -> Iterator[Chart | Table]:
    if "sem" not in view.measured:
        rows = view.measured["sem_gpu"]
        yield from _roofline(view, rows, "all")
        panels = [rate_bars(part, "{access}", "{access}", ITEM, title) for title, part in split(rows, "Order {order}")]
    else:
        rows = view.measured["sem"]
        rows = rows.assign(
            vector=[f"{width} bits".replace("scalar bits", "scalar") for width in names(rows, "{width}")]
        )
        for cores, part in split(rows, "{cores}"):
            yield from _roofline(view, part, cores)
        panels = [
            rate_bars(part, "{access}", "{vector}", ITEM, title.replace("one cores", "one core"))
            for title, part in split(rows, "Order {order}, {cores} cores")
        ]
    caption = "Direct access walks a structured block. Indirect access goes through an index table."
    yield Chart("sem-speed", "Spectral elements per second", caption, panels, 2, palette=PALETTE, meanings=MEANINGS)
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
    panel = Roofline(
        view.roof.one_thread() if one else view.roof, groups, labels, ceilings=ceilings, tips=tips_of(rows)
    )
    caption = "Flops and bytes are counted from this kernel."
    caption += " The ceilings marked 'in cache' are its application peaks, on a mesh that stays there." * bool(ceilings)
    name, heading = "sem-roofline" + "-one-core" * one, "Spectral elements" + " on one core" * one
    yield Chart(name, heading, caption, [panel], palette=PALETTE, all_threads=not one)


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
            duration(1 / row["rate"]),
            f"{row['rate'] * row['paper_flops'] / GIGA:,.1f}",
        ]
        for _, row in best.iterrows()
    ]
    counts = [f"{whose} {what}" for whose in ("Paper's", "Our") for what in ("flops", "bytes", "FLOP/byte")]
    columns = [
        "Order",
        "Access",
        *counts,
        "Best million elements/s",
        "Time per element",
        "GFLOP/s by the paper's count",
    ]
    caption = "Per element. The model is Table I of the EFISPEC roofline study. The plots use our own counts."
    return Table("The paper's model and this kernel", caption, columns, cells)


def threads(view: View) -> Iterator[Chart]:
    rows = view.measured["sem_scaling"]
    panel, *others = (scaling(part, KERNEL, ITEM) for _, part in split(rows, "{order}"))
    panel.series, panel.log = [one for each in (panel, *others) for one in each.series], "xy"
    heading, caption = "Spectral elements against threads", "With the widest vectors."
    yield Chart("sem-threads", heading, caption, [panel], palette=PALETTE, all_threads=False)


def placement(view: View) -> Iterator[Chart]:
    kinds = ("sem_ordering", "{ordering}", "Numbering of the mesh"), ("sem_numa", "{placement}", "NUMA placement")
    panels = [
        rate_bars(rows.replace({"ordering": {"rcm": "shuffled, then RCM"}}), "indirect", label, ITEM, title)
        for workload, label, title in kinds
        if (rows := view.measured.get(workload)) is not None
    ]
    caption = "Order 4 with indirect access. RCM is renumbering by reverse Cuthill-McKee."
    yield Chart(
        "sem-locality", "Spectral elements and locality", caption, panels, 2, palette=PALETTE, meanings=MEANINGS
    )
