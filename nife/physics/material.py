"""From the user's cell values to the scheme's coefficients, a slab at a time to spare memory."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nife.box import Box, grown, nodes, split
from nife.physics import absorbing, mesh
from nife.physics.problem import PROPERTIES, Problem
from nife.physics.scheme import Constants, Medium
from roofline.integers import ceil_div

T = TypeVar("T")
SLAB = 1 << 20  # nodes


def in_slabs(work: Callable[[Box], T], box: Box, threads: int, size: int | None = None) -> list[T]:
    """`work` on x slabs of `box`, in threads. A slab has about `size` nodes: by default, few enough to share out."""
    size = size or min(max(nodes([box]) // (16 * threads), SLAB // 16), SLAB)
    slabs = [(span, *box[1:]) for span in split(box[0], max(ceil_div(nodes([box]), size), 1))]
    if min(len(slabs), threads) < 2:
        return list(map(work, slabs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, slabs))


def cell_values(problem: Problem, name: str) -> NDArray[Any]:
    """A property in every cell, as a view."""
    return np.broadcast_to(getattr(problem.material, name), problem.cells)


def mean_spacing(problem: Problem) -> float:
    return math.hypot(*problem.spacing) / math.sqrt(3)


def _modulus_scale(problem: Problem) -> float:
    return math.prod(problem.spacing) / (4 * problem.spacing[0]) ** 2


def constants(problem: Problem) -> Constants:
    """Those that are the integer 1 drop out of the graph."""
    (dx, dy, dz), (stiff, viscous) = problem.spacing, problem.hourglass
    factor = mean_spacing(problem) / 12 / _modulus_scale(problem)
    weights = (factor * stiff, 1, problem.dt * viscous / stiff) if stiff else (factor, 0.0, problem.dt * viscous)
    return Constants(problem.dt, *((1, 1) if dx == dy == dz else (dx / dy, dx / dz)), *weights)


def _part(values: NDArray[Any], axis: int, part: slice) -> NDArray[Any]:
    """A view along one of the last three axes."""
    index: Any = ..., part, *[slice(None)] * (2 - axis)
    return values[index]


def over_corners(values: NDArray[Any], combine: np.ufunc = np.add, axes: Sequence[int] = range(3)) -> NDArray[Any]:
    """Each 2×2×2 block of the last three axes, combined; or only the neighbours along some `axes`."""
    for axis in axes:
        values = combine(_part(values, axis, np.s_[1:]), _part(values, axis, np.s_[:-1]))
    return values


def picked(values: NDArray[Any], indices: Sequence[NDArray[Any]], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values[np.ix_(*indices)]`, but faster, and reading only the box that they span. It may be a view."""
    values = np.asarray(values[tuple(slice(index.min(), index.max() + 1) for index in indices)], dtype)
    for axis, index in reversed(list(enumerate(indices))):
        if (np.diff(index) != 1).any():
            values = values.take(index - index.min(), axis)
    return values


def node_gam(problem: Problem, box: Box, dtype: DTypeLike) -> NDArray[Any]:
    """Eight times the mean of gam around each node of the problem's own mesh."""
    indices = [np.clip(span, 0, count - 1) for span, count in zip(grown(box, 1, 0), problem.cells, strict=True)]
    return over_corners(picked(cell_values(problem, "gam"), indices, dtype))


def _along(axis: int, profile: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    return profile.astype(dtype).reshape(-1, *[1] * (2 - axis))


def _around(problem: Problem, box: Box) -> list[mesh.Cells]:
    """The cells that touch the nodes of `box`."""
    return [mesh.cells(problem, axis, span) for axis, span in enumerate(grown(box, 1, 0))]


def _node_share(cells: mesh.Cells) -> NDArray[Any]:
    """The width that each node stands for, over that of the cell after it."""
    before, after = cells.width[:-1], cells.width[1:]
    return np.divide(before + after, 2 * after, out=np.ones(len(after)), where=after > 0)


def _material(problem: Problem, samples: Sequence[NDArray[Any]], dtype: DTypeLike) -> list[NDArray[Any]]:
    """rho, vp, vs and gam, in cells that lie over the (cells, places) `samples` of the problem's along each axis.

    Where those differ, a cell has their mean density, bulk compliance, shear compliance and gam.
    """
    arrays = [cell_values(problem, name) for name in PROPERTIES]
    varies = np.any([values.strides for values in arrays], axis=0)
    mixed = [varies[axis] & (places != places[:, :1]).any(axis=1) for axis, places in enumerate(samples)]
    found = [
        np.require(picked(values, [places[:, 0] for places in samples], dtype), requirements=["O", "W"])
        for values in arrays
    ]
    for axis in range(3):  # each block is mixed along this axis and not along the earlier ones
        rows = [np.flatnonzero(~mixed[k] if k < axis else mixed[k] | (k > axis)) for k in range(3)]
        if all(map(len, rows)):
            means = _means(arrays, [places[kept] for places, kept in zip(samples, rows, strict=True)])
            for values, mean in zip(found, means, strict=True):
                values[np.ix_(*rows)] = mean
    return found


@np.errstate(divide="ignore")
def _means(arrays: Sequence[NDArray[Any]], samples: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    read = [np.unique(places) for places in samples]
    rho, vp, vs, gam = (values[np.ix_(*read)].astype(float) for values in arrays)
    terms = np.array([rho, 1 / (rho * (vp**2 - 4 / 3 * vs**2)), 1 / (rho * vs**2), gam])
    for axis, places in enumerate(samples):
        at, before = np.searchsorted(read[axis], places), np.moveaxis(terms, axis + 1, 0)
        after, mixed = before[at[:, 0]], (at != at[:, :1]).any(axis=1)
        after[mixed] = before[at[mixed]].mean(axis=1)
        terms = np.moveaxis(after, 0, axis + 1)
    rho, bulk, shear, gam = terms[0], 1 / terms[1], 1 / terms[2], terms[3]
    return [rho, np.sqrt((bulk + 4 / 3 * shear) / rho), np.sqrt(shear / rho), gam]


def medium(problem: Problem, box: Box, dtype: DTypeLike) -> Medium:
    """The scheme's coefficients at the nodes of `box`, and in the cells of the same indices."""
    cells, volume = _around(problem, box), math.prod(problem.spacing)
    rho, vp, vs, gam = _material(problem, [along.material for along in cells], dtype)
    x, y, z = (_along(axis, along.width, dtype) for axis, along in enumerate(cells))
    mass = rho * (y * z) * x  # over the volume of an unstretched cell
    mobility = (8 * problem.dt / volume) / over_corners(mass)
    for axis, span in enumerate(box):
        np.moveaxis(mobility, axis, 0)[mesh.nodes(problem, axis, span).held] = 0
    drag = _drag(mass * absorbing.speed(vp, vs), cells) * volume if mesh.absorbs(problem) else 0
    mass, vp, vs = (values[1:, 1:, 1:] for values in (mass, vp, vs))
    modulus = mass * _modulus_scale(problem) * vp * vp
    return Medium(over_corners(gam) * (problem.dt / 8), mobility, modulus, np.square(vs / vp), drag)


def _drag(impedance: NDArray[Any], cells: Sequence[mesh.Cells]) -> NDArray[Any]:
    """An edge's dashpot has a quarter of the impedance of each cell along it. Where layers meet, a node's edges must
    share one value, and the least keeps the step stable.
    """
    edges = []
    for axis, along in enumerate(cells):
        after = _part(impedance, axis, np.s_[1:])
        share = np.where(along.diffusion[1:] > 0, _node_share(along) / 4, np.nan)
        edges.append(over_corners(after, axes=sorted({0, 1, 2} - {axis})) * _along(axis, share, impedance.dtype))
    return np.fmax(functools.reduce(np.fmin, edges), 0)


def interior(problem: Problem, box: Box) -> Box:
    """The nodes of `box` that are more than a cell from every layer."""
    found = []
    for axis, span in enumerate(box):
        layer = mesh.cells(problem, axis, range(span.start - 2, span.stop + 1)).width > 1
        clear = np.flatnonzero(np.convolve(layer, np.ones(4), "valid") == 0)
        found.append(span[clear[0] : clear[-1] + 1] if len(clear) else span[:0])
    return tuple(found)


def profiles(problem: Problem, box: Box) -> list[NDArray[Any]]:
    """For each axis, the profiles of `scheme.Layers` at the nodes of `box`. No dashpot leads out of it."""
    found = []
    for cells, spacing in zip(_around(problem, box), problem.spacing, strict=True):
        aspect = problem.spacing[0] / spacing / cells.width.clip(1)
        diffusion = cells.diffusion[1:] / _node_share(cells) / spacing
        diffusion[-1] = 0
        found.append(np.array([aspect[1:], aspect[:-1], cells.hourglass[1:], diffusion]))
    return found
