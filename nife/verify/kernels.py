"""The check that a benchmark runs before it times a kernel."""

import functools
from typing import Any

from numpy.typing import NDArray

from nife.physics.problem import FIELDS
from nife.solver.simulation import Simulation
from nife.verify.cases import rough_problem, rough_state
from nife.verify.verdict import Judge
from roofline.workload import WrongResult

CUBIC = (100, 100, 100)  # as in the benchmarks, since cubic cells have kernels of their own
STEPS = (1, 14)  # one step alone, then enough for several passes of a blocked kernel and a remainder


@functools.cache
def check(backend: str, variant: str = "auto", dtype: str = "float32", faces: str = "free") -> None:
    """Raise `WrongResult` unless a random state in a random material evolves as it does on NumPy in float64.

    `faces` is "free", "walls" or "absorbing". A pass is remembered for the life of the process.
    """
    states, traces = _evolve(backend, variant, dtype, faces)
    true_states, true_traces = _reference(faces)
    judge = Judge(dtype, rough_problem(faces).dt)
    findings = [found for step in STEPS for found in judge.snapshot(step, states[step], true_states[step])]
    for found in findings + judge.traces(traces, true_traces):
        if found.faults:
            raise WrongResult(f"{backend} {variant} {dtype} disagrees with float64 NumPy: {found.explain()}")


def _evolve(backend: str, variant: str, dtype: str, faces: str) -> tuple[dict[int, Any], NDArray[Any]]:
    problem = rough_problem(faces, spacing=CUBIC)
    sim, states = Simulation(problem, backend, dtype, variant), {}
    sim.set_state(*rough_state(problem))
    for step in STEPS:
        sim.advance(step - sim.step)
        states[step] = dict(zip(FIELDS, sim.state(), strict=True))
    return states, sim.traces()


_reference = functools.cache(functools.partial(_evolve, "numpy", "operators", "float64"))
