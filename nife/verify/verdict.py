"""Judging one snapshot, or a set of traces, against its reference. docs/verification.md states the rule."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nife.box import Box, nodes, overlap, slabs, slices, whole_box, within
from nife.checks import positive
from nife.physics.problem import AXES, FIELDS
from nife.verify.metrics import ULPS, Errors, combined, errors, magnitudes, sum_of_squares

TOLERANCE = {"float32": 2e-5, "float64": 1e-12}  # up to 100 steps; rounding error then grows with their number
FROM_U = 0.02  # the share of u / dt that counts in the scale of v, which inherits the rounding of u
FROM_SOURCE = 0.05  # the share of the displacement at the sources that counts in the scale of u ever after


class Scale(NamedTuple):
    peak: float = 0.0
    rms: float = 0.0

    def at_least(self, other: "Scale", weight: float = 1.0) -> "Scale":
        return Scale(max(self.peak, weight * other.peak), max(self.rms, weight * other.rms))


class Finding(NamedTuple):
    field: str  # "u", "v" or "traces"
    step: int
    regions: Mapping[str, Errors]  # the interior, each face and the edges, or "all" the traces
    faults: Mapping[str, str]  # why each failing region fails

    @property
    def total(self) -> Errors:
        return combined(self.regions.values())

    @property
    def boundary(self) -> Errors:
        return combined(self.regions[name] for name in self.groups["boundary"])

    @property
    def groups(self) -> dict[str, list[str]]:
        """The regions, as the interior and the boundary."""
        outer = [name for name in self.regions if name != "interior"]
        return {"all": outer} if self.field == "traces" else {"interior": ["interior"], "boundary": outer}

    @property
    def worst(self) -> tuple[int, ...]:
        """The index of the largest error in the regions that fail, or in all if none does."""
        return combined(self.regions[name] for name in self.faults or self.regions).worst

    def explain(self) -> str:
        first, *rest = self.worst
        name = max(self.faults, key=lambda name: self.regions[name].absolute)
        error = f"off by {self.regions[name].absolute:.3g}; {self.faults[name]}"
        if self.field == "traces":
            return f"the traces fail; worst is v{AXES[rest[0]]} of receiver {first} at step {rest[1] + 1}, {error}"
        place = {"interior": "in the interior", "edges": "on an edge"}.get(name, f"on the {name} face")
        return (
            f"checkpoint {self.step} fails in {self.field} ({', '.join(self.faults)}); "
            f"worst is {self.field}{AXES[first]} at node {tuple(rest)}, {place}, {error}"
        )


class Judge:
    """Takes the snapshots of a run in order, then its traces. Arrays need only a shape and slicing."""

    def __init__(self, dtype: Any, dt: float, tolerance: float | None = None, source: float = 0.0) -> None:
        self.dtype, self.dt, self._source = np.dtype(dtype), dt, source
        self._tolerance = tolerance if tolerance is None else positive("tolerance", tolerance)
        self._noise = Scale()

    def tolerance(self, step: int) -> float:
        return self._tolerance or TOLERANCE[self.dtype.name] * max(1, step / 100)

    def snapshot(self, step: int, values: Mapping[str, Any], reference: Mapping[str, Any]) -> list[Finding]:
        """Both hold u and v as (3, nx, ny, nz)."""
        mesh = whole_box(reference["u"].shape[1:])
        pieces = [(range(3), *box) for box in slabs(mesh, reference["u"].shape[1:])]
        regions = _regions(mesh)
        u, v = (_scale(reference[field], pieces) for field in FIELDS)
        u = u.at_least(Scale(self._source, self._source / math.sqrt(nodes([mesh]))), FROM_SOURCE)
        self._noise = self._noise.at_least(u, FROM_U / self.dt)
        of_u = self._judge("u", step, values["u"], reference["u"], pieces, regions, u.at_least(self._noise, self.dt))
        norms = {name: found.squared_reference**0.5 * FROM_U / self.dt for name, found in of_u.regions.items()}
        of_v = self._judge("v", step, values["v"], reference["v"], pieces, regions, v.at_least(self._noise), norms)
        return [of_u, of_v]

    def traces(self, values: Any, reference: Any) -> list[Finding]:
        if not math.prod(reference.shape):
            return []
        every = whole_box(reference.shape)
        pieces = slabs(every, reference.shape)
        scale = _scale(reference, pieces).at_least(Scale(self._noise.rms, self._noise.rms))
        return [self._judge("traces", reference.shape[-1], values, reference, pieces, {every: "all"}, scale)]

    def _judge(
        self,
        field: str,
        step: int,
        values: Any,
        reference: Any,
        pieces: list[Box],
        boxes: dict[Box, str],
        scale: Scale,
        norms: Mapping[str, float] | None = None,
    ) -> Finding:
        """`norms` holds the least L2 norm that each region of the reference counts as."""
        tolerance, limits = self.tolerance(step), np.finfo(self.dtype)
        least = float(limits.tiny) / float(limits.eps) ** 2  # below this, flushed denormals have left their mark
        floor = max(tolerance * scale.peak, least)
        regions = dict.fromkeys(boxes.values(), Errors())
        for piece in pieces:
            a, b = (np.asarray(array[slices(piece)]) for array in (values, reference))
            for box, name in boxes.items():
                if all(part := overlap(box, piece)):
                    at, origin = slices(within(part, piece)), [span.start for span in part]
                    regions[name] = combined([regions[name], errors(a[at], b[at], floor, origin)])
        faults = {}
        for name, found in regions.items():
            size = max(found.squared_reference**0.5, found.values**0.5 * scale.rms, norms[name] if norms else 0)
            if found.failing:
                faults[name] = f"{found.failing:,} values there differ by more than {ULPS} ULP and {floor:.3g}"
            elif found.l2 > (allowed := max(tolerance * size, least * found.values**0.5)):
                faults[name] = f"the L2 error there is {found.l2:.3g}, and {allowed:.3g} is allowed"
        return Finding(field, step, regions, faults)


def _regions(mesh: Box) -> dict[Box, str]:
    """The name of each of the 27 boxes of a snapshot: the interior, the six faces, and the edges where faces meet."""
    thirds = [
        {"": span[1:-1], f"low {axis}": span[:1], f"high {axis}": span[-1:]}
        for axis, span in zip(AXES, mesh, strict=True)
    ]
    regions = {}
    for sides in itertools.product(*thirds):
        box = (range(3), *(third[side] for third, side in zip(thirds, sides, strict=True)))
        regions[box] = {3: "interior", 2: "".join(sides)}.get(sides.count(""), "edges")
    return regions


def _scale(array: Any, pieces: list[Box]) -> Scale:
    sizes = (magnitudes(np.asarray(array[slices(piece)])) for piece in pieces)
    peaks, squares = zip(*((float(size.max()), sum_of_squares(size)) for size in sizes), strict=True)
    return Scale(max(peaks), math.sqrt(sum(squares) / math.prod(array.shape)))
