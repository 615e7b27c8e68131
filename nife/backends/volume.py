"""How fields lie in memory.

A mesh needs no ghost nodes along y and z. The last cell index along each axis lies outside the mesh and has no
stiffness, and it is also what index -1 wraps around to, so a kernel may read past an edge: what it finds there is
multiplied by zero.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, extents
from roofline.hardware.device import Device
from roofline.integers import ceil_div

_allocations = itertools.count()


@dataclass(frozen=True)
class Layout:
    """Nodes come in vectors of `lanes` along z. `strides` count vectors: per x, per y and per vector along z."""

    shape: Sequence[int]
    lanes: int
    strides: tuple[int, int, int]
    margin: int  # vectors of zeros before and after the mesh

    @property
    def blocks(self) -> int:
        """Vectors along z."""
        return ceil_div(self.shape[2], self.lanes)

    @property
    def vectors(self) -> int:
        return self.shape[0] * self.strides[0] + 2 * self.margin

    def block_range(self, span: range) -> range:
        return range(span.start // self.lanes, ceil_div(span.stop, self.lanes))


class Volume:
    """`count` fields: each in an array of its own, or `interleaved` a vector at a time in one. Not yet cleared."""

    def __init__(self, layout: Layout, count: int, interleaved: bool, device: Device, dtype: np.dtype) -> None:
        self.layout, self.device = layout, device
        self.width = count if interleaved else 1
        size = layout.vectors * layout.lanes * self.width
        # Arrays start at different places in a page, so that their streams do not fight over cache sets.
        starts = (next(_allocations) * 768 % 4096 // dtype.itemsize for _ in range(count // self.width))
        self.arrays = [device.empty(size, dtype, start) for start in starts]

    def array(self, slot: int) -> Any:
        return self.arrays[slot // self.width]

    def field(self, slot: int) -> Any:
        """The array of a field, shifted so that its nodes lie at the offsets of the first field's."""
        return self.array(slot)[slot % self.width * self.layout.lanes :]

    def offsets(self, slot: Any, node: Any) -> Any:
        """Where (3, ...) nodes lie in the array of their field."""
        lanes, (sx, sy, sz) = self.layout.lanes, self.layout.strides
        vector = self.layout.margin + node[0] * sx + node[1] * sy + node[2] // lanes * sz
        return (vector * self.width + slot % self.width) * lanes + node[2] % lanes

    def view(self, slot: int, box: Box) -> Any:
        """The vectors that cover `box`, as (x, y, vector, lane). The box may reach one node outside the mesh."""
        layout, array = self.layout, self.array(slot)
        blocks = layout.block_range(box[2])
        start = self.offsets(slot, (box[0].start, box[1].start, blocks.start * layout.lanes))
        shape = (*extents(box[:2]), len(blocks), layout.lanes)
        strides = (*(stride * self.width * layout.lanes * array.itemsize for stride in layout.strides), array.itemsize)
        return self.device.xp.lib.stride_tricks.as_strided(array[start:], shape, strides)

    def clear(self, planes: range) -> None:
        """Zero these x planes, and the margin that they touch."""
        layout = self.layout
        first, last = (layout.margin + x * layout.strides[0] for x in (planes.start, planes.stop))
        first, last = first if planes.start else 0, last if planes.stop < layout.shape[0] else layout.vectors
        for array in self.arrays:
            array[first * self.width * layout.lanes : last * self.width * layout.lanes].fill(0)

    def read(self, slot: int, box: Box) -> NDArray[Any]:
        """The values on the host, in staging memory, which is not for keeping."""
        view = self.view(slot, box)
        if self.device.kind == "gpu":
            return self._nodes(self.device.fetch(view)(), box)
        staged = self.device.staging(view.shape, view.dtype)
        _items(staged)[...] = _items(view)
        return self._nodes(staged, box)

    def write(self, slot: int, box: Box, values: NDArray[Any]) -> NDArray[Any]:
        """Set whole rows along z. Returns them as rounded and padded, in staging memory."""
        view = self.view(slot, box)
        staged = self.device.staging(view.shape, view.dtype)
        if len(box[2]) % self.layout.lanes:
            staged[:, :, -1] = 0
        with np.errstate(over="ignore"):
            self._nodes(staged, box)[...] = values
        if self.device.kind == "gpu":  # waiting keeps staged copies from piling up
            view[...] = self.device.xp.asarray(staged, blocking=True)
        else:
            _items(view)[...] = _items(staged)
        return staged

    def _nodes(self, vectors: Any, box: Box) -> Any:
        skip = box[2].start % self.layout.lanes
        return vectors.reshape(*vectors.shape[:2], math.prod(vectors.shape[2:]))[..., skip : skip + len(box[2])]


def _items(vectors: NDArray[Any]) -> NDArray[Any]:
    """NumPy moves a vector much faster as one item."""
    return vectors.view(f"V{vectors.itemsize * vectors.shape[-1]}" if vectors.shape[-1] > 1 else vectors.dtype)
