"""A conforming mesh of curved hexahedra."""

import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from nife.sem import geometry
from nife.sem.gll import ORDERS

MAX_POINTS = 2**31 - 1  # indices are 32 bits wide
FLAT = 1e-10  # a scaled Jacobian below this is zero but for rounding


def checked_points(points: ArrayLike, name: str) -> NDArray[np.float64]:
    """A copy of coordinates, as (3, count)."""
    array = np.asarray(points)
    if array.ndim != 2 or len(array) != 3 or array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be real numbers of shape (3, count), not {array.dtype} of shape {array.shape}")
    if array.shape[1] > MAX_POINTS:
        raise ValueError(f"a mesh can have at most {MAX_POINTS:,} {name}, not {array.shape[1]:,}")
    if not (finite := np.isfinite(array).all(axis=0)).all():
        raise ValueError(f"{name} must be finite, but number {finite.argmin()} is not")
    return np.array(array, np.float64, order="C")


def checked_indices(table: NDArray[Any], count: int, noun: str) -> NDArray[np.int32]:
    """A copy of a table that has, for each element, a row of different indices below `count`."""
    if table.dtype.kind not in "iu":
        raise ValueError(f"{noun} indices must be integers, not {table.dtype}")
    if not len(table):
        raise ValueError("a mesh needs at least one element")
    rows = np.sort(table, axis=1)
    for element in np.flatnonzero((rows[:, 0] < 0) | (rows[:, -1] >= count))[:1]:
        index = rows[element, 0 if rows[element, 0] < 0 else -1]
        raise ValueError(f"element {element} refers to {noun} {index}, but indices run from 0 to {count - 1}")
    if (repeated := rows[:, 1:] == rows[:, :-1]).any():
        element, place = np.argwhere(repeated)[0]
        raise ValueError(f"element {element} refers to {noun} {rows[element, place]} more than once")
    return np.array(table, np.int32, order="C")


def block_connectivity(elements: tuple[int, ...], order: int) -> NDArray[np.int32]:
    """The connectivity of a block of (x, y, z) elements, whose points and elements are numbered with x fastest."""
    shape = [count * order + 1 for count in reversed(elements)]
    windows = sliding_window_view(np.arange(np.prod(shape), dtype=np.int32).reshape(shape), (order + 1,) * 3)
    return windows[::order, ::order, ::order].reshape(-1, *(order + 1,) * 3)


class Mesh:
    """`points` is (3, points). `connectivity[element, k, j, i]` numbers the point at each GLL node of an element.

    The axes i, j, k must be right-handed. With n = order + 1, rows of n³ indices will do too. Both arrays are copied.
    """

    def __init__(self, points: ArrayLike, connectivity: ArrayLike) -> None:
        self.points = checked_points(points, "points")
        self.size: int = self.points.shape[1]
        table = np.asarray(connectivity)
        n = next((p + 1 for p in ORDERS if table.shape[1:] in ((p + 1,) * 3, ((p + 1) ** 3,))), None)
        if n is None:
            raise ValueError(
                "connectivity must have shape (elements, n, n, n) or (elements, n³), where n - 1 is an order from "
                f"{ORDERS[0]} to {ORDERS[-1]}, not {table.shape}"
            )
        self.order, self.elements = n - 1, len(table)
        self.connectivity = checked_indices(table.reshape(-1, n**3), self.size, "point").reshape(-1, n, n, n)
        self.points.flags.writeable = self.connectivity.flags.writeable = False  # kernels trust these checks
        quality = geometry.scaled_jacobians(self)
        if len(bad := np.flatnonzero(~(quality > FLAT))):
            raise ValueError(
                f"element {bad[0]} is inverted or flat: its scaled Jacobian falls to {quality[bad[0]]:.3g} "
                f"({len(bad):,} of {self.elements:,} elements are so)"
            )

    def __repr__(self) -> str:
        return f"<Mesh of {self.elements:,} elements of order {self.order} on {self.size:,} points>"

    @property
    def strides(self) -> tuple[int, int]:
        """In a structured block, how far apart the numbers of neighbouring points are along y and along z."""
        return int(self.connectivity[0, 0, 1, 0]), int(self.connectivity[0, 1, 0, 0])

    @functools.cached_property
    def block(self) -> tuple[int, int, int] | None:
        """The elements along x, y and z, if the mesh is numbered as one structured block."""
        row, plane = self.strides
        if not self.order < row < plane:
            return None
        x, y, z = ((count - 1) // self.order for count in (row, plane // row, self.size // plane))
        if x * y * z == self.elements and np.array_equal(self.connectivity, block_connectivity((x, y, z), self.order)):
            return x, y, z
        return None

    @functools.cached_property
    def neighbours(self) -> sparse.csr_array:
        """How many points each pair of elements shares."""
        starts = np.arange(self.elements + 1) * self.connectivity[0].size
        entries = np.ones(self.connectivity.size, np.int16), self.connectivity.ravel(), starts
        incidence = sparse.csr_array(entries, shape=(self.elements, self.size))
        return incidence @ incidence.T

    def mass(self, rho: ArrayLike = 1.0) -> NDArray[np.float64]:
        """The diagonal of the mass matrix, for a density given as the moduli are."""
        density = geometry.per_point(self, rho, "rho")
        geometry.require(density > 0, "rho is not positive")
        shares = geometry.masses(self, density)
        return np.bincount(self.connectivity.ravel(), shares.ravel(), self.size).astype(np.float64, copy=False)
