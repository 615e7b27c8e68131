"""Cutting boxes into tiles for CPU threads, and tiles into bands."""

import itertools
import math
from typing import NamedTuple

from nife.backends.cpu import ghost_rows
from nife.backends.tuning import CpuTuning
from nife.backends.volume import Layout
from nife.box import Box, split, whole_box
from nife.physics.stencils import STATE
from roofline.hardware.cpu import cpu
from roofline.integers import ceil_div

MOST_VECTORS = 128  # of a tile's row, so that its row buffer stays in L2
BREAK = 4  # the cost of starting a new run of memory, in the time of one vector
LEAST_PLANES = 128  # of a tile that is cut further along x, so that a thread that finishes early can take a piece
REUSED_WORDS = 19  # per node of a tile's plane, between two uses of a value
BAND_WORDS = 40  # per node of a band's plane: the state and medium of three planes in use and of one on its way
LEAST_BAND_ROWS = 4  # with fewer, the row buffers that bands hand on are more traffic than the fields
STRIP_ROWS = 6  # of a band whose rows are too long for that, and are cut into strips


class Cut(NamedTuple):
    """How a pass goes through its boxes."""

    tiles: list[Box]
    in_place: bool
    band_rows: int | None = None
    strips: int = 1  # of a row
    chunks: int = 1  # of a strip


def cut(boxes: list[Box], layout: Layout, threads: int, steps: int, tuning: CpuTuning) -> Cut:
    """Bands in place if the tuning and the mesh allow them, or else tiles that fit the cache."""
    vector = tuning.vector_bits // 8

    def in_place(found: list[Box], most_ghost_rows: float) -> bool:
        """If no other kernel or rank needs the old state, and the tiles' ghost rows are few and have room."""
        if steps == 1 or boxes != [whole_box(layout.shape)] or not span_rows(found, layout):
            return False
        room = cpu().free_memory() / 2 / (STATE * layout.vectors * vector)
        return ghost_rows.share(found, layout, steps) <= min(most_ghost_rows, room)

    area = tuning.band_bytes // (BAND_WORDS * vector)
    if (widest := layout.blocks if area >= LEAST_BAND_ROWS * layout.blocks else area // STRIP_ROWS) > 0:
        shares, strip = tiles(boxes, layout, threads, None, steps), evened(layout.blocks, widest)
        if in_place(shares, 2 * tuning.most_ghost_rows):
            return Cut(
                shares, True, area // strip, ceil_div(layout.blocks, strip), ceil_div(strip, tuning.chunk_vectors)
            )
    found = tiles(boxes, layout, threads, max(tuning.tile_bytes // (REUSED_WORDS * steps * vector), 1), steps)
    return Cut(found, in_place(found, tuning.most_ghost_rows))


def evened(size: int, most: int) -> int:
    """The length of the fewest equal pieces of `size` that are no longer than `most`."""
    return ceil_div(size, ceil_div(size, most))


def span_rows(tiles: list[Box], layout: Layout) -> bool:
    """Whether `tiles` span the mesh along z."""
    return all(len(layout.block_range(z)) == layout.blocks for _, _, z in tiles)


def _counts(x: int, y: int, z: int, threads: int, area: int | None, steps: int) -> tuple[int, int, int]:
    """How many pieces to cut `x` planes, `y` rows and `z` vectors into, for the least work on the busiest thread."""

    def cost(counts: tuple[int, int, int]) -> float:
        planes, rows, vectors = (ceil_div(size, count) for size, count in zip((x, y, z), counts, strict=True))
        # Each tile also fills its carries, and recomputes the overlap with its neighbours that its later steps need.
        work = (planes + steps) * (rows + 2 + steps) * (vectors + 0.3 + (steps + BREAK) * (counts[2] > 1))
        return ceil_div(math.prod(counts), threads) * work

    options = []
    fewest = ceil_div(z, MOST_VECTORS)
    for along_z in range(fewest, min(z, fewest + max(threads, 4 * z // math.isqrt(area))) + 1) if area else [1]:
        least = ceil_div(y, max(area // ceil_div(z, along_z), 1)) if area else 1
        for along_y in range(least, min(y, least + threads) + 1):
            across = along_y * along_z
            for along_x in {1, max(threads // across, 1), threads // math.gcd(threads, across)}:
                options.append((min(along_x, x), along_y, along_z))
    return min(options, key=cost)


def tiles(boxes: list[Box], layout: Layout, threads: int, area: int | None, steps: int) -> list[Box]:
    """Tiles that cover `boxes`, of about `area` rows times vectors at most, or with None of whole rows.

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
