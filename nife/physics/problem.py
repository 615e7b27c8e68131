"""What to simulate. Form is checked here; material values and the time step, when a simulation is set up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nife.checks import instance, one_of, positive, printable, real, reals, several, whole
from nife.physics.point_source import Source, columns

AXES = "xyz"
FIELDS = ("u", "v")
BOUNDARIES = ("free", "rigid", "mirror", "antimirror", "mirror-cell", "antimirror-cell", "pml")
PROPERTIES = ("rho", "vp", "vs", "gam")
SLACK = 2e-7  # of a side; a position on a face may be this far outside, as it is once rounded to float32


def _settle(frozen: object, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


@dataclass(frozen=True, eq=False)
class Material:
    """Density, wave speeds and viscosity (0 to 0.8): numbers, or cell arrays indexed [x, y, z].

    An array may have length 1 along an axis on which it does not vary. Arrays are not copied, so they may be mapped.
    """

    rho: ArrayLike
    vp: ArrayLike
    vs: ArrayLike
    gam: ArrayLike = 0.0

    def __post_init__(self) -> None:
        for name in PROPERTIES:
            values = np.asarray(getattr(self, name))
            if values.dtype.kind not in "fiu" or np.ma.is_masked(getattr(self, name)):
                raise ValueError(f"material {name} must hold real numbers, none of them masked")
            _settle(self, **{name: values if values.ndim else float(values)})


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """A box of `shape` nodes with node (0, 0, 0) at the origin. Positions are in the units of `spacing`."""

    shape: Sequence[int]
    spacing: Sequence[float]
    dt: float
    steps: int
    material: Material
    sources: Sequence[Source] = ()
    receivers: Sequence[Sequence[float]] = ()
    hourglass: Sequence[float] = (1.0, 1.0)
    boundary_low: Sequence[str] = ("free",) * 3
    boundary_high: Sequence[str] = ("free",) * 3
    pml_nodes: int = 10
    receiver_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        boundary = partial(one_of, choices=BOUNDARIES)
        _settle(
            self,
            shape=several("shape", self.shape, 3, partial(whole, least=2)),
            spacing=several("spacing", self.spacing, 3, positive),
            dt=positive("dt", self.dt),
            steps=whole("steps", self.steps),
            material=instance(Material, "material", self.material),
            sources=several("sources", self.sources, None, partial(instance, Source)),
            receivers=several("receivers", self.receivers, None, partial(reals, count=3)),
            hourglass=several("hourglass", self.hourglass, 2, real),
            boundary_low=several("boundary_low", self.boundary_low, 3, boundary),
            boundary_high=several("boundary_high", self.boundary_high, 3, boundary),
            pml_nodes=whole("pml_nodes", self.pml_nodes, least=1),
            receiver_names=several("receiver_names", self.receiver_names, None, printable),
        )
        if len(self.receiver_names) not in (0, len(self.receivers)):
            raise ValueError(
                f"there are {len(self.receivers)} receivers, but {len(self.receiver_names)} receiver_names"
            )
        if not 1e-30 <= min(self.spacing) <= max(self.spacing) <= 1e30:
            raise ValueError(f"spacing must be from 1e-30 to 1e30, not {self.spacing}; change the units")
        if min(self.hourglass) < 0:
            raise ValueError(f"hourglass stiffness and viscosity must not be negative, but are {self.hourglass}")
        self._check_material_shape()
        self._check_faces()
        self._check_inside("source", columns(self.sources)["position"])
        self._check_inside("receiver", self.receivers)

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(n - 1 for n in self.shape)

    def faces(self, axis: int) -> tuple[str, str]:
        return self.boundary_low[axis], self.boundary_high[axis]

    def _check_material_shape(self) -> None:
        for name in PROPERTIES:
            shape = np.shape(getattr(self.material, name))
            if shape and (len(shape) != 3 or any(n not in (1, m) for n, m in zip(shape, self.cells, strict=True))):
                raise ValueError(f"material {name} has shape {shape}, but {self.shape} nodes have {self.cells} cells")

    def _check_inside(self, what: str, positions: Any) -> None:
        size = np.multiply(self.cells, self.spacing)
        positions = np.reshape(positions, (-1, 3))
        share = positions / size

        def named(i: Any) -> str:
            return f"{what} {i} at {tuple(positions[i].tolist())}"

        for i in np.flatnonzero((abs(share - 0.5) > 0.5 + SLACK).any(axis=1))[:1]:
            corner = ", ".join(f"{length:g}" for length in size)
            raise ValueError(f"{named(i)} is outside the mesh, which spans (0, 0, 0) to ({corner})")
        for axis, cells in enumerate(self.cells):
            for face, start, outward in zip(
                self.faces(axis), (self.pml_nodes, cells - self.pml_nodes), (-1, 1), strict=True
            ):
                for i in np.flatnonzero((face == "pml") & (outward * (share[:, axis] - start / cells) > SLACK))[:1]:
                    raise ValueError(
                        f"{named(i)} is in an absorbing layer, which begins at {AXES[axis]} = "
                        f"{start * self.spacing[axis]:g}; move it, enlarge the mesh or lower pml_nodes"
                    )

    def _check_faces(self) -> None:
        for axis, nodes in enumerate(self.shape):
            faces = self.faces(axis)
            if (needed := faces.count("pml") * self.pml_nodes + 1) > nodes:
                raise ValueError(
                    f"pml layers of {self.pml_nodes} nodes need {needed} nodes along {AXES[axis]}, but there are "
                    f"{nodes}; lower pml_nodes"
                )
            if nodes < 3 and all(face.endswith("-cell") for face in faces):
                raise ValueError(f"cell symmetries on both {AXES[axis]} faces need at least 3 nodes between them")
