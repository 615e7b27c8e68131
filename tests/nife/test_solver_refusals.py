"""Bad problems are refused before the run, by cause, and a run that blows up raises."""

import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nife
from nife.physics.stability import survey
from roofline.hardware.gpu import missing

ROCK = {"rho": 2670, "vp": 6000, "vs": 3464, "gam": 0.3}
PUSH = {"kind": "force", "position": (100, 100, 100), "amplitude": (1, 0, 0), "period": 0.1}


def problem(**changes):
    given = {"shape": (5, 5, 5), "spacing": (100, 100, 100), "dt": 0.005, "steps": 5, "material": nife.Material(**ROCK)}
    return nife.Problem(**given | changes)


def with_cell(name, value):
    values = np.full((4, 4, 4), float(ROCK[name]))
    values[3, 1, 2] = value
    return {"material": nife.Material(**ROCK | {name: values})}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": (5, 1, 5)}, r"shape\[1\] must be a whole number of at least 2"),
        ({"shape": 5}, "shape must be a list of 3"),
        ({"spacing": (1, 0, 1)}, r"spacing\[1\] must be positive"),
        ({"spacing": np.array(100.0)}, "spacing must be a list of 3"),
        ({"spacing": (1e200, 1, 1)}, "spacing must be from"),
        ({"dt": 10**400}, "dt must be a finite number"),
        ({"receivers": [{300, 100, 200}]}, r"receivers\[0\] must be a list of 3"),
        ({"receivers": [{0: 5, 1: 5, 2: 5}]}, r"receivers\[0\] must be a list of 3"),
        ({"dt": np.nan}, "dt must be a finite number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"hourglass": (-1, 1)}, "must not be negative"),
        ({"boundary_low": ("free", "open", "free")}, "must be one of free, rigid"),
        ({"boundary_high": ("pml",) * 3}, "need 11 nodes along x"),
        ({"receivers": [(0, 0, 0), (0, 0, 401)]}, "receiver 1 .* is outside the mesh"),
        ({"sources": [nife.Source(**PUSH | {"position": (-1, 0, 0)})]}, "source 0 .* is outside the mesh"),
        ({"material": nife.Material(np.ones((5, 5, 5)), 2, 1)}, r"rho has shape \(5, 5, 5\).* \(4, 4, 4\) cells"),
        (with_cell("rho", 0), r"rho is 0 in cell \(3, 1, 2\)"),
        (with_cell("vp", np.inf), r"vp is inf in cell \(3, 1, 2\)"),
        (with_cell("vs", np.nan), r"vs is nan in cell \(3, 1, 2\)"),
        (with_cell("vs", 5500), "positive bulk modulus"),
        (with_cell("gam", 0.9), "from 0 to 0.8"),
        (with_cell("vp", 60000), "dt = 0.005 is unstable"),
        ({"hourglass": (1, 40)}, "dt = 0.005 is unstable"),
        ({"shape": (20000,) * 3}, "20000 × 20000 × 20000 nodes needs .* GB of CPU memory"),
    ],
)
def test_bad_problems(changes, message):
    with pytest.raises(ValueError, match=message):
        nife.Simulation(problem(**changes), "numpy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "fortran"}, "backend must be one of"),
        ({"dtype": "int32"}, "dtype must be one of"),
        ({"dtype": "f4,,"}, "dtype must be one of float32, float64, not 'f4,,'"),
        ({"backend": "numpy", "variant": "fused"}, "variant of the numpy back end"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        nife.Simulation(problem(), **options)


def test_numbers_may_come_from_arrays():
    case = problem(spacing=(0.2,) * 3, dt=np.array(1e-6), steps=np.array(3), receivers=np.float32([[0.8, 0.8, 0.8]]))
    assert nife.simulate(case, "numpy", checkpoints={1, 3})["traces"].shape == (1, 3, 3)


def test_a_file_name_is_not_a_problem():
    with pytest.raises(ValueError, match="problem must be a Problem"):
        nife.simulate("problem.toml")


@pytest.mark.skipif(not missing(), reason="there is a GPU")
def test_cupy_without_a_gpu_says_what_is_missing():
    with pytest.raises(ValueError, match=r"CuPy is not installed|no NVIDIA driver|no device"):
        nife.Simulation(problem(), "cupy")


@pytest.mark.parametrize("bad", [np.zeros((3, 5, 5, 4)), np.full((3, 5, 5, 5), np.nan), np.full((3, 5, 5, 5), 1e300)])
@pytest.mark.parametrize("backend", ["numpy", "numba", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_a_bad_state_changes_nothing(bad, backend):
    sim, ones = nife.Simulation(problem(spacing=(100, 90, 110)), backend), np.ones((3, 5, 5, 5))
    sim.set_state(ones, 0 * ones)
    with pytest.raises(ValueError, match="v must be"):
        sim.set_state(2 * ones, bad)
    sim.advance(3)
    assert (sim.read("u") == 1).all()


def growth(case):
    """The spectral radius of a step, from its matrix."""
    sim, columns = nife.Simulation(case, "numpy", "float64"), []
    for unit in np.eye(6 * np.prod(case.shape)):
        u, v = unit.reshape(2, 3, *case.shape)
        sim.set_state(u, v / case.dt)
        sim.advance(1)
        columns.append(np.ravel([sim.read("u"), sim.read("v") * case.dt]))
    return abs(np.linalg.eigvals(columns)).max()


@pytest.mark.slow
@settings(max_examples=8)
@given(seed=st.integers(0, 999), hourglass=st.sampled_from([(1, 1), (1, 2), (0, 0), (6, 9)]))
def test_the_limit_is_stable(seed, hourglass):
    rng, cells = np.random.default_rng(seed), (1, 1, 2)
    vp = rng.uniform(2e3, 8e3, cells)
    material = nife.Material(
        rng.uniform(1e3, 4e3, cells), vp, vp * rng.uniform(0, 0.86, cells), rng.uniform(0, 0.8, cells)
    )
    case = problem(shape=(2, 2, 3), spacing=rng.uniform(50, 150, 3), material=material, hourglass=hourglass)
    assert growth(dataclasses.replace(case, dt=survey(case).limit)) < 1 + 1e-6


@pytest.mark.parametrize("hourglass", [(1, 1), (6, 9)])
def test_the_limit_is_exact_for_one_cell(hourglass, monkeypatch):
    case = problem(shape=(2, 2, 2), hourglass=hourglass)
    monkeypatch.setattr("nife.physics.stability.Survey.admit", lambda *_: None)
    assert growth(dataclasses.replace(case, dt=1.01 * survey(case).limit)) > 1.01


def test_the_suggested_dt_is_admitted():
    with pytest.raises(ValueError) as refusal:
        nife.Simulation(problem(dt=1), "numpy")
    dt = float(re.search(r"dt = (\S+) works", str(refusal.value))[1])
    assert dt > 0.8 * survey(nife.Simulation(problem(dt=dt), "numpy").problem).limit


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "numba", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_a_blow_up_raises(backend):
    sim = nife.Simulation(problem(spacing=(100, 90, 110), receivers=[(0, 0, 0)]), backend)
    u = 1e37 * np.random.default_rng(0).standard_normal((3, 5, 5, 5))
    sim.set_state(u, u)
    sim.advance(3)
    for output in sim.state, sim.traces, lambda: sim.advance(300):
        with pytest.raises(FloatingPointError, match="blew up"):
            output()
