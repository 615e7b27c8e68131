import runpy
from pathlib import Path

import numpy as np
import pytest
from sem_cases import BACKENDS, TOLERANCE, field, misfit, moduli, prism, stiffness

from nife import sem

LAM, MU = 2.0, 1.0
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def warped(order=4):
    return sem.box_mesh(elements=(4, 3, 2), order=order, size=(4.0, 3.0, 2.0), warp=0.1)


def operator(mesh, backend):
    return sem.InternalForces(mesh, LAM, MU, backend=backend, dtype="float64")


@pytest.mark.slow
@each_backend
def test_rigid_motions_give_no_force(backend):
    mesh = warped()
    forces = operator(mesh, backend)
    for axis in np.eye(3):
        assert np.abs(forces(np.outer(axis, np.ones(mesh.size)))).max() < 1e-13
        assert np.abs(forces(np.cross(axis, mesh.points, axis=0))).max() < 1e-12


@each_backend
def test_the_operator_is_symmetric_and_positive(backend):
    mesh = warped()
    forces = sem.InternalForces(mesh, *moduli(mesh), backend=backend, dtype="float64")
    u, v = field(mesh, 0), field(mesh, 1)
    assert np.vdot(v, forces(u)) == pytest.approx(np.vdot(u, forces(v)), rel=1e-11)
    assert np.vdot(u, forces(u)) > 0


@each_backend
def test_a_linear_field_has_the_analytic_energy(backend):
    mesh = warped()
    gradient = np.random.default_rng(0).standard_normal((3, 3))
    strain, u = (gradient + gradient.T) / 2, gradient @ mesh.points
    energy = 24 * (LAM * np.trace(strain) ** 2 / 2 + MU * np.sum(strain**2))
    assert np.vdot(u, operator(mesh, backend)(u)) / 2 == pytest.approx(energy, rel=1e-9)


def test_the_error_falls_spectrally_with_order():
    """Inside the mesh, K·u over the mass tends to -div σ, which for a plane wave is known."""
    wave, direction = np.array([0.9, -0.6, 0.7]), np.array([0.3, 1.0, -0.5])
    errors = []
    for order in 2, 4, 6, 8:
        mesh = warped(order)
        phase = np.sin(wave @ mesh.points)
        expected = np.outer((LAM + MU) * (wave @ direction) * wave + MU * (wave @ wave) * direction, phase)
        inside = ((mesh.points > 1e-9) & (mesh.points < np.c_[[4, 3, 2]] - 1e-9)).all(axis=0)
        found = operator(mesh, "numpy")(np.outer(direction, phase)) / mesh.mass()
        errors.append(misfit(found[:, inside], expected[:, inside]))
    assert (np.array(errors[1:]) < np.array(errors[:-1]) / 10).all()
    assert errors[-1] < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("order", range(2, 9))
@each_backend
def test_every_order_matches_an_assembled_matrix(backend, order):
    mesh = sem.box_mesh((3, 1, 1) if order > 5 else (3, 2, 2), order, size=(2, 1, 1.5), warp=0.08)
    lam, mu, u = *moduli(mesh), field(mesh)
    expected = (stiffness(mesh, lam, mu) @ u.ravel()).reshape(3, -1)
    # Each variant of the Numba kernel takes seconds to compile, so the orders share them out.
    variants = [(access, dtype) for dtype in ("float32", "float64") for access in ("direct", "indirect")]
    for access, dtype in (
        [variants[{2: 0, 3: 2, 4: 3, 5: 1, 6: 0, 7: 0, 8: 1}[order]]] if backend == "numba" else variants
    ):
        found = sem.InternalForces(mesh, lam, mu, access, backend, dtype)(u)
        assert found.dtype == dtype
        assert misfit(found, expected) < TOLERANCE[dtype]


@pytest.mark.parametrize("sides", [3, 5])
@each_backend
def test_an_unstructured_mesh_matches_an_assembled_matrix(backend, sides):
    mesh = prism(4, sides)
    lam, mu, u = *moduli(mesh), field(mesh)
    found = sem.InternalForces(mesh, lam, mu, backend=backend, dtype="float64")(u)
    assert misfit(found.ravel(), stiffness(mesh, lam, mu) @ u.ravel()) < TOLERANCE["float64"]


@pytest.mark.parametrize(("lam", "mu"), [(2e9, 0), (2e9, 1e5), (0, 3e10), (-0.6, 1)])
@each_backend
def test_water_mud_and_unusual_solids_match_an_assembled_matrix(backend, lam, mu):
    mesh = sem.box_mesh((2, 1, 1), size=(2e4, 1e4, 100), warp=0.05)
    (lam, mu), u = moduli(mesh)[0] * np.reshape([lam, mu], (2, 1, 1, 1, 1)), field(mesh)
    found = sem.InternalForces(mesh, lam, mu, backend=backend)(u)
    assert misfit(found.ravel(), stiffness(mesh, lam, mu) @ u.ravel()) < TOLERANCE["float32"]


def test_the_example_finds_both_wave_speeds():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sem_wave.py"))
    assert example["wave_speed"](component=0) == pytest.approx(6000, rel=1e-3)
    assert example["wave_speed"](component=1) == pytest.approx(3464, rel=1e-3)
