"""A rank's share of the mesh, and how it overlaps its exchange with its update."""

from typing import Any

from numpy.typing import NDArray

from nife.backends.volume import Volume
from nife.box import Box, extents, within
from nife.mpi.group import Group
from nife.mpi.halo import CpuHalo, GpuHalo, Peer, borders
from nife.mpi.host_memory import claim
from nife.mpi.placement import Placement
from nife.mpi.sharing import shared_states
from nife.mpi.split import Split
from nife.solver.subdomain import Subdomain

SHELL = (1, 12, 1)  # a tile of a few rows costs nearly as much as a full one


class RankSubdomain(Subdomain):
    """If the ranks of a host may `share` memory, only halos from other hosts travel as messages."""

    def __init__(
        self, group: Group, split: Split, sharers: int, placement: Placement, on_cpu: bool, share: bool
    ) -> None:
        super().__init__(split.owned(group.rank))
        self.sharers = sharers
        self._group, self._split, self._on_cpu = group, split, on_cpu
        self._near, self._threads = placement.host if share else [group.rank], placement.threads
        self._neighbours = list(split.neighbours(group.rank))
        self._halos: dict[Volume, CpuHalo | GpuHalo] = {}
        self._peers: list[dict[int, Peer]] = [{}, {}]
        # Within a host a core does the copying itself, so that no update can hide it.
        one_sweep = on_cpu and all(other.rank in placement.host for other in self._neighbours)
        self.shell = extents(self.owned) if one_sweep else SHELL

    def maximum(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._group.maximum(values)

    def place(self, stored: Box, states: list[Volume]) -> None:
        boxes, layouts = zip(*self._group.gathered((stored, states[0].layout)), strict=True)
        self._alike = len({layout.lanes for layout in layouts}) == 1
        # Whole vectors carry stale z halos, which a rank that shares the plane could read before they are corrected.
        if self._on_cpu and self._alike and self._split.grid[2] == 1:
            corners = [box[0].start for box in boxes]
            self._peers = [
                {rank: Peer(volume, within(boxes[rank], stored)) for rank, volume in volumes.items()}
                for volumes in shared_states(self._group, self._split, self._near, corners, layouts, states)
            ]
        for array in (array for state in states for array in state.arrays if self._peers[0]):
            claim(array, self._threads)

    def attach(self, stored: Box, depth: int, states: list[Volume]) -> None:
        shared_borders = borders(self._neighbours, self.owned, stored, depth)
        for state, peers in zip(states, self._peers, strict=True) if shared_borders else ():
            self._halos[state] = (
                CpuHalo(self._group, state, shared_borders, self._alike, peers, self._threads)
                if self._on_cpu
                else GpuHalo(self._group, state, shared_borders, self._near)
            )
        self._group.agree()  # no rank may write its state while a neighbour still clears the planes that they share

    def send(self, state: Volume) -> None:
        self._halos[state].send()

    def receive(self, state: Volume) -> None:
        self._halos[state].receive()
