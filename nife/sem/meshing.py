"""Making meshes: a warped box, and GLL points for any mesh of eight-cornered hexahedra."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nife.sem.gll import checked_order, rule
from nife.sem.mesh import MAX_POINTS, Mesh, block_connectivity, checked_indices, checked_points
from roofline.hardware.cpu import cpu

VTK_CORNERS = [0, 1, 3, 2, 4, 5, 7, 6]  # which corner in VTK's and Gmsh's order lies at [k, j, i]


def box_mesh(elements: Sequence[int], order: int = 4, size: Sequence[float] | None = None, warp: float = 0.0) -> Mesh:
    """A box from the origin to `size`, by default of unit elements, numbered with x fastest.

    `warp` bends the inside and leaves the faces alone: the centre moves by that fraction of each side.
    """
    order = checked_order(order)
    counts = np.asarray(elements)
    if counts.shape != (3,) or counts.dtype.kind not in "iu" or (counts < 1).any():
        raise ValueError(f"elements must be three whole numbers of at least 1, not {elements!r}")
    sides = np.asarray(elements if size is None else size)
    if sides.shape != (3,) or sides.dtype.kind not in "iuf" or not (np.isfinite(sides) & (sides > 0)).all():
        raise ValueError(f"size must be three positive lengths, not {size!r}")
    if not isinstance(warp, int | float | np.integer | np.floating) or not math.isfinite(warp):
        raise ValueError(f"warp must be a finite number, not {warp!r}")
    shape = tuple(counts.tolist())
    if (total := math.prod(count * order + 1 for count in shape)) > MAX_POINTS:
        raise ValueError(f"a mesh can have at most {MAX_POINTS:,} points, not {total:,}")
    cpu().require(60 * total + 13 * math.prod(shape) * (order + 1) ** 3, "the mesh")

    inner = (rule(order).nodes[:-1] + 1) / 2
    z, y, x = np.ix_(*(np.append(np.arange(count)[:, None] + inner, count) / count for count in reversed(shape)))
    bump = warp * np.sin(np.pi * np.minimum(x, 1 - x)) * np.sin(np.pi * np.minimum(y, 1 - y))
    bump = bump * np.sin(np.pi * np.minimum(z, 1 - z))
    points = np.stack([side * (along + bump) for side, along in zip(sides, (x, y, z), strict=True)])
    return Mesh(points.reshape(3, -1), block_connectivity(shape, order))


def hex_mesh(vertices: ArrayLike, hexahedra: ArrayLike, order: int = 4) -> Mesh:
    """The mesh of straight-edged `hexahedra`: rows of eight indices into (3, count) `vertices`, in VTK's order."""
    order, vertices, table = checked_order(order), checked_points(vertices, "vertices"), np.asarray(hexahedra)
    if table.shape[1:] != (8,):
        raise ValueError(f"hexahedra must have shape (elements, 8), not {table.shape}")
    corners = checked_indices(table, vertices.shape[1], "vertex")[:, VTK_CORNERS]
    cpu().require(120 * len(corners) * (order + 1) ** 3, "the mesh")

    # Elements that share a node blend the same vertices with the same weights there, however they are turned. So a
    # blend of random 128-bit labels, in exact integers, names the node without any tolerance on coordinates.
    steps, nodes = np.arange(order + 1, dtype=np.uint64), rule(order).nodes
    exact, linear = (np.kron(w, np.kron(w, w)) for w in (np.array([steps[::-1], steps]), [1 - nodes, 1 + nodes]))
    labels = np.random.default_rng(0).integers(2**64, size=(2, vertices.shape[1]), dtype=np.uint64)
    names = np.ascontiguousarray((labels[:, corners] @ exact).reshape(2, -1).T).view("V16").ravel()
    _, first, found = np.unique(names, return_index=True, return_inverse=True)
    numbers = np.argsort(np.argsort(first))  # in order of first use
    points = (vertices[:, corners] @ linear / 8).reshape(3, -1)[:, np.sort(first)]
    return Mesh(points, numbers[found].reshape(len(corners), -1))
