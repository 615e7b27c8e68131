"""Ranks: strong and weak scaling, the link between two, and a model of many."""

from collections.abc import Iterator

import pandas as pd

from nife.workloads.solver.figures import NODE, RATE
from roofline import scaling
from roofline.model import quantity
from roofline.model.printing import duration
from roofline.report.panels import Chart, Inverse, Lines, Series
from roofline.report.series import GIGA, MEGA, lines, millions, split, word
from roofline.report.sheets import View
from roofline.report.style import in_turn
from roofline.report.summary import Table
from roofline.scaling import Link, Step

DEVICES = [2**k for k in range(11)]
MICRO = 1e-6
MEASURED, OVERLAPPED, IN_TURN = "Measured on this host", "Model, exchange overlapped", "Model, no overlap"
MEANINGS = {"Threads": "one process", "Ranks": "halos in shared memory", "Messages": "ranks, with halos as messages"}
PALETTE = in_turn([*MEANINGS, OVERLAPPED, IN_TURN])
PALETTE[MEASURED] = PALETTE["Ranks"]


def _modes(view: View) -> Iterator[tuple[str, pd.DataFrame]]:
    for mode, rows in split(view.measured["mpi_scaling"], "{mode}"):
        yield f"{mode.title()}, {word(rows['side'].iloc[0])}³ {'in all' if mode == 'strong' else 'each'}", rows


def _link(view: View) -> Link | None:
    """The time of the shortest message, and the rate of the longest."""
    if (rows := view.measured.get("mpi_link")) is None or len(rows) < 2:
        return None
    rows = rows.sort_values("message")
    return Link(rows["seconds"].iloc[0], rows["bandwidth"].iloc[-1])


def _model(row: pd.Series, count: int, rate: float, link: Link) -> tuple[Step, float]:
    """A step of `row`'s mode on `count` devices, and the seconds that it would ideally take."""
    side = int(row["side"])
    strong = row["mode"] == "strong"
    shape = (side,) * 3 if strong else scaling.weak_shape(side, count)
    return scaling.model(shape, count, rate, link, row["halo_bytes"]), side**3 / (count if strong else 1) / rate


def measured(view: View) -> Iterator[Chart | Table]:
    panels, cells, link = [], [], _link(view)
    for title, rows in _modes(view):
        counts, named = sorted(set(rows["ranks"])), rows.assign(workers=rows["workers"].str.title())
        series = lines(named, "{workers}", "ranks", rows["rate"] / MEGA)
        if counts[0] == 1 and len(counts) > 1:
            single = rows["rate"][rows["ranks"] == 1].max() / MEGA
            series.append(Series("Ideal", counts, [single * count for count in counts], guide=True, like=""))
        if len(counts) > 1:
            panels.append(
                Lines(series, "Ranks or threads", RATE, title, "", counts, height=2.6, inverse=millions(NODE))
            )
        threads, sent = (rows[rows["workers"] == w].set_index("ranks")["rate"] for w in ("threads", "messages"))
        for _, row in rows[rows["workers"] == "ranks"].iterrows():
            shares = _against(row, threads.get(row["ranks"]), sent.get(row["ranks"]), link)
            cells.append([title, word(row["ranks"]), row.get("grid", ""), *shares])
    if panels:
        caption = (
            "A CPU rank has one thread. Ranks and threads are timed in turn, on the same mesh and the same cores. "
            "Messages are the same ranks without shared memory, as they would run on different hosts."
        )
        heading = "Strong and weak scaling"
        yield Chart("mpi-scaling", heading, caption, panels, 2, palette=PALETTE, meanings=MEANINGS, all_threads=False)
    columns = ["Mesh", "Ranks", "Grid", RATE, "Time per update", "Rate with threads", "Share of threads"]
    columns += ["By messages", "Model", "Model's error"]
    caption = (
        "The model is checked against the share that ranks reach by messages alone. Cores of one host copy their own "
        "messages, so here the exchange follows the update, and each core has the speed measured with as many threads."
    )
    yield Table("Ranks on this host", caption if link and view.device == "cpu" else "", columns, cells)


def _against(row: pd.Series, threads: float | None, sent: float | None, link: Link | None) -> list[str]:
    cells, count = [f"{row['rate'] / MEGA:,.0f}", duration(1 / row["rate"])], int(row["ranks"])
    if threads:
        cells += [f"{threads / MEGA:,.0f}", f"{row['rate'] / threads:.0%}"]
    if threads and sent:
        cells += [f"{sent / threads:.0%}"]
        if link:
            step, ideal = _model(row, count, threads / count, link)
            cells += [f"{ideal / step.in_turn:.0%}", f"{ideal / step.in_turn * threads / sent - 1:+z.0%}"]
    return cells + [""] * (7 - len(cells))


def messages(view: View) -> Iterator[Chart]:
    if (link := _link(view)) is None:
        return
    rows = view.measured["mpi_link"].sort_values("message")
    name, size = "{library}, {route}", "Message size"
    at = {size: quantity(size, "B") for size in (10.0, 1e3, 1e5, 1e7) if size < 2 * rows["message"].max()}
    times = lines(rows, name, "message", rows["seconds"] / MICRO, is_time=True)
    rate = Inverse("Messages/s", MICRO, is_time=False)
    panels = [
        Lines(times, size, "Time per message (µs)", "", "xy", at, height=2.4, inverse=rate),
        Lines(lines(rows, name, "message", rows["bandwidth"] / GIGA), size, "GB/s each way", "", "x", at, height=2.4),
    ]
    least, most = (quantity(message, "B") for message in rows["message"].iloc[[0, -1]])
    caption = (
        f"Two ranks swap messages through the calls that a halo takes, Python included. Latency is "
        f"{duration(link.latency)}, for {least}, and bandwidth {quantity(link.bandwidth, 'B/s')} each way, for {most}."
    )
    if (quickest := rows.iloc[rows["seconds"].argmin()])["seconds"] < link.latency / 1.5:
        caption += f" A message of {quantity(quickest['message'], 'B')} is quicker, at {duration(quickest['seconds'])}."
    yield Chart("mpi-link", "Latency and bandwidth between ranks", caption, panels, columns=2, all_threads=False)


def modelled(view: View) -> Iterator[Chart]:
    panels, link = [], _link(view)
    for title, rows in _modes(view):
        rows = rows[rows["workers"] == "ranks"]
        if link is None or 1 not in set(rows["ranks"]):
            continue
        one = rows[rows["ranks"] == 1].iloc[0]
        steps = [_model(one, count, one["rate"], link) for count in DEVICES]
        series = [
            *lines(rows, MEASURED, "ranks", 100 * rows["rate"] / rows["ranks"] / one["rate"]),
            Series(OVERLAPPED, DEVICES, [100 * t / s.overlapped for s, t in steps], guide=True),
            Series(IN_TURN, DEVICES, [100 * t / s.in_turn for s, t in steps], guide=True),
        ]
        label = "Cores" if view.device == "cpu" else "GPUs"
        panels.append(Lines(series, label, "Efficiency (%)", title, "x", DEVICES[::2], height=2.6))
    if panels and link:
        caption = (
            "Dashed lines are a model, not a measurement. Each device keeps the speed of one rank alone, and has a "
            f"link of its own as fast as the one measured within this host: {duration(link.latency)} for each message, "
            f"and {quantity(link.bandwidth, 'B/s')}. A real network may be slower, and cores that share a host's "
            "memory fall below the model."
        )
        if view.measured["mpi_link"]["route"].str.contains("one GPU").any():
            caption += " The two ranks of that link shared one GPU, which may lengthen its latency."
        heading = "Model of efficiency to 1,024 devices"
        yield Chart("mpi-model", heading, caption, panels, columns=2, palette=PALETTE, all_threads=False)
