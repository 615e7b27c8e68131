import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sem_cases import BACKENDS, TOLERANCE, field, misfit, moduli, prism

from nife import sem
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu

KERNELS = BACKENDS[1:]


def reference(mesh, u):
    return sem.InternalForces(mesh, *moduli(mesh), backend="numpy", dtype="float64")(u)


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
@given(elements=st.tuples(st.integers(1, 19), st.integers(1, 4), st.integers(1, 3)))
def test_direct_equals_indirect_for_any_count_of_elements(backend, elements):
    mesh = sem.box_mesh(elements, order=4, warp=0.05)
    u = field(mesh)
    direct, indirect = (sem.InternalForces(mesh, *moduli(mesh), a, backend)(u) for a in ("direct", "indirect"))
    assert misfit(direct, indirect) < 5e-7
    assert misfit(indirect, reference(mesh, u)) < TOLERANCE["float32"]


@pytest.mark.slow
@pytest.mark.parametrize(("order", "dtype"), [(2, "float32"), (3, "float32"), (4, "float32"), (7, "float64")])
def test_direct_access_to_packs_within_a_row_of_elements_and_across_rows(order, dtype):
    mesh = sem.box_mesh((37, 2, 1), order, warp=0.05)
    forces, u = sem.InternalForces(mesh, *moduli(mesh), "direct", "numba", dtype), field(mesh)
    assert misfit(forces(u), reference(mesh, u)) < TOLERANCE[dtype]


def test_rows_of_consecutive_points_beside_rows_with_one_point_out_of_line():
    mesh = sem.box_mesh((19, 3, 2), order=4, warp=0.05)
    u, numbers = field(mesh), np.arange(mesh.size)
    chosen = np.random.default_rng(0).choice(mesh.size, 40, replace=False)
    numbers[chosen] = chosen[::-1]  # swaps, so that `numbers` is its own inverse
    swapped = sem.Mesh(mesh.points[:, numbers], numbers[mesh.connectivity])
    found = sem.InternalForces(swapped, *moduli(mesh), backend="numba")(u[:, numbers])
    assert misfit(found[:, numbers], reference(mesh, u)) < TOLERANCE["float32"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("width", "access"), [("scalar", "direct"), (128, "indirect"), (256, "direct"), (512, "direct")]
)
def test_each_vector_width(width, access):
    mesh = sem.box_mesh((7, 5, 3), order=2, warp=0.1)
    if width != "scalar" and width > cpu().vector_bits:
        with pytest.raises(ValueError, match=f"no {width}-bit vectors"):
            sem.InternalForces(mesh, 1, 1, width=width)
        return
    forces, u = sem.InternalForces(mesh, *moduli(mesh), access, width=width), field(mesh)
    assert f"N, LANES, TERMS = 3, {1 if width == 'scalar' else width // 32}," in forces.source
    assert misfit(forces(u), reference(mesh, u)) < TOLERANCE["float32"]


@pytest.mark.slow
@pytest.mark.parametrize("shuffled", [False, True])
def test_results_are_the_same_to_the_bit_on_any_threads(shuffled):
    mesh = sem.box_mesh((13, 11, 9), order=4, warp=0.1)
    mesh = sem.shuffle(mesh).mesh if shuffled else mesh
    u = field(mesh)
    expected = sem.InternalForces(mesh, *moduli(mesh), threads=1)(u)
    assert misfit(expected, reference(mesh, u)) < TOLERANCE["float32"]
    for threads in 2, 3, 7:
        forces = sem.InternalForces(mesh, *moduli(mesh), threads=threads)
        for _ in range(3):
            assert np.array_equal(forces(u), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("shuffled", [False, True])
def test_gpu_results_repeat_to_the_bit_and_stay_on_the_device(shuffled):
    mesh = sem.box_mesh((29, 23, 19) if gpu().multiprocessors > 8 else (9, 5, 3), order=4, warp=0.1)
    mesh = sem.shuffle(mesh).mesh if shuffled else mesh
    forces, u = sem.InternalForces(mesh, *moduli(mesh), backend="cupy"), gpu().xp.asarray(field(mesh))
    first = forces(u)
    assert isinstance(first, gpu().xp.ndarray)
    assert misfit(gpu().to_host(first), reference(mesh, field(mesh))) < TOLERANCE["float32"]
    assert all((forces(u) == first).all() for _ in range(20))


@pytest.mark.parametrize("backend", BACKENDS)
def test_out_is_overwritten_and_unused_points_get_no_force(backend):
    inner = prism(4)
    mesh = sem.Mesh(np.pad(inner.points, ((0, 0), (3, 20))), inner.connectivity + 3)
    forces, u = sem.InternalForces(mesh, *moduli(mesh), backend=backend), field(mesh)
    out = forces.device.xp.full(u.shape, np.nan, np.float32)
    assert forces(u, out) is out
    found = forces.device.to_host(out)
    assert not found[:, :3].any() and not found[:, -20:].any()
    assert misfit(found[:, 3:-20], reference(inner, u[:, 3:-20])) < TOLERANCE["float32"]


def test_a_bound_call_follows_its_field():
    mesh = sem.box_mesh((3, 2, 2))
    forces = sem.InternalForces(mesh, 2, 1, backend="numba")
    u, out = np.zeros((2, 3, mesh.size), np.float32)
    run = forces.bind(u, out)
    u[:] = field(mesh)
    run()
    assert np.array_equal(out, forces(np.asfortranarray(field(mesh))))


@pytest.mark.parametrize("backend", KERNELS)
def test_renumbering_keeps_the_forces(backend):
    mesh = sem.box_mesh((9, 7, 5), order=4, warp=0.1)
    shuffled = sem.shuffle(mesh, seed=3)
    lam, mu, u = *moduli(mesh), field(mesh)
    expected = reference(mesh, u)
    for ordering in shuffled, sem.reverse_cuthill_mckee(shuffled.mesh):
        lam, mu = lam[ordering.elements], mu[ordering.elements]
        u, expected = u[:, ordering.points], expected[:, ordering.points]
        assert misfit(sem.InternalForces(ordering.mesh, lam, mu, backend=backend)(u), expected) < TOLERANCE["float32"]


def test_reverse_cuthill_mckee_brings_neighbours_together():
    shuffled = sem.shuffle(sem.box_mesh((30, 3, 3), order=2)).mesh
    spans = [np.ptp(m.connectivity, axis=(1, 2, 3)).max() for m in (shuffled, sem.reverse_cuthill_mckee(shuffled).mesh)]
    assert spans[1] < spans[0] / 8
