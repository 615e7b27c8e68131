import dataclasses
import functools
from pathlib import Path

import numpy as np
import pytest
from cases import KERNELS
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import nife
from nife.physics import wavelets
from nife.physics.operators import Operators
from nife.verify import check, compare, jobs, kernels, metrics, physics, ulp_distance
from nife.verify.cases import CHECKPOINTS, rough_problem
from nife.verify.figure import difference_figure
from nife.verify.metrics import errors
from roofline.commands.console import application

PROBLEM = rough_problem("walls", (12, 13, 14))
NUMPY = ("numpy", "float64", "operators")


def run(dtype="float32", problem=PROBLEM, checkpoints=CHECKPOINTS):
    return nife.simulate(problem, "numpy", dtype, checkpoints)


truth, honest = (functools.cache(functools.partial(run, dtype)) for dtype in ("float64", "float32"))


def command(line):
    return CliRunner().invoke(application("nife"), line.split(), catch_exceptions=False)


@pytest.fixture
def wrong_sign(monkeypatch):
    """Turn the force of one hourglass pattern round. The references are taken first."""
    truth(), kernels._reference("free")
    modes = Operators.hourglass

    def faulty(*arguments):
        *right, last = modes(*arguments)
        return [*right, -1 * last]

    monkeypatch.setattr(Operators, "hourglass", faulty)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_ulp_distance_at_the_edges(kind):
    info, inf, nan = np.finfo(kind), np.inf, np.nan
    least, finite = info.smallest_subnormal, 2**info.nmant * (2**info.nexp - 1) - 1
    pairs = [(0, -0.0), (least, -least), (1, 2), (-1, -2), (inf, inf), (info.max, -info.max)]
    assert ulp_distance(*np.array(pairs, kind).T).tolist() == [0, 2, 2**info.nmant, 2**info.nmant, 0, 2.0 * finite]
    pairs = [(inf, -inf), (inf, info.max), (nan, nan), (nan, 1), (-inf, nan)]
    assert (ulp_distance(*np.array(pairs, kind).T) == inf).all()


@given(st.floats(-(2.0**100), 2.0**100, width=32), st.integers(0, 20), st.sampled_from([np.inf, -np.inf]))
def test_ulp_distance_counts_neighbours(start, steps, towards):
    end = start = np.float32(start)
    for _ in range(steps):
        end = np.nextafter(end, np.float32(towards))
    assert ulp_distance(start, end) == ulp_distance(np.float64(end), start) == steps


def test_the_metrics_of_a_worked_example():
    reference = np.array([4, 0, 0, 1, 1], np.float32)
    found = errors(reference + np.float32([1, 2**-12, 2**-8, 8 * 2**-23, 9 * 2**-23]), reference, 2**-10, [10])
    assert (found.absolute, found.worst, found.relative, found.ulps) == (1, (10,), 4, 2**21)
    assert (found.failing, found.beyond) == (2, 2)
    assert found.relative_l2 == pytest.approx(18**-0.5, rel=1e-4)


@pytest.mark.slow
def test_honest_rounding_passes_however_the_mesh_is_cut(monkeypatch):
    whole = compare(honest(), truth())
    monkeypatch.setattr("nife.box.PIECE", 400)
    monkeypatch.setattr(metrics, "BLOCK", 200)
    cut = compare(honest(), truth())
    assert whole.passed and not compare(honest(), truth(), tolerance=1e-9).passed
    assert [(found.field, found.step) for found in whole.findings[-3:]] == [("u", 60), ("v", 60), ("traces", 60)]
    for a, b in zip(whole.findings, cut.findings, strict=True):
        assert a.worst == b.worst and a.total[:-1] == pytest.approx(b.total[:-1])
    first, gap = whole.findings[0], honest()["u"][0].values - truth()["u"][0].values
    assert first.regions["interior"].l2 == pytest.approx(np.linalg.norm(gap[:, 1:-1, 1:-1, 1:-1]))
    assert (first.total.l2, first.total.values) == pytest.approx((np.linalg.norm(gap), gap.size))


@pytest.mark.slow
def test_honest_rounding_passes_when_the_field_has_died_away():
    push = nife.Source(
        kind="force", position=(110, 140, 170), amplitude=(1, 2, 3), time_function="gaussian", period=0.1
    )
    faces = dict.fromkeys(("boundary_low", "boundary_high"), ("rigid",) * 3)
    rock = nife.Material(2670, 6000, 3464, 0.5)
    problem = nife.Problem(
        shape=(4, 4, 4), spacing=(100,) * 3, dt=0.006, steps=150, material=rock, sources=[push], **faces
    )
    result, reference = run("float32", problem, None), run("float64", problem, None)
    assert compare(result, reference).passed
    assert not compare(result, reference.assign_attrs(source_displacement=0)).passed


@pytest.mark.slow
def test_honest_rounding_passes_beside_a_source_on_an_edge():
    slip = nife.Source(kind="moment", position=(50, 50, 2000), amplitude=(0, 0, 0, 0, 0, 1e18), period=0.1)
    problem = nife.Problem(
        shape=(100, 100, 80),
        spacing=(100,) * 3,
        dt=0.008,
        steps=100,
        material=nife.Material(2700, 6000, 3464),
        sources=[slip],
        hourglass=(1, 2),
        boundary_low=("antimirror-cell", "antimirror-cell", "free"),
    )
    assert compare(nife.simulate(problem, "numba"), nife.simulate(problem, "numba", "float64")).passed


@pytest.mark.slow
def test_a_wrong_hourglass_sign_is_caught_by_every_check(wrong_sign):
    assert compare(run("float32", dataclasses.replace(PROBLEM, steps=10), None), truth()).failure.step == 10
    assert not physics.conservation(NUMPY)[0].passed
    with pytest.raises(kernels.WrongResult, match="checkpoint 1 fails"):
        check.__wrapped__("numpy", "operators", "float32")


@pytest.mark.slow
def test_a_source_one_step_late_is_caught(monkeypatch):
    truth()
    monkeypatch.setitem(wavelets.TIME_FUNCTIONS, "brune", lambda t, T: wavelets.brune(np.maximum(t - 0.005, 0), T))
    assert compare(run(), truth()).failure.step == 10
    assert compare(run(checkpoints=[]), truth()).failure.field == "traces"


def test_one_bad_boundary_plane_is_named_though_the_last_step_is_right():
    faulty = honest().copy(deep=True)
    faulty["v"][1, :, :, -1] *= 1.001
    found = compare(faulty, truth())
    assert (found.failure.step, found.failure.field, {*found.failure.faults}) == (25, "v", {"high y", "edges"})
    gap = abs(faulty["v"][1] - truth()["v"][1]).values
    assert found.failure.worst == np.unravel_index(gap.argmax(), gap.shape)
    assert f"node {found.failure.worst[1:]}, on the high y face" in found.verdict
    drawn = difference_figure(found).axes[7].images[0].get_array()
    assert abs(drawn).max() == gap.max()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_fails_on_either_side_or_both(value):
    faulty = honest().copy(deep=True)
    faulty["u"][2, 1, 3, 4, 5] = value
    for pair in (faulty, truth()), (truth(), faulty), (faulty, faulty):
        assert compare(*pair).failure.worst == (1, 3, 4, 5)


def test_results_that_cannot_be_compared_never_pass():
    with pytest.raises(ValueError, match="meshes differ along z"):
        compare(honest().isel(z=slice(5)), truth())
    with pytest.raises(ValueError, match="time steps differ"):
        compare(honest().assign_attrs(dt=0.004), truth())
    with pytest.raises(ValueError, match="nothing to compare"):
        compare(honest().isel(checkpoint=[0], receiver=[0]), truth().isel(checkpoint=[1]))
    assert "incomplete" in compare(honest().assign_attrs(status="incomplete"), truth()).verdict


@pytest.mark.slow
def test_two_files_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    late = honest().copy(deep=True)
    late["traces"].values = np.roll(late["traces"], 1, axis=2)
    for name, data in ("a.nc", honest()), ("b.nc", truth()), ("[red]$c.nc", late):
        data.to_netcdf(name, engine="h5netcdf")
    good, bad = command("verify a.nc b.nc"), command("verify [red]$c.nc b.nc -o gap.svg")
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "boundary" in good.output and "[red]$c.nc against b.nc" in bad.output and "the traces fail" in bad.output
    assert "[red]$c.nc" in Path("gap.svg").read_text()


@pytest.mark.slow
def test_back_ends_on_the_command_line(monkeypatch):
    assert (
        "numpy operators float32 against numpy operators float64"
        in command("verify --backend numpy --against numpy").output
    )
    assert command("verify --quick --backend numpy").exit_code == 0
    strict = command("verify --quick --backend numpy --tolerance 1e-9")
    assert strict.exit_code == 1 and "checkpoint 10 fails" in strict.output
    assert jobs.kernels("numba:fused") == [("numba", "float32", "fused"), ("numba", "float64", "fused")]
    with pytest.raises(ValueError, match="no back end here matches"):
        jobs.kernels("numpy:fused")


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_every_kernel_passes_its_check_and_conserves_energy_and_momentum(backend, variant):
    check(backend, variant, "float32")
    outcomes = physics.conservation((backend, "float32", variant))
    assert [outcome.passed for outcome in outcomes] == [True] * 3, outcomes


def test_only_a_force_changes_the_momentum_and_by_its_impulse():
    problem = rough_problem(shape=(8, 9, 10))
    force, times = problem.sources[2], np.arange(problem.steps - 1) * problem.dt
    impulse = np.multiply(force.amplitude, wavelets.gaussian(times, force.period).sum() * problem.dt)
    np.testing.assert_allclose(physics.momentum(problem, run("float64", problem)["v"].values[-1]), impulse, rtol=1e-10)


@pytest.mark.slow
def test_an_explosion_converges_at_second_order():
    done = command("verify --backend numba:blocked:float64")
    assert done.exit_code == 0 and "order 2.0" in done.output
