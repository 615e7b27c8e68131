"""Cutting boxes into the patches of thread blocks."""

import heapq
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.backends.cuda.source import Lowered
from nife.backends.tuning import Shape
from nife.backends.volume import Layout
from nife.box import Box
from roofline.integers import ceil_div, round_up

SECTOR = 32  # bytes, which are a vector of the layout
COPY = 16  # bytes that a staged copy moves
START = 1.3  # the time to start a block, in that of a plane
IN_LAYER = 1.2  # the time of a plane in a layer across x or y, in that of another

Patch = tuple[int, ...]  # the fields of the kernel's `Patch` from `y0` to `column`


class Chunk(NamedTuple):
    """The blocks that march over the same planes."""

    time: float  # of each
    x: range
    patches: list[Patch]


def _plane(box: Box, layout: Layout, shape: Shape, code: Lowered, interior: range) -> dict[bool, list[Patch]]:
    """The patches of a box, by whether their rows all lie in the `interior` along y."""
    (_, y, z), (low, high) = box, code.halo_z
    groups = layout.blocks * layout.lanes // shape.lanes
    unit = layout.lanes * COPY // SECTOR // shape.lanes if shape.staged else 1  # threads that share a copy
    first, last = z.start // shape.lanes, groups if len(z) == layout.shape[2] else ceil_div(z.stop, shape.lanes)
    origin, end = (0, groups) if last - first == groups else ((first - low) // unit * unit, round_up(last + high, unit))
    rows, width = shape.height * shape.rows - sum(code.halo_y), end - origin  # of a band
    bands = ceil_div(len(y), rows)
    start, stop = (first - origin - low) // unit * unit, (bands - 1) * width + last - origin - low
    found: dict[bool, list[Patch]] = {True: [], False: []}
    for column in range(start, stop, shape.width - low - high):
        own = y[max(column // width, 0) * rows : ceil_div(column + shape.width, width) * rows]
        found[own[0] in interior and own[-1] in interior].append((y.start, y.stop, first, last, origin, width, column))
    return found


def finish(chunks: Sequence[Chunk], slots: int) -> float:
    """When the last block ends, if each starts as soon as one of the `slots` is free."""
    free = [(0.0, slots)]
    for chunk in chunks:
        count = len(chunk.patches)
        while count:
            start, ready = heapq.heappop(free)
            taken = min(ready, count)
            heapq.heappush(free, (start + chunk.time, taken))
            if ready > taken:
                heapq.heappush(free, (start, ready - taken))
            count -= taken
    return max(free)[0]


def patches(boxes: list[Box], layout: Layout, shape: Shape, code: Lowered, slots: int, interior: Box) -> NDArray[Any]:
    """A row for each block. Boxes are cut along x into the chunks that finish soonest, `slots` blocks at a time.

    The quick ones come last, to fill the gaps. Cuts at the ends of the `interior` keep the layers in few blocks.
    """
    inner = interior[0]
    low = inner.start + code.warm if inner.start else 0
    high = inner.stop - code.warm - 1 if inner.stop < layout.shape[0] else inner.stop
    spans = []  # each with the time of a plane
    for box in boxes:
        x, plane = box[0], _plane(box, layout, shape, code, interior[1])
        spans.append((IN_LAYER, x, plane[False]))
        for start, stop in itertools.pairwise(sorted({x.start, x.stop, *(cut for cut in (low, high) if cut in x)})):
            spans.append((1 if low <= start < high else IN_LAYER, range(start, stop), plane[True]))

    def plan(planes: int) -> list[Chunk]:
        cut = [(weight, x[k : k + planes], own) for weight, x, own in spans if own for k in range(0, len(x), planes)]
        chunks = [Chunk((len(x) + code.warm) * weight + START, x, own) for weight, x, own in cut]
        return sorted(chunks, key=lambda chunk: -chunk.time)

    share = sum(len(x) * len(own) for _, x, own in spans) // slots  # planes; far shorter chunks never win
    plans = map(plan, range(min(shape.planes * 3 // 4, share // 2) + 1, shape.planes + 1))
    best = min(plans, key=lambda chunks: finish(chunks, slots))
    table = np.array([(x.start, x.stop, *patch, 0, 0) for _, x, own in best for patch in own], np.int32)
    table[:, -2] = np.unique(table[:, 0], return_inverse=True)[1]
    return table
