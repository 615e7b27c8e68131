"""Where the faces act: the absorbing layers' profiles and boxes, and the nodes that symmetries tie to others.

A rigid face needs nothing here, since its nodes have no mobility.
"""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, around, nodes, overlap, whole_box
from nife.physics.material import mean_spacing
from nife.physics.problem import Problem
from nife.physics.stability import Survey
from roofline.integers import round_up

TIED = ("mirror", "antimirror", "mirror-cell", "antimirror-cell")
UNBLOCKED = ("pml", *TIED)  # faces near which a pass can take only one step


def has_faces(problem: Problem, kinds: Iterable[str]) -> bool:
    return not {*problem.boundary_low, *problem.boundary_high}.isdisjoint(kinds)


def layer_profiles(problem: Problem, survey: Survey) -> list[NDArray[Any]]:
    """For each axis, the six profiles of an `absorbing.Layer` at every node index."""
    slowest, fastest, width, dt = -survey.minus_slowest_vs, survey.fastest_vs, problem.pml_nodes, problem.dt
    if slowest == 0 and has_faces(problem, ["pml"]):
        raise ValueError("a pml face absorbs nothing if vs is 0 in any cell")
    speed = 2 * slowest * fastest / (slowest + fastest) if slowest else 0.0
    scale = 3.5 * speed / mean_spacing(problem) * (8 / 15 - 3 * width / 100 + width**2 / 1500) / width**2
    profiles = []
    for axis, count in enumerate(problem.shape):
        low, high = (face == "pml" for face in problem.faces(axis))
        at = np.arange(count)
        node, cell = (
            np.maximum(low * (width - at), high * (width - last + at)).clip(0) for last in (count - 1, count - 2)
        )
        dn, dc = dt * scale * node**2, dt * scale * (cell**2 + (cell - 1).clip(0) ** 2) / 2
        inside = cell > 0
        cells = [~inside, inside * 2 * dt / (2 + dc), inside * (2 - dc) / (2 + dc)]
        profiles.append(np.array([*cells, node == 0, 2 / (2 + dn), 2 * dn / (2 + dn)]))
    return profiles


class Zone(NamedTuple):
    """Which kernel a box needs: see `stencils.fused`."""

    damped: tuple[int, ...]
    deep: bool = False


def clear_of(problem: Problem, stored: Box, kinds: Container[str], margins: Sequence[int], grain: int = 1) -> Box:
    """What is left of `stored`, counted from its corner, without the nodes that faces of these `kinds` act on, and
    `margins` more along each axis. Cuts along z fall on multiples of `grain`.
    """
    found = []
    for axis, span in enumerate(stored):
        low, high = (
            (face in kinds) * (margins[axis] + (problem.pml_nodes if face == "pml" else 1))
            for face in problem.faces(axis)
        )
        unit, count = grain if axis == 2 else 1, len(span)
        start = min(round_up(max(low - span.start, 0), unit), count)
        stop = problem.shape[axis] - high - span.start
        found.append(range(start, max(stop // unit * unit if stop < count else count, start)))
    return tuple(found)


def zones(problem: Problem, stored: Box, interior: Box, deep: bool) -> dict[Zone, list[Box]]:
    """`stored`, counted from its own corner, cut into boxes by the axes along which they lie outside `interior`.

    Edges and corners, which are small, share the kernel for all damped axes. With `deep`, the planes that join an x or
    y layer to the interior are a box apart.
    """
    pieces = [
        [(range(inside.start), True), (inside, False), (range(inside.stop, len(span)), True)]
        for inside, span in zip(interior, stored, strict=True)
    ]
    every = tuple(axis for axis in range(3) if "pml" in problem.faces(axis))
    found: defaultdict[Zone, list[Box]] = defaultdict(list)
    for choice in itertools.product(*pieces):
        box, damped = tuple(span for span, _ in choice), tuple(axis for axis in range(3) if choice[axis][1])
        if deep and damped in ((0,), (1,)):
            seam = overlap(box, clear_of(problem, stored, ["pml"], (0, 0, 0)))
            found[Zone(damped, deep=True)] += around(box, seam)
            box = seam
        found[Zone(damped if len(damped) < 2 else every)].append(box)
    return {zone: kept for zone, boxes in found.items() if (kept := [box for box in boxes if nodes([box])])}


class Ties(NamedTuple):
    """Component `component` of each `node` accelerates as `sign` times that of its `image`. Nodes are (3, count)."""

    node: NDArray[Any]
    image: NDArray[Any]
    component: NDArray[Any]
    sign: NDArray[Any]


def ties(problem: Problem, box: Box) -> Ties:
    """The tied nodes of `box`. No image is itself tied, so they can be updated in any order."""
    faces = [
        (axis, face, at, inward)
        for axis, count in enumerate(problem.shape)
        for face, at, inward in zip(problem.faces(axis), (0, count - 1), (1, -1), strict=True)
        if face in TIED
    ]
    whole = whole_box(problem.shape)
    planes = [overlap(box, (*whole[:axis], range(at, at + 1), *whole[axis + 1 :])) for axis, _, at, _ in faces]
    flat = [np.ravel_multi_index(np.ix_(*plane), problem.shape).ravel() for plane in planes if nodes([plane])]
    node = np.tile(np.unravel_index(np.unique(np.concatenate([np.empty(0, int), *flat])), problem.shape), 3)
    component = np.arange(3).repeat(node.shape[1] // 3)
    image, sign = node.copy(), np.ones(len(component))
    for axis, face, at, inward in sorted(faces, key=lambda face: not face[1].endswith("-cell")):
        on_face = image[axis] == at
        odd = on_face & ((component == axis) == face.startswith("mirror"))
        if face.endswith("-cell"):
            image[axis, on_face] += inward
        sign[odd] *= -1 if face.endswith("-cell") else 0
    image[:, sign == 0] = node[:, sign == 0]
    tied = (sign == 0) | (image != node).any(axis=0)
    return Ties(node[:, tied], image[:, tied], component[tied], sign[tied])
