"""The points as a CUDA kernel's `Cursor` reads them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.base import Points, pulse_and_record

NEVER = np.iinfo(np.int32).max
SLACK = 32  # bytes past a `Point` that a cursor reads to warm the cache
PIECE = 1 << 16  # points that the host works on at a time


class PointTable:
    """A `Point` for each column of `lanes` nodes, plane and pulse, in that order, and then one for records."""

    def __init__(self, points: Points, shape: Sequence[int], lanes: int, groups: int, xp: Any) -> None:
        self._sizes = sizes = shape[1] * groups, shape[0], points.pulses.shape[1] + 1
        numbers = [(name, "i4") for name in ("x", "next_x", "pulse")]
        fields = [("injection", points.injection.dtype, (3, lanes)), *numbers, ("record", "i4", (lanes,))]
        fields.append(("padding", "u1", (-np.dtype(fields).itemsize % 16,)))
        pieces, packs, firsts, count = [], [np.empty(0, int)], [np.empty(0, int)], 0
        for own, x, y in _whole_columns(points, shape, lanes):
            code, z = np.divmod(points.places[own], 1 << shape[2].bit_length())
            turn = np.where(code >= 0, code, sizes[2] - 1)
            keys, at = np.unique(np.ravel_multi_index((y * groups + z // lanes, x, turn), sizes), return_inverse=True)
            column, plane, _ = np.unravel_index(keys, sizes)
            table = np.zeros(len(keys), fields)
            table["x"], table["next_x"] = plane, np.where(np.diff(column, append=-1), NEVER, np.roll(plane, -1))
            table["record"] = -1
            table["injection"][at, :, z % lanes] = points.injection[own]
            table["pulse"][at], table["record"][at, z % lanes] = pulse_and_record(code)
            pieces.append(xp.asarray(table.view(np.uint8)))
            first = np.flatnonzero(np.diff(keys // sizes[2], prepend=-1))
            packs.append(keys[first] // sizes[2])
            firsts.append(count + first)
            count += len(keys)
        self.points = xp.concatenate([*pieces, xp.zeros(SLACK, np.uint8)])
        self._packs, self._firsts = np.concatenate(packs), np.concatenate(firsts)  # by column and plane

    def starts(self, planes: NDArray[Any]) -> NDArray[Any]:
        """For each of `planes` and each column, its first `Point` from there on, or -1."""
        columns, nx, _ = self._sizes
        used = np.unique(column := self._packs // nx)
        at = np.searchsorted(self._packs, used * nx + planes[:, None])
        starts = np.full((len(planes), columns), -1, np.int32)
        starts[:, used] = np.where(np.append(column, -1)[at] == used, np.append(self._firsts, -1)[at], -1)
        return starts


def _whole_columns(points: Points, shape: Sequence[int], lanes: int) -> Iterator[tuple[NDArray[Any], ...]]:
    """The points' indices, x and y, in pieces that follow the order of the columns and split none."""
    firsts, counts = (rows.reshape(shape[:2]) for rows in (points.row_starts[:-1], np.diff(points.row_starts)))
    for rows in _pieces(counts.sum(axis=0)):
        lengths = counts[:, rows].ravel()
        own = np.repeat(firsts[:, rows].ravel() - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        x, y = np.divmod(np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), rows.stop - rows.start)
        column = y * shape[2] + points.places[own] % (1 << shape[2].bit_length()) // lanes
        for part in _pieces(np.bincount(column)):  # a fault may lie in a few rows
            within = (column >= part.start) & (column < part.stop)
            yield own[within], x[within], y[within] + rows.start


def _pieces(counts: NDArray[Any]) -> list[slice]:
    """Runs of `counts` that add up to about `PIECE`, and are not empty."""
    cuts = [0, *np.flatnonzero(np.diff(counts.cumsum() // PIECE)) + 1, len(counts)]
    return [part for part in map(slice, cuts, cuts[1:]) if counts[part].any()]
