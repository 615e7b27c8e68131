"""Every kernel against the formulas written out plainly, on shapes that tiles and vectors fit badly."""

import dataclasses
import gc
import itertools
import weakref
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
from cases import KERNELS, misfit
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import evolve
from solver_cases import assert_right, clear_of_layers, outcome, problem_of, start_of, tuned

import nife
from nife.backends.cpu import tiling
from nife.backends.cuda.points import PointTable
from nife.backends.volume import Layout
from nife.box import nodes, whole_box
from nife.physics.problem import BOUNDARIES
from nife.solver import points

WALLS = [kind for kind in BOUNDARIES if kind != "pml"]
AWKWARD = [(2, 2, 2), (2, 31, 3), (37, 2, 7), (3, 5, 8), (5, 13, 9), (4, 7, 15), (3, 6, 17), (7, 3, 61), (34, 11, 57)]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", AWKWARD, ids=str)
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_awkward_shapes(backend, variant, shape, dtype):
    assert_right(problem_of(shape), backend, variant, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
@settings(max_examples=6)
@given(data=st.data())
def test_any_faces(backend, variant, data):
    low, high = (data.draw(st.tuples(*[st.sampled_from(BOUNDARIES)] * 3)) for _ in range(2))
    shape = data.draw(st.tuples(st.integers(7, 12), st.integers(7, 20), st.integers(7, 40)))
    assert_right(problem_of(shape, low, high, pml_nodes=3), backend, variant)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("low", "high"),
    [
        (("pml", "pml", "pml"), ("pml", "pml", "pml")),
        (("antimirror-cell", "pml", "mirror"), ("pml", "mirror-cell", "pml")),
        (("mirror", "rigid", "mirror-cell"), ("free", "antimirror", "antimirror-cell")),
    ],
)
@pytest.mark.parametrize("backend", ["numba", pytest.param("cupy", marks=pytest.mark.gpu)])
def test_layers_and_symmetries_take_two_steps_a_pass(backend, low, high):
    plain = problem_of((16, 17, 83), low, high, pml_nodes=3)
    first, last = clear_of_layers(plain.cells, low, high, 3)
    # Three lines of points cross the mesh, one along each axis.
    places = [
        np.where(np.arange(3) == axis, at, (7.3, 8.4, 40.5)) * plain.spacing
        for axis in range(3)
        for at in range(first[axis], last[axis] + 1)
    ]
    sources = [dataclasses.replace(plain.sources[2], position=at) for at in places]
    problem = dataclasses.replace(plain, sources=sources, receivers=places)
    assert_right(problem, backend, "blocked")
    sim = nife.Simulation(problem, backend, variant="blocked")
    assert sim.work(2) == (2 * sim.work(1).flops, sim.work(1).bytes)


@pytest.mark.slow
@pytest.mark.parametrize("face", WALLS)
@pytest.mark.parametrize(("backend", "variant"), [("numpy", "operators"), ("numba", "blocked")])
def test_few_nodes_between_faces(backend, variant, face):
    assert_right(problem_of((2, 2, 2), (face,) * 3, ("mirror", "free", "antimirror")), backend, variant, "float64")
    assert_right(problem_of((3, 3, 3), ("rigid", "mirror-cell", "free"), (face,) * 3), backend, variant, "float64")


@pytest.mark.slow
@pytest.mark.parametrize("face", ["mirror", "antimirror-cell"])
def test_a_layer_may_reach_the_opposite_face(face):
    assert_right(problem_of((4, 5, 4), (face, face, "pml"), ("pml", "pml", face), pml_nodes=3), "numba", "blocked")


@pytest.mark.slow
@pytest.mark.parametrize("hourglass", [(0, 0), (0, 1.5), (0.5, 0)])
def test_hourglass_weights(hourglass):
    problem = problem_of((8, 9, 10), high=("pml",) * 3, pml_nodes=3, hourglass=hourglass)
    assert_right(problem, "numpy", "operators", "float64")


@pytest.mark.slow
@pytest.mark.parametrize("faces", [("free",) * 3, ("pml",) * 3])
@pytest.mark.parametrize("variant", ["fused", "blocked"])
def test_threads_and_tiles_do_not_change_a_bit(variant, faces):
    problem = problem_of((23, 19, 43), high=faces, pml_nodes=4)
    expected = outcome(problem, "numba", "fused", threads=1)
    for threads, area in itertools.product((2, 3, 7), (9999, 10)):
        found = outcome(problem, "numba", variant, threads=threads, tuning=tuned(area, streaming_bytes=0))
        for values, same in zip(found, expected, strict=True):
            np.testing.assert_array_equal(values, same)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_long_runs_cross_the_windows_of_sources_and_receivers(backend, variant, monkeypatch):
    monkeypatch.setattr(points, "WINDOW_BYTES", 0)
    problem = problem_of((5, 6, 7), ("rigid", "free", "free"))
    truths = evolve(problem, *start_of(problem), steps=150)
    for values, truth in zip(outcome(problem, backend, variant, "float64", (1, 62, 2, 85)), truths, strict=True):
        assert misfit(values, truth) < 1e-12


def test_ctrl_c_between_windows_loses_no_pulse(monkeypatch):
    monkeypatch.setattr(points, "WINDOW_BYTES", 0)
    problem = problem_of((5, 6, 7))
    sim = nife.Simulation(problem, "numba")
    sim.set_state(*start_of(problem))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nife.physics.sources.Pulses.rows", Mock(side_effect=KeyboardInterrupt))
        sim.advance(100)
    sim.advance(100 - sim.step)
    np.testing.assert_array_equal(sim.traces(), outcome(problem, "numba", "auto", batches=[100])[2])


@pytest.mark.gpu
def test_a_gpu_hears_many_receivers_window_by_window(monkeypatch):
    monkeypatch.setattr(points, "WINDOW_BYTES", 0)
    places = np.random.default_rng(2).uniform(0, 400, (300, 3))
    problem = dataclasses.replace(problem_of((5, 6, 7)), receivers=places)
    sim, pieces = nife.Simulation(problem, "cupy"), []
    sim.set_state(*start_of(problem))
    for steps in 48, 0, 101, 7:
        sim.advance(steps)
        pieces.append(sim.traces(sim.step - steps, keep=False))
    assert misfit(np.concatenate(pieces, axis=2), outcome(problem, "numba", "auto", batches=[156])[2]) < 1e-5


def test_a_gpu_may_read_a_sector_past_its_last_point():
    problem = dataclasses.replace(problem_of((5, 6, 7)), sources=(), receivers=[(0, 0, 0)])
    table = PointTable(nife.Simulation(problem, "numpy")._points, problem.shape, lanes=1, groups=8, xp=np)
    assert table.points.nbytes == 32 + 32  # one point, and what `Cursor::serve` fetches after it


@pytest.mark.slow
@pytest.mark.parametrize("nz", [16, 19])
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_a_state_of_any_type_and_order_goes_up_and_down_in_slabs(backend, variant, nz, monkeypatch):
    monkeypatch.setattr("nife.physics.material.SLAB", 300)
    sim = nife.Simulation(problem_of((23, 7, nz)), backend, variant=variant, threads=3)
    u, v = np.random.default_rng(0).integers(-99, 99, (2, 3, 23, 7, nz))
    sim.set_state(np.asfortranarray(u, ">f8"), v[:, ::-1])
    np.testing.assert_array_equal(sim.state(), [u, v[:, ::-1]])
    np.testing.assert_array_equal(sim.read("u", (range(3, 20), range(2, 3), range(5, 14))), u[:, 3:20, 2:3, 5:14])


def test_reset_repeats_a_run_with_layers():
    sim = nife.Simulation(problem_of((9, 9, 9), ("pml",) * 3, pml_nodes=4), "numpy")
    runs = []
    for _ in range(2):
        sim.advance(9)
        runs.append([*sim.state(), sim.traces()])
        sim.reset()
    for first, second in zip(*runs, strict=True):
        assert first.any()
        np.testing.assert_array_equal(first, second)


@pytest.mark.slow
@pytest.mark.parametrize("faces", [("free",) * 3, ("pml",) * 3])
def test_nothing_of_a_blow_up_survives_a_reset(faces):
    problem, tuning = problem_of((23, 19, 43), high=faces, pml_nodes=4), tuned(area=10)
    sim = nife.Simulation(problem, "numba", variant="blocked", tuning=tuning)
    sim.set_state(*(np.sign(field) * 3e38 for field in start_of(problem)))
    sim.advance(4)
    with pytest.raises(FloatingPointError):
        sim.state()
    sim.reset()
    sim.set_state(*start_of(problem))
    sim.advance(7)
    np.testing.assert_array_equal(sim.read("v"), outcome(problem, "numba", "blocked", batches=[7], tuning=tuning)[1])


def test_a_fluid_and_a_layered_material_equal_their_volumes():
    vs = np.array([0.0, 0, 2000, 3000, 3000]).reshape(1, 1, 5)
    layered = dataclasses.replace(problem_of((4, 5, 6)), material=nife.Material(2500, 6000, vs))
    assert_right(layered, "numpy", "operators", "float64")


def test_counts_come_from_the_kernels():
    problem = problem_of((10, 10, 10))
    fused, blocked, operators = (
        nife.Simulation(problem, "numba", variant=v) for v in ("fused", "blocked", "operators")
    )
    assert fused.work(4).bytes == 4 * 1000 * 64
    assert blocked.work(5) == (fused.work(5).flops, 3 * 1000 * 64)
    assert operators.work(4).bytes > 5 * fused.work(4).bytes
    assert 100 < fused.work(1).flops / 1000 < operators.work(1).flops / 1000


@pytest.mark.slow
def test_one_kernel_serves_many_sizes_in_100_bytes_a_node():
    problems = [problem_of(shape) for shape in ((5, 6, 7), (100, 100, 100))]
    small, large = (nife.Simulation(problem, "numba", variant="fused", threads=2) for problem in problems)
    assert small.source() == large.source()
    assert nife.Simulation(problems[1], "numba", variant="blocked", threads=2).memory < 100 * 100**3
    tuning = dataclasses.replace(small.tuning, most_ghost_rows=-1)  # only a pass in place needs a kernel of its own
    assert nife.Simulation(problems[1], "numba", variant="blocked", threads=2, tuning=tuning).source() == small.source()


def test_a_long_mesh_is_cut_into_equal_tiles():
    box = whole_box((10**5, 4, 4))
    tiles = tiling.tiles([box], Layout((10**5, 4, 4), 4, (4, 1, 1), 0), threads=2, area=99, steps=1)
    assert len(tiles) > 100 and np.ptp([len(x) for x, _, _ in tiles]) <= 1 and nodes(tiles) == nodes([box])


def test_a_dropped_simulation_frees_its_memory_at_once():
    sim = nife.Simulation(problem_of((5, 6, 7), ("mirror",) * 3), "numba")
    state = weakref.ref(sim._fields.states[0].arrays[0])
    gc.disable()
    try:
        del sim
        assert state() is None
    finally:
        gc.enable()


@pytest.mark.slow
@pytest.mark.parametrize("face", ["free", "pml"])
def test_an_interrupted_run_goes_on_exactly(face, monkeypatch):
    problem = problem_of((6, 6, 6), (face,) * 3, pml_nodes=2)
    sim = nife.Simulation(problem, "numpy")
    sim.set_state(*start_of(problem))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sim._points, "pulses", MagicMock(__getitem__=Mock(side_effect=KeyboardInterrupt)))
        sim.advance(7)
    sim.advance(7)
    np.testing.assert_array_equal(sim.read("u"), outcome(problem, "numpy", "operators")[0])
