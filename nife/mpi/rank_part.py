"""A rank's share of the mesh, and how it overlaps its trade with its update."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.volume import Volume
from nife.box import Box, extents
from nife.mpi.group import Group
from nife.mpi.halo import CpuHalo, GpuHalo, borders
from nife.mpi.split import Split
from nife.part import Part

SHELL = (1, 12, 1)  # a tile of a few rows costs nearly as much as a full one
THIN = 128  # nodes between cuts, below which a separate sweep of the shell costs more than a percent or two


class RankPart(Part):
    """`near` are the ranks whose messages this rank's own core copies, so that no update can hide them."""

    def __init__(self, group: Group, split: Split, sharers: int, near: Collection[int]) -> None:
        super().__init__(split.owned(group.rank))
        self.sharers = sharers
        self._group, self._neighbours = group, list(split.neighbours(group.rank))
        self._halos: dict[Volume, CpuHalo | GpuHalo] = {}
        one_sweep = split.thinnest < THIN and all(other.rank in near for other in self._neighbours)
        self.shell = extents(self.owned) if one_sweep else SHELL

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
