"""The processes that carry out a run: this one alone, or the ranks of an MPI communicator."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from nife.physics.problem import Problem
from nife.physics.stability import survey
from nife.solver.driver import Solver
from nife.solver.simulation import Simulation


class Processes:
    """A process alone. Where a subclass stands for several, each makes the same calls in the same order."""

    size = 1
    is_root = True  # whether this process keeps the output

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
