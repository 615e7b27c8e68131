"""The loop that runs a CPU kernel over tiles, each a plane or a band of a plane at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.cpu.ghost_rows import reach
from nife.backends.cpu.source import TILE, Lowered
from nife.backends.cpu.tiling import Cut, evened
from nife.backends.volume import Layout
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu
from roofline.hardware.kernel_cache import compiled
from roofline.integers import ceil_div, round_up

ARGUMENTS = 28  # the most arrays that a kernel takes after its scratch
BAND_PLANES = 48  # that a band crosses before the next starts
SOURCE = render(
    __file__,
    "tiles.py.in",
    words=len(TILE),
    **{name: TILE.index(name) for name in ("band_planes", "bands", "strips", "blocks")},
    arguments=", ".join(f"k[{i + 1}]" for i in range(ARGUMENTS)),
)


class Plan:
    """The tables of that loop.

    `scratch` counts the values that a thread needs: row buffers, the carries between chunks, then plane buffers.
    """

    def __init__(self, cut: Cut, code: Lowered, layout: Layout, steps: int) -> None:
        self._code, self._steps, self.scratch = code, steps, 0
        lanes = layout.lanes
        spare = 5 + 2 * (steps // lanes) if steps > 1 else 1  # vectors beside a row
        table, listed = [], 0
        for tile in cut.tiles:
            planes, rows = reach(tile, steps)
            origin, listed = listed - planes.start * len(rows) - rows.start, listed + len(planes) * len(rows)
            width = len(layout.block_range(tile[2])) + spare
            line, area = code.line_slots * width, (len(tile[1]) + 2 * steps + 4) * width
            band_planes, bands, edge = len(planes) + code.warm[0], 1, 0
            if cut.band_rows:
                band_planes = evened(band_planes, BAND_PLANES)
                bands = ceil_div(len(tile[1]) + 2 * (steps - 1) + code.warm[1], cut.band_rows)
                line = code.line_slots * (ceil_div(layout.blocks, cut.strips) + 1) * steps * band_planes
                edge = code.edge_slots * len(rows) * steps * (band_planes if cut.strips > 1 else 1)
            ends = [end for span in tile for end in (span.start, span.stop)]
            walk = band_planes, bands, cut.strips, layout.blocks
            table.append([*ends, width, area, line * lanes, (line + edge) * lanes, origin, len(rows), *walk])
            self.scratch = max(self.scratch, round_up((line + edge + steps * area * code.step_slots) * lanes, 1024))
        self._tiles = np.array(table, np.int64)

    def bind(
        self, arrays: Sequence[NDArray[Any]], scratch: NDArray[Any], clock: NDArray[Any], ticks: int, threads: int
    ) -> Callable[[], None]:
        """A launch that gives the kernel its `arrays`, and adds `ticks` to `clock`."""
        parameters = *[None] * 9, *(array.dtype for array in (self._tiles, scratch, *arrays))
        words = compiled(self._code.source, "sweep", parameters).address, *(array.ctypes.data for array in arrays)
        kernel, queue = np.pad(words, (0, ARGUMENTS + 1 - len(words))), np.zeros(16 * threads, np.int64)
        tables = len(self._tiles), self._tiles, self._tiles.ctypes.data, kernel, queue
        buffers = scratch.ctypes.data, scratch.nbytes // threads
        args = *tables, *buffers, *self._code.warm, self._steps - 1, clock, ticks
        launch = cpu().bind(SOURCE, "run", *args, threads=threads, independent=True, by_address=(scratch, *arrays))

        def call() -> None:
            queue.fill(0)
            launch()

        return call
