"""Sources as fixed forces on a few nodes, each times a pulse.

The scheme is linear, so what a tensor source does to the stress of cells is a force pattern on their nodes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, grown, overlap, whole_box
from nife.physics import mesh, operators, scheme
from nife.physics.material import cell_values
from nife.physics.problem import Problem, Source
from nife.physics.spreading import WIDTH, spread
from nife.physics.wavelets import TIME_FUNCTIONS

# Below this vs / vp, hourglass control is too weak to hold down the spurious modes that a sharp source excites.
FLUID = 0.35
ONSET = 1e-6  # steps; a delay of whole steps must not start one late by rounding
BATCH = 2048  # sources that are worked on at a time


class Forces(NamedTuple):
    node: NDArray[Any]  # (3, count)
    force: NDArray[Any]  # (3, count)
    pulse: NDArray[Any]  # a column of `Pulses`


def trilinear(at: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For (count, 3) fractional indices: the (3, count, 2, 2, 2) indices around them, and their weights."""
    at = at.reshape(-1, 3).T[..., None, None, None]
    index = np.floor(at).astype(int) + np.indices((2, 2, 2))[:, None]
    return index, (1 - abs(index - at)).clip(0).prod(axis=0)


def inside(index: NDArray[Any], box: Box) -> NDArray[Any]:
    return np.all([(at >= span.start) & (at < span.stop) for at, span in zip(index, box, strict=True)], axis=0)


def node_positions(problem: Problem, positions: Sequence[Sequence[float]]) -> NDArray[Any]:
    return (np.reshape(positions, (-1, 3)) / problem.spacing).clip(0, problem.cells)


class Pulses:
    """The time series that forces follow: per column a function, period and delay."""

    def __init__(self, columns: NDArray[Any], dt: float) -> None:
        self.columns, self.dt = columns, dt

    def rows(self, first: int, count: int) -> NDArray[Any]:
        """The values that act from step `first + 1` on."""
        kind, period, delay = self.columns.T
        t = (np.arange(first, first + count)[:, None] - 1) * self.dt
        values = np.zeros((count, len(kind)))
        for k, function in enumerate(TIME_FUNCTIONS.values()):
            since = t - delay[kind == k]
            values[:, kind == k] = (since >= -ONSET * self.dt) * function(since.clip(0), period[kind == k])
        return values


def forces(problem: Problem, box: Box) -> tuple[Forces, Pulses]:
    """The forces on the nodes of `box`: one for each node and pulse."""
    at = node_positions(problem, [source.position for source in problem.sources])
    near = [problem.sources[i] for i in np.flatnonzero(inside(at.T, grown(box, WIDTH, WIDTH))).tolist()]
    terms = [(np.empty(0, int), np.empty((3, 0)), np.empty((0, 3)))]
    for direct in False, True:
        sources = [source for source in near if (source.kind == "force") == direct]
        for start in range(0, len(sources), BATCH):
            terms.append(_terms(problem, sources[start : start + BATCH], box))
    flat, values, keys = zip(*terms, strict=True)
    columns, pulse = _distinct(np.concatenate(keys))
    pairs, pair = np.unique(pulse * math.prod(problem.shape) + np.concatenate(flat), return_inverse=True)
    total = np.array([np.bincount(pair, part, len(pairs)) for part in np.concatenate(values, axis=1)], float)
    pulse, *node = np.unravel_index(pairs, (max(len(columns), 1), *problem.shape))
    return Forces(np.array(node), total, pulse), Pulses(columns, problem.dt)


def _terms(problem: Problem, sources: Sequence[Source], box: Box) -> tuple[Any, Any, Any]:
    """For forces or for tensors: the flat indices of nodes, their (3, count) forces, and their pulses' columns."""
    index, loads = _loads(problem, sources, box)
    if len(loads) > 3:  # the divergence; a cell beside a source may be a layer's first, and a little wider
        cells = range(-WIDTH, max(problem.shape) + WIDTH)
        widths = (mesh.cells(problem, axis, cells).width.clip(1)[index[axis] + WIDTH] for axis in range(3))
        loads = sum(
            operators.to_nodes({pattern: np.array(operators.row(loads, axis)) / width}) / (4 * problem.spacing[axis])
            for axis, (pattern, width) in enumerate(zip(operators.GRADIENT, widths, strict=True))
        )
    shapes = np.array([(list(TIME_FUNCTIONS).index(s.time_function), s.period, s.delay) for s in sources])
    used = inside(index, box) & loads.any(axis=0)
    return np.ravel_multi_index(tuple(index[:, used]), problem.shape), loads[:, used], shapes[used.nonzero()[0]]


def _loads(problem: Problem, sources: Sequence[Source], box: Box) -> tuple[NDArray[Any], Any]:
    """The (3, source, x, y, z) indices of a patch around each source, and its nodes' forces or its cells' moments.

    The patch has room for the far corners of its cells.
    """
    at, tensor = node_positions(problem, [source.position for source in sources]), sources[0].kind != "force"
    home = tuple(np.minimum(at.astype(int), np.subtract(problem.cells, 1)).T)
    smooth = cell_values(problem, "vs")[home] < FLUID * cell_values(problem, "vp")[home]
    spreads = [spread(at[:, a], problem.shape[a], problem.faces(a), tensor, smooth) for a in range(3)]
    index = (
        np.array([one.sites[:, 0] for one in spreads])[..., None, None, None] + np.indices((WIDTH + 1,) * 3)[:, None]
    )
    weights = np.zeros((6 if tensor else 3, *index[0].shape))
    for weight, axes in zip(weights, operators.TENSOR if tensor else [(0,), (1,), (2,)], strict=True):
        factors = (one.weights[axes.count(a) % 2] for a, one in enumerate(spreads))
        weight[:, :WIDTH, :WIDTH, :WIDTH] = np.einsum("si,sj,sk->sijk", *factors)
    loads = np.transpose([source.amplitude for source in sources])[..., None, None, None] * weights
    if not tensor:
        return index, loads

    # Cells further out than these exert no force in the box, and their material is not read.
    loads *= inside(index, overlap(grown(box, 1, 0), whole_box(problem.cells)))
    strained = loads.any(axis=0) & np.array([source.kind == "potency" for source in sources])[:, None, None, None]
    cells, strain = tuple(index[:, strained]), loads[:, strained]
    rho, vp, vs = (cell_values(problem, name)[cells].astype(float) for name in ("rho", "vp", "vs"))
    loads[:, strained] = scheme.hooke([*strain[:3], *2 * strain[3:]], rho * vp**2, (vs / vp) ** 2)
    return index, loads


def reflected(problem: Problem, box: Box, loads: Forces) -> Forces:
    """`loads` and their images in the symmetry planes, on the nodes of `box`. On a plane the two add up."""
    for axis, span in enumerate(box):
        along = mesh.nodes(problem, axis, span)
        weight, at = along.sign * (1 + (along.sign == 0).any(axis=0)), np.array(span)
        # Each load stays where it is, unless that node repeats another, and acts on the ghosts of its node.
        kept = np.flatnonzero(np.isin(loads.node[axis], along.image))
        ghosts = np.flatnonzero(along.image != at)
        ghost, copied = np.nonzero(along.image[ghosts, None] == loads.node[axis])
        load, place = np.r_[kept, copied], np.r_[loads.node[axis, kept] - span.start, ghosts[ghost]]
        loads = Forces(loads.node[:, load], loads.force[:, load] * weight[:, place], loads.pulse[load])
        loads.node[axis] = at[place]
    return loads


def _distinct(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """`np.unique` along axis 0 with its inverse, sorting numbers and not records, which is ten times as fast."""
    label = np.zeros(len(rows), int)
    for column in rows.T:
        values, index = np.unique(column, return_inverse=True)
        _, first, label = np.unique(label * len(values) + index, return_index=True, return_inverse=True)
    return rows[first], label
