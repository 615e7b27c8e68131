"""One simulation spread over ranks, seen from rank 0 as a whole."""

from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import DTypeLike, NDArray

from nife.backends.volume import Volume
from nife.box import Box, extents, nodes, overlap, slices, whole_box, within
from nife.mpi.group import Group
from nife.mpi.halo import CpuHalo, GpuHalo, borders
from nife.mpi.split import Split
from nife.part import Part
from nife.problem import Problem
from nife.simulation import Simulation


class RankPart(Part):
    shell = (1, 12, 1)  # a tile of a few rows costs nearly as much as a full one

    def __init__(self, group: Group, split: Split, sharers: int) -> None:
        super().__init__(split.owned(group.rank))
        self.sharers = sharers
        self._group, self._neighbours = group, list(split.neighbours(group.rank))
        self._halos: dict[Volume, CpuHalo | GpuHalo] = {}

    def maximum(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._group.maximum(values)

    def attach(self, stored: Box, depth: int, states: list[Volume]) -> None:
        lanes = states[0].layout.lanes
        alike = self.maximum(np.array([lanes, -lanes])).sum() == 0
        traded = borders(self._neighbours, self.owned, stored, depth)
        for state in states if traded else ():
            on_cpu = state.device.kind == "cpu"
            self._halos[state] = (
                CpuHalo(self._group, state, traded, alike) if on_cpu else GpuHalo(self._group, state, traded)
            )

    def send(self, state: Volume) -> None:
        self._halos[state].send()

    def receive(self, state: Volume) -> None:
        self._halos[state].receive()


class Spread:
    """Every rank makes the same calls, and rank 0 gets the values. `local` is this rank's own simulation."""

    def __init__(
        self,
        group: Group,
        split: Split,
        sharers: int,
        problem: Problem,
        backend: str,
        dtype: DTypeLike,
        variant: str,
        threads: int,
    ) -> None:
        self._group, self.split = group, split
        self.local = local = Simulation(problem, backend, dtype, variant, threads, RankPart(group, split, sharers))
        self.backend, self.variant, self.dtype = local.backend, local.variant, local.dtype
        self.owned = whole_box(problem.shape)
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
        boxes = {rank: piece for rank, owned in self._boxes.items() if nodes([piece := overlap(box, owned)])}
        pieces = {
            rank: self.local.read(field, piece) if rank == group.rank else np.empty((3, *extents(piece)), self.dtype)
            for rank, piece in boxes.items()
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

    def traces(self, start: int = 0) -> NDArray[Any]:
        """Whole on rank 0. A receiver near a cut has a term from each side."""
        group, values = self._group, np.ascontiguousarray(self.local.traces(start))
        total = np.empty_like(values)
        if values.size:
            group.agree()
            with group.committed():
                group.wait([group.comm.Ireduce(values, total, MPI.SUM, 0)])
        return values if group.rank else total
