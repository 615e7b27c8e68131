"""A quick check of forces on a mesh too large to repeat in full."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.sem.forces import InternalForces
from nife.sem.mesh import Mesh
from roofline.workload import WrongResult

SAMPLES = 8
TOLERANCE = 2e-5


class SpotCheck:
    """K·u in float64 from NumPy, in a few elements. `lam` and `mu` have the shape of the connectivity."""

    def __init__(self, mesh: Mesh, lam: NDArray[Any], mu: NDArray[Any], u: NDArray[Any]) -> None:
        chosen = np.linspace(0, mesh.elements - 1, SAMPLES).astype(int)
        around = np.unique(mesh.neighbours[chosen].indices)
        points, numbers = np.unique(mesh.connectivity[around], return_inverse=True)
        patch = Mesh(mesh.points[:, points], numbers.reshape(len(around), -1))
        forces = InternalForces(patch, lam[around], mu[around], backend="numpy", dtype="float64")(u[:, points])
        self._points = mesh.connectivity[chosen].ravel()
        self._expected = forces[:, np.searchsorted(points, self._points)]

    def verify(self, forces: NDArray[Any]) -> None:
        """Compare those elements. Elsewhere, a lost or doubled contribution shows as a net force."""
        scale = np.abs(self._expected).max()
        error = np.abs(forces[:, self._points] - self._expected).max() / scale
        net = np.abs(forces.sum(axis=1, dtype=np.float64)).max() / scale / np.sqrt(forces.size)
        if not (error < TOLERANCE and net < TOLERANCE):
            raise WrongResult(f"the forces are wrong: relative error {error:.1e}, net force {net:.1e}")
