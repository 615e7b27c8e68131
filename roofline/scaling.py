"""Cutting a mesh among devices, and a model of the time that a step then takes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roofline.integers import ceil_div

Grid = tuple[int, ...]  # devices along each axis
# What a node on a cut costs, by the axis that is cut: planes are contiguous along x, and a cut along z splits vectors.
CUT_COST = (1, 2, 12)


def grids(count: int) -> Iterator[Grid]:
    divisors = [n for n in range(1, count + 1) if count % n == 0]
    return ((a, b, count // (a * b)) for a, b in itertools.product(divisors, repeat=2) if count % (a * b) == 0)


def best_grid(shape: Sequence[int], count: int, least: int = 2, costs: Sequence[float] = CUT_COST) -> Grid | None:
    """The cheapest way to cut `shape` into `count` boxes with `least` planes between cuts, if there is any."""

    def cost(grid: Grid) -> float:
        sides = [ceil_div(n, parts) for n, parts in zip(shape, grid, strict=True)]
        faces = (weight * min(parts - 1, 2) / side for weight, parts, side in zip(costs, grid, sides, strict=True))
        return math.prod(sides) * (1 + sum(faces))

    fitting = (grid for grid in grids(count) if all(p == 1 or p * least <= n for p, n in zip(grid, shape, strict=True)))
    return min(fitting, key=cost, default=None)


def weak_shape(side: int, count: int) -> tuple[int, ...]:
    """A mesh as near to a cube as `count` cubes of `side` nodes a side can make."""
    return tuple(side * parts for parts in sorted(min(grids(count), key=sum), reverse=True))


class Link(NamedTuple):
    latency: float  # seconds
    bandwidth: float  # bytes per second each way, with both ways busy


class Step(NamedTuple):
    """Seconds, on the device with the most neighbours."""

    update: float
    exchange: float

    @property
    def in_turn(self) -> float:
        return self.update + self.exchange

    @property
    def overlapped(self) -> float:
        return max(self.update, self.exchange)


def model(shape: Sequence[int], count: int, rate: float, link: Link, node_bytes: float) -> Step:
    """A step on `count` devices that each update `rate` nodes a second and have a link of their own.

    A device pays for its halo as for its own nodes, and gets it in one message from each face, edge and corner.
    """
    if (grid := best_grid(shape, count)) is None:
        raise ValueError(f"a mesh of {tuple(shape)} nodes cannot be cut among {count} devices")
    owned = [ceil_div(n, parts) for n, parts in zip(shape, grid, strict=True)]
    cuts = [min(parts - 1, 2) for parts in grid]
    stored = math.prod(side + faces for side, faces in zip(owned, cuts, strict=True))
    messages = math.prod(faces + 1 for faces in cuts) - 1
    return Step(stored / rate, messages * link.latency + (stored - math.prod(owned)) * node_bytes / link.bandwidth)
