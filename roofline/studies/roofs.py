"""The two rooflines of a device, and the sweep that its bandwidths come from."""

from collections.abc import Iterator, Sequence

from roofline.model import MEMORY, Point, Roof, quantity
from roofline.report.panels import Chart, Lines, Series
from roofline.report.rooflines import Roofline
from roofline.report.series import GIGA, largest, names, split
from roofline.report.sheets import Sheet
from roofline.studies import solver

# Rows of other workloads that mark out the range of intensities.
LANDMARKS: list[tuple[str, str, dict[str, list[object]]]] = [
    ("expression", "Fused expression", {"method": ["fused"]}),
    ("sem", "Spectral elements", {"order": [4], "access": ["indirect"], "cores": ["all"]}),
    ("sem_gpu", "Spectral elements", {"order": [4], "access": ["indirect"]}),
    ("mandelbrot", "Mandelbrot", {"method": ["simd", "gpu"], "scope": ["kernel"]}),
]


def rooflines(sheet: Sheet) -> Iterator[Chart]:
    if sheet.roof is None:
        return
    groups: dict[str, Sequence[Point]] = {}
    labels, ladder = {}, []
    if (rows := sheet.measured.get("solver")) is not None:
        groups = {f"Nife, {name}": list(part["point"]) for name, part in split(rows, solver.VARIANT)}
        last = largest(rows, "backend", "variant")
        labels = dict(zip(last["point"], names(last, solver.VARIANT + " {size}³"), strict=True))
        ladder = list(solver.rungs(rows)["point"])
    landmarks = _landmarks(sheet)
    groups |= {"Other workloads": list(landmarks)} if landmarks else {}
    groups |= {"Your kernels" if groups else "": sheet.points} if sheet.points else {}
    arrows = (
        " Each variant of the solver is shown at every mesh size. Arrows join them at one size." if ladder[1:] else ""
    )
    for name, heading, caption, cache_aware in (
        (
            "roofline",
            "Roofline",
            "Solid lines are the best of all probes. Dashed ones are the named benchmarks.",
            False,
        ),
        ("roofline-cache-aware", "Cache-aware roofline", "A point is judged by the level that holds its data.", True),
    ):
        named = {point: point.name for point in sheet.points} | ({} if cache_aware else labels) | landmarks
        panel = Roofline(sheet.roof, groups, named, cache_aware, ladder=ladder)
        yield Chart(name, heading, caption + arrows, [panel])
    if sheet.roof.sweep:
        yield _sweep(sheet.roof)


def _landmarks(sheet: Sheet) -> dict[Point, str]:
    found = {}
    for workload, label, wanted in LANDMARKS:
        if (rows := sheet.measured.get(workload)) is not None:
            rows = rows[rows.reindex(columns=list(wanted)).isin(wanted).all(axis=1)]
            if len(rows):
                found[rows.sort_values(["flops", "performance"])["point"].iloc[-1]] = label
    return found


def _sweep(roof: Roof) -> Chart:
    panels, counts = [], {ceiling.threads for ceiling in roof.sweep}
    for threads in sorted(counts & {1, max(counts, key=lambda n: n or 0)} if None not in counts else counts, key=str):
        series = []
        for name in dict.fromkeys(ceiling.name for ceiling in roof.sweep):
            found = sorted((c.working_set or 0, c.rate) for c in roof.sweep if (c.name, c.threads) == (name, threads))
            tips = [f"{name}, {quantity(size, 'B')}: {quantity(rate, 'B/s')}" for size, rate in found]
            if found:
                series.append(Series(name, [s / 2**20 for s, _ in found], [r / GIGA for _, r in found], tips=tips))
        capacity = (roof.capacity_one_thread if threads == 1 else None) or roof.capacity
        marks = {"End of a cache level": [size / 2**20 for level, size in capacity.items() if level != MEMORY]}
        title = f"{threads} thread{'s' * (threads > 1)}" if threads and roof.device == "cpu" else ""
        log = "xy" if len(roof.bandwidth) > 2 else "x"
        panels.append(Lines(series, "Working set (MiB)", "Bandwidth (GB/s)", title, log, marks=marks, height=2.6))
    caption = "The roof of a level is the highest point within it."
    return Chart("working-set", "Bandwidth against working set", caption, panels, columns=2)
