"""Collecting a result in memory, as an `xarray.Dataset`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, slices
from nife.files import layout
from nife.files.problem_text import problem_text
from nife.physics.problem import Problem
from roofline.hardware.cpu import cpu

if TYPE_CHECKING:
    import xarray as xr


def check_memory(problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> None:
    cpu().require(layout.result_bytes(problem, checkpoints, dtype), "the result (`nife run` streams it to disk)")


class MemorySink:
    def __init__(self, problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> None:
        check_memory(problem, checkpoints, dtype)
        self._problem, self._checkpoints = problem, checkpoints
        self.data = {name: np.empty(shape, dtype) for name, shape in layout.data_shapes(problem, checkpoints).items()}

    def put(self, field: str, checkpoint: int, box: Box, values: NDArray[Any]) -> None:
        self.data[field][checkpoint][:, *slices(box)] = values

    def reach(self, step: int, traces: NDArray[Any]) -> None:
        self.data["traces"][..., step - traces.shape[-1] : step] = traces

    def dataset(self, solver_attributes: Mapping[str, Any]) -> "xr.Dataset":
        """The result of a complete run."""
        import xarray as xr  # it would double the start-up of `nife run`

        problem, steps = self._problem, self._checkpoints
        attrs = layout.problem_attributes(problem, problem_text(problem, steps))
        clocks = {name: (about, layout.clock(name, problem, steps)) for name, (about, _) in layout.CLOCKS.items()}
        return xr.Dataset(
            {name: (about.dims, self.data[name], about.attrs) for name, about in layout.DATA.items()},
            {name: (about.dims, at, about.attrs) for name, (about, at) in (clocks | layout.places(problem)).items()},
            {**attrs, **solver_attributes, "status": "complete", "steps_done": problem.steps},
        )
