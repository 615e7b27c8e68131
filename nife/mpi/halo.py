"""Filling a rank's halo from its neighbours across faces, edges and corners, in one round of messages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.backends.volume import Volume
from nife.box import Box, grown, nodes, overlap, within
from nife.mpi import post
from nife.mpi.group import Group
from nife.mpi.post import GpuPost, Parcel
from nife.mpi.split import Neighbour
from nife.stencils import STATE
from roofline.device.gpu import gpu
from roofline.device.memory import address

THREADS = 256
MOVE = """
extern "C" __global__ void move(REAL* buffer, REAL* const* places, long long count, int packing) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= count) return;
    if (packing) buffer[i] = *places[i];
    else *places[i] = buffer[i];
}
"""


class Border(NamedTuple):
    """What is traded with one neighbour. Boxes count from the corner of the stored box."""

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
    """The same in memory's order, counted in runs that hold one vector of each of an array's fields."""
    lanes = state.layout.lanes
    starts = box[0], box[1], [block * lanes for block in state.layout.block_range(box[2])]
    first = state.offsets(0, np.ix_(*map(np.array, starts)))
    return np.sort(first // (lanes * state.width), axis=None)


class _Packing(NamedTuple):
    arrays: list[NDArray[Any]]
    taken: NDArray[Any]
    placed: NDArray[Any]
    parcel: Parcel


class CpuHalo:
    """The halo of one state volume. Between ranks that are `alike` in vector width, x planes travel without packing,
    and rows along z as whole vectors."""

    def __init__(self, group: Group, state: Volume, borders: Sequence[Border], alike: bool) -> None:
        self._group, self._parcels, self._packings = group, list[Parcel](), list[_Packing]()
        self._requests: list[Any] = []
        for rank, direction, out, back in borders:
            if alike and not any(direction[1:]):
                there, here = (
                    slice(*(state.offsets(0, (x, 0, 0)) for x in (box[0].start, box[0].stop))) for box in (out, back)
                )
                self._parcels += [Parcel(rank, array[there], array[here]) for array in state.arrays]
                continue
            find, run = (_vectors, state.layout.lanes * state.width) if alike and not direction[2] else (_values, 1)
            arrays = [array.view(f"V{run * array.itemsize}") for array in state.arrays]
            taken, placed = find(state, out), find(state, back)
            parcel = Parcel(rank, *(np.zeros((len(arrays), len(taken) * arrays[0].itemsize), np.uint8) for _ in "io"))
            self._parcels.append(parcel)
            typed = Parcel(rank, parcel.out.view(arrays[0].dtype), parcel.back.view(arrays[0].dtype))
            self._packings.append(_Packing(arrays, taken, placed, typed))

    def send(self) -> None:
        for arrays, taken, _, parcel in self._packings:
            for array, row in zip(arrays, parcel.out, strict=True):
                array.take(taken, out=row, mode="clip")  # "raise" would copy twice
        self._requests = post.start(self._group, self._parcels)

    def receive(self) -> None:
        self._group.wait(self._requests)
        for arrays, _, placed, parcel in self._packings:
            for array, row in zip(arrays, parcel.back, strict=True):
                array.put(placed, row, mode="clip")


class GpuHalo:
    """The halo of one state volume. One kernel packs it for all neighbours from a table of addresses."""

    def __init__(self, group: Group, state: Volume, borders: Sequence[Border]) -> None:
        device, dtype = gpu(), state.arrays[0].dtype
        self._post = GpuPost(group, {border.rank: STATE * nodes([border.out]) for border in borders}, dtype)
        self._kernel = device.kernel(MOVE.replace("REAL", "float" if dtype.itemsize == 4 else "double"), "move")
        starts = np.array([[address(array)] for array in state.arrays])

        def places(boxes: list[Box]) -> Any:
            return device.xp.asarray(np.concatenate([starts + _values(state, b) * dtype.itemsize for b in boxes], None))

        self._taken, self._placed = places([b.out for b in borders]), places([b.back for b in borders])

    def _move(self, buffer: Any, places: Any, packing: bool) -> None:
        self._kernel(
            (-(-len(places) // THREADS),), (THREADS,), (buffer, places, np.int64(len(places)), np.int32(packing))
        )

    def send(self) -> None:
        self._move(self._post.out, self._taken, True)
        self._post.send()

    def receive(self) -> None:
        self._post.receive()
        self._move(self._post.back, self._placed, False)
