"""The two rooflines of a device, and the sweep that its bandwidths come from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from roofline.model import MEMORY, Point, Roof, quantity
from roofline.model.printing import printable
from roofline.report import own_points
from roofline.report.panels import Chart, Lines, Series
from roofline.report.rooflines import Roofline
from roofline.report.series import GIGA
from roofline.report.sheets import Sheet


@dataclass
class Overlay:
    """What a study adds to the rooflines of a device."""

    groups: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # each has a marker and a legend entry
    labels: Mapping[Point, str] = field(default_factory=dict)  # left off the cache-aware roofline, which is crowded
    ladder: Sequence[Point] = ()  # joined by arrows
    landmarks: Mapping[Point, str] = field(default_factory=dict)  # labelled points that share one marker
    caption: str = ""


def landmark(rows: pd.DataFrame, label: str) -> Overlay:
    """One point to stand for `rows`: the fastest of those with the most flops."""
    return Overlay(landmarks=dict.fromkeys(rows.sort_values(["flops", "performance"])["point"].tail(1), label))


def rooflines(sheet: Sheet, overlays: Sequence[Overlay]) -> Iterator[Chart]:
    if sheet.roof is None:
        return
    groups = {name: points for overlay in overlays for name, points in overlay.groups.items()}
    labels = {point: label for overlay in overlays for point, label in overlay.labels.items()}
    marked = (pair for overlay in overlays for pair in overlay.landmarks.items())
    landmarks = dict(sorted(marked, key=lambda pair: pair[0].intensity))
    groups |= {"Other workloads": list(landmarks)} if landmarks else {}
    own = sheet.series or {"": sheet.points}
    groups |= {printable(name) or ("Your kernels" if groups else ""): points for name, points in own.items() if points}
    joined, marked_points = own_points.arrows(own), [point for points in own.values() for point in points]
    captions = [overlay.caption for overlay in overlays if overlay.caption]
    captions += ["Arrows lead from each file's points to the next one's."] * bool(joined)
    for name, heading, caption, cache_aware in (
        (
            "roofline",
            "Roofline",
            "Solid lines are the best of all probes. Dashed ones are the named benchmarks.",
            False,
        ),
        ("roofline-cache-aware", "Cache-aware roofline", "A point is judged by the level that holds its data.", True),
    ):
        named = own_points.labels(own.values(), joined) | ({} if cache_aware else labels) | landmarks
        ladders = [*(overlay.ladder for overlay in overlays), *joined]
        panel = Roofline(sheet.roof, groups, named, cache_aware, ladders=ladders, marked=marked_points)
        yield Chart(name, heading, " ".join([caption, *captions]), [panel])
    curves = {
        own_points.qualified(name, kernel): same
        for name, points in own.items()
        for kernel, same in own_points.sweeps(points).items()
        if own_points.is_sweep(same)
    }
    if curves:
        caption = (
            "Your kernels, under the best bandwidth of each level. Error bars span the middle half of the samples."
        )
        yield Chart("sweep", "Bandwidth against size", caption, [own_points.sweep_panel(curves, [sheet.roof])])
    if sheet.roof.sweep:
        yield _sweep(sheet.roof)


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
