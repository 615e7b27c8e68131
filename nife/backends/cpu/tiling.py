"""Cutting boxes into tiles for CPU threads."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from nife.backends.base import Task
from nife.backends.volume import Layout
from nife.box import Box, common
from roofline.integers import ceil_div

MOST_VECTORS = 128  # of a tile's row, so that its row buffer stays in L2
BREAK = 4  # the cost of starting a new run of memory, in the time of one vector
LEAST_PLANES = 128  # of a tile that is cut further along x, so that a thread that finishes early can take a piece


def _counts(x: int, y: int, z: int, threads: int, area: int, steps: int) -> tuple[int, int, int]:
    """How many pieces to cut `x` planes, `y` rows and `z` vectors into, for the least work on the busiest thread."""

    def cost(counts: tuple[int, int, int]) -> float:
        planes, rows, vectors = (ceil_div(size, count) for size, count in zip((x, y, z), counts, strict=True))
        # Each tile also fills its carries, and recomputes the overlap with its neighbours that its later steps need.
        work = (planes + steps) * (rows + 2 + steps) * (vectors + 0.3 + (steps + BREAK) * (counts[2] > 1))
        return ceil_div(math.prod(counts), threads) * work

    options = []
    fewest = ceil_div(z, MOST_VECTORS)
    for along_z in range(fewest, min(z, fewest + max(threads, 4 * z // math.isqrt(area))) + 1):
        least = ceil_div(y, max(area // ceil_div(z, along_z), 1))
        for along_y in range(least, min(y, least + threads) + 1):
            across = along_y * along_z
            for along_x in {1, max(threads // across, 1), threads // math.gcd(threads, across)}:
                options.append((min(along_x, x), along_y, along_z))
    return min(options, key=cost)


def _cuts(span: range, parts: int, unit: int, loads: Iterable[tuple[range, float]]) -> list[range]:
    """`span` in at most `parts` pieces that end on multiples of `unit`, with equal shares of the `loads` on it."""
    density = np.zeros(span.stop + 1)
    for where, load in loads:
        density[where.start + 1 : where.stop + 1] += load / len(where)
    ends = np.r_[span.start, np.arange(span.start // unit * unit + unit, span.stop, unit), span.stop]
    before = density.cumsum()[ends]
    shares = np.linspace(0, before[-1], parts + 1)
    above = before.searchsorted(shares).clip(1)
    nearest = above - (shares - before[above - 1] <= before[above] - shares)
    return list(itertools.starmap(range, itertools.pairwise(np.unique(ends[nearest]).tolist())))


def tiles(boxes: list[Box], tasks: Sequence[Task], layout: Layout, threads: int, area: int, steps: int) -> list[Box]:
    """Tiles that cover `boxes`, of equal work and about `area` rows times vectors at most.

    Tiles that are neighbours in the list are neighbours in memory.
    """

    def load(box: Box, flops: int) -> float:
        x, y, z = box
        return flops * (len(x) + 1) * (len(y) + 2) * (len(layout.block_range(z)) + (z.start > 0) + 0.3)

    weights = [(own, stencil.flops) for stencil, own in tasks]
    loads = [[(part, load(part, flops)) for own, flops in weights for part in common(own, [box])] for box in boxes]
    totals = [sum(work for _, work in parts) for parts in loads]
    found: list[Box] = []
    for box, parts, total in zip(boxes, loads, totals, strict=True):
        x, y, z = box
        share = math.ceil(threads * total / sum(totals))
        counts = [*_counts(len(x), len(y), len(layout.block_range(z)), share, area, steps)]
        if threads > 1:
            counts[0] *= max(len(x) // counts[0] // (LEAST_PLANES * steps), 1)
        along_x, along_y, along_z = (
            _cuts(box[axis], counts[axis], unit, ((part[axis], work) for part, work in parts))
            for axis, unit in enumerate((1, 1, layout.lanes))
        )
        found += itertools.product(along_x, along_y, along_z)
    return found
