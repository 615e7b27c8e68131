"""From the user's cell values to the scheme's coefficients, a slab at a time to spare memory."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nife.box import Box, grown, nodes, overlap, slices, split, whole_box, within
from nife.physics.problem import Problem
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


def over_corners(values: NDArray[Any], combine: np.ufunc = np.add) -> NDArray[Any]:
    """Each 2×2×2 block of the last three axes, combined."""
    values = combine(values[..., 1:, :, :], values[..., :-1, :, :])
    values = combine(values[..., 1:, :], values[..., :-1, :])
    return combine(values[..., 1:], values[..., :-1])


def _padded(problem: Problem, name: str, cells: Box, dtype: DTypeLike, mode: Any = "constant") -> NDArray[Any]:
    """A property in `cells`, which may reach outside the mesh."""
    inside = overlap(cells, whole_box(problem.cells))
    widths = [(part.start - span.start, span.stop - part.stop) for part, span in zip(inside, cells, strict=True)]
    return np.pad(np.asarray(cell_values(problem, name)[slices(inside)], dtype), widths, mode)


def node_gam(problem: Problem, box: Box, dtype: DTypeLike) -> NDArray[Any]:
    """Eight times the mean of gam around each node."""
    return over_corners(_padded(problem, "gam", grown(box, 1, 0), dtype, "edge"))


def medium(problem: Problem, box: Box, dtype: DTypeLike) -> Medium:
    """The scheme's coefficients at the nodes of `box`, and in the cells of the same indices."""
    wide = (overlap(grown(box, 1, 1), whole_box(problem.shape))[0], *box[1:]) if _copies(problem, box) else box
    viscosity = node_gam(problem, wide, dtype)
    viscosity *= problem.dt / 8
    rho = _padded(problem, "rho", grown(wide, 1, 0), dtype)
    mobility = (8 * problem.dt / math.prod(problem.spacing)) / over_corners(rho)
    for kind in "rigid", "-cell":
        for axis, span in enumerate(wide):
            for face, (at, inward) in zip(problem.faces(axis), ((0, 1), (problem.shape[axis] - 1, -1)), strict=True):
                if face.endswith(kind) and at in span and (kind == "rigid" or at + inward in span):
                    plane = at - span.start
                    g, m = np.moveaxis(viscosity, axis, 0), np.moveaxis(mobility, axis, 0)
                    g[plane], m[plane] = (g[plane], 0) if kind == "rigid" else (g[plane + inward], m[plane + inward])
    vp, vs = (_padded(problem, name, wide, dtype) for name in ("vp", "vs"))
    modulus = rho[1:, 1:, 1:] * _modulus_scale(problem) * vp * vp
    shear = np.square(np.divide(vs, vp, out=vs, where=vp > 0))
    return Medium(*(values[slices(within(box, wide))] for values in (viscosity, mobility, modulus, shear)))


def _copies(problem: Problem, box: Box) -> bool:
    """Whether an x face in `box` takes its mass from the next plane."""
    low, high = problem.faces(0)
    return (low.endswith("-cell") and box[0].start == 0) or (high.endswith("-cell") and box[0].stop == problem.shape[0])
