"""The names, axes, units and attributes of a result, the same in memory and in a file."""

import math
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.physics.material import cell_values, mean_spacing
from nife.physics.point_source import KINDS, columns
from nife.physics.problem import AXES, FIELDS, Problem
from nife.physics.resolution import source_frequency
from nife.physics.wavelets import TIME_FUNCTIONS
from nife.solver.driver import Solver

FORMAT = 1
BATCH = 4096  # sources that are worked on at a time
SNAPSHOT = ("checkpoint", "component", *AXES)


class Variable(NamedTuple):
    dims: tuple[str, ...]
    long_name: str
    units: str = ""

    @property
    def attrs(self) -> dict[str, str]:
        return {"long_name": self.long_name} | ({"units": self.units} if self.units else {})


DATA = {
    "u": Variable(SNAPSHOT, "displacement", "m"),
    "v": Variable(SNAPSHOT, "velocity", "m/s"),
    "traces": Variable(("receiver", "component", "step"), "velocity at the receivers", "m/s"),
}


# Those that have a value for each snapshot or step, with the steps by which a time lags behind the number.
CLOCKS: dict[str, tuple[Variable, float | None]] = {
    "checkpoint": (Variable(("checkpoint",), "step of the snapshot"), None),
    "u_time": (Variable(("checkpoint",), "time of the displacement", "s"), 1),
    "v_time": (Variable(("checkpoint",), "time of the velocity", "s"), 1.5),
    "step": (Variable(("step",), "time step"), None),
    "time": (Variable(("step",), "time of the trace sample", "s"), 1.5),
}


def clock(name: str, problem: Problem, checkpoints: Sequence[int], part: slice = slice(None)) -> NDArray[Any]:
    """`part` of a coordinate in `CLOCKS`."""
    about, lag = CLOCKS[name]
    steps = (checkpoints if about.dims == ("checkpoint",) else range(1, problem.steps + 1))[part]
    numbers = np.arange(steps.start, steps.stop, steps.step) if isinstance(steps, range) else np.array(steps, np.int64)
    return numbers if lag is None else (numbers - lag) * problem.dt


def places(problem: Problem) -> dict[str, tuple[Variable, NDArray[Any]]]:
    """The other coordinates."""
    found = {
        "component": (Variable(("component",), "vector component"), np.array(list(AXES))),
        "receiver": (Variable(("receiver",), "receiver number"), np.arange(len(problem.receivers))),
    }
    if problem.receiver_names:
        found["receiver_name"] = Variable(("receiver",), "station name"), np.array(problem.receiver_names)
    positions = np.reshape(problem.receivers, (-1, 3)).T
    for axis, count, spacing, place in zip(AXES, problem.shape, problem.spacing, positions, strict=True):
        found[axis] = Variable((axis,), f"node {axis}", "m"), np.arange(count) * spacing
        found[f"receiver_{axis}"] = Variable(("receiver",), f"receiver {axis}", "m"), place
    return found


def data_shapes(problem: Problem, checkpoints: Sequence[int]) -> dict[str, tuple[int, ...]]:
    snapshots = (len(checkpoints), 3, *problem.shape)
    return dict.fromkeys(FIELDS, snapshots) | {"traces": (len(problem.receivers), 3, problem.steps)}


def result_bytes(problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> int:
    """Those of the data and the clocks."""
    values = sum(map(math.prod, data_shapes(problem, checkpoints).values()))
    return values * dtype.itemsize + 8 * (3 * len(checkpoints) + 2 * problem.steps)


def solver_attributes(sim: Solver) -> dict[str, Any]:
    return {"backend": sim.backend, "variant": sim.variant, "resolved_frequency": sim.resolved_frequency}


def problem_attributes(problem: Problem, text: str) -> dict[str, Any]:
    """`text` is the problem as a problem file."""
    try:
        release = version("nife")
    except PackageNotFoundError:  # run from a source tree
        release = "unknown"
    batches = (problem.sources[first : first + BATCH] for first in range(0, len(problem.sources), BATCH))
    scale = math.hypot(*(math.hypot(*_displacements(problem, columns(batch))) for batch in batches))
    sources = {"source_frequency": source_frequency(problem), "source_displacement": scale}
    return {"nife_format": FORMAT, "nife_version": release, "dt": problem.dt, **sources, "problem": text}


@np.errstate(all="ignore")  # the material may be unchecked as yet
def _displacements(problem: Problem, sources: NDArray[Any]) -> NDArray[Any]:
    """Roughly the most that each source moves the nodes beside it. Its rounding stays when its waves have gone."""
    cell = tuple(np.clip(sources["position"] / problem.spacing, 0, np.subtract(problem.cells, 1)).astype(int).T)
    rho, vp = (cell_values(problem, name)[cell].astype(float) for name in ("rho", "vp"))
    h, period = mean_spacing(problem), sources["period"]
    times = np.linspace(0, 1, 33)[:, None] * np.clip(problem.steps * problem.dt - sources["delay"], 0, 8 * period)
    stiffness = {"potency": h * h, "moment": rho * vp * vp * h * h, "force": rho * vp * vp * h}
    peak = np.empty(len(sources))
    for k, function in enumerate(TIME_FUNCTIONS.values()):
        own = sources["time_function"] == k
        peak[own] = abs(function(times[:, own], period[own])).max(axis=0)
    return abs(sources["amplitude"]).max(axis=1) * peak / sources["kind"].choose([stiffness[kind] for kind in KINDS])
