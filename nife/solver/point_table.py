"""The points of sources and receivers, in 16 bytes each: a fault has millions."""

import ctypes
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.base import pulse_and_record
from nife.box import Box, extents
from nife.physics.sources import Forces
from roofline.hardware.cpu import cpu

KEPT = 1 << 15  # forces that are kept from counting them to placing them; any more are computed twice
PIECE = 1 << 15  # records that are placed at a time
NARROW = 1 << 31  # places below this take four bytes


def _trim_heap(points: int) -> None:
    """Working on many sources leaves tens of megabytes free in the heap."""
    if points > KEPT:
        ctypes.CDLL(None).malloc_trim(0)


class SortedPoints:
    """The host's part of `Points`, for `forces` and for the flat indices of `recorded` nodes in the box `stored`.

    On each node, the forces are in the order of their pulses and the record comes last.
    """

    def __init__(
        self,
        forces: Iterable[Forces],
        recorded: NDArray[Any],
        stored: Box,
        mobility: Callable[[NDArray[Any]], NDArray[Any]],
        dtype: np.dtype,
    ) -> None:
        nx, self._ny, self._nz = extents(stored)
        self._bits = self._nz.bit_length()
        corner = np.array([[span.start] for span in stored])
        counts = np.bincount(recorded // self._nz + 1, minlength=nx * self._ny + 1)
        kept: list[Forces] = []
        total = codes = len(recorded)
        for batch in forces:
            x, y, _ = batch.node - corner
            np.add.at(counts, x * self._ny + y + 1, 1)
            total, codes = total + len(x), max(codes, int(batch.pulse.max(initial=0)) + 1)
            kept = [*kept, batch] if total <= KEPT else []
        place = np.dtype(np.int32 if codes << self._bits < NARROW else np.int64)
        size = total * (place.itemsize + 3 * dtype.itemsize)
        cpu().require(size, f"the table of {total:,} points for sources and receivers")
        _trim_heap(total)
        self.row_starts = counts.cumsum()
        self.places, self.injection = np.empty(total, place), np.empty((total, 3), dtype)

        free = self.row_starts[:-1].copy()
        for batch in kept if total <= KEPT else forces:
            x, y, z = node = batch.node - corner
            with np.errstate(over="ignore"):  # the run reports it as a blow-up
                self._place(free, x * self._ny + y, z, batch.pulse, (batch.force * mobility(node)).T.astype(dtype))
        for first, last in itertools.pairwise([*range(0, len(recorded), PIECE), len(recorded)]):
            row, z = np.divmod(recorded[first:last], self._nz)
            self._place(free, row, z, ~np.arange(first, last), np.zeros((last - first, 3), dtype))
        _trim_heap(total)

    def _place(
        self, free: NDArray[Any], row: NDArray[Any], z: NDArray[Any], code: NDArray[Any], injection: NDArray[Any]
    ) -> None:
        """Append points to their rows, whose first `free` places move on."""
        order = np.argsort(row, kind="stable")
        row = row[order]
        firsts = np.flatnonzero(np.diff(row, prepend=-1))
        counts = np.diff(firsts, append=len(row))
        at = np.repeat(free[row[firsts]] - firsts, counts) + np.arange(len(row))
        free[row[firsts]] += counts
        self.places[at], self.injection[at] = (code << self._bits | z)[order], injection[order]

    @property
    def node(self) -> NDArray[Any]:
        row = np.repeat(np.arange(len(self.row_starts) - 1), np.diff(self.row_starts))
        return np.array([*np.divmod(row, self._ny), self.places % (1 << self._bits)])

    @property
    def pulse(self) -> NDArray[Any]:
        return pulse_and_record(self.places >> self._bits)[0]

    @property
    def record(self) -> NDArray[Any]:
        return pulse_and_record(self.places >> self._bits)[1]
