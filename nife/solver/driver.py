"""The loop behind `simulate` and `nife run`: advance, and hand the output to a sink a piece at a time."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, slabs
from nife.physics.problem import FIELDS, Problem

# Node updates between two reports: under a second. Counted, not timed, so that every process makes the same calls.
BATCH = {"numpy": 2e6, "numba": 2e8, "cupy": 1e10}
LONGEST = {"numpy": 250, "numba": 20_000, "cupy": 50_000}  # steps; on a small mesh, their overhead sets the time
ROUND = 12  # steps; a batch that is a multiple of this divides into passes of any usual depth
TRACES = 1 << 22  # samples that are in hand at a time, unless a round of steps has more


def trace_steps(problem: Problem) -> int:
    """The most steps whose traces are handed on at once."""
    return max(TRACES // (3 * max(len(problem.receivers), 1)) // ROUND, 1) * ROUND


class Solver(Protocol):
    """What is used here of a `Simulation`."""

    backend: str
    variant: str
    dtype: np.dtype
    owned: Box
    resolved_frequency: float

    @property
    def step(self) -> int: ...

    def advance(self, steps: int) -> None: ...

    def read(self, field: str, box: Box) -> NDArray[Any]: ...

    def traces(self, start: int = 0, keep: bool = True) -> NDArray[Any]: ...


class Sink(Protocol):
    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        """Keep `values`, as (3, *box), of the snapshot with index `checkpoint`."""

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        """Keep the traces since the last call. With them, all output up to `step` is in."""


def drive(
    sim: Solver,
    problem: Problem,
    checkpoints: Sequence[int],
    sink: Sink | None,
    watch: Callable[[int], object] = lambda step: None,
    processes: int = 1,
) -> None:
    """Run `sim` from step 0 to the end. `watch` is called with each step that the sink has reached, and may raise.

    Where several `processes` share the work, one of them has a sink.
    """
    batch = min(math.ceil(BATCH[sim.backend] * processes / math.prod(problem.shape)), LONGEST[sim.backend])
    if sim.variant == "blocked":
        batch = ROUND * math.ceil(batch / ROUND)
    batch = min(batch, trace_steps(problem))
    unsaved = [] if len(checkpoints) and checkpoints[-1] == problem.steps else [(None, problem.steps)]
    for index, goal in itertools.chain(enumerate(checkpoints), unsaved):
        for step in itertools.chain(range(sim.step + batch, goal, batch), [goal]):
            before = sim.step
            sim.advance(step - before)
            if step == goal and index is not None:
                for field, box in itertools.product(FIELDS, slabs(sim.owned, problem.shape)):
                    values = sim.read(field, box)
                    if sink:
                        sink.put(field, index, box, values)
            traces = sim.traces(before, keep=False)
            if sink:
                sink.reach(step, traces)
            watch(step)
