"""Sharing a host's cores and GPUs among its ranks."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from nife.mpi.group import Group
from roofline.hardware import topology
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu

# Open MPI 4 sets the first if it bound the rank, and one of the others if the user said how.
BOUND = "OMPI_MCA_orte_bound_at_launch"
ASKED = (
    "OMPI_MCA_hwloc_base_",
    "OMPI_MCA_rmaps_base_mapping_policy",
    "OMPI_MCA_rmaps_rank_file",
    "OMPI_MCA_orte_rankfile",
)


class Seat(NamedTuple):
    host: list[int]  # the ranks on this host
    threads: int


@contextlib.contextmanager
def seated(group: Group) -> Iterator[Seat]:
    """Within the block, ranks that may run on the same cores keep to a share of them each."""
    cpu()  # it remembers the cores that it first sees
    before = os.sched_getaffinity(0)
    try:
        if BOUND in os.environ and group.size == MPI.COMM_WORLD.size <= 2 and not _asked():
            os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))  # or each would get just one core
        cores = topology.cores()
        group.agree()
        with group.committed():
            host = group.comm.Split_type(MPI.COMM_TYPE_SHARED)
            allowed = dict(host.allgather((group.rank, cores)))
            host.Free()
        rivals = [rank for rank, theirs in allowed.items() if theirs == cores]
        if len(rivals) > 1 and (share := share_of(cores, rivals.index(group.rank), len(rivals))):
            os.sched_setaffinity(0, cores := share)
        elif len(rivals) > 1:
            cores, group.crowded = cores[:1], True
        yield Seat(list(allowed), max(1, int(min(len(cores), topology.cpu_quota() / len(allowed)))))
    finally:
        os.sched_setaffinity(0, before)


def _asked() -> bool:
    return any(name.startswith(ASKED) for name in os.environ)


def share_of(cores: Sequence[int], index: int, count: int) -> list[int]:
    """Equal runs of `cores`, since the slowest rank sets the pace. Empty if there are not enough to go round."""
    start = len(cores) * index // count
    return list(cores[start : start + len(cores) // count])


def own_gpu(seat: Seat, rank: int) -> Any:
    """A host's ranks take the GPUs that they see in turn. A rank alone on its host keeps the current one."""
    cuda = gpu().xp.cuda
    return cuda.Device(seat.host.index(rank) % cuda.runtime.getDeviceCount() if len(seat.host) > 1 else None)
