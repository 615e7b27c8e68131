"""Sources as fixed forces on a few nodes, each times a pulse.

The scheme is linear, so what a tensor source does to the stress of 8 cells is a force pattern on 27 nodes. In an
absorbing layer, the part of it that acts along a damped axis follows a pulse that has been through the layer's filter.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.box import Box
from nife.physics import absorbing, operators, scheme
from nife.physics.material import cell_values
from nife.physics.problem import Problem
from nife.physics.wavelets import TIME_FUNCTIONS

PATCH = np.indices((3, 3, 3))  # of nodes; its cells are the first 2×2×2


class Forces(NamedTuple):
    node: NDArray[Any]  # (3, count)
    force: NDArray[Any]  # (3, count)
    pulse: NDArray[Any]  # a column of `Pulses`


def trilinear(at: NDArray[Any], size: int = 2) -> tuple[NDArray[Any], NDArray[Any]]:
    """For (count, 3) fractional indices: the (3, count, size, size, size) indices from the one below, and weights."""
    at = at.reshape(-1, 3).T[..., None, None, None]
    index = np.floor(at).astype(int) + PATCH[:, None, :size, :size, :size]
    return index, (1 - abs(index - at)).clip(0).prod(axis=0)


def inside(index: NDArray[Any], box: Box) -> NDArray[Any]:
    return np.all([(at >= span.start) & (at < span.stop) for at, span in zip(index, box, strict=True)], axis=0)


def node_positions(problem: Problem, positions: Sequence[Sequence[float]]) -> NDArray[Any]:
    return (np.reshape(positions, (-1, 3)) / problem.spacing).clip(0, problem.cells)


class Pulses:
    """The time series that forces follow: a time function, a period, and a layer's gain and decay in each column."""

    def __init__(self, columns: NDArray[Any], dt: float) -> None:
        self.columns, self.dt = columns, dt
        self._memory = np.zeros(len(columns))

    def rows(self, first: int, count: int) -> NDArray[Any]:
        """The values that act from step `first + 1` on. Successive calls must continue one another."""
        if first == 0:
            self._memory[:] = 0
        kind, period, gain, decay = self.columns.T
        t = (np.arange(first, first + count)[:, None] - 1) * self.dt
        values = np.zeros((count, len(kind)))
        for k, function in enumerate(TIME_FUNCTIONS.values()):
            values[:, kind == k] = (t >= 0) * function(t.clip(0), period[kind == k])
        for row in values if decay.any() else ():
            row[:], self._memory = absorbing.damp(row, self._memory, gain, decay)
        return values


def forces(problem: Problem, box: Box, profiles: list[NDArray[Any]]) -> tuple[Forces, Pulses]:
    """The forces on the nodes of `box`: one for each node and pulse."""
    sources = problem.sources
    at = node_positions(problem, [source.position for source in sources])
    kind = np.array([source.kind for source in sources], str)
    amplitude = np.reshape([(*source.amplitude, 0, 0, 0)[:6] for source in sources], (-1, 6)).T[..., None, None, None]
    shapes = np.reshape([(list(TIME_FUNCTIONS).index(s.time_function), s.period) for s in sources], (-1, 2))
    direct = (kind == "force")[:, None, None, None]
    index, weight = trilinear(at - 0.5 * ~direct[:, 0, 0], size=3)

    # Cells further out than these exert no force in the box, and their material is not read.
    cells = tuple(range(max(span.start - 1, 0), min(span.stop, n)) for span, n in zip(box, problem.cells, strict=True))
    loaded = inside(index, cells) & ~direct & (weight > 0)
    rho, vp, vs = np.ones((3, *weight.shape))
    for values, name in (rho, "rho"), (vp, "vp"), (vs, "vs"):
        values[loaded] = cell_values(problem, name)[tuple(index[:, loaded])]
    elastic = scheme.hooke([*amplitude[:3], *2 * amplitude[3:]], rho * vp**2, (vs / vp) ** 2)
    moment = np.where((kind == "potency")[:, None, None, None], elastic, amplitude) * (weight * loaded)

    # One term for force sources, and one for each axis of the tensors' divergence.
    terms = [(amplitude[:3] * weight * direct, np.ones(weight.shape), np.zeros(weight.shape))]
    for axis, pattern in enumerate(operators.GRADIENT):
        force = operators.to_nodes({pattern: np.array(operators.row(moment, axis))}) / (4 * problem.spacing[axis])
        gain, decay = profiles[axis][4:, index[axis].clip(0, problem.cells[axis])]
        terms.append((force, gain, decay))

    in_box = inside(index, box)
    flat, values, keys = [], [], []
    for force, gain, decay in terms:
        used = in_box & force.any(axis=0)
        flat.append(np.ravel_multi_index(tuple(index[:, used]), problem.shape))
        values.append(force[:, used])
        keys.append(np.column_stack([shapes[used.nonzero()[0]], gain[used], decay[used]]))
    columns, pulse = _distinct(np.concatenate(keys))
    pairs, pair = np.unique(pulse * math.prod(problem.shape) + np.concatenate(flat), return_inverse=True)
    total = np.array([np.bincount(pair, part, len(pairs)) for part in np.concatenate(values, axis=1)], float)
    pulse, *node = np.unravel_index(pairs, (max(len(columns), 1), *problem.shape))
    return Forces(np.array(node), total, pulse), Pulses(columns, problem.dt)


def _distinct(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """`np.unique` along axis 0 with its inverse, sorting numbers and not records, which is ten times as fast."""
    label = np.zeros(len(rows), int)
    for column in rows.T:
        values, index = np.unique(column, return_inverse=True)
        _, first, label = np.unique(label * len(values) + index, return_index=True, return_inverse=True)
    return rows[first], label
