"""Sources as fixed forces on a few nodes, each times a pulse.

The scheme is linear, so what a tensor source does to the stress of cells is a force pattern on their nodes.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nife.box import Box, grown, overlap, whole_box
from nife.physics import mesh, operators, scheme
from nife.physics.material import cell_values
from nife.physics.point_source import KINDS, columns
from nife.physics.problem import Problem
from nife.physics.spreading import WIDTH, spread
from nife.physics.wavelets import TIME_FUNCTIONS

# Below this vs / vp, hourglass control is too weak to hold down the spurious modes that a sharp source excites.
FLUID = 0.35
ONSET = 1e-6  # steps; a delay of whole steps must not start one late by rounding
BATCH = 256  # sources that are worked on at a time


class Forces(NamedTuple):
    node: NDArray[Any]  # (3, count)
    force: NDArray[Any]  # (3, count)
    pulse: NDArray[Any]  # a column of `Pulses`


def trilinear(at: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """For (count, 3) fractional indices: the (3, count, 2, 2, 2) indices around them, and their weights."""
    at = at.reshape(-1, 3).T[..., None, None, None]
    index = np.floor(at).astype(int) + np.indices((2, 2, 2))[:, None]
    return index, (1 - abs(index - at)).clip(0).prod(axis=0)


def inside(index: NDArray[Any] | Sequence[NDArray[Any]], box: Box) -> NDArray[Any]:
    x, y, z = ((at >= span.start) & (at < span.stop) for at, span in zip(index, box, strict=True))
    return x & y & z


def node_positions(problem: Problem, positions: ArrayLike) -> NDArray[Any]:
    return (np.reshape(positions, (-1, 3)) / problem.spacing).clip(0, problem.cells)


class Pulses:
    """The time series that forces follow: per column a function, period and delay, in rising order."""

    def __init__(self, columns: NDArray[Any], dt: float) -> None:
        self.columns, self.dt = columns, dt

    def rows(self, first: int, count: int) -> NDArray[Any]:
        """The values that act from step `first + 1` on."""
        kind, period, delay = self.columns.T
        t = (np.arange(first, first + count)[:, None] - 1) * self.dt
        values = np.empty((count, len(kind)))
        ends = np.searchsorted(kind, range(len(TIME_FUNCTIONS) + 1))
        for function, own in zip(TIME_FUNCTIONS.values(), map(slice, ends, ends[1:]), strict=True):
            since = t - delay[own]
            values[:, own] = (since >= -ONSET * self.dt) * function(since.clip(0), period[own])
        return values


class Loading:
    """What the sources do to the nodes of `box`. Going through it gives the forces, in the order of their pulses.

    There is one for each node and pulse. A fault has millions, so they are computed a batch at a time, and anew.
    """

    def __init__(self, problem: Problem, box: Box) -> None:
        self._problem, self._box = problem, box
        sources = columns(problem.sources)
        at = node_positions(problem, sources["position"])
        near = np.flatnonzero(inside(at.T, grown(box, WIDTH, WIDTH)))
        shapes, pulse = _distinct(np.stack([sources[name][near] for name in ("time_function", "period", "delay")], 1))
        self.pulses = Pulses(np.asfortranarray(shapes), problem.dt)
        plane = at[near, 0].astype(int)
        order = np.lexsort([plane, pulse])
        self._sources, self._pulse, self._plane = near[order], pulse[order], plane[order]
        cells = range(-WIDTH, max(problem.shape) + WIDTH)  # one beside a source may be a layer's first, and wider
        self._widths = [mesh.cells(problem, axis, cells).width.clip(1) for axis in range(3 * (len(near) > 0))]

    def __iter__(self) -> Iterator[Forces]:
        problem, size = self._problem, math.prod(self._problem.shape)
        along = [mesh.nodes(problem, axis, span) for axis, span in enumerate(self._box)]
        keys, total = np.empty(0, int), np.empty((3, 0))  # of the forces to which later sources may add
        end = 0
        while (start := end) < len(self._sources):
            end = start + max(BATCH, len(keys) // 256)  # so that sorting those again takes a bounded share
            sources = columns([problem.sources[i] for i in self._sources[start:end].tolist()])
            source, flat, values = self._terms(sources)
            keys, pair = np.unique(np.r_[keys, self._pulse[start:end][source] * size + flat], return_inverse=True)
            total = np.array([np.bincount(pair, part, len(keys)) for part in np.hstack([total, values])], float)
            done = len(keys)
            if end < len(self._sources):
                plane = max(self._plane[end] - WIDTH, 0) * (size // problem.shape[0])
                done = np.searchsorted(keys, self._pulse[end] * size + plane)
            for first in range(0, done, 64 * BATCH):
                part = slice(first, min(first + 64 * BATCH, done))
                pulse, flat = np.divmod(keys[part], size)
                forces = Forces(np.array(np.unravel_index(flat, problem.shape)), total[:, part], pulse)
                yield _reflected(along, self._box, forces)
            keys, total = keys[done:], total[:, done:]

    def _terms(self, sources: NDArray[Any]) -> tuple[Any, Any, Any]:
        """For each force of these sources, in their order: its source, the flat index of its node, and its value."""
        problem, direct = self._problem, sources["kind"] == KINDS.index("force")
        if direct.any() != direct.all():
            parts = [(np.flatnonzero(own), *self._terms(sources[own])) for own in (direct, ~direct)]
            source, flat, values = map(np.hstack, zip(*((own[i], *rest) for own, i, *rest in parts), strict=True))
            order = np.argsort(source, kind="stable")
            return source[order], flat[order], values[:, order]
        index, loads = _loads(problem, sources, self._box)
        if len(loads) > 3:  # the divergence
            loads = sum(
                operators.to_nodes({pattern: np.array(operators.row(loads, axis)) / width[index[axis] + WIDTH]})
                / (4 * problem.spacing[axis])
                for axis, (pattern, width) in enumerate(zip(operators.GRADIENT, self._widths, strict=True))
            )
        used = np.flatnonzero(inside(index, self._box) & loads.any(axis=0))
        flat = (index[0] * problem.shape[1] + index[1]) * problem.shape[2] + index[2]
        return used // (WIDTH + 1) ** 3, flat.take(used), loads.reshape(3, -1).take(used, axis=1)


def _loads(problem: Problem, sources: NDArray[Any], box: Box) -> tuple[list[NDArray[Any]], Any]:
    """For forces or for tensors: a patch around each source, and its nodes' forces or its cells' moments.

    The patch is three arrays of indices, which broadcast to (source, x, y, z). It has room for its cells' far corners.
    """
    at, tensor = node_positions(problem, sources["position"]), KINDS[sources["kind"][0]] != "force"
    home = tuple(np.minimum(at.astype(int), np.subtract(problem.cells, 1)).T)
    smooth = cell_values(problem, "vs")[home] < FLUID * cell_values(problem, "vp")[home]
    spreads = [spread(at[:, a], problem.shape[a], problem.faces(a), tensor, smooth) for a in range(3)]
    steps = np.indices((WIDTH + 1,) * 3, sparse=True)
    index = [one.sites[:, 0, None, None, None] + step for one, step in zip(spreads, steps, strict=True)]
    components = operators.TENSOR if tensor else [(0,), (1,), (2,)]
    loads = np.zeros((len(components), len(sources), *(WIDTH + 1,) * 3))
    for load, amplitude, axes in zip(loads, sources["amplitude"].T, components, strict=False):
        factors = (one.weights[axes.count(a) % 2] for a, one in enumerate(spreads))
        load[:, :WIDTH, :WIDTH, :WIDTH] = amplitude[:, None, None, None] * np.einsum("si,sj,sk->sijk", *factors)
    if not tensor:
        return index, loads

    # Cells further out than these exert no force in the box, and their material is not read.
    loads *= inside(index, overlap(grown(box, 1, 0), whole_box(problem.cells)))
    strained = loads.any(axis=0) & (sources["kind"] == KINDS.index("potency"))[:, None, None, None]
    cells, strain = tuple(part[strained] for part in np.broadcast_arrays(*index)), loads[:, strained]
    rho, vp, vs = (cell_values(problem, name)[cells].astype(float) for name in ("rho", "vp", "vs"))
    loads[:, strained] = scheme.hooke([*strain[:3], *2 * strain[3:]], rho * vp**2, (vs / vp) ** 2)
    return index, loads


def _reflected(nodes: Sequence[mesh.Nodes], box: Box, loads: Forces) -> Forces:
    """`loads` and their images in the symmetry planes, on the `nodes` of `box`. On a plane the two add up."""
    for axis, (along, span) in enumerate(zip(nodes, box, strict=True)):
        weight, at = along.sign * (1 + (along.sign == 0).any(axis=0)), np.array(span)
        if (along.image == at).all() and (weight == 1).all():
            continue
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
