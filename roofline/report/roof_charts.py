"""The two rooflines of a device, and the sweep that its bandwidths come from."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from roofline.model import MEMORY, Point, Roof, quantity
from roofline.model.printing import plural, printable
from roofline.report import own_points, roof_lines
from roofline.report.panels import Chart, Lines, Series
from roofline.report.rooflines import CROWD, MOST_ARROWS, Roofline
from roofline.report.series import GIGA
from roofline.report.sheets import Sheet
from roofline.report.style import GREY, Palette, look, styles

LANDMARKS = "Other workloads"
MOST_SWEEPS = 12


@dataclass
class Overlay:
    """What a study adds to the rooflines of a device."""

    groups: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # each has a marker and a legend entry
    labels: Mapping[Point, str] = field(default_factory=dict)  # left off the cache-aware roofline, which is crowded
    ladder: Sequence[Point] = ()  # joined by arrows
    landmarks: Mapping[Point, str] = field(default_factory=dict)  # labelled points that share one marker
    caption: str = ""
    palette: Palette = field(default_factory=dict)  # the styles of `groups`
    minor: Sequence[Point] = ()  # drawn small
    minor_note: str = ""  # says which those are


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
    groups |= {LANDMARKS: list(landmarks)} if landmarks else {}
    own = sheet.series or {"Your kernels" * bool(groups): sheet.points}
    own = {printable(name): points for name, points in own.items() if points}
    groups |= own
    fixed = {name: style for overlay in overlays for name, style in overlay.palette.items()}
    palette = styles(groups, fixed | {LANDMARKS: look(GREY, "v")})
    few = len(sheet.points) <= CROWD
    joined = own_points.arrows(own)
    named = (own_points.labels(own.values(), joined) if few else {}) | landmarks
    panel = Roofline(
        sheet.roof,
        groups,
        named | labels,
        ladders=[*(overlay.ladder for overlay in overlays), *joined],
        marked=[point for points in own.values() for point in points],
        minor={point for overlay in overlays for point in overlay.minor},
        minor_note="; ".join(overlay.minor_note for overlay in overlays if overlay.minor),
        tips=tips_of(*sheet.measured.values()),
    )
    captions = [overlay.caption for overlay in overlays]
    captions += ["Arrows lead from each file's points to the next one's."] * (0 < len(joined) <= MOST_ARROWS)
    for name, heading, caption, drawn in (
        (
            "roofline",
            "Roofline",
            "Solid lines are the best of all probes. Dashed ones are the named benchmarks.",
            panel,
        ),
        (
            "roofline-cache-aware",
            "Cache-aware roofline",
            "A point is judged by the level that holds its data.",
            replace(panel, labels=named, cache_aware=True),
        ),
    ):
        caption = " ".join(filter(None, (caption, roof_lines.origins(sheet.roof, drawn.cache_aware), *captions)))
        yield Chart(name, heading, caption, [drawn], palette=palette)
    yield from _own_sweeps(sheet.roof, own if sheet.series else {"": sheet.points}, palette)
    if len({ceiling.working_set for ceiling in sheet.roof.sweep}) >= own_points.SWEEP.start:
        yield _sweep(sheet.roof)


def tips_of(*tables: pd.DataFrame) -> dict[Point, str]:
    return {point: tip for rows in tables for point, tip in zip(rows["point"], rows["tip"], strict=True)}


def _own_sweeps(roof: Roof, series: own_points.Named, palette: Palette) -> Iterator[Chart]:
    found = {
        (own_points.qualified(name, kernel), name, kernel): same
        for name, points in series.items()
        for kernel, same in own_points.sweeps(points).items()
        if own_points.is_sweep(same)
    }
    longest = set(heapq.nlargest(MOST_SWEEPS, found, key=lambda key: sum(point.seconds for point in found[key])))
    if shown := [key for key in found if key in longest]:
        caption = "Your kernels" if len(shown) == len(found) else f"The {len(shown)} longest of {len(found):,} kernels"
        caption += ", under the best bandwidth of each level. Error bars span the middle half of the samples."
        panel = own_points.sweep_panel({key[0]: found[key] for key in shown}, [roof])
        palette = own_points.sweep_palette(shown, {name: palette.get(name, {}) for name in series})
        yield Chart("sweep", "Bandwidth against size", caption, [panel], palette=palette)


def _sweep(roof: Roof) -> Chart:
    panels, counts = [], {ceiling.threads for ceiling in roof.sweep}
    for threads in sorted(counts & {1, max(counts, key=lambda n: n or 0)} if None not in counts else counts, key=str):
        series = []
        for name in dict.fromkeys(ceiling.name for ceiling in roof.sweep):
            found = sorted((c.working_set or 0, c.rate) for c in roof.sweep if (c.name, c.threads) == (name, threads))
            tips = [f"{name}, {quantity(size, 'B')}" for size, _ in found]
            if found:
                series.append(Series(name, [s / 2**20 for s, _ in found], [r / GIGA for _, r in found], tips=tips))
        capacity = (roof.capacity_one_thread if threads == 1 else None) or roof.capacity
        marks = {"End of a cache level": [size / 2**20 for level, size in capacity.items() if level != MEMORY]}
        title = plural(threads, "thread") if threads and roof.device == "cpu" else ""
        log = "xy" if len(roof.bandwidth) > 2 else "x"
        panels.append(Lines(series, "Working set (MiB)", "Bandwidth (GB/s)", title, log, marks=marks, height=2.6))
    caption = "The roof of a level is the highest point within it."
    heading = "Bandwidth against working set"
    return Chart("working-set", heading, caption, panels, columns=2, palette=roof_lines.PALETTE, all_threads=False)
