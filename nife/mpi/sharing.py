"""Memory that the ranks of one host share.

It is an anonymous file and not an MPI window: the size of /dev/shm does not limit it, nothing is left behind when a
rank dies, and each rank lets go of it in its own time.
"""

import contextlib
import copy
import ctypes
import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.volume import Layout, Volume
from nife.mpi.group import Group
from nife.mpi.split import Split

CLOSE_ON_EXEC = 1
SKEW = 768  # bytes between the places in a page at which arrays start, as in a volume of its own


def host_memory(group: Group, near: Sequence[int], size: int) -> NDArray[Any] | None:
    """The same `size` bytes on each of the ranks `near`. None for a rank alone, and for all if any is refused.

    Every rank of the group calls this. Pages take memory once they are touched.
    """
    offer = memory = None
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ValueError):
            if len(near) > 1 and group.rank == near[0]:
                # Some builds of Python lack os.memfd_create.
                file = stack.enter_context(open(ctypes.CDLL(None).memfd_create(b"nife", CLOSE_ON_EXEC), "rb"))
                os.ftruncate(file.fileno(), size)
                offer = f"/proc/{os.getpid()}/fd/{file.fileno()}", os.fstat(file.fileno())
        offer = group.gathered(offer)[near[0]]
        with contextlib.suppress(OSError):
            if offer and os.path.samestat(os.stat(offer[0]), offer[1]):  # in another container, it names another file
                with open(offer[0], "r+b") as opened:
                    memory = np.frombuffer(mmap.mmap(opened.fileno(), size), np.uint8)
        return None if any(group.gathered(memory is None and len(near) > 1)) else memory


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
    stride = -(-end * run * dtype.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE + SKEW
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
