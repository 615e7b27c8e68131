"""The physics run as it stands on NumPy arrays, a batch of elements at a time."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.sem import physics
from nife.sem.geometry import fill_terms
from nife.sem.mesh import Mesh
from roofline.integers import ceil_div

BATCH_POINTS = 2**15  # few enough for the temporaries to stay in cache
Array = NDArray[Any]


def _along(field: Array, axis: int, transposed: bool = False) -> Array:
    """D or Dᵀ along a reference axis of `field[component, k, j, i, element]`."""
    return np.stack(physics.differentiate(list(np.moveaxis(field, 3 - axis, 0)), transposed), 3 - axis)


class NumpyStiffness:
    source = inspect.getsource(physics)

    def __init__(self, mesh: Mesh, lam: Array, mu: Array, indirect: bool, dtype: np.dtype) -> None:
        n, self._mesh, self._indirect = mesh.order + 1, mesh, indirect
        self._batches = np.array_split(np.arange(mesh.elements), ceil_div(mesh.connectivity.size, BATCH_POINTS))
        self._terms = [np.empty((physics.TERMS, n, n, n, len(batch)), dtype) for batch in self._batches]
        for batch, terms in zip(self._batches, self._terms, strict=True):
            fill_terms(mesh, batch, np.moveaxis(terms, -1, 0)[None], lam, mu)

    def _indices(self, elements: Array) -> Array:
        """The points of `elements`, at [k, j, i, element]."""
        mesh = self._mesh
        if self._indirect or mesh.block is None:
            return np.moveaxis(mesh.connectivity[elements], 0, -1).astype(np.intp, order="C")
        shape = mesh.block[::-1]
        corners = [mesh.order * place for place in np.unravel_index(elements, shape)]
        return mesh.connectivity[0][..., None] + np.ravel_multi_index(corners, [mesh.order * e + 1 for e in shape])

    def bind(self, u: Array, out: Array) -> Callable[[], None]:
        def run() -> None:
            out.fill(0)
            for batch, terms in zip(self._batches, self._terms, strict=True):
                points = self._indices(batch)
                local = u.take(points, axis=1)
                slopes = [slope for axis in physics.AXES for slope in _along(local, axis)]
                fluxes = physics.flux(physics.stress(slopes, list(terms)), list(terms))
                x, y, z = (_along(np.stack(fluxes[3 * a : 3 * a + 3]), a, transposed=True) for a in physics.AXES)
                for total, part in zip(out, x + y + z, strict=True):
                    np.add.at(total, points.ravel(), part.ravel())

        return run
