"""A run whose absorbing layers feed energy back is stopped, and no other is."""

import dataclasses
import re
from unittest import mock

import numpy as np
import pytest
from cases import KERNELS
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi_cases import on_ranks

import nife
from nife.experiments import random_problem, with_random_state
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from nife.physics.stability import survey
from nife.physics.wavelets import TIME_FUNCTIONS
from nife.run import run_file
from nife.solver.growth import Growth
from nife.verify.cases import rough_problem, rough_state
from nife.verify.physics import node_mass
from nife.workloads.solver import cases as solver

THIN_LAYERS = """
shape = [12, 13, 11]
spacing = [100, 90, 110]
steps = 6000
boundary_low = ["pml", "pml", "free"]
boundary_high = ["pml", "pml", "pml"]
pml_nodes = 3
receivers = [[650, 600, 0]]
material = {rho = 2700, vp = 6000, vs = 3464}
sources = [{kind = "moment", position = [600, 600, 200], amplitude = [0, 0, 0, 0, 1e15, 1e15], period = 0.1}]
"""
UNSTABLE = r"absorbing layers are unstable: .* since about step (\d+), and the solution at step (\d+) is wrong"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "thin.toml").write_text(THIN_LAYERS)
    return path


@pytest.mark.parametrize("backend", ["numba", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_growth_stops_a_run_before_it_rivals_the_waves(backend, file):
    sim = nife.Simulation(read_plan(file).problem, backend)
    stops = []
    for _ in range(2):
        sim.reset()
        with pytest.raises(FloatingPointError, match=UNSTABLE):
            sim.advance(6000)
        stops.append(sim.step)
    size = abs(sim.traces()).max(axis=(0, 1))
    assert 2 * size[300:500].max() < size[-1] < size.max() / 2
    assert stops[0] == stops[1]


def test_the_output_of_such_a_run_keeps_the_sound_steps_and_is_marked_incomplete(file):
    with pytest.raises(FloatingPointError, match=f"{UNSTABLE}.*marked incomplete") as stop:
        run_file(file, file.with_suffix(".nc"), "numba", quiet=True)
    sim = nife.Simulation(read_plan(file).problem, "numba")
    sim.advance(int(re.search(UNSTABLE, str(stop.value))[1]))
    with open_output(file.with_suffix(".nc")) as data:
        assert data.attrs["status"] == "incomplete"
        np.testing.assert_array_equal(data["traces"], sim.traces())


def test_ranks_stop_where_one_process_does(file, tmp_path):
    case = {"problem": read_plan(file).problem, "backend": "numba"}
    with pytest.raises(FloatingPointError) as alone:
        nife.simulate(**case)
    for error in on_ranks(2, {"": case}, tmp_path)[""]:
        assert re.search(UNSTABLE, str(error)).groups() == re.search(UNSTABLE, str(alone.value)).groups()


def test_a_new_state_is_no_growth(file):
    problem = dataclasses.replace(read_plan(file).problem, sources=())
    sim = nife.Simulation(problem, "numba")
    for scale in 0, 1e-6, 1:
        sim.set_state(*(scale * field for field in rough_state(problem)))
        sim.advance(1250)
    assert sim.step == 3750


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6))
def test_no_source_or_start_is_taken_for_growth(seed):
    """A body without layers cannot gain energy, so any alarm about one is false. It may drift, ring or be very slow."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, (20, 6, 6))
    vp = rng.choice([6000, rng.choice([6000, 300])], shape - 1)
    material = nife.Material(rng.choice([2700, 30], shape - 1), vp, vp / 2, rng.choice([0, 0.3]))
    faces = {"boundary_low": (str(rng.choice(["free", "rigid"])), "free", "free"), "hourglass": (1, rng.integers(2))}
    problem = nife.Problem(shape=shape, spacing=(100, 90, 110), dt=1, steps=4000, material=material, **faces)
    dt = survey(problem).dt * rng.choice([1, 1, 0.01])
    sources = [
        nife.Source(
            kind=kind,
            position=rng.random(3) * problem.cells * problem.spacing,
            amplitude=rng.normal(size=count) * size * 10 ** rng.uniform(-3, 3),
            time_function=str(rng.choice([*TIME_FUNCTIONS])),
            period=dt * 10 ** rng.uniform(1, 4),
        )
        for kind, count, size in [("force", 3, 1e12), ("moment", 6, 1e15)] * 2
        if rng.random() < 0.4
    ]
    problem = dataclasses.replace(problem, dt=dt, sources=sources)
    with mock.patch("nife.solver.setup.SAMPLING", 1):
        sim = nife.Simulation(problem, "numba", threads=1)
    growth = sim._monitor.growth = Growth(problem, vp.min() / 2)
    if rng.random() < 0.4:
        sim.advance(1300)
        sim.set_state(np.cos(np.indices(shape)[::-1] / 5), np.zeros((3, *shape)))
    sim.advance(4000)
    assert growth._bound < np.inf or not sim.read("v").any() or growth._patience > 3700


@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_the_sums_of_energy(backend, variant):
    faces = {"boundary_low": ("rigid", "pml", "free"), "boundary_high": ("pml",) * 3, "pml_nodes": 2}
    problem = dataclasses.replace(rough_problem(shape=(7, 19, 29)), **faces)
    sim, mass = nife.Simulation(problem, backend, variant=variant), node_mass(problem) / problem.dt
    mass[0] = 0
    sim.set_state(*rough_state(problem))
    for parity in sim._stepper.parity, 1 - sim._stepper.parity:
        before = sim.read("v").astype(float)
        sim.advance(1)
        u, v = sim.state()
        kinetic = mass * v * v
        truth = kinetic[:, :-2, 2:-2, :-2].sum(), kinetic.sum(), (mass * u * (before - v)).sum()
        np.testing.assert_allclose(sim._monitor.meters[1 - parity]()().sum(axis=0), truth, 1e-5)


def test_a_benchmark_with_layers_can_be_sampled_for_ever(monkeypatch):
    shape, options = (16, 16, 16), solver.QUARTER | {"pml_nodes": 4}
    monkeypatch.setitem(solver.PROBLEMS, "small", (shape, options))
    with pytest.raises(FloatingPointError, match="unstable"):
        with_random_state(nife.Simulation(random_problem(shape, **options), "numba")).advance(4000)
    job = solver.solver_cases("numba", "small", "problem")
    assert all(job.run() > 0 for _ in range(4000 // job.details["steps"]))
