"""Cutting boxes into tiles for CPU threads."""

import itertools
import math

from nife.backends.volume import Layout
from nife.box import Box, nodes, split

MOST_ROWS = 512  # of a tile, so that its column buffer stays in L2
LEAST_PLANES = 128  # of a tile that is cut further along x, so that a thread that finishes early can take a piece


def _counts(x: int, y: int, z: int, threads: int, area: int, steps: int) -> tuple[int, int, int]:
    """How many pieces to cut `x` planes, `y` rows and `z` vectors into, for the least work on the busiest thread."""

    def cost(counts: tuple[int, int, int]) -> float:
        planes, rows, vectors = (-(-size // count) for size, count in zip((x, y, z), counts, strict=True))
        # Each tile also fills its carries, and recomputes the rim that its later steps need.
        work = (planes + steps) * (rows + 2 + steps) * (vectors + (0.3 if counts[2] == 1 else steps + 0.3))
        return math.ceil(math.prod(counts) / threads) * work

    options = []
    fewest = -(-y // MOST_ROWS)
    for along_y in range(fewest, min(y, fewest + max(threads, y * z // area + 1)) + 1):
        least = -(-z // max(area // -(-y // along_y), 1))
        for along_z in range(least, min(z, least + threads) + 1):
            across = along_y * along_z
            for along_x in {1, max(threads // across, 1), threads // math.gcd(threads, across)}:
                options.append((min(along_x, x), along_y, along_z))
    return min(options, key=cost)


def tiles(boxes: list[Box], layout: Layout, threads: int, area: int, steps: int) -> list[Box]:
    """Tiles that cover `boxes`, of at most `area` rows times vectors. Neighbours in the list are so in memory."""
    found: list[Box] = []
    for box in boxes:
        x, y, z = box
        vectors, lanes = layout.block_range(z), layout.lanes
        share = math.ceil(threads * nodes([box]) / nodes(boxes))
        along_x, along_y, along_z = _counts(len(x), len(y), len(vectors), share, area, steps)
        if threads > 1:
            along_x *= max(len(x) // along_x // (LEAST_PLANES * steps), 1)
        spans = [range(max(v.start * lanes, z.start), min(v.stop * lanes, z.stop)) for v in split(vectors, along_z)]
        found += [(a, b, c) for a, c, b in itertools.product(split(x, along_x), spans, split(y, along_y))]
    return found
