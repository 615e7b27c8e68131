"""The CPU's ways through a pass, each forced whatever the host: in place or not, and in bands or not."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from solver_cases import assert_right, outcome, problem_of, start_of, tuned

import nife
from nife.backends.cpu import search
from nife.backends.cpu import source as simd_source
from nife.backends.cpu.tiling import BAND_WORDS
from nife.physics.mesh import extent
from nife.solver.monitoring import CHECK_INTERVAL
from roofline.codegen.source import render
from roofline.hardware.thread_pool import ThreadPool


def forced(in_place=True, area=9999, **changes):
    return tuned(area, most_ghost_rows=math.inf if in_place else -1, **changes)


def assert_same_bits_as_tiles(problem, options):
    found = outcome(problem, "numba", "blocked", **options)
    assert_same_bits(found, outcome(problem, "numba", "blocked", threads=1, tuning=forced(in_place=False)))


def banded(problem, rows, chunk, threads):
    """Options for bands the size of that many rows, in chunks of that many vectors. Under four are cut into strips."""
    vector = forced().vector_bits // 8
    row = BAND_WORDS * vector * math.ceil(len(extent(problem)[2]) * 4 / vector)
    return {"threads": threads, "tuning": forced(band_bytes=rows * row, chunk_vectors=chunk)}


def assert_same_bits(found, expected):
    for values, same in zip(found, expected, strict=True):
        np.testing.assert_array_equal(values.view(np.int32), same.view(np.int32))


def in_place_simulation():
    problem = problem_of((9, 7, 6))
    sim = nife.Simulation(problem, "numba", variant="blocked", threads=2, tuning=forced())
    assert sim.launches[0].sweep.in_place
    sim.set_state(*start_of(problem))
    return sim, problem


@pytest.mark.slow
@pytest.mark.parametrize("in_place", [False, True])
@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(2, 14), st.integers(2, 14), st.integers(2, 40)),
    threads=st.integers(1, 7),
    area=st.sampled_from([10, 30, 9999]),
    batches=st.lists(st.integers(0, 5), min_size=1, max_size=3),
)
def test_every_way_gives_the_same_bits(in_place, shape, threads, area, batches):
    problem = problem_of(shape, ("rigid", "free", "free"))
    expected = outcome(problem, "numba", "fused", batches=batches, threads=1)
    found = outcome(problem, "numba", "blocked", batches=batches, threads=threads, tuning=forced(in_place, area))
    assert_same_bits(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("high", [("free",) * 3, ("pml", "mirror", "pml")])
@settings(max_examples=15)
@given(
    shape=st.tuples(st.sampled_from([6, 11, 60]), st.integers(6, 22), st.integers(6, 70)),
    threads=st.integers(1, 4),
    rows=st.integers(4, 9),
    chunk=st.integers(1, 4),
)
def test_bands_and_chunks_give_the_same_bits(high, shape, threads, rows, chunk):
    problem = problem_of(shape, ("rigid", "free", "free"), high, pml_nodes=3)
    assert_same_bits_as_tiles(problem, banded(problem, rows, chunk, threads))


@pytest.mark.slow
@pytest.mark.parametrize("high", [("free",) * 3, ("pml", "mirror", "pml")])
@settings(max_examples=10)
@given(
    shape=st.tuples(st.sampled_from([6, 11, 60]), st.integers(6, 16), st.integers(100, 200)),
    threads=st.integers(1, 3),
    rows=st.integers(1, 3),
    chunk=st.integers(1, 4),
)
def test_strips_give_the_same_bits(high, shape, threads, rows, chunk):
    problem = problem_of(shape, ("rigid", "free", "free"), high, pml_nodes=3)
    options = banded(problem, rows, chunk, threads)
    assert "BANDED = True" in nife.Simulation(problem, "numba", variant="blocked", **options).source()
    assert_same_bits_as_tiles(problem, options)


@pytest.mark.slow
@pytest.mark.parametrize("order", [(1, 2, 0), (2, 0, 1), (2, 1, 0)])
def test_other_orders_of_the_stages_are_right(order):
    assert_right(problem_of((7, 9, 37)), "numba", "fused", tuning=tuned(order=order))


@pytest.mark.slow
def test_layers_are_right_in_bands():
    problem = problem_of((11, 13, 35), ("pml",) * 3, ("pml",) * 3, pml_nodes=3)
    options = banded(problem, rows=5, chunk=2, threads=3)
    assert "BANDED = True" in nife.Simulation(problem, "numba", variant="blocked", **options).source()
    assert_right(problem, "numba", "blocked", **options)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["fused", "blocked"])
def test_rows_too_long_for_the_stack(variant):
    assert_right(problem_of((4, 5, 1000)), "numba", variant, threads=1)


@pytest.mark.slow
@pytest.mark.parametrize("faces", [("free",) * 3, ("pml",) * 3])
def test_what_is_left_on_the_stack_does_no_harm(faces, monkeypatch):
    spoil = "\n    for i in range(width * {y_slots}):\n        store(line, i * LANES, zero / zero)"

    def spoiled(beside, name, /, **values):
        if name == "sweep.py.in":
            values["scalars"] += spoil.format(**values)
        return render(beside, name, **values)

    monkeypatch.setattr(simd_source, "render", spoiled)
    assert_right(
        problem_of((16, 17, 43), high=faces, pml_nodes=3), "numba", "blocked", threads=3, tuning=forced(area=30)
    )


@pytest.mark.slow
@pytest.mark.parametrize("launches", range(1, 8))
def test_ctrl_c_straight_after_any_launch_loses_no_step(launches, monkeypatch):
    sim, problem = in_place_simulation()
    run, countdown = ThreadPool.run, iter(range(launches - 1, -99, -1))

    def interrupted(pool, *job):
        run(pool, *job)
        if not next(countdown):
            raise KeyboardInterrupt

    monkeypatch.setattr(ThreadPool, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sim.advance(7)
    sim.advance(7 - sim.step)
    for values, same in zip((*sim.state(), sim.traces()), outcome(problem, "numba", "fused"), strict=True):
        np.testing.assert_array_equal(values, same)


@pytest.mark.parametrize("mishap", ["refused state", "blow-up"])
def test_what_is_left_in_the_other_state_does_no_harm(mishap):
    sim, problem = in_place_simulation()
    u, v = start_of(problem)
    if mishap == "refused state":
        with pytest.raises(ValueError, match="finite"):
            sim.set_state(u, v * np.nan)
    else:
        sim.set_state(np.sign(u) * 3e38, v)
        sim.advance(4)
        sim.set_state(u, v)
    sim.advance(CHECK_INTERVAL)
    assert np.isfinite(sim.state()).all()


def test_a_blow_up_in_place_is_noticed():
    sim, problem = in_place_simulation()
    sim.set_state(*(np.sign(field) * 3e38 for field in start_of(problem)))
    with pytest.raises(FloatingPointError, match="blew up"):
        sim.advance(CHECK_INTERVAL)


def test_without_room_for_the_ghost_rows_a_pass_is_not_in_place(monkeypatch):
    problem = problem_of((20, 40, 6))
    roomy = nife.Simulation(problem, "numba", variant="blocked", threads=2, tuning=forced(area=30))
    monkeypatch.setattr("nife.solver.setup.require_mesh", lambda *_: None)
    monkeypatch.setattr("roofline.hardware.cpu.Cpu.free_memory", lambda _: 10_000)
    tight = nife.Simulation(problem, "numba", variant="blocked", threads=2, tuning=forced(area=30))
    assert [sim.launches[0].sweep.in_place for sim in (roomy, tight)] == [True, False]


@pytest.mark.slow
def test_a_tuning_is_used_and_stored():
    problem, tuning = problem_of((5, 6, 19)), tuned(vector_bits=128)
    sim = nife.Simulation(problem, "numba", variant="fused", tuning=tuning)
    assert "LANES = 4" in sim.source()
    assert json.loads(sim.tuning.to_json())["vector_bits"] == 128
    assert_right(problem, "numba", "fused", tuning=tuning)


def test_a_wrong_tuning_is_refused():
    with pytest.raises(ValueError, match="needs a NumpyTuning"):
        nife.Simulation(problem_of((3, 3, 3)), "numpy", tuning=tuned())
    with pytest.raises(ValueError, match="vector_bits"):
        tuned(vector_bits=100)
    with pytest.raises(ValueError, match="chunk_vectors"):
        tuned(chunk_vectors=0)
    for order in (0, 1, 2), (1, 0, 2), (0, 0, 1):
        with pytest.raises(ValueError, match="order"):
            tuned(order=order)


@pytest.fixture
def searches(monkeypatch):
    """Small meshes count as large, and the last candidate wins. Lists the candidates of each search."""
    made = []

    def last(key, candidates, device, seconds):
        for prepare in candidates.values():
            prepare()()
        made.append(list(candidates))
        return made[-1][-1]

    monkeypatch.setattr(search, "fastest", last)
    monkeypatch.setattr(search, "cache_per_thread", lambda _: (200_000, 0))
    for name, value in {"LEAST_NODES": 20_000, "TRIAL_NODES": 15_000, "TRIAL_PLANES": 2}.items():
        monkeypatch.setattr(search, name, value)
    return made


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["fused", "blocked"])
def test_a_search_leaves_no_trace_but_its_choice(variant, searches):
    problem = problem_of((20, 60, 33))
    sim = nife.Simulation(problem, "numba", variant=variant, threads=2)
    [names] = searches
    assert len(names) > 1 and sim.tuning.to_json() == names[-1]
    assert sim.step == 0 and not np.any(sim.state())
    given = nife.Simulation(problem, "numba", variant=variant, threads=2, tuning=tuned())
    assert given.tuning == tuned() and len(searches) == 1
    sim.advance(7), given.advance(7)
    assert_same_bits((*sim.state(), sim.traces()), (*given.state(), given.traces()))


def test_a_small_mesh_makes_no_search(searches):
    assert not nife.Simulation(problem_of((20, 30, 33)), "numba").tuning.search and not searches
