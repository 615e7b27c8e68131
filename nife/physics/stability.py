"""Checking that the material is physical, and finding the longest stable time step."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, grown, slices, whole_box
from nife.physics.material import cell_values, in_slabs, mean_spacing, node_gam, over_corners
from nife.physics.problem import PROPERTIES, Problem
from roofline.hardware.cpu import cpu


class Survey(NamedTuple):
    """Each entry is a maximum over cells, so that surveys of parts combine."""

    stiffest: float  # (2 / the longest stable dt)²
    slowness: float  # of the slowest wave: S, or in a fluid P

    @property
    def limit(self) -> float:
        return 2 / math.sqrt(self.stiffest)

    @property
    def dt(self) -> float:
        """A round time step a little under the limit."""
        unit = 10.0 ** (math.floor(math.log10(0.95 * self.limit)) - 1)
        return float(f"{math.floor(0.95 * self.limit / unit) * unit:.2g}")

    def admit(self, dt: float) -> None:
        if dt > self.limit:
            raise ValueError(
                f"dt = {dt:g} is unstable: the limit for this mesh, material, viscosity and hourglass control is "
                f"{self.limit:.4g}; dt = {self.dt:g} works"
            )


def survey(problem: Problem, box: Box | None = None, threads: int | None = None) -> Survey:
    """Check the cells in or nearest to `box`, by default all of them. The problem's own `dt` plays no part."""
    spans = zip(box or whole_box(problem.cells), problem.cells, strict=True)
    cells = tuple(range(min(max(span.start, 0), count - 1), min(max(span.stop, 1), count)) for span, count in spans)
    varies = [any(cell_values(problem, name).strides[axis] for name in PROPERTIES) for axis in range(3)]
    cells = tuple(span if varies[axis] else span[:1] for axis, span in enumerate(cells))
    found = in_slabs(lambda slab: _survey(problem, slab), cells, cpu().thread_count(threads))
    return Survey(*np.max(found, axis=0).tolist())


@np.errstate(all="ignore")
def _survey(problem: Problem, cells: Box) -> Survey:
    """No mesh vibrates faster than its fastest cell does alone, and a cell's modes are known in closed form."""
    views = [cell_values(problem, name)[slices(cells)] for name in PROPERTIES]
    rho, vp, vs, gam = (np.asarray(view, np.result_type(view, np.float32)) for view in views)
    p2, s2 = vp * vp, vs * vs

    def require(valid: NDArray[Any], name: str, values: NDArray[Any], rule: str) -> None:
        if not valid.all():
            at = np.unravel_index(valid.argmin(), valid.shape)
            cell = tuple(span[i] for span, i in zip(cells, at, strict=True))
            place = f" in cell {cell}" if np.ndim(getattr(problem.material, name)) else ""
            raise ValueError(f"material {name} is {values[at]:g}{place}, but must be {rule}")

    require((rho > 0) & (rho < np.inf), "rho", rho, "positive and finite")
    require((vp > 0) & (p2 < np.inf), "vp", vp, "positive and finite")
    require((vs >= 0) & (s2 < 0.75 * p2), "vs", vs, "at least 0 and under 0.866 vp, for a positive bulk modulus")
    require((gam >= 0) & (gam <= 0.8 + 1e-7), "gam", gam, "from 0 to 0.8")

    inverse = [4 / d**2 for d in problem.spacing]
    elastic = np.maximum(p2 - 2 * s2, 0) * sum(inverse) + s2 * (2 * max(inverse))
    elastic *= 1 + over_corners(node_gam(problem, grown(cells, 0, 1), p2.dtype), np.fmax) / 4
    weight = (problem.hourglass[0] + 2 * problem.hourglass[1]) * 16 / 3 * mean_spacing(problem)
    hourglass = float((s2 * (1 - s2 / p2)).max()) * weight / math.prod(problem.spacing)
    return Survey(max(float(elastic.max()), hourglass), 1 / float(np.where(vs > 0, vs, vp).min()))
