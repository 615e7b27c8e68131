"""How a point source is spread over three cells or nodes along one axis."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.physics.problem import SLACK

WIDTH = 3
PLANES = {"mirror": 0.0, "antimirror": 0.0, "mirror-cell": 0.5, "antimirror-cell": 0.5}  # in cells inside the face


class Spread(NamedTuple):
    sites: NDArray[Any]  # (sources, WIDTH); one that is off the mesh has no weight
    weights: NDArray[Any]  # (2, sources, WIDTH), for a component that a mirror image keeps and for one that it negates


def spread(at: NDArray[Any], nodes: int, faces: tuple[str, str], in_cells: bool, smooth: NDArray[Any]) -> Spread:
    """For sources `at` fractional node indices. The weights add up to 1 and have the source as their centroid.

    They are those of linear interpolation, or if `smooth`, those that also give nothing to the shortest wave on the
    mesh. Near a symmetry plane the source's image adds its own, unless the source lies on the plane and is its image.
    """
    last = nodes - 1 - in_cells
    sides = (faces[0], 0, 1), (faces[1], last, -1)
    planes = {inward: end + inward * (PLANES[face] - in_cells / 2) for face, end, inward in sides if face in PLANES}
    signs = {inward: np.array([1, -1])[:, None, None] * (-1 if "anti" in face else 1) for face, _, inward in sides}

    at, factor = at - in_cells / 2, np.ones((2, len(at), 1))
    for inward, plane in planes.items():  # a source beyond the plane acts as its image does
        distance = inward * (at - plane)
        on_plane = np.abs(distance) <= SLACK * (nodes - 1)
        factor = factor * np.where(on_plane[:, None], 0.5, np.where(distance[:, None] < 0, signs[inward], 1))
        at = np.where(on_plane, plane, plane + inward * np.abs(distance))

    middle = np.rint(at).clip(np.ceil(planes.get(1, 0)), np.floor(planes.get(-1, last))).astype(int)
    index, r = middle[:, None] + (-1, 0, 1), (at - middle)[:, None]
    sharp = (1 - abs(index - at[:, None])).clip(0)
    weights = np.stack(2 * [np.where(smooth[:, None], (0.25, 0.5, 0.25) + r * (-0.5, 0, 0.5), sharp)])

    for _, end, inward in sorted(sides, key=lambda side: side[0].endswith("-cell")):  # the order in which faces act
        if inward in planes:
            mirrored = index[:, :, None] + index[:, None] == 2 * planes[inward]
            weights = weights + signs[inward] * np.einsum("skl,psl->psk", mirrored, weights)
            if not in_cells:  # a node on the plane has half of its mass in the mesh
                weights = np.where(index == planes[inward], weights / 2, weights)
            weights = weights * (inward * (index - planes[inward]) >= 0)
        else:  # what falls outside is extrapolated from the two nearest inside
            depth = inward * (index - end)
            outside = (weights * (depth < 0)).sum(axis=-1, keepdims=True)
            shares = 2 * (depth == 0) - (depth == 1) if last else depth == 0
            weights = weights * (depth >= 0) + outside * shares
    return Spread(index, factor * weights)
