import runpy
from pathlib import Path

import numpy as np
import pytest

import nife
from nife.files.problem_file import read_plan
from nife.physics.stability import survey
from nife.physics.wavelets import brune

ROOT = Path(__file__).parents[2]
EXAMPLE, REFERENCE = ROOT / "examples/loh1", ROOT.parent / "shared/loh1/receiver10.csv"
script = runpy.run_path(str(EXAMPLE / "misfit.py"))
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="the semi-analytic seismogram is not here")


@pytest.mark.parametrize(("name", "steps"), [("100m", 1125), ("50m", 2250)])
def test_the_problem_files_state_the_benchmark(name, steps):
    problem = read_plan(EXAMPLE / f"{name}.toml").problem
    assert problem.steps == steps and problem.dt < survey(problem).limit
    assert np.subtract(problem.receivers[0], problem.sources[0].position).tolist() == [6000, 8000, -2000]
    assert (problem.material.vs == 2000).sum() * problem.spacing[2] == 1000


def test_smoothing_turns_a_brune_pulse_into_an_impulse():
    time, at, sigma = np.arange(0, 8, 0.002), np.linspace(2, 4, 41), script["SIGMA"]
    rate = np.gradient(brune(np.maximum(time - 3, 0), 0.1), time)
    gaussian = np.exp(-0.5 * ((at - 3) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    np.testing.assert_allclose(script["smoothed"](time, rate, at, 0.1), gaussian, atol=1e-3)


@pytest.mark.slow
@needs_reference
@pytest.mark.parametrize(
    ("backend", "name", "sord"),
    [
        ("numba", "100m", (0.153, 0.148, 0.107)),
        pytest.param("cupy", "100m", (0.153, 0.148, 0.107), marks=pytest.mark.gpu),
        pytest.param("cupy", "50m", (0.134, 0.051, 0.041), marks=pytest.mark.gpu),
    ],
)
def test_the_misfits_are_no_worse_than_those_of_sord(backend, name, sord):
    run = nife.simulate(read_plan(EXAMPLE / f"{name}.toml").problem, backend, checkpoints=[])
    time, reference = script["read_reference"](REFERENCE)
    assert np.less(script["misfits"](script["seismogram"](run, time), reference), np.add(sord, 0.005)).all()
