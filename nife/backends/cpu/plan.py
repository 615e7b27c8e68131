"""The loop that runs CPU kernels over tiles.

A tile has a piece in each zone that it touches. Its pieces advance along x together, a plane at a time, so that the
thin ones find in cache what their neighbours have read.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.base import Task
from nife.backends.cpu.ghost_rows import reach
from nife.backends.cpu.source import PIECE, Lowered
from nife.backends.volume import Layout
from nife.box import Box, common
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu
from roofline.hardware.kernel_cache import compiled
from roofline.integers import round_up

ARGUMENTS = 28  # the most arrays that a kernel takes after its scratch
WIDTH = len(PIECE) + 1  # a piece's row ends with the number of its kernel

SOURCE = render(
    __file__,
    "tiles.py.in",
    piece_words=WIDTH,
    piece_bytes=8 * WIDTH,
    kernel_column=WIDTH - 1,
    kernel_words=ARGUMENTS + 1,
    arguments=", ".join(f"k[{i + 1}]" for i in range(ARGUMENTS)),
)


class Plan:
    """The tables of that loop. `memory` counts the values that layers keep, and `scratch` those a thread needs."""

    def __init__(
        self, tiles: list[Box], tasks: Sequence[Task], codes: Sequence[Lowered], layout: Layout, steps: int
    ) -> None:
        self._codes, self.memory, self.scratch = codes, 0, 0
        lanes = layout.lanes
        spare = 5 + 2 * (steps // lanes) if steps > 1 else 1  # vectors beside a row
        lead = max(code.warm[0] for code in codes) + steps - 1
        table, pieces, listed = [], list[list[int]](), 0
        for tile in tiles:
            # The interior goes first. A long row buffer serves every piece, and plane buffers follow it.
            found = [(k, box) for k, task in enumerate(tasks) for box in common(task.boxes, [tile])][::-1]
            vectors = max(codes[k].line_slots * (len(layout.block_range(box[2])) + spare) for k, box in found)
            table.append((tile[0].start - lead, tile[0].stop + steps - 1, len(pieces), len(pieces) + len(found)))
            planes, rows = reach(tile, steps)
            origin, listed = listed - planes.start * len(rows) - rows.start, listed + len(planes) * len(rows)
            for k, (x, y, z) in found:
                blocks = len(layout.block_range(z))
                area = (len(y) + 2 * steps + 4) * (blocks + spare)
                ends = [end for span in (x, y, z) for end in (span.start, span.stop)]
                pieces.append([*ends, blocks + spare, area, vectors * lanes, self.memory, origin, len(rows), k])
                vectors += steps * area * codes[k].step_slots
                swept = np.add((len(x), len(y), blocks), codes[k].warm)
                self.memory += int(swept.prod()) * tasks[k].stencil.memories * lanes
            self.scratch = max(self.scratch, round_up(vectors * lanes, 1024))
        self._tiles, self._pieces = np.array(table, np.int64), np.array(pieces, np.int64)

    def bind(
        self,
        arguments: list[tuple[NDArray[Any], ...]],
        scratch: NDArray[Any],
        clock: NDArray[Any],
        ticks: int,
        threads: int,
    ) -> Callable[[], None]:
        """A launch that gives each kernel its arrays, and adds `ticks` to `clock`."""
        kernels, queue = np.zeros((len(self._codes), ARGUMENTS + 1), np.int64), np.zeros(16 * threads, np.int64)
        for row, code, arrays in zip(kernels, self._codes, arguments, strict=True):
            parameters = None, *(array.dtype for array in (self._pieces, scratch, *arrays))
            words = compiled(code.source, "sweep", parameters).address, *(array.ctypes.data for array in arrays)
            row[: len(words)] = words
        tables = len(self._tiles), self._tiles, self._pieces, self._pieces.ctypes.data, kernels, queue
        buffers = scratch.ctypes.data, scratch.nbytes // threads
        reached = scratch, *(array for arrays in arguments for array in arrays)
        launch = cpu().bind(
            SOURCE, "run", *tables, *buffers, clock, ticks, threads=threads, independent=True, by_address=reached
        )

        def call() -> None:
            queue.fill(0)
            launch()

        return call
