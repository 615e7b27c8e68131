"""The names, axes, units and attributes of a result, the same in memory and in a file."""

import math
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.physics.material import cell_values, mean_spacing
from nife.physics.problem import AXES, FIELDS, Problem, Source
from nife.physics.resolution import source_frequency
from nife.physics.wavelets import TIME_FUNCTIONS
from nife.solver.driver import Solver

FORMAT = 1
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


def coordinates(problem: Problem, checkpoints: Sequence[int]) -> dict[str, tuple[Variable, NDArray[Any]]]:
    marks, steps = np.array(checkpoints, np.int64), np.arange(1, problem.steps + 1)
    found = {
        "checkpoint": (Variable(("checkpoint",), "step of the snapshot"), marks),
        "u_time": (Variable(("checkpoint",), "time of the displacement", "s"), (marks - 1) * problem.dt),
        "v_time": (Variable(("checkpoint",), "time of the velocity", "s"), (marks - 1.5) * problem.dt),
        "component": (Variable(("component",), "vector component"), np.array(list(AXES))),
        "receiver": (Variable(("receiver",), "receiver number"), np.arange(len(problem.receivers))),
        "step": (Variable(("step",), "time step"), steps),
        "time": (Variable(("step",), "time of the trace sample", "s"), (steps - 1.5) * problem.dt),
    }
    if problem.receiver_names:
        found["receiver_name"] = Variable(("receiver",), "station name"), np.array(problem.receiver_names)
    places = np.reshape(problem.receivers, (-1, 3)).T
    for axis, count, spacing, place in zip(AXES, problem.shape, problem.spacing, places, strict=True):
        found[axis] = Variable((axis,), f"node {axis}", "m"), np.arange(count) * spacing
        found[f"receiver_{axis}"] = Variable(("receiver",), f"receiver {axis}", "m"), place
    return found


def data_shapes(problem: Problem, checkpoints: Sequence[int]) -> dict[str, tuple[int, ...]]:
    snapshots = (len(checkpoints), 3, *problem.shape)
    return dict.fromkeys(FIELDS, snapshots) | {"traces": (len(problem.receivers), 3, problem.steps)}


def data_bytes(problem: Problem, checkpoints: Sequence[int], dtype: np.dtype[Any]) -> int:
    return sum(map(math.prod, data_shapes(problem, checkpoints).values())) * dtype.itemsize


def attributes(problem: Problem, text: str, sim: Solver) -> Mapping[str, Any]:
    """Those that are known before the run. `text` is the problem as a problem file."""
    try:
        release = version("nife")
    except PackageNotFoundError:  # run from a source tree
        release = "unknown"
    made = {"nife_version": release, "backend": sim.backend, "variant": sim.variant}
    band = {"resolved_frequency": sim.resolved_frequency, "source_frequency": source_frequency(problem)}
    scale = math.hypot(*(_displacement(problem, source) for source in problem.sources))
    return {"nife_format": FORMAT, **made, **band, "dt": problem.dt, "source_displacement": scale, "problem": text}


def _displacement(problem: Problem, source: Source) -> float:
    """Roughly the most that a source moves the nodes beside it. Its rounding stays when its waves have gone."""
    cell = tuple(np.clip(np.divide(source.position, problem.spacing), 0, np.subtract(problem.cells, 1)).astype(int))
    rho, vp = (float(cell_values(problem, name)[cell]) for name in ("rho", "vp"))
    h, active = mean_spacing(problem), np.clip(problem.steps * problem.dt - source.delay, 0, 8 * source.period)
    times = np.linspace(0, active, 33)
    stiffness = {"potency": h * h, "moment": rho * vp * vp * h * h, "force": rho * vp * vp * h}[source.kind]
    pulse = TIME_FUNCTIONS[source.time_function](times, source.period)
    return max(map(abs, source.amplitude)) * float(abs(pulse).max()) / stiffness
