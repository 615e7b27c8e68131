"""Collecting a result in memory, as an `xarray.Dataset`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from nife.box import Box, slices
from nife.files import layout
from nife.files.problem_text import problem_text
from nife.physics.problem import Problem
from nife.solver.driver import Solver
from roofline.hardware.cpu import cpu


class MemorySink:
    def __init__(self, problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> None:
        cpu().require(layout.data_bytes(problem, checkpoints, dtype), "the result (`nife run` streams it to disk)")
        self._problem, self._checkpoints = problem, checkpoints
        self.data = {name: np.empty(shape, dtype) for name, shape in layout.data_shapes(problem, checkpoints).items()}

    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        self.data[field][checkpoint][:, *slices(box)] = values

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        self.data["traces"][..., step - traces.shape[-1] : step] = traces

    def dataset(self, sim: Solver) -> xr.Dataset:
        """The result of a complete run."""
        problem, steps = self._problem, self._checkpoints
        attrs = layout.attributes(problem, problem_text(problem, steps), sim)
        return xr.Dataset(
            {name: (about.dims, self.data[name], about.attrs) for name, about in layout.DATA.items()},
            {name: (about.dims, at, about.attrs) for name, (about, at) in layout.coordinates(problem, steps).items()},
            {**attrs, "status": "complete", "steps_done": problem.steps},
        )
