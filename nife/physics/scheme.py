"""The physics, written once: a step of SORD's scheme, and of its absorbing layers, numbered as in docs/scheme.md.

Every function takes NumPy arrays or graph symbols. A cell has the index of its lowest corner, and cells outside the
mesh have no stiffness.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from nife.physics.operators import Operators, difference


class Medium(NamedTuple):
    viscosity: Any  # g, at nodes: dt times the mean of gam
    mobility: Any  # at nodes: dt / m, and 0 on a rigid face
    modulus: Any  # in cells: (lam + 2 mu) V / (4 dx)²
    shear: Any  # in cells: mu / (lam + 2 mu)
    drag: Any = 0  # at nodes, if there are absorbing layers: their mass times the speed that diffusion is fitted to


class Layers(NamedTuple):
    """Absorbing layers, as a profile along each axis. The defaults are for a mesh without them."""

    aspect: Sequence[Any]  # in cells: dx over their width
    aspect_before: Sequence[Any] | None = None  # that of the cell before, if it differs
    hourglass: Sequence[Any] = (1, 1, 1)  # in cells: a factor of the hourglass stiffness
    diffusion: Sequence[Any] = (0, 0, 0)  # from a node to the next: their dashpot, over the first one's drag


class Constants(NamedTuple):
    dt: Any
    aspect_y: Any  # dx / dy
    aspect_z: Any  # dx / dz
    hourglass: Any  # the common factor of the hourglass force
    hourglass_u: Any  # h1, over its share of that factor
    hourglass_v: Any  # dt h2, likewise

    @property
    def aspect(self) -> tuple[Any, ...]:
        return 1, self.aspect_y, self.aspect_z


def step(state: Sequence[Any], medium: Medium, c: Constants, layers: Layers, ops: Operators) -> list[Any]:
    """The next state, as ux, vx, uy, vy, uz, vz. The operators `ops` are for cells of the `layers`' aspect."""
    components = list(zip(state[0::2], state[1::2], strict=True))

    # 1. The strain is the symmetric part of D[u + g v].
    strain = ops.symmetric_part([ops.gradient(u + medium.viscosity * v) for u, v in components])

    # 2. The stress follows by Hooke's law.
    stress = hooke(strain, medium.modulus, medium.shear)

    # 3. The resistance, -F, is V Dᵀ σ, the hourglass term Nᵀ Y N [h1 u + dt h2 v] and the layers' diffusion Δᵀ η Δ v.
    stiffness = hourglass_stiffness(medium, c) * math.prod(layers.hourglass)
    dashpots = [medium.drag * profile for profile in layers.diffusion]
    resistance = [
        ops.assemble(
            ops.traction(stress, i),
            ops.hourglass(c.hourglass_u * u + c.hourglass_v * v, stiffness),
            dashpots,
            [difference(v, axis) for axis in range(3)],
        )
        for i, (u, v) in enumerate(components)
    ]

    # 4. v += dt F / m, and u += dt v.
    return [field for (u, v), r in zip(components, resistance, strict=True) for field in move(u, v, r, medium, c)]


def hooke(strain: Sequence[Any], modulus: Any, ratio: Any) -> list[Any]:
    """lam tr(ε) I + 2 mu ε, where `modulus` is lam + 2 mu and `ratio` is mu over that.

    Both tensors are in the order xx, yy, zz, yz, zx, xy. Shear strains are the engineering ones, 2 ε.
    """
    mu = modulus * ratio
    twice = mu + mu
    pressure = (modulus - twice) * sum(strain[:3])
    return [pressure + twice * normal for normal in strain[:3]] + [mu * shear for shear in strain[3:]]


def hourglass_stiffness(medium: Medium, c: Constants) -> Any:
    """Y, in cells."""
    mu = medium.modulus * medium.shear
    return c.hourglass * (mu - mu * medium.shear)


def move(u: Any, v: Any, resistance: Any, medium: Medium, c: Constants) -> list[Any]:
    """The next u and v of one component."""
    v = v - medium.mobility * resistance
    return [u + c.dt * v, v]
