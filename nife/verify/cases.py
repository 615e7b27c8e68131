"""Small problems on which a fault has nowhere to hide: every cell differs, and waves reach every face."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.physics.point_source import Source
from nife.physics.problem import Material, Problem

FACES = {
    "free": (("free",) * 3, ("free",) * 3),
    "walls": (("rigid", "mirror", "free"), ("antimirror", "free", "mirror")),
    "absorbing": (("antimirror-cell", "pml", "free"), ("pml", "mirror-cell", "pml")),
}
CHECKPOINTS, PML_NODES = (10, 25, 60), 5


def rough_problem(
    faces: str = "free",
    shape: tuple[int, ...] = (19, 21, 37),
    gam: float | None = None,
    spacing: tuple[float, ...] = (100, 90, 110),
) -> Problem:
    """Random material, unequal spacing and a source of each kind. `gam` makes the viscosity uniform."""
    rng, cells = np.random.default_rng(1), np.subtract(shape, 1)
    spans = (2e3, 3e3), (5e3, 6e3), (2e3, 3e3), (0, 0.3)
    rho, vp, vs, rough_gam = (rng.uniform(low, high, cells) for low, high in spans)
    places = rng.uniform(0.3, 0.7, (5, 3)) * cells * spacing
    pulses = ("potency", 6, 1e4, "brune"), ("moment", 6, 1e15, "ricker2"), ("force", 3, 1e11, "gaussian")
    sources = [
        Source(kind=kind, position=at, amplitude=[*rng.uniform(-size, size, n)], time_function=pulse, period=0.03)
        for at, (kind, n, size, pulse) in zip(places, pulses, strict=False)
    ]
    return Problem(
        shape=shape,
        spacing=spacing,
        dt=0.005,
        steps=CHECKPOINTS[-1],
        material=Material(rho, vp, vs, rough_gam if gam is None else gam),
        sources=sources,
        receivers=[*places[3:], (0, PML_NODES * spacing[1] * (FACES[faces][0][1] == "pml"), 0)],
        hourglass=(1, 1.5),
        boundary_low=FACES[faces][0],
        boundary_high=FACES[faces][1],
        pml_nodes=PML_NODES,
    )


def rough_state(problem: Problem) -> tuple[NDArray[Any], NDArray[Any]]:
    """A u and a v that weigh alike in a step, and that float32 holds exactly."""
    u, v = np.random.default_rng(2).standard_normal((2, 3, *problem.shape), np.float32)
    return u, v * np.float32(0.5 / problem.dt)
