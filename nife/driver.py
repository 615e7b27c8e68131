"""The loop behind `simulate` and `nife run`: advance, and hand the output to a sink a piece at a time."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from nife.box import Box
from nife.checks import several, whole
from nife.layout import FIELDS, slabs
from nife.problem import Problem
from nife.simulation import Simulation

# Node updates between two reports: under a second. Counted, not timed, so that every process makes the same calls.
BATCH = {"numpy": 2e6, "numba": 2e8, "cupy": 1e10}
ROUND = 12  # steps; a batch that is a multiple of this divides into passes of any usual depth


class Sink(Protocol):
    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        """Keep `values`, as (3, *box), of the snapshot with index `checkpoint`."""

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        """Keep the traces since the last call. With them, all output up to `step` is in."""


def checkpoint_steps(problem: Problem, checkpoints: Iterable[int] | None) -> tuple[int, ...]:
    """The steps that get a snapshot, in rising order: by default, the last one."""
    steps = (problem.steps,) if checkpoints is None else several("checkpoints", checkpoints, None, whole)
    if max(steps, default=0) > problem.steps:
        raise ValueError(f"checkpoint {max(steps)} is after the last step, {problem.steps}")
    return tuple(sorted(set(steps)))


def drive(
    sim: Simulation,
    problem: Problem,
    checkpoints: Sequence[int],
    sink: Sink,
    watch: Callable[[int], object] = lambda step: None,
) -> None:
    """Run `sim` from step 0 to the end. `watch` hears of each step that the sink has reached, and may raise."""
    batch = math.ceil(BATCH[sim.backend] / math.prod(problem.shape))
    if sim.variant == "blocked":
        batch = ROUND * math.ceil(batch / ROUND)
    index = {step: i for i, step in enumerate(checkpoints)}
    for goal in sorted({*checkpoints, problem.steps}):
        for step in itertools.chain(range(sim.step + batch, goal, batch), [goal]):
            before = sim.step
            sim.advance(step - before)
            if step in index:
                for field, box in itertools.product(FIELDS, slabs(sim.owned, problem.shape)):
                    sink.put(field, index[step], box, sim.read(field, box))
            sink.reach(step, sim.traces(before))
            watch(step)
