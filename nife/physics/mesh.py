"""The mesh that is stepped: the problem's, with more nodes outside some faces. Those before a low face count from -1.

Outside an absorbing face lies the rest of its layer. Outside a symmetry face lie ghost nodes, which repeat their images
within the mesh. They are set before each pass, and are enough for the problem's nodes to take two steps.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.box import Box
from nife.physics import absorbing
from nife.physics.problem import Problem

SYMMETRIES = ("mirror", "antimirror", "mirror-cell", "antimirror-cell")
HELD = ("rigid", "pml")
GHOSTS = 2  # planes outside a symmetry face
SAMPLES = 8  # places across a widened cell, from which it takes its material


class Nodes(NamedTuple):
    """Along one axis. A node that repeats no other is its own image."""

    image: NDArray[Any]
    sign: NDArray[Any]  # (3, nodes): each component over the image's, or 0 where a symmetry plane holds it
    held: NDArray[Any]  # by a rigid face, or at the end of a layer


class Cells(NamedTuple):
    """Along one axis."""

    material: NDArray[Any]  # (cells, SAMPLES): the problem's cell at each place, or the nearest
    width: NDArray[Any]  # in spacings, and 0 outside the mesh
    hourglass: NDArray[Any]  # these two as in `absorbing.Layer`
    diffusion: NDArray[Any]


def absorbs(problem: Problem) -> bool:
    return "pml" in (*problem.boundary_low, *problem.boundary_high)


def _inside(problem: Problem, axis: int) -> int:
    """The cells of a layer that lie within the problem's mesh. None of them is the image of a ghost."""
    room = problem.cells[axis] - (GHOSTS + 1) * any(face in SYMMETRIES for face in problem.faces(axis))
    return min(problem.pml_nodes, room)


def extent(problem: Problem, ghosts: bool = True) -> Box:
    """All nodes, or those that are not ghosts."""

    def outside(axis: int, face: str, opposite: str) -> int:
        if face == "pml":
            return absorbing.thickness(problem.pml_nodes) - _inside(problem, axis)
        images = problem.cells[axis] - face.endswith("-cell") if opposite in ("free", "rigid") else GHOSTS
        return min(images, GHOSTS) if ghosts and face in SYMMETRIES else 0

    return tuple(
        range(-outside(axis, *problem.faces(axis)), count + outside(axis, *problem.faces(axis)[::-1]))
        for axis, count in enumerate(problem.shape)
    )


def _sides(problem: Problem, axis: int) -> list[tuple[str, int, int]]:
    """Each face, with its node and its outward direction."""
    return list(zip(problem.faces(axis), (0, problem.cells[axis]), (-1, 1), strict=True))


def _folded(problem: Problem, axis: int, at: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Positions reflected in the symmetry planes until they lie between them, and the signs of their components."""
    sign, normal = np.ones((3, len(at))), np.arange(3) == axis
    for face, node, outward in _sides(problem, axis) * (GHOSTS + 2):  # a short mesh takes several reflections
        if face in SYMMETRIES:
            beyond = outward * (at - node) + face.endswith("-cell") / 2
            sign[normal == face.startswith("mirror")] *= -np.sign(beyond)
            at = at - 2 * outward * beyond.clip(0)
    return at, sign


def nodes(problem: Problem, axis: int, span: range) -> Nodes:
    image, sign = _folded(problem, axis, np.array(span))
    whole = extent(problem)[axis]
    ends = [end for face, end in zip(problem.faces(axis), (whole[0], whole[-1]), strict=True) if face in HELD]
    return Nodes(image.astype(int), sign, np.isin(image, ends))


def cells(problem: Problem, axis: int, span: range) -> Cells:
    """A cell has the index of its lower node."""
    index, whole = np.array(span), extent(problem)[axis]
    centre, _ = _folded(problem, axis, index + 0.5)
    places, profiles = np.repeat(centre[:, None], SAMPLES, axis=1), np.outer((1.0, 1.0, 0.0), np.ones(len(span)))
    for face, node, outward in _sides(problem, axis):
        if face == "pml":
            layer = absorbing.layer(absorbing.thickness(problem.pml_nodes))
            start = node - outward * _inside(problem, axis)
            depth = outward * (centre - start)
            k = depth[depth > 0].astype(int).clip(max=len(layer.width) - 1)
            across = layer.width.cumsum()[k, None] - layer.width[k, None] * (np.arange(SAMPLES) + 0.5) / SAMPLES
            places[depth > 0], profiles[:, depth > 0] = start + outward * across, np.array(layer)[:, k]
    exists = (index >= whole.start) & (index < whole.stop - 1)
    width, hourglass, diffusion = profiles
    return Cells(places.clip(0, problem.cells[axis] - 1).astype(int), width * exists, hourglass, diffusion * exists)


class Ties(NamedTuple):
    """The u and v of each `node` are `sign` times those of its `image`. All are (3, count)."""

    node: NDArray[Any]
    image: NDArray[Any]
    sign: NDArray[Any]


def ties(problem: Problem, box: Box) -> Ties:
    """The nodes of `box` that a symmetry sets from a node in it, counted from its corner. Any order will do."""
    along = [nodes(problem, axis, span) for axis, span in enumerate(box)]
    images = [found.image - span.start for found, span in zip(along, box, strict=True)]
    known = [np.flatnonzero((image >= 0) & (image < len(image))) for image in images]
    tied = [(images[axis] != np.arange(len(box[axis]))) | (along[axis].sign != 1).any(axis=0) for axis in range(3)]
    parts = []
    for axis in range(3):
        chosen = [at[tied[k][at] == (k == axis)] if k <= axis else at for k, at in enumerate(known)]
        parts.append(np.reshape(np.meshgrid(*chosen, indexing="ij"), (3, -1)))
    node = np.hstack(parts)
    sign = functools.reduce(np.multiply, (found.sign[:, at] for found, at in zip(along, node, strict=True)))
    return Ties(node, np.array([image[at] for image, at in zip(images, node, strict=True)]), sign)
