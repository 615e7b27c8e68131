"""The problems that benchmarks time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nife.physics.point_source import Source
from nife.physics.problem import Material, Problem
from nife.solver.simulation import Simulation

SPACING, DT = 100.0, 0.0075
SLOWEST = {"rho": 2500.0, "vp": 5600.0, "vs": 3200.0, "gam": 0.28}  # a random material is up to a tenth above these
EXPLOSION = (1e6, 1e6, 1e6, 0, 0, 0)


def paper_problem(size: int) -> Problem:
    """The cube of the Nife paper: uniform material, an explosion and 100 steps."""
    source = Source(kind="potency", position=(900, 900, 900), amplitude=EXPLOSION, period=0.045)
    material = Material(rho=2670, vp=6000, vs=3464, gam=0.3)
    return Problem(shape=(size,) * 3, spacing=(SPACING,) * 3, dt=DT, steps=100, material=material, sources=[source])


def noise(shape: Sequence[int], low: float, high: float, seed: int, dtype: DTypeLike = "float32") -> NDArray[Any]:
    """A read-only random array whose planes are overlapping windows on one plane and a bit, so that it is made at
    once whatever its size. Neighbours along every axis differ, and a solver copies it into memory of its own."""
    *outer, ny, nz = shape
    skips = [1009 * 7**k for k in range(len(outer))]
    size = ny * nz + sum(skip * n for skip, n in zip(skips, outer, strict=True))
    pool = np.random.default_rng(seed).uniform(low, high, size).astype(dtype)
    return np.lib.stride_tricks.as_strided(pool, shape, [pool.itemsize * s for s in (*skips, nz, 1)], writeable=False)


def random_problem(shape: Sequence[int], points: int = 0, **options: Any) -> Problem:
    """A material that differs from cell to cell, with `points` scattered sources and as many receivers."""
    cells = [n - 1 for n in shape]
    values = (noise(cells, low, 1.1 * low, seed) for seed, low in enumerate(SLOWEST.values()))
    at = np.random.default_rng(0).uniform(0, SPACING * np.array(cells), (2, points, 3)).tolist()
    sources = [Source(kind="potency", position=p, amplitude=EXPLOSION, period=0.045) for p in at[0]]
    mesh: dict[str, Any] = {"shape": shape, "spacing": (SPACING,) * 3, "dt": DT, "steps": 100}
    return Problem(**mesh, material=Material(*values), sources=sources, receivers=at[1], **options)


def random_state(shape: Sequence[int], dtype: DTypeLike) -> list[NDArray[Any]]:
    return [noise((3, *shape), -1, 1, seed, dtype) for seed in (4, 5)]


def with_random_state(sim: Simulation) -> Simulation:
    """`sim`, with random displacement and velocity at every node."""
    sim.set_state(*random_state(sim.problem.shape, sim.dtype))
    return sim
