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


class Placement(NamedTuple):
    host: list[int]  # the ranks on this host
    threads: int


@contextlib.contextmanager
def placed(group: Group) -> Iterator[Placement]:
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
        sharers = [rank for rank, theirs in allowed.items() if theirs == cores]
        if len(sharers) > 1 and (share := share_of(cores, sharers.index(group.rank), len(sharers))):
            os.sched_setaffinity(0, cores := share)
        elif len(sharers) > 1:
            cores, group.crowded = cores[:1], True
        yield Placement(list(allowed), max(1, int(min(len(cores), topology.cpu_quota() / len(allowed)))))
    finally:
        os.sched_setaffinity(0, before)


def _asked() -> bool:
    return any(name.startswith(ASKED) for name in os.environ)


def share_of(cores: Sequence[int], index: int, count: int) -> list[int]:
    """Equal runs of `cores`, since the slowest rank sets the pace. Empty if there are not enough to go round."""
    start = len(cores) * index // count
    return list(cores[start : start + len(cores) // count])


def own_gpu(placement: Placement, rank: int) -> Any:
    """A host's ranks take the GPUs that they see in turn. A rank alone on its host keeps the current one."""
    cuda = gpu().xp.cuda
    return cuda.Device(placement.host.index(rank) % cuda.runtime.getDeviceCount() if len(placement.host) > 1 else None)
