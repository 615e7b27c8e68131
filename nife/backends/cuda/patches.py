"""Cutting boxes into the patches of thread blocks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.cuda.source import Lowered
from nife.backends.tuning import Shape
from nife.backends.volume import Layout
from nife.box import Box, split
from roofline.integers import ceil_div, round_up

SECTOR = 32  # bytes, which are a vector of the layout
COPY = 16  # bytes that a staged copy moves


def _plane(box: Box, layout: Layout, shape: Shape, code: Lowered) -> list[tuple[int, ...]]:
    """The fields of each `Patch` from `y0` to `column`."""
    (_, y, z), (low, high) = box, code.halo_z
    groups = layout.blocks * layout.lanes // shape.lanes
    unit = layout.lanes * COPY // SECTOR // shape.lanes if shape.staged else 1  # threads that share a copy
    first, last = z.start // shape.lanes, groups if len(z) == layout.shape[2] else ceil_div(z.stop, shape.lanes)
    origin, end = (0, groups) if last - first == groups else ((first - low) // unit * unit, round_up(last + high, unit))
    bands = ceil_div(len(y), shape.height * shape.rows - sum(code.halo_y))
    start, stop = (first - origin - low) // unit * unit, (bands - 1) * (end - origin) + last - origin - low
    columns = range(start, stop, shape.width - low - high)
    return [(y.start, y.stop, first, last, origin, end - origin, column) for column in columns]


def patches(boxes: list[Box], layout: Layout, shape: Shape, code: Lowered, slots: int) -> NDArray[Any]:
    """A row for each block. Boxes are cut along x into the chunks that finish soonest, `slots` blocks at a time."""
    flat = [(box[0], _plane(box, layout, shape, code)) for box in boxes]

    def cost(planes: int) -> float:
        blocks = sum(ceil_div(len(x), planes) * len(plane) for x, plane in flat)
        return math.ceil(blocks / slots) * (planes + code.warm + 1)

    planes = min(range(1, shape.planes + 1), key=cost)
    chunks = [(chunk, plane) for x, plane in flat for chunk in split(x, ceil_div(len(x), planes))]
    table = np.array([(x.start, x.stop, *patch, 0, 0) for x, plane in chunks for patch in plane], np.int32)
    table[:, -2] = np.unique(table[:, 0], return_inverse=True)[1]
    return table
