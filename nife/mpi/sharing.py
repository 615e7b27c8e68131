"""The states of a host's ranks, laid out in the memory that they share."""

import copy
import mmap
from collections.abc import Sequence

from nife.backends.volume import Layout, Volume
from nife.mpi.group import Group
from nife.mpi.host_memory import host_memory
from nife.mpi.split import Split
from roofline.integers import round_up

SKEW = 768  # bytes between the places in a page at which arrays start, as in a volume of its own


def shared_states(
    group: Group,
    split: Split,
    near: Sequence[int],
    corners: Sequence[int],
    layouts: Sequence[Layout],
    own: list[Volume],
) -> list[dict[int, Volume]]:
    """Move the volumes `own` into host memory, and give for each those of the ranks `near`, if they can be shared.

    `corners` are the first x planes that ranks store. Neighbours along x overlap, so that the halo of one is the very
    planes that the other owns.
    """
    starts, end = dict[int, int](), 0  # in vectors
    for rank in near:
        follows = rank - 1 in starts and split.owned(rank - 1)[1:] == split.owned(rank)[1:]
        planes = corners[rank] - corners[rank - 1]
        starts[rank] = starts[rank - 1] + planes * layouts[rank].strides[0] if follows else end
        end = starts[rank] + layouts[rank].vectors
    count, dtype = len(own[0].arrays), own[0].arrays[0].dtype
    run = own[0].width * own[0].layout.lanes
    stride = round_up(end * run * dtype.itemsize, mmap.PAGESIZE) + SKEW
    if (memory := host_memory(group, near, len(own) * count * stride)) is None:
        return [{} for _ in own]
    found = []
    for state, arrays in zip(own, memory.view(dtype).reshape(len(own), count, -1), strict=True):
        volumes = {rank: state if rank == group.rank else copy.copy(state) for rank in near}
        for rank, volume in volumes.items():
            volume.layout = layouts[rank]
            volume.arrays = list(arrays[:, starts[rank] * run :][:, : layouts[rank].vectors * run])
        found.append(volumes)
    return found
