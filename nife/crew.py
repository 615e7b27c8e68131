"""The processes that carry out a run: this one alone, or the ranks of an MPI communicator."""

import contextlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from nife.driver import Solver
from nife.problem import Problem
from nife.simulation import Simulation
from nife.stability import survey


class Crew:
    """A process alone. In a larger crew, every member makes the same calls in the same order."""

    size = 1
    leads = True  # whether this member keeps the output

    def maximum(self, value: int) -> int:
        return value

    def stable_dt(self, problem: Problem) -> float:
        return survey(problem).dt

    def simulation(
        self,
        problem: Problem,
        checkpoints: Sequence[int],
        backend: str,
        dtype: DTypeLike,
        variant: str,
        threads: int | None,
    ) -> Solver:
        return Simulation(problem, backend, dtype, variant, threads)


def assemble(comm: Any) -> contextlib.AbstractContextManager[Crew]:
    """The crew of `comm`, or of None. An error of one member within the block is raised on all."""
    if comm is None:
        return contextlib.nullcontext(Crew())
    if not hasattr(comm, "Get_rank"):
        raise ValueError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
    from nife.mpi.ranks import assembled

    return assembled(comm)
