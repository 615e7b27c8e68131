"""Running a problem into an `xarray.Dataset` in memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from nife import layout
from nife.box import Box, slices
from nife.checks import instance
from nife.crew import assemble
from nife.driver import checkpoint_steps, drive
from nife.problem import Problem
from nife.problem_text import problem_text
from roofline.device.cpu import cpu


class MemorySink:
    def __init__(self, problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> None:
        cpu().require(layout.data_bytes(problem, checkpoints, dtype), "the result (`nife run` streams it to disk)")
        self.data = {name: np.empty(shape, dtype) for name, shape in layout.data_shapes(problem, checkpoints).items()}

    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        self.data[field][checkpoint][:, *slices(box)] = values

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        self.data["traces"][..., step - traces.shape[-1] : step] = traces


def simulate(
    problem: Problem,
    backend: str = "auto",
    dtype: DTypeLike = "float32",
    checkpoints: Iterable[int] | None = None,
    variant: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> xr.Dataset | Any:
    """Run `problem`, with a snapshot at each step of `checkpoints`: by default the last, and none for `[]`.

    Displacement `u` and velocity `v` are (checkpoint, component, x, y, z), with the checkpoints in rising order.
    The velocity `traces` are (receiver, component, step).

    With an mpi4py communicator `comm`, all its ranks make this call and share the mesh. Rank 0 gets the result, and
    the others None.
    """
    with assemble(comm) as crew:
        steps = checkpoint_steps(instance(Problem, "problem", problem), checkpoints)
        sim = crew.simulation(problem, steps, backend, dtype, variant, threads)
        sink = MemorySink(problem, steps, np.dtype(sim.dtype)) if crew.leads else None
        drive(sim, problem, steps, sink, processes=crew.size)
    if sink is None:
        return None
    attrs = layout.attributes(problem, problem_text(problem, steps), sim.backend, sim.variant)
    return xr.Dataset(
        {name: (about.dims, sink.data[name], about.attrs) for name, about in layout.DATA.items()},
        {name: (about.dims, at, about.attrs) for name, (about, at) in layout.coordinates(problem, steps).items()},
        {**attrs, "status": "complete", "steps_done": problem.steps},
    )
