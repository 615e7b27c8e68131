"""Cutting boxes into tiles for CPU threads."""

import itertools
import math

from nife.backends.volume import Layout
from nife.box import Box, split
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


def tiles(boxes: list[Box], layout: Layout, threads: int, area: int, steps: int) -> list[Box]:
    """Tiles that cover `boxes`, of about `area` rows times vectors at most.

    Tiles that are neighbours in the list are neighbours in memory.
    """
    loads = [(len(x) + 1) * (len(y) + 2) * (len(layout.block_range(z)) + (z.start > 0) + 0.3) for x, y, z in boxes]
    found: list[Box] = []
    for (x, y, z), load in zip(boxes, loads, strict=True):
        blocks, lanes = layout.block_range(z), layout.lanes
        counts = [*_counts(len(x), len(y), len(blocks), math.ceil(threads * load / sum(loads)), area, steps)]
        if threads > 1:
            counts[0] *= max(len(x) // counts[0] // (LEAST_PLANES * steps), 1)
        along_z = [range(max(s.start * lanes, z.start), min(s.stop * lanes, z.stop)) for s in split(blocks, counts[2])]
        found += itertools.product(split(x, counts[0]), split(y, counts[1]), along_z)
    return found
