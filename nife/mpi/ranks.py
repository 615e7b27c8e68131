"""The ranks of a communicator, as the processes of a run."""

import contextlib
import dataclasses
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nife import backends
from nife.backends import precision
from nife.mpi.distributed import DistributedSimulation
from nife.mpi.group import Group, joined
from nife.mpi.placement import Placement, own_gpu, placed
from nife.mpi.split import LEAST, Split
from nife.mpi.subdomain import RankSubdomain
from nife.physics.problem import Problem
from nife.physics.stability import Survey, survey
from nife.solver.processes import Processes
from nife.solver.simulation import Simulation
from roofline.scaling import Grid


class Ranks(Processes):
    def __init__(self, group: Group, placement: Placement, stack: contextlib.ExitStack) -> None:
        self.group, self.placement, self._stack = group, placement, stack
        self.on_host = len(placement.host)
        self.size, self.is_root = group.size, group.rank == 0

    def maximum(self, value: int) -> int:
        return int(self.group.maximum([value])[0])

    def stable_dt(self, problem: Problem) -> float:
        with self.group.together():  # so that the caller's handlers see the same error on every rank
            own = survey(problem, Split(problem, self.size).owned(self.group.rank), self.placement.threads)
        return Survey(*self.group.maximum(own).tolist()).dt

    def simulation(
        self,
        problem: Problem,
        checkpoints: Sequence[int],
        backend: str,
        dtype: DTypeLike,
        variant: str,
        threads: int | None,
        grid: Grid | None = None,
        share: bool = True,
    ) -> DistributedSimulation:
        backend = backends.resolve(backend)
        terms = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem)}
        del terms["material"]  # of which a rank needs only its own part
        self._require_same(**terms, checkpoints=checkpoints, backend=backend, dtype=precision(dtype), variant=variant)
        depth = backends.backend_class(backend).depth
        on_cpu, placement = (
            backend != "cupy",
            self.placement if threads is None else self.placement._replace(threads=threads),
        )
        least = max(LEAST, depth) if variant == "blocked" else LEAST
        split = Split(problem, self.size, least, grid, share and on_cpu and len(placement.host) == self.size)
        if variant == "auto" and split.thinnest < depth:
            variant = "fused"
        subdomain = RankSubdomain(
            self.group, split, len(placement.host) if on_cpu else self.use_gpu(), placement, on_cpu, share
        )
        return DistributedSimulation(
            self.group, split, Simulation(problem, backend, dtype, variant, placement.threads, subdomain=subdomain)
        )

    def use_gpu(self) -> int:
        """Make this rank's GPU the current one until the run ends, and say how many ranks share it."""
        self._stack.enter_context(device := own_gpu(self.placement, self.group.rank))
        own = zlib.crc32(str(getattr(device, "pci_bus_id", device.id)).encode())
        everyone = self.group.maximum(np.where(np.arange(self.size) == self.group.rank, own, 0))
        return int((everyone[self.placement.host] == own).sum())

    def _require_same(self, **terms: object) -> None:
        marks = np.array([zlib.crc32(repr(value).encode()) for value in terms.values()])
        spread = self.group.maximum([marks, -marks]).sum(axis=0)
        if names := [name for name, differs in zip(terms, spread, strict=True) if differs]:
            raise ValueError(f"every rank must be given the same run, but they differ in {', '.join(names)}")


@contextlib.contextmanager
def ranks_of(comm: Any) -> Iterator[Ranks]:
    with joined(comm) as group, placed(group) as placement, contextlib.ExitStack() as stack:
        yield Ranks(group, placement, stack)
