"""Renumbering a mesh, which decides how well the kernel uses the caches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from nife.sem.mesh import Mesh


class Ordering(NamedTuple):
    """A renumbered mesh, with the old number of each element and point: `u[:, points]` carries a field over."""

    mesh: Mesh
    elements: NDArray[np.intp]
    points: NDArray[np.intp]


def _renumbered(mesh: Mesh, elements: NDArray[np.intp], points: NDArray[np.intp]) -> Ordering:
    numbers = np.empty(mesh.size, np.int32)
    numbers[points] = np.arange(mesh.size)
    return Ordering(Mesh(mesh.points[:, points], numbers[mesh.connectivity[elements]]), elements, points)


def reverse_cuthill_mckee(mesh: Mesh) -> Ordering:
    """Elements in reverse Cuthill-McKee order, and points in the order in which those first use them."""
    elements = csgraph.reverse_cuthill_mckee(mesh.neighbours, symmetric_mode=True).astype(np.intp)
    uses = mesh.connectivity[elements].ravel()
    first = np.full(mesh.size, uses.size)
    np.minimum.at(first, uses, np.arange(uses.size))
    return _renumbered(mesh, elements, np.argsort(first, kind="stable"))


def shuffle(mesh: Mesh, seed: int = 0) -> Ordering:
    """Elements and points in random order: the worst case for the caches."""
    random = np.random.default_rng(seed)
    return _renumbered(mesh, random.permutation(mesh.elements), random.permutation(mesh.size))
