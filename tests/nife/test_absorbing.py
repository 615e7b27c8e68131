"""Absorbing layers against boxes too large to echo, and against the energy, which they must never raise."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import oracle
import pytest
from cases import misfit

import nife
from nife.physics import absorbing, mesh
from nife.physics.problem import BOUNDARIES
from nife.physics.stability import survey

ROCK = 2700, 6000, 3464
FIVE = {"boundary_low": ("pml", "pml", "free"), "boundary_high": ("pml",) * 3}
# Flat layers as (cells, rho, vp, vs) over rock, the period of the pulse, and the misfit allowed.
MODELS = {
    "rock": ([], 0.75, 0.005),
    "loh1": ([(10, 2600, 4000, 2000)], 1.25, 0.005),
    "basin": ([(4, 2000, 1800, 500)], 3.8, 0.03),
    "soft": ([(2, 1900, 1500, 400), (4, 2200, 2500, 1000)], 3.8, 0.03),
    "thick": ([(20, 2000, 2500, 1200)], 1.9, 0.03),
}
# Where a sediment lies, by cell indices, then its rho, vp and vs, and the period.
SIDEWAYS = {
    "a basin that deepens": (lambda x, y, z: z < 2 + x * 6 / 79, (2000, 1800, 500), 3.8),
    "a basin that ends in a layer": (lambda x, y, z: (z < 4) & (x < 73) & (y > 4), (2000, 1800, 500), 3.8),
    "an oblique fault": (lambda x, y, z: (z < 12) & (x + 0.6 * y > 60), (2000, 2500, 1200), 1.9),
    "a sea": (lambda x, y, z: z < 6, (1000, 1500, 0), 1.9),
}


def on_gpu(*values):
    return pytest.param("cupy", *values, marks=pytest.mark.gpu)


def over_rock(shape, where, sediment):
    """The rho, vp and vs of every cell."""
    return np.where(where(*np.indices(np.subtract(shape, 1))), *np.reshape([sediment, ROCK], (2, 3, 1, 1, 1)))


def earthquake(shape, values, period, source, receivers, steps, **options):
    """Positions are in nodes."""
    amplitude = -3e15, 1e15, 2e15, 1e15, 2e15, 4e15
    moment = nife.Source(
        kind="moment", position=np.multiply(source, 100), amplitude=amplitude, time_function="ricker1", period=period
    )
    return nife.Problem(
        shape=shape, spacing=(100,) * 3, dt=0.008, steps=steps, material=nife.Material(*values), sources=[moment],
        receivers=np.multiply(receivers, 100), **FIVE, **options,
    )  # fmt: skip


def region(values, period, pad=10, **options):
    """60 × 60 × 40 nodes of interest, with `pad` more on five sides."""
    source, *receivers = np.add([(25, 28, 12), (50, 42, 0), (12, 30, 0), (54, 54, 0), (30, 15, 25)], (pad, pad, 0))
    return earthquake((60 + 2 * pad, 60 + 2 * pad, 40 + pad), values, period, source, receivers, 2000, **options)


def traces(problem, backend="numba", variant="blocked"):
    sim = nife.Simulation(problem, backend, variant=variant)
    sim.advance(problem.steps)
    return sim.traces()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "variant", "name"),
    [
        ("numba", "blocked", "rock"),
        ("numba", "fused", "basin"),
        *itertools.starmap(on_gpu, itertools.product(("operators", "fused", "blocked"), MODELS)),
    ],
)
def test_flat_models_hardly_echo(backend, variant, name):
    """The truth is `region` with a pad of 490 nodes and free faces."""
    layers, period, allowed = MODELS[name]
    rows = [values for cells, *values in layers for _ in range(cells)]
    values = np.transpose(rows + [ROCK] * (49 - len(rows))).reshape(3, 1, 1, -1)
    truth = np.load(Path(__file__).parents[1] / "data/no-echo.npz")[name]
    assert misfit(traces(region(values, period), backend, variant), truth) < allowed


@pytest.mark.gpu
@pytest.mark.parametrize("name", SIDEWAYS)
def test_models_that_vary_sideways_hardly_echo(name):
    where, sediment, period = SIDEWAYS[name]
    values = over_rock((80, 80, 50), where, sediment)
    wider = np.pad(values, ((0, 0), (60, 60), (60, 60), (0, 60)), "edge")
    truth = traces(region(wider, period, pad=70, pml_nodes=40), "cupy")
    assert misfit(traces(region(values, period), "cupy"), truth) < 0.03


@pytest.mark.slow
def test_one_soft_cell_hardly_changes_the_waves():
    def heard(sediment):
        values = over_rock((40, 40, 25), lambda x, y, z: (x == 11) & (y == 28) & (z == 0), sediment)
        return traces(earthquake((40, 40, 25), values, 0.75, (20, 18, 8), [(27, 12, 0), (14, 12, 12)], 500))

    assert misfit(heard((2700, 6000, 300)), heard(ROCK)) < 0.005


@pytest.mark.slow
def test_the_coda_of_thick_sediments_dies_away():
    values = over_rock((45, 45, 42), lambda x, y, z: z < 20, (2000, 2500, 1200))
    found = traces(earthquake((45, 45, 42), values, 0.3, (22, 22, 25), [(30, 26, 0), (14, 20, 10)], 3000))
    levels = np.linalg.norm(found.reshape(6, 10, 300), axis=(0, 2))
    assert levels[-1] / levels[0] == pytest.approx(0.036, rel=0.1)  # as on a mesh with 45 more nodes on five sides


def random_model(seed):
    """Blocks of rock, mud and water, with any spacing, faces and hourglass control."""
    rng = np.random.default_rng(seed)
    shape, block = rng.integers(9, 14, 3), rng.integers(1, 6, 3)
    vs = np.exp(rng.uniform(np.log(150), np.log(3500), shape))
    vp = np.minimum(vs * rng.uniform(1.2, 10, shape), 7000)
    values = np.array([rng.uniform(1000, 3300, shape), vp, vs * (rng.random(shape) > 0.2)])
    values = values[:, *np.ix_(*(np.arange(n - 1) // size for n, size in zip(shape, block, strict=True)))]
    low, high = (
        rng.choice([*BOUNDARIES, *["pml"] * 4], 3).tolist(),
        ["pml", *rng.choice([*BOUNDARIES, *["pml"] * 9], 2)],
    )
    return nife.Problem(
        shape=shape.tolist(), spacing=rng.uniform(40, 160, 3), dt=1, steps=1, pml_nodes=int(rng.integers(1, 5)),
        material=nife.Material(*values, gam=rng.choice([0, 0.3])), boundary_low=low, boundary_high=high,
        hourglass=[(1, 1), (1, 2), (1, 0), (6, 9)][seed % 4],
    )  # fmt: skip


def energies(problem, backend, intervals):
    """From a random state that is at rest on the faces, with the layers' outer parts."""
    sim, energy, found = nife.Simulation(problem, backend, "float64", "blocked"), oracle.energy(problem), []
    u, v = np.random.default_rng(0).standard_normal((2, 3, *np.subtract(problem.shape, 2)))
    sim.set_state(*(np.pad(field, [(0, 0), *[(1, 1)] * 3]) for field in (u, v / problem.dt)))
    for steps in intervals:
        sim.advance(steps)
        state, box = sim.volumes["state"], mesh.extent(problem, ghosts=False)
        found.append(energy(*(sim._fields.read(state, field, box, np.asarray) for field in "uv")))
    return np.array(found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "seed", "steps"),
    [*(("numba", seed, 1000) for seed in range(8)), *(on_gpu(k, 100_000) for k in range(8, 12))],
)
def test_energy_never_rises(backend, seed, steps):
    problem = random_model(seed)
    dt = survey(problem).limit if seed % 2 else survey(problem).dt
    found = energies(dataclasses.replace(problem, dt=dt), backend, [1, 1, 2, 30, 1, steps // 2, 1, steps // 2, 1])
    assert found[-1] > 0 and (np.diff(found) < 1e-12 * found[0]).all()


@pytest.mark.parametrize("cells", [18, 30, 200])
def test_diffusion_leaves_room_for_the_longest_step(cells):
    layer = absorbing.layer(cells)
    assert (layer.diffusion > 0).all() and (6 * layer.diffusion < 1 - layer.hourglass).all()


def small(**options):
    material = nife.Material(1000, 1500, 0)
    return nife.Problem(
        shape=(9, 10, 8), spacing=(10, 20, 30), dt=0.002, steps=2, material=material, pml_nodes=3, **FIVE, **options
    )


def test_the_nodes_outside_the_mesh_are_unseen():
    sim, (u, v) = nife.Simulation(small(), "numpy"), np.random.default_rng(0).random((2, 3, 9, 10, 8), np.float32)
    sim.set_state(u, v)
    np.testing.assert_array_equal(sim.state(), [u, v])
    with pytest.raises(ValueError, match="not within"):
        sim.read("u", (range(-1, 3), range(3), range(3)))
    assert nife.simulate(small(), "numpy").u.shape == (1, 3, 9, 10, 8)


def test_a_displaced_body_stays_at_rest():
    sim = nife.Simulation(small(), "numpy")
    sim.set_state(np.ones((3, 9, 10, 8)), np.zeros((3, 9, 10, 8)))
    sim.advance(3)
    assert not sim.read("v").any()


@pytest.mark.parametrize(
    ("position", "start"),
    [((29, 100, 0), "x = 30"), ((51, 100, 0), "x = 50"), ((30, 0, 0), "y = 60"), ((30, 60, 121), "z = 120")],
)
def test_a_point_in_a_layer_is_refused(position, start):
    small(receivers=[(30, 60, 0), (50, 120, 120)])
    with pytest.raises(ValueError, match=f"receiver 0 .* in an absorbing layer, which begins at {start};"):
        small(receivers=[position])
    with pytest.raises(ValueError, match=f"source 0 .* begins at {start};"):
        small(sources=[nife.Source(kind="force", position=position, amplitude=(1, 0, 0), period=1)])
