"""The profiles of an absorbing layer, from its inner side outwards.

Its cells widen steadily, which shortens every wave as counted in cells. A diffusion of velocity removes the wave
before the cells are too wide for it. Stiffness and diffusion are symmetric, so energy cannot rise. The numbers here
were fitted to give the least echo in models of rock and of sediments, both flat and varying sideways.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layer(NamedTuple):
    """A value for each cell."""

    width: NDArray[Any]  # in spacings
    hourglass: NDArray[Any]  # a factor of its stiffness, which would otherwise not fall as the cells widen
    diffusion: NDArray[Any]  # in units of `speed` over the spacing


def thickness(pml_nodes: int) -> int:
    """Cells in a layer, of which `pml_nodes` lie within the problem's mesh."""
    return max(pml_nodes, 10) + 8


def layer(cells: int) -> Layer:
    """Diffusion is under a sixth of `1 - hourglass`, which keeps the limit on dt also where three layers meet."""
    depth = (np.arange(cells) + 0.5) / cells
    width = np.exp(2.8 * depth**1.28 + 3.2 * depth**6)
    return Layer(width, width**-0.8, 0.11 * (1 - width**-2) ** 1.8 * np.exp(-3.4 * depth**5))


def speed(vp: NDArray[Any], vs: NDArray[Any]) -> NDArray[Any]:
    """The speed that diffusion is fitted to: between vs and vp in a solid, and vp in a fluid."""
    return np.where(vs > 0, vs + (vp - vs) / 3, vp)
