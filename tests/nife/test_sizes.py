"""Many sources, receivers, steps and snapshots: their memory, and the refusal of what cannot fit."""

import dataclasses
import itertools
import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from cases import misfit
from hypothesis import given
from hypothesis import strategies as st

import nife
from nife.backends.cuda.points import PointTable
from nife.files import netcdf
from nife.files.problem_file import read_plan
from nife.files.problem_text import problem_text
from nife.physics import checkpoints, sources
from nife.run import run_file
from nife.solver import driver, point_table, points

ROCK = "[material]\nrho = 2700\nvp = 6000\nvs = 3464\n"
SECTION = "[[sources]]\nkind = 'force'\nposition = [0, 0, 0]\namplitude = [1, 2, 3]\nperiod = 1\n"


def problem_of(shape=(9, 8, 10), steps=12, **options):
    options = {"material": nife.Material(2700, 6000, 3464)} | options
    return nife.Problem(shape=shape, spacing=(100,) * 3, dt=0.005, steps=steps, **options)


def fault(count, size=700, delays=None, kinds=("potency",)):
    rng = np.random.default_rng(0)
    return [
        nife.Source(
            kind=kind,
            position=rng.uniform(0, size, 3),
            amplitude=rng.random(3) * 1e9 if kind == "force" else rng.random(6),
            period=0.02,
            delay=k % (delays or count) / count / 50,
        )
        for k, kind in zip(range(count), itertools.cycle(kinds))
    ]


def peak(call):
    """The lesser of two calls', since one may meet the growth of a table that the whole interpreter shares."""
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)


def assert_refused(message, call):
    def refused():
        with pytest.raises(ValueError, match=message):
            call()

    assert peak(refused) < 5e6


def test_a_source_is_a_small_frozen_dataclass():
    source = nife.Source(kind="force", position=[1, 2, 3], amplitude=np.arange(3), period=2)
    other = dataclasses.replace(source, kind="moment", amplitude=range(6), time_function="ricker2", delay=0.5)
    assert dataclasses.astuple(source) == ("force", (1, 2, 3), (0, 1, 2), "brune", 2, 0)
    assert dataclasses.astuple(other) == ("moment", (1, 2, 3), (0, 1, 2, 3, 4, 5), "ricker2", 2, 0.5)
    assert len({source, other, pickle.loads(pickle.dumps(source)), eval(repr(other), {"Source": nife.Source})}) == 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        source.delay = 1
    assert peak(lambda: fault(5000)) < 5000 * 250


@pytest.mark.slow
def test_a_source_takes_16_bytes_for_each_of_its_nodes():
    nife.Simulation(problem_of((32,) * 3), "numba").advance(1)
    problem = problem_of((32,) * 3, sources=fault(20_000, 3100))
    rest = 14e6  # the mesh, a window of pulses and a batch
    assert peak(lambda: nife.Simulation(problem, "numba").advance(100)) < 20_000 * 27 * 16 + rest


@pytest.mark.slow
@pytest.mark.parametrize("delays", [1, 3, 60])
@pytest.mark.parametrize("faces", [("free",) * 3, ("mirror", "antimirror-cell", "rigid")])
def test_batches_and_windows_change_no_bit(monkeypatch, faces, delays):
    many = fault(60, delays=delays, kinds=("potency", "force", "potency"))
    problem = problem_of(sources=many, receivers=[one.position for one in many], boundary_low=faces, steps=30)
    whole = nife.simulate(problem, "numba", "float64")
    for module, name, value in [
        (sources, "BATCH", 2), (point_table, "KEPT", 9), (point_table, "PIECE", 7), (driver, "TRACES", 1),
        (points, "BATCH", 7), (points, "PULSES", 1), (points, "WINDOW_BYTES", 0), (points, "MANY", 1),
        (point_table, "NARROW", 0),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    xr.testing.assert_identical(nife.simulate(problem, "numba", "float64"), whole)
    assert misfit(nife.simulate(problem, "numpy", "float64")["traces"].values, whole["traces"].values) < 1e-12


@pytest.mark.slow
def test_the_traces_of_many_receivers_are_handed_on_in_pieces(monkeypatch):
    monkeypatch.setattr(driver, "TRACES", 3 * 100 * 30)
    problem, lengths = problem_of(receivers=[(0, 0, 0)] * 100, steps=60), []
    sink = SimpleNamespace(reach=lambda step, traces: lengths.append(traces.shape[-1]))
    driver.drive(nife.Simulation(problem, "numpy"), problem, (), sink)
    assert lengths == [24, 24, 12]


def test_a_file_of_many_sources_takes_under_2_kilobytes_for_each(tmp_path):
    problem = problem_of(sources=fault(1000, kinds=("force", "moment")))
    (path := tmp_path / "p.toml").write_text(problem_text(problem, [12]))
    assert read_plan(path).problem.sources == problem.sources
    assert peak(lambda: read_plan(path)) < 1000 * 1800


def test_an_error_in_a_later_source_has_its_line(tmp_path):
    (path := tmp_path / "p.toml").write_text(ROCK + SECTION * 5 + "delay =\n")
    with pytest.raises(ValueError, match=r"p\.toml: .*line 30, .*: 'delay ='"):
        read_plan(path)


@given(st.integers(1, 9), st.integers(0, 30), st.integers(-9, 9))
def test_every(interval, last, start):
    every, expected = checkpoints.Every(interval, last), [*range(interval, last, interval), last]
    assert (list(every), len(every), every[-1], every[start:]) == (expected, len(expected), last, expected[start:])


@pytest.mark.parametrize("few", [2, 99])
@pytest.mark.parametrize(
    "make", [list, np.array, iter, set, lambda steps: map(np.int8, steps), lambda _: range(7, 0, -2)]
)
def test_checkpoints_in_any_container(monkeypatch, make, few):
    monkeypatch.setattr(checkpoints, "FEW", few)
    assert list(checkpoints.checkpoint_steps(7, make([5, 1, 7, 1, 3]))) == [1, 3, 5, 7]
    with pytest.raises(ValueError, match="checkpoint 7 is after the last step, 6"):
        checkpoints.checkpoint_steps(6, make([5, 1, 7, 1, 3]))


@pytest.mark.parametrize("steps", [[1, -1], np.array([1, -1]), range(1, -2, -2), [1, True], [1, 2.0], [1, [2]]])
def test_a_bad_checkpoint_is_named(steps):
    with pytest.raises(ValueError, match=r"checkpoints\[1\] must be a whole number"):
        checkpoints.checkpoint_steps(7, steps)


@pytest.mark.slow
def test_long_coordinates_go_to_the_file_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "CLOCK_PIECE", 2)
    monkeypatch.setattr(checkpoints, "FEW", 2)
    (path := tmp_path / "p.toml").write_text(f"shape = [3, 3, 3]\nspacing = [9, 9, 9]\nsteps = 9\nevery = 2\n{ROCK}")
    run_file(path, tmp_path / "p.nc", "numpy", quiet=True)
    data = xr.load_dataset(tmp_path / "p.nc")
    assert (data["checkpoint"].values.tolist(), data["step"].values.tolist()) == ([2, 4, 6, 8, 9], [*range(1, 10)])
    np.testing.assert_allclose(data["v_time"], (data["checkpoint"] - 1.5) * data.attrs["dt"])
    path.write_text(data.attrs["problem"])
    assert list(read_plan(path).checkpoints) == [2, 4, 6, 8, 9]


@pytest.fixture
def no_set_up(monkeypatch):
    monkeypatch.setattr("nife.solver.simulation.set_up", None)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("shape = [99, 99, 99]\nsteps = 10_000_000\nevery = 1", r"needs 232,872,160\.0 MB"),
        ("shape = [9, 9, 10_000_000_000_000]\nsteps = 1", "a mesh of 9 × 9 × 10000000000000 nodes needs"),
        ("shape = [9, 9, 9]\nduration = 1e9\nevery = 1", "more than the limit"),
        pytest.param(f"shape = [9, 9, 9]\nsteps = {10**400}", "steps is too large", id="steps past a float"),
        pytest.param(f"shape = [9, 9, {10**400}]\nsteps = 1", r"shape\[2\] is too large", id="shape past a float"),
    ],
)
def test_a_file_past_a_limit_is_refused_with_no_work(tmp_path, no_set_up, lines, message):
    (tmp_path / "layers.csv").write_text("top,rho,vp,vs\n0,2600,4000,2000\n")
    (tmp_path / "p.toml").write_text(f"{lines}\nspacing = [9, 9, 9]\n[material]\nlayers = 'layers.csv'")
    assert_refused(message, lambda: run_file(tmp_path / "p.toml", tmp_path / "p.nc", "numpy", quiet=True))
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("steps", "marks", "message"),
    [(10**12, range(10**12), "the result"), (10**14, [], "the result"), (99, itertools.count(), "after the last")],
)
def test_a_result_past_a_limit_is_refused_with_no_work(no_set_up, steps, marks, message):
    assert_refused(message, lambda: nife.simulate(problem_of(steps=steps), "numpy", checkpoints=marks))


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_gpus_table_is_the_same_in_pieces(monkeypatch, lanes):
    many = fault(30, delays=3)
    problem = problem_of(sources=many, receivers=[one.position for one in many])
    given = nife.Simulation(problem, "numpy")._points, problem.shape, lanes, 10 // lanes + 1, np
    whole = PointTable(*given)
    monkeypatch.setattr("nife.backends.cuda.points.PIECE", 20)
    pieces = PointTable(*given)
    np.testing.assert_array_equal(pieces.points, whole.points)
    np.testing.assert_array_equal(pieces.starts(np.arange(9)), whole.starts(np.arange(9)))


@pytest.mark.gpu
def test_many_sources_and_receivers_on_a_gpu(monkeypatch):
    monkeypatch.setattr("nife.backends.cuda.points.PIECE", 2000)
    many = fault(2000, kinds=("potency", "force"))
    problem = problem_of(sources=many, receivers=[one.position for one in many], steps=60)
    found, expected = (nife.simulate(problem, backend)["traces"].values for backend in ("cupy", "numpy"))
    assert misfit(found, expected) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("receivers", [2, 50])
def test_a_long_or_wide_seismogram_is_thinned_and_keeps_its_peaks(monkeypatch, receivers):
    from nife.files import figures

    for name, value in ("MOST_SAMPLES", 10), ("MOST_ROWS", 20), ("PIECE", 1):
        monkeypatch.setattr(figures, name, value)
    data = nife.simulate(problem_of(receivers=[(0, 0, 0)] * receivers, steps=43), "numpy")
    data["traces"].values[0, 0, [20, 22, 42]] = 4, -2, 1
    ax = figures.seismogram_figure(data).axes[0]
    drawn = ax.lines[0].get_ydata()[None] / 4 if receivers == 2 else ax.images[0].get_array()
    assert drawn.shape == (1 if receivers == 2 else 17, 10)
    assert drawn[0].tolist() == [0, 0, 0, 0, 1, -0.5, 0, 0, 0, 0.25]
