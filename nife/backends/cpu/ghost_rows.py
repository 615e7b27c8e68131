"""Where each row of the state is during a CPU pass that works in place.

A tile updates its own rows where they are. The rows around it are changed by their owners meanwhile, so it works on
copies of them, its ghost rows, which are taken before the pass. Loops also read one row further, and past the mesh's
faces. No stored result depends on those values, so they are read where they are, old or new.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.cpu.copying import copier
from nife.backends.volume import Layout, Volume
from nife.box import Box, extents, grown, nodes, overlap, slices, whole_box, within
from nife.physics.stencils import STATE
from roofline.hardware.cpu import cpu


def share(tiles: list[Box], layout: Layout, steps: int) -> float:
    """The size of the copies, over that of the mesh."""
    mesh = whole_box(layout.shape)
    return nodes(overlap(grown(tile, steps, steps), mesh) for tile in tiles) / nodes([mesh]) - 1


def reach(tile: Box, steps: int) -> Box:
    """Planes and rows that hold all that a tile's loops read."""
    return grown(tile, steps + 1, steps)[:2]


class GhostRows:
    """For `tiles` that span the mesh along z."""

    def __init__(self, tiles: list[Box], layout: Layout, steps: int, dtype: np.dtype) -> None:
        self._layout, (nx, ny, _) = layout, layout.shape
        found, marks = [], []
        for tile in tiles:
            frame = reach(tile, steps)
            copied = np.zeros(extents(frame), bool)
            copied[slices(within(overlap(grown(tile, steps, steps)[:2], (range(nx), range(ny))), frame))] = True
            copied[slices(within(tile[:2], frame))] = False
            rows = np.add.outer(ny * np.array(frame[0]), frame[1]).ravel()
            found.append(rows.clip(-1, nx * ny))  # planes off the mesh are a row of the margin
            marks.append(copied.ravel())
        vector = STATE * layout.lanes
        self._starts = (layout.margin + np.concatenate(found) * layout.blocks) * vector
        self._copied, self._length = np.flatnonzero(np.concatenate(marks)), layout.blocks * vector
        self.copies = cpu().zeros(len(self._copied) * self._length + vector, dtype)  # a loop reads a vector ahead

    def bind(self, state: Volume, threads: int) -> tuple[NDArray[Any], Callable[[], None]]:
        """Where each tile finds the rows in its reach, counted from `state`, and a launch that takes the copies."""
        array, row_table = state.array(0), self._starts.copy()
        distance = (self.copies.ctypes.data - array.ctypes.data) // array.itemsize
        placed = np.arange(len(self._copied)) * self._length
        row_table[self._copied] = distance + placed
        pieces = (array, self._starts[self._copied]), (self.copies, placed)
        return row_table, copier(*pieces, STATE * self._layout.blocks, self._layout.lanes, threads)
