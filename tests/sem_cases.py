"""Meshes and an independent stiffness matrix for the spectral-element tests."""

import numpy as np
import pytest
from scipy import sparse, special
from scipy.interpolate import BarycentricInterpolator
from scipy.spatial.transform import Rotation

from nife import sem

BACKENDS = ["numpy", "numba", pytest.param("cupy", marks=pytest.mark.gpu)]
TOLERANCE = {"float32": 3e-6, "float64": 1e-12}
CUBE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])


def misfit(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()


def field(mesh, seed=0):
    return np.random.default_rng(seed).standard_normal((3, mesh.size))


def moduli(mesh):
    return np.random.default_rng(1).uniform(1, 3, (2, *mesh.connectivity.shape))


def stiffness(mesh, lam, mu):
    """The textbook sum of BᵀCB over quadrature points, sharing no code with nife.sem. Rows go by component."""
    p = mesh.order
    nodes = np.r_[-1, special.roots_jacobi(p - 1, 1, 1)[0], 1]
    w = 2 / (p * (p + 1) * special.eval_legendre(p, nodes) ** 2)
    one, slope = np.eye(p + 1), BarycentricInterpolator(nodes, np.eye(p + 1)).derivative(nodes)
    factors = (one, one, slope), (one, slope, one), (slope, one, one)
    basis = np.stack([np.kron(a, np.kron(b, c)) for a, b, c in factors], axis=1)  # [point, axis, function]
    volumetric, shear = np.pad(np.ones((3, 3)), (0, 3)), np.diag([2, 2, 2, 1, 1, 1])
    total = sparse.csr_array((3 * mesh.size,) * 2)
    for numbers, lams, mus in zip(*(a.reshape(mesh.elements, -1) for a in (mesh.connectivity, lam, mu)), strict=True):
        jacobian = basis @ mesh.points[:, numbers].T
        x, y, z = np.linalg.solve(jacobian, basis).swapaxes(0, 1)
        b = sparse.block_array(
            [
                [None if part is None else sparse.csr_array(part) for part in row]
                for row in ([x, None, None], [None, y, None], [None, None, z], [y, x, None], [z, None, x], [None, z, y])
            ]
        )
        volume = np.linalg.det(jacobian) * np.kron(w, np.kron(w, w))
        c = sparse.kron(volumetric, sparse.diags_array(lams * volume)) + sparse.kron(
            shear, sparse.diags_array(mus * volume)
        )
        local, rows = (b.T @ c @ b).tocoo(), (numbers + mesh.size * np.arange(3)[:, None]).ravel()
        total += sparse.csr_array((local.data, (rows[local.row], rows[local.col])), shape=total.shape)
    return total


def prism(order, sides=5, layers=2):
    """An unstructured mesh: `sides` hexahedra meet along the axis, and each is turned at random."""
    angles = np.arange(2 * sides) * np.pi / sides
    ring = np.c_[[0, 0], np.tile([np.cos(np.pi / sides), 1], sides) * [np.cos(angles), np.sin(angles)]]
    count = ring.shape[1]
    vertices = np.r_[np.tile(ring, layers + 1), [np.arange(layers + 1).repeat(count)]]
    quads = np.array([[0, 1 + 2 * s, 2 + 2 * s, 1 + (2 * s + 2) % (2 * sides)] for s in range(sides)])
    hexahedra = np.concatenate([np.c_[quads, quads + count] + layer * count for layer in range(layers)])
    turns = np.rint(Rotation.create_group("O").as_matrix())
    for corners, turn in zip(hexahedra, np.random.default_rng(2).choice(turns, len(hexahedra)), strict=True):
        moved = (CUBE - 0.5) @ turn + 0.5
        corners[:] = corners[(moved[:, None] == CUBE).all(axis=2).argmax(axis=1)]
    return sem.hex_mesh(vertices, hexahedra, order)
