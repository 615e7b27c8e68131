import numpy as np
import pytest
from sem_cases import CUBE, field, misfit, prism

from nife import sem


@pytest.fixture(scope="module")
def mesh():
    return sem.box_mesh((3, 2, 2), order=2, warp=0.1)


def test_warp_bends_the_inside_only():
    flat, bent = (sem.box_mesh((4, 3, 2), 4, size=(8, 3, 1), warp=warp) for warp in (0, 0.1))
    face = ((flat.points == 0) | (flat.points == np.c_[[8, 3, 1]])).any(axis=0)
    assert np.array_equal((flat.points == bent.points).all(axis=0), face)
    assert bent.mass(2.5).sum() == pytest.approx(60)


def test_hexahedra_share_their_points():
    mesh = prism(order=3, sides=5, layers=2)
    assert mesh.size == (1 + 5 * 3 + 5 * 9) * 7 == np.unique(mesh.points.round(9) + 0.0, axis=1).shape[1]
    assert mesh.mass().sum() == pytest.approx(5 * np.sin(2 * np.pi / 5))


def test_a_block_is_recognised_by_its_numbering(mesh):
    assert sem.Mesh(mesh.points * 2, mesh.connectivity.reshape(-1, 27).astype(np.uint64)).block == (3, 2, 2)
    for other in sem.shuffle(mesh).mesh, sem.Mesh(mesh.points, mesh.connectivity[::-1]), prism(2):
        with pytest.raises(ValueError, match="direct access needs one structured block"):
            sem.InternalForces(other, 1, 1, access="direct")


def test_a_far_origin_costs_no_accuracy(mesh):
    far = sem.Mesh(mesh.points + 6e6, mesh.connectivity)
    forces = [sem.InternalForces(m, 2, 1, backend="numpy")(field(mesh)) for m in (mesh, far)]
    assert misfit(*forces) < 1e-6


def test_moduli_go_by_element_or_by_point(mesh):
    by_element, by_point = 1.0 + np.arange(mesh.elements), 1 + mesh.points[0]
    by_node = by_element.repeat(27).reshape(mesh.connectivity.shape), by_point[mesh.connectivity]
    forces = [sem.InternalForces(mesh, *m, backend="numpy")(field(mesh)) for m in ((by_element, by_point), by_node)]
    assert np.array_equal(*forces)


@pytest.mark.parametrize(
    ("index", "message"), [(-1, "-1, but"), (175, "175, but"), (2**32, "4294967296"), (None, "once")]
)
def test_a_bad_index_names_its_element(mesh, index, message):
    table = mesh.connectivity.astype(np.int64)
    table[7, 1, 1, 1] = table[7, 0, 0, 0] if index is None else index
    with pytest.raises(ValueError, match=f"element 7 refers to point .*{message}"):
        sem.Mesh(mesh.points, table)


def test_an_inverted_or_flat_element_is_named(mesh):
    table, points = mesh.connectivity.copy(), mesh.points.copy()
    table[5] = table[5, ::-1]
    with pytest.raises(ValueError, match="element 5 is inverted"):
        sem.Mesh(points, table)
    points[0, mesh.connectivity[9, 1, 1, 1]] += 2
    with pytest.raises(ValueError, match="element 9 is inverted"):
        sem.Mesh(points, mesh.connectivity)
    with pytest.raises(ValueError, match="element 0 is inverted or flat"):
        sem.hex_mesh(CUBE.T * np.c_[[1, 1, 0]], [range(8)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"order": 1}, "order must be"),
        ({"order": 9}, "order must be"),
        ({"order": 4.0}, "order must be"),
        ({"elements": (2, 0, 2)}, "elements must be"),
        ({"elements": (2, 2)}, "elements must be"),
        ({"elements": (10**6,) * 3}, "at most 2,147,483,647 points"),
        ({"size": (1, -1, 1)}, "size must be"),
        ({"warp": np.nan}, "warp must be"),
        ({"warp": 0.5}, r"element \d+ is inverted"),
    ],
)
def test_a_bad_box_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        sem.box_mesh(**{"elements": (2, 2, 2), **change})


def test_bad_arrays_are_refused(mesh):
    for points, table, message in [
        (mesh.points.T, mesh.connectivity, "points must be real numbers of shape"),
        (np.where(np.arange(mesh.size) == 11, np.nan, mesh.points), mesh.connectivity, "number 11 is not"),
        (mesh.points, mesh.connectivity * 1.0, "must be integers"),
        (mesh.points, mesh.connectivity[:, :2], "connectivity must have shape"),
        (mesh.points, mesh.connectivity[:0], "at least one element"),
    ]:
        with pytest.raises(ValueError, match=message):
            sem.Mesh(points, table)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"access": "regular"}, "access must be"),
        ({"backend": "fortran"}, "backend must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"width": 100}, "width must be"),
        ({"threads": 0}, "threads must be"),
        ({"backend": "numpy", "width": 256}, "apply to the numba backend"),
        ({"mu": np.r_[np.ones(4), -np.ones(8)]}, "mu is negative in element 4"),
        ({"lam": -1}, "bulk modulus"),
        ({"lam": np.inf}, "lam is not finite"),
        ({"lam": 1e45}, "overflows float32"),
        ({"lam": np.ones(5)}, "lam must be a number, or have the shape"),
        ({"mu": "soft"}, "mu must be real numbers"),
    ],
)
def test_a_bad_operator_is_refused(mesh, change, message):
    with pytest.raises(ValueError, match=message):
        sem.InternalForces(mesh, **{"lam": 2, "mu": 1, **change})


def test_bad_fields_are_refused(mesh):
    forces, u = sem.InternalForces(mesh, 2, 1, backend="numba"), field(mesh).astype(np.float32)
    for arguments, message in [
        ((u.T,), "u must have shape"),
        ((u * 1j,), "u must be real"),
        ((u, u), "must not overlap"),
        ((u, u.astype(float)), "out must be a C-contiguous array of float32"),
        ((u, np.broadcast_to(u.copy(), u.shape)), "read-only"),
    ]:
        with pytest.raises(ValueError, match=message):
            forces(*arguments)


def test_points_alone_are_not_a_mesh():
    with pytest.raises(ValueError, match="mesh must be a Mesh"):
        sem.InternalForces(np.zeros((3, 27)), 1, 1)
