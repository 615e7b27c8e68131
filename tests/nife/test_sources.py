"""Sources near faces, in water and with delays, against whole models and exact answers."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from cases import misfit
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import nife
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from nife.physics import resolution, sources
from nife.physics.spreading import spread
from nife.physics.wavelets import gaussian
from roofline.commands.console import application

ROCK, WATER = nife.Material(2700, 6000, 3464), nife.Material(1000, 1500, 0)
TENSOR, FORCE = np.array([1, -2, 0.5, 3, -1, 2]) * 1e15, np.array([1, -2, 3]) * 1e12


def problem_with(*given, shape=(9, 8, 10), material=ROCK, steps=12, **options):
    mesh = {"shape": shape, "spacing": (100,) * 3, "dt": 0.008, "steps": steps}
    return nife.Problem(**mesh | options, material=material, sources=given)


def source(kind, position, amplitude=None, **options):
    amplitude = {"force": FORCE, "moment": TENSOR, "potency": TENSOR / 1e10}[kind] if amplitude is None else amplitude
    return nife.Source(kind=kind, position=position, amplitude=amplitude, **{"period": 0.02} | options)


def final(problem, backend="numpy"):
    return nife.simulate(problem, backend, "float64" if backend == "numpy" else "float32")["u"].values[0]


@given(st.integers(3, 9), st.floats(0, 1), st.booleans(), st.booleans())
def test_weights_keep_the_amplitude_and_the_position(nodes, share, in_cells, smooth):
    at = share * (nodes - 1)
    index, weights = spread(np.array([at]), nodes, ("free", "rigid"), in_cells, np.array([smooth]))
    assert weights[0].sum() == pytest.approx(1)
    assert (weights[0] * (index + in_cells / 2)).sum() == pytest.approx(at, abs=1e-12)
    assert not weights[:, (index < 0) | (index >= nodes - in_cells)].any()


@pytest.mark.parametrize("depth", [0, 10, 25, 50, 900])
def test_a_tensor_under_a_free_face_has_its_whole_moment(depth):
    """The first moment of the forces, which is what distant receivers see."""
    u = final(problem_with(source("moment", (430, 380, depth)), steps=3))
    mass = np.einsum("i,j,k", *(np.r_[0.5, np.ones(n - 2), 0.5] for n in u.shape[1:])) * 2700e6
    moment = np.einsum("ixyz,jxyz->ij", mass * u, 100 * np.indices(u.shape[1:]))
    pulse = 1 - (1 + 0.4) * np.exp(-0.4)
    np.testing.assert_allclose(moment, TENSOR[[[0, 5, 4], [5, 1, 3], [4, 3, 2]],] * pulse * 0.008**2, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("material", [ROCK, WATER], ids=["rock", "water"])
@pytest.mark.parametrize("distance", [0, 20, 70, 130])
@pytest.mark.parametrize("face", ["mirror", "antimirror", "mirror-cell", "antimirror-cell"])
@pytest.mark.parametrize("kind", ["force", "moment"])
def test_half_a_model_gives_the_whole_one(kind, face, distance, material):
    """The whole model holds the source and its image, which are one source if it lies on the plane."""
    inside, sign = 50 * face.endswith("-cell"), -1 if "anti" in face else 1
    own, share = source(kind, (inside + distance, 330, 460)), 1 if distance else 0.5
    image = sign * np.multiply(own.amplitude, (-1, 1, 1) if kind == "force" else (1, 1, 1, 1, -1, -1))
    middle, width = 500 + inside, 11 + (inside > 0)
    pair = [
        source(kind, (middle + side * distance, 330, 460), share * np.array(amplitude))
        for side, amplitude in ((1, own.amplitude), (-1, image))
    ]
    whole = final(problem_with(*pair, shape=(width, 8, 10), material=material))
    options = {"shape": (width - 5, 8, 10), "material": material}
    low = final(problem_with(own, boundary_low=(face, "free", "free"), **options))
    other = source(kind, (middle - distance, 330, 460), image)
    high = final(problem_with(other, boundary_high=(face, "free", "free"), **options))
    assert misfit(low, whole[:, 5:]) < 1e-12
    assert misfit(high, whole[:, :-5]) < 1e-12


def test_a_source_beyond_a_cell_symmetry_acts_as_its_image():
    faces = {"boundary_low": ("mirror-cell", "free", "free")}
    beyond, image = source("force", (10, 330, 460)), source("force", (90, 330, 460), FORCE * (-1, 1, 1))
    assert misfit(final(problem_with(beyond, **faces)), final(problem_with(image, **faces))) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("vs", [0, 100, 300])
@pytest.mark.parametrize("offset", [(0.5, 0.5, 0.5), (0, 0, 0), (0.3, 0.5, 0.9)])
def test_an_explosion_in_water_converges_anywhere(offset, vs):
    rho, vp, period = 1000, 1500, 0.04

    def error(spacing):
        middle, steps = round(480 / spacing), round(1200 / spacing) + 1
        at = (middle + np.array(offset)) * spacing
        blast = source("moment", at, [1e9] * 3 + [0] * 3, time_function="gaussian", period=period)
        mesh = {"shape": (2 * middle + 1,) * 3, "spacing": (spacing,) * 3, "dt": 8 * period / (steps - 1)}
        u = final(problem_with(blast, material=nife.Material(rho, vp, vs), steps=steps, **mesh), "numba")
        points = np.moveaxis(np.indices(mesh["shape"]), 0, -1) * spacing - at
        shell = abs((distance := np.linalg.norm(points, axis=-1)) - 260) < 140
        r, late = distance[shell], 8 * period - distance[shell] / vp
        pulse = 1e9 * gaussian(late, period) / (4 * np.pi * rho * vp**2)
        return misfit(u[:, shell], points[shell].T / r * pulse * (1 / r**2 + (4 * period - late) / period**2 / vp / r))

    coarse, fine = error(20), error(10)
    assert fine < min(0.07, coarse / 2.5)


@pytest.mark.slow
@pytest.mark.parametrize("time_function", ["brune", "gaussian", "ricker1", "ricker2"])
def test_a_delay_shifts_the_traces(time_function):
    def traces(delay):
        given = source("moment", (430, 380, 520), time_function=time_function, delay=delay)
        return nife.simulate(problem_with(given, steps=30, receivers=[(100, 200, 0)]), "numpy", float)["traces"].values

    prompt, late = traces(0), traces(9 * 0.008)
    assert not late[..., :9].any()
    assert misfit(late[..., 9:], prompt[..., :-9]) < 1e-12


@pytest.mark.parametrize("delay", [-1, np.nan, "1"])
def test_a_bad_delay_is_refused(delay):
    with pytest.raises(ValueError, match="source delay"):
        source("force", (0, 0, 0), delay=delay)


@pytest.mark.slow
def test_batches_of_sources_add_up(monkeypatch):
    rng = np.random.default_rng(0)
    many = [source(kind, rng.uniform(0, 700, 3), delay=k / 500) for k in range(7) for kind in ("force", "potency")]
    monkeypatch.setattr(sources, "BATCH", 3)
    assert misfit(final(problem_with(*many)), sum(final(problem_with(one)) for one in many)) < 1e-12


def test_the_frequency_of_a_source():
    brune = problem_with(source("force", (0, 0, 0), period=0.1))  # its rate has the spectrum 1 / (1 + (2 π f T)²)
    assert resolution.source_frequency(brune) == pytest.approx(19**0.5 / (2 * np.pi * 0.1), rel=0.01)
    assert resolution.source_frequency(dataclasses.replace(brune, sources=())) == 0


@pytest.mark.parametrize(("period", "exceeds"), [(0.1, True), (2, False)])
def test_a_run_says_what_it_resolves(tmp_path, monkeypatch, period, exceeds):
    monkeypatch.chdir(tmp_path)
    Path("sea.toml").write_text(
        "shape = [4, 4, 3]\nspacing = [100, 200, 100]\nsteps = 3\n[material]\nrho = 2000\nvp = [[[1500, 4000]]]\n"
        "vs = [[[0, 2000]]]\n[[sources]]\nkind = 'force'\nposition = [0, 0, 0]\namplitude = [1, 0, 0]\n"
        f"period = {period}\ndelay = 0.25\n"
    )
    result = CliRunner().invoke(application("nife"), ["run", "sea.toml", "--backend", "numpy"])
    assert "up to 0.75 Hz" in result.stderr
    assert ("sources reach 6.9 Hz" in result.stderr) == exceeds
    with open_output("sea.nc") as data:
        assert data.attrs["resolved_frequency"] == 0.75
        Path("again.toml").write_text(data.attrs["problem"])
    assert read_plan("again.toml").problem.sources[0].delay == 0.25
