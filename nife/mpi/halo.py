"""Filling a rank's halo from its neighbours across faces, edges and corners, in one round of messages."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.backends.cpu.copying import copier
from nife.backends.volume import Volume
from nife.box import Box, grown, nodes, overlap, within
from nife.mpi import exchange
from nife.mpi.exchange import GpuExchange, Message
from nife.mpi.group import Group
from nife.mpi.packing import Packer
from nife.mpi.split import Neighbour
from nife.physics.stencils import STATE
from roofline.hardware.gpu import gpu
from roofline.hardware.memory import address


class Border(NamedTuple):
    """What is exchanged with one neighbour. Boxes count from the corner of the stored box."""

    rank: int
    direction: tuple[int, ...]
    out: Box
    back: Box


def borders(neighbours: Sequence[Neighbour], owned: Box, stored: Box, depth: int) -> list[Border]:
    """Those across z come last: whole vectors from the others carry stale z halos, which these then overwrite."""
    return [
        Border(
            other.rank,
            other.direction,
            within(overlap(owned, grown(other.owned, depth, depth)), stored),
            within(overlap(other.owned, stored), stored),
        )
        for other in sorted(neighbours, key=lambda other: abs(other.direction[2]))
    ]


def _values(state: Volume, box: Box) -> NDArray[Any]:
    """Where the values of `box` lie in each array of `state`, in an order that does not depend on the vector width."""
    return state.offsets(np.arange(state.width), np.ix_(*box, [0])).ravel()


def _vectors(state: Volume, box: Box) -> NDArray[Any]:
    """The same in memory's order, for the runs that hold one vector of each of an array's fields."""
    lanes = state.layout.lanes
    starts = box[0], box[1], [block * lanes for block in state.layout.block_range(box[2])]
    return np.sort(state.offsets(0, np.ix_(*map(np.array, starts))), axis=None)


class Peer(NamedTuple):
    """A neighbour's state, in memory that this rank shares."""

    state: Volume
    stored: Box  # counted from this rank's corner


class CpuHalo:
    """The halo of one state volume. Between ranks that are `alike` in vector width, x planes travel without packing,
    and rows along z as whole vectors.

    A peer's nodes are read from shared memory once its empty message says that they are ready. That is no race: the
    peer next writes them two passes later, and it cannot start that pass until this rank's next message has come.
    """

    def __init__(
        self,
        group: Group,
        state: Volume,
        borders: Sequence[Border],
        alike: bool,
        peers: Mapping[int, Peer],
        threads: int,
    ) -> None:
        self._group, self._messages, self._requests = group, list[Message](), list[Any]()
        self._before, self._after = list[Callable[[], None]](), list[Callable[[], None]]()
        for rank, direction, out, back in borders:
            planes, whole = alike and not any(direction[1:]), alike and not direction[2]
            find, vectors, lanes = (_vectors, state.width, state.layout.lanes) if whole else (_values, 1, 1)
            copy = partial(copier, vectors=vectors, lanes=lanes, threads=threads)
            if peer := peers.get(rank):
                self._messages.append(exchange.signal(rank))
                if not planes:  # which are this rank's halo already
                    taken, placed = find(peer.state, within(back, peer.stored)), find(state, back)
                    pairs = zip(peer.state.arrays, state.arrays, strict=True)
                    self._after += [copy((theirs, taken), (own, placed)) for theirs, own in pairs]
            elif planes:
                there, here = (
                    slice(*(state.offsets(0, (x, 0, 0)) for x in (box[0].start, box[0].stop))) for box in (out, back)
                )
                self._messages += [Message(rank, array[there], array[here]) for array in state.arrays]
            else:
                taken, placed = find(state, out), find(state, back)
                packed, shape = np.arange(len(taken)) * vectors * lanes, (len(state.arrays), len(taken), vectors, lanes)
                message = Message(rank, *(state.device.zeros(shape, state.arrays[0].dtype) for _ in "io"))
                self._messages.append(message)
                for array, sent, received in zip(state.arrays, message.out, message.back, strict=True):
                    self._before.append(copy((array, taken), (sent, packed)))
                    self._after.append(copy((received, packed), (array, placed)))

    def send(self) -> None:
        for copy in self._before:
            copy()
        self._requests = exchange.start(self._group, self._messages)

    def receive(self) -> None:
        self._group.wait(self._requests)
        for copy in self._after:
            copy()


class GpuHalo:
    """The halo of one state volume. One kernel packs it for all neighbours from a table of addresses."""

    def __init__(self, group: Group, state: Volume, borders: Sequence[Border], near: Sequence[int]) -> None:
        device, dtype = gpu(), state.arrays[0].dtype
        self._exchange = GpuExchange(
            group, {border.rank: STATE * nodes([border.out]) for border in borders}, dtype, near
        )
        self._packer = Packer(dtype)
        starts = np.array([[address(array)] for array in state.arrays])

        def places(boxes: list[Box]) -> Any:
            return device.xp.asarray(np.concatenate([starts + _values(state, b) * dtype.itemsize for b in boxes], None))

        self._taken, self._placed = places([b.out for b in borders]), places([b.back for b in borders])

    def send(self) -> None:
        self._packer.move(self._exchange.out, self._taken, True)
        self._exchange.send()

    def receive(self) -> None:
        self._exchange.receive()
        self._packer.move(self._exchange.back, self._placed, False)
