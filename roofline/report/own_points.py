"""Users' points in named series: how they are joined from before to after, and their bandwidth against size."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from roofline.model import Point, Roof, quantity
from roofline.model.printing import duration, plural, printable
from roofline.report.panels import Lines, Series
from roofline.report.series import GIGA
from roofline.report.style import MANY, MARKERS, Style

Named = Mapping[str, Sequence[Point]]
LAST_NUMBER = re.compile(r"(?<![^\W_])\d[\w.,+^×]*(?: [kKMG]i?B)?(?!.*(?<![^\W_])\d)")
SWEEP = range(3, 500)  # the numbers of sizes that make one


def size(point: Point) -> float:
    return point.working_set or point.bytes


def arrows(series: Named) -> list[tuple[Point, Point]]:
    """From each point to that of the same name in the next series. Points that are alone in theirs need no such name.

    Where a name repeats, as in a sweep, the smallest goes to the smallest, and so on, if there are as many of each.
    """
    pairs: list[tuple[Point, Point]] = []
    for before, after in itertools.pairwise(series.values()):
        if len(before) == len(after) == 1:
            pairs.append((before[0], after[0]))
            continue
        later = _by_name(after)
        for name, old in _by_name(before).items():
            if len(new := later.get(name, [])) == len(old):
                pairs += zip(old, new, strict=True)
    return pairs


def _by_name(points: Iterable[Point]) -> dict[str, list[Point]]:
    found: dict[str, list[Point]] = {}
    for point in points:
        found.setdefault(point.name, []).append(point)
    return {name: sorted(same, key=size) for name, same in found.items()}


def labels(series: Iterable[Sequence[Point]], joined: Iterable[tuple[Point, Point]]) -> dict[Point, str]:
    """A name that repeats within a series is written once, and one that an arrow joins only at its head."""
    tails = {before for before, after in joined if before.name == after.name and before != after}
    return {same[-1]: name for points in series for name, same in _by_name(points).items() if same[-1] not in tails}


def sweeps(points: Sequence[Point]) -> dict[str, list[Point]]:
    """The points of each kernel by size. Its points have one name, or names that differ in their last number."""
    counts, found = Counter(point.name for point in points), dict[str, list[Point]]()
    for point in points:
        if point.bytes:
            found.setdefault(point.name if counts[point.name] > 1 else LAST_NUMBER.sub("N", point.name), []).append(
                point
            )
    return {name if len(same) > 1 else same[0].name: sorted(same, key=size) for name, same in found.items()}


def is_sweep(points: Sequence[Point]) -> bool:
    return len({*map(size, points)}) in SWEEP


def sweep_panel(curves: Named, roofs: Iterable[Roof] = ()) -> Lines:
    """Bandwidth against working set, under that of each level for as many threads as the points ran on."""
    threads = {point.threads for points in curves.values() for point in points}
    sizes, series = [size(point) for points in curves.values() for point in points], []
    for roof in roofs:
        drawn = roof.on(*threads) if len(threads) == 1 else roof
        name = ", ".join(filter(None, (roof.name, "" if drawn is roof else plural(drawn.threads or 1, "thread"))))
        series.append(_steps(qualified("Roof", name), drawn, min(sizes) / 1.5, max(sizes) * 1.5))
    series += [_curve(printable(name), points) for name, points in curves.items()]
    return Lines(series, "Working set (MiB)", "Bandwidth (GB/s)", log="xy", height=3.8)


def _steps(name: str, roof: Roof, least: float, most: float) -> Series:
    """The bandwidth of the level that holds each working set."""
    ends = [least, *sorted(end for end in roof.capacity.values() if least < end < most), most]
    rates = [roof.bandwidth[roof.level(end)] / GIGA for end in ends[1:]]
    return Series(name, np.repeat(ends, 2)[1:-1] / 2**20, np.repeat(rates, 2), guide=True, like="")


def _curve(name: str, points: Sequence[Point]) -> Series:
    times = np.array([np.quantile(p.samples, [0.75, 0.25]) if p.samples else [p.seconds] * 2 for p in points])
    low, high = np.array([point.bytes for point in points]) / times.T / GIGA
    tips = [f"{p.name}, {quantity(size(p), 'B')}\n{duration(p.seconds)} per call" for p in points[: MANY + 1]]
    return Series(name, [size(p) / 2**20 for p in points], [p.bandwidth / GIGA for p in points], (low, high), tips)


def sweep_palette(curves: Iterable[tuple[str, str, str]], series: Mapping[str, Style]) -> dict[str, Style]:
    """Each curve is a name, a series and a kernel. Of several series each keeps its colour, and kernels get markers."""
    if len(series) < 2:
        return {}
    curves = list(curves)
    markers = dict(zip(dict.fromkeys(kernel for *_, kernel in curves), itertools.cycle(MARKERS)))
    alone = len(markers) == 1
    return {
        printable(name): series[own] | ({} if alone else {"marker": markers[kernel]}) for name, own, kernel in curves
    }


def qualified(series: str, name: str) -> str:
    return f"{series}: {name}" if series and name else series or name
