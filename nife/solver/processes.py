"""The processes that carry out a run: this one alone, or the ranks of an MPI communicator."""

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from nife import backends
from nife.physics import stencils
from nife.physics.problem import Problem
from nife.physics.stability import survey
from nife.solver.driver import Solver
from nife.solver.setup import require_mesh
from nife.solver.simulation import Simulation
from roofline.hardware.discovery import find


class Processes:
    """A process alone. Where a subclass stands for several, each makes the same calls in the same order."""

    size = on_host = 1
    is_root = True  # whether this process keeps the output

    def maximum(self, value: int) -> int:
        return value

    def check_mesh(self, shape: Sequence[int], backend: str, dtype: DTypeLike) -> None:
        """Refuse a mesh whose fields alone cannot fit, before anything is laid out on it."""
        on_gpu = backends.resolve(backend) == "cupy"
        if not on_gpu or self.size == 1:  # a rank has yet to choose its GPU
            size = math.prod(shape) * stencils.WORDS * backends.precision(dtype).itemsize // self.size
            require_mesh(find("gpu" if on_gpu else "cpu"), shape, size, self.on_host, part=self.size > 1)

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
