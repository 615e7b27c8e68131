"""What a GPU does during a call: how long it works, on which streams, and in which grids."""

import itertools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from roofline.hardware import cupti
from roofline.hardware.cupti import Activity
from roofline.hardware.gpu import Gpu
from roofline.profile import WARP, Grid

MARK = 4099  # bytes of the fill that separates samples; no call is likely to make one of this size
MOST_SAMPLES = 30
LEAST = 0.01  # seconds between the first and last marks, by which the two clocks are compared


@dataclass(frozen=True)
class Trace:
    """Of one call; times are in seconds."""

    busy: float  # for which a kernel, fill or copy within the GPU ran
    transfers: float  # for which a copy to or from the host ran
    spans: tuple[float, ...]  # from the first start to the last end, in each sample
    grids: tuple[Grid, ...]  # longest first
    other_streams: bool  # whether some work was not on CuPy's current stream


def trace(
    call: Callable[[], object], device: Gpu, budget: float, repeats: int = 1, mark: Any = None, gap: float = 0
) -> Trace:
    """Trace samples of `repeats` calls for about `budget` seconds. The array `mark` is zeroed before each sample.

    Each piece of work is taken to keep the GPU busy for `gap` seconds after its end.
    """
    mark = device.xp.empty(MARK, "uint8") if mark is None else mark
    marked: list[tuple[float, float]] = []  # our clock before and after each mark

    def separate() -> None:
        device.synchronize()
        before = time.perf_counter()
        mark.data.memset_async(0, mark.nbytes)
        device.synchronize()
        marked.append((before, time.perf_counter()))

    with cupti.tracing() as activities:
        call()  # tracing slows a kernel's first launch
        separate()
        while len(marked) < 2 or (len(marked) <= MOST_SAMPLES and marked[-1][0] < marked[0][0] + budget):
            for _ in range(repeats):
                call()
            separate()
        time.sleep(max(0, marked[0][0] + LEAST - time.perf_counter()))
        separate()
    marks = [i for i, one in enumerate(activities) if (one.kind, one.bytes) == ("fill", mark.nbytes)]
    if len(marks) != len(marked):
        raise cupti.Unavailable("its trace is incomplete")
    first, last = activities[marks[0]], activities[marks[-1]]
    # PyTorch's profiler leaves CUPTI counting processor cycles, so its clock is held against ours.
    apparent = (marked[-1][1] - marked[0][0]) / (last.end - first.start)
    tick = apparent if apparent < 0.9e-9 else 1e-9
    samples = [activities[start + 1 : end] for start, end in itertools.pairwise(marks[:-1])]
    return summarise(samples, tick / repeats, repeats, first.stream, device, gap / tick)


def summarise(samples: list[list[Activity]], scale: float, repeats: int, stream: int, device: Gpu, gap: float) -> Trace:
    """`scale` turns the ticks of a sample into the seconds of a call, and `gap` is in ticks."""
    shapes: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for one in (one for sample in samples for one in sample if one.kind == "kernel"):
        shapes[one.blocks, one.threads, one.registers, one.bytes, one.name].append(one.end - one.start)
    grids = []
    for (blocks, threads, registers, shared, _), lengths in shapes.items():
        seconds, launches = sum(lengths) * scale / len(samples), max(1, round(len(lengths) / len(samples) / repeats))
        resident = device.resident_blocks(threads, registers, shared)
        occupancy = resident * math.ceil(threads / WARP) / device.resident_warps
        grids.append(Grid(seconds, launches, blocks, threads, registers, resident, occupancy, shared))

    def covered(transfers: bool) -> float:
        chosen = ((one for one in sample if (one.kind == "transfer") == transfers) for sample in samples)
        return scale * statistics.median(_union(sample, gap) for sample in chosen)

    return Trace(
        covered(transfers=False),
        covered(transfers=True),
        tuple(scale * (max(one.end for one in sample) - sample[0].start) for sample in samples if sample),
        tuple(sorted(grids, key=lambda grid: -grid.seconds)),
        any(one.stream != stream for sample in samples for one in sample),
    )


def _union(activities: Iterable[Activity], gap: float) -> float:
    """The time that they cover, where they overlap once. They come in order of their start."""
    total = reached = 0
    for one in activities:
        end = one.end + round(gap)  # times are too large for a float to hold their last digits
        total, reached = total + max(0, end - max(one.start, reached)), max(reached, end)
    return total
