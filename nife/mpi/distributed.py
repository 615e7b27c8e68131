"""One simulation spread over ranks, seen from rank 0 as a whole."""

from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from nife.box import Box, extents, nodes, overlap, slices, whole_box, within
from nife.mpi.group import Group
from nife.mpi.split import Split
from nife.solver.simulation import Simulation


class DistributedSimulation:
    """Every rank makes the same calls, and rank 0 gets the values. `local` is this rank's own simulation."""

    def __init__(self, group: Group, split: Split, local: Simulation) -> None:
        self._group, self.split, self.local = group, split, local
        self.backend, self.variant, self.dtype = local.backend, local.variant, local.dtype
        self.resolved_frequency = local.resolved_frequency
        self.owned = whole_box(local.problem.shape)
        self._boxes = {rank: split.owned(rank) for rank in range(group.size) if group.rank in (0, rank)}

    @property
    def step(self) -> int:
        return self.local.step

    def advance(self, steps: int) -> None:
        self._group.agree()
        with self._group.committed(FloatingPointError):
            self.local.advance(steps)

    def read(self, field: str, box: Box) -> NDArray[Any]:
        """`field` in `box` on rank 0, and nothing elsewhere."""
        group, comm = self._group, self._group.comm
        boxes = {rank: met for rank, owned in self._boxes.items() if nodes([met := overlap(box, owned)])}
        pieces = {
            rank: self.local.read(field, met) if rank == group.rank else np.empty((3, *extents(met)), self.dtype)
            for rank, met in boxes.items()
        }
        group.agree()
        with group.committed():
            if group.rank:
                group.wait([comm.Isend(piece, 0) for piece in pieces.values()])
                return np.empty(0, self.dtype)
            group.wait([comm.Irecv(piece, rank) for rank, piece in pieces.items() if rank])
        if len(pieces) == 1:
            return pieces.popitem()[1]
        values = np.empty((3, *extents(box)), self.dtype)
        for rank, piece in pieces.items():
            values[:, *slices(within(boxes[rank], box))] = piece
        return values

    def traces(self, start: int = 0, keep: bool = True) -> NDArray[Any]:
        """Whole on rank 0. A receiver near a cut has a term from each side."""
        group, values = self._group, np.ascontiguousarray(self.local.traces(start, keep))
        total = np.empty_like(values)
        if values.size:
            group.agree()
            with group.committed():
                group.wait([group.comm.Ireduce(values, total, MPI.SUM, 0)])
        return values if group.rank else total
