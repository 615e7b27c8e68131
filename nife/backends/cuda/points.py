"""The points as a CUDA kernel's `Cursor` reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.base import Points

NEVER = np.iinfo(np.int32).max
SLACK = 32  # bytes past a `Point` that a cursor reads to warm the cache


class PointTable:
    """A `Point` for each column of `lanes` nodes, plane and pulse, in that order, and then one for records."""

    def __init__(self, points: Points, shape: Sequence[int], lanes: int, groups: int, xp: Any) -> None:
        x, y, z = points.node
        self._sizes = sizes = shape[1] * groups, shape[0], points.pulses.shape[1] + 1
        turn = np.where(points.record < 0, points.pulse, sizes[2] - 1)
        keys, at = np.unique(np.ravel_multi_index((y * groups + z // lanes, x, turn), sizes), return_inverse=True)
        column, plane, _ = np.unravel_index(keys, sizes)

        numbers = [(name, "i4") for name in ("x", "next_x", "pulse")]
        fields = [("injection", points.injection.dtype, (3, lanes)), *numbers, ("record", "i4", (lanes,))]
        table = np.zeros(len(keys), [*fields, ("padding", "u1", (-np.dtype(fields).itemsize % 16,))])
        table["x"], table["next_x"] = plane, np.where(np.diff(column, append=-1), NEVER, np.roll(plane, -1))
        table["record"] = -1
        table["injection"][at, :, z % lanes] = points.injection
        table["pulse"][at], table["record"][at, z % lanes] = points.pulse, points.record
        self._keys, self._column, self.points = keys, column, xp.asarray(np.pad(table.view(np.uint8), (0, SLACK)))

    def starts(self, planes: NDArray[Any]) -> NDArray[Any]:
        """For each of `planes` and each column, its first `Point` from there on, or -1."""
        used, (columns, nx, turns) = np.unique(self._column), self._sizes
        first = np.searchsorted(self._keys, (used * nx + planes[:, None]) * turns)
        starts = np.full((len(planes), columns), -1, np.int32)
        starts[:, used] = np.where(np.append(self._column, -1)[first] == used, first, -1)
        return starts
