"""The Cartesian split of a mesh: which box each rank owns, and who its neighbours are."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nife.box import Box
from nife.physics.problem import Problem
from roofline.scaling import CUT_COST, Grid, best_grid

LEAST = 2  # planes between two cuts; a cell symmetry ties a face to the plane beside it
# For CPU ranks that all share memory: a cut across x starts a sweep anew, and one across y falls between tiles anyway.
SHARED_CUT_COST = (2, 1, 12)
LAYER_WORK = (0.6, 1, 4.4)  # what a layer across x, y or z adds to a node, in plain nodes; measured on a CPU


class Neighbour(NamedTuple):
    rank: int
    direction: tuple[int, ...]  # -1, 0 or 1 along each axis
    owned: Box


class Split:
    """Ranks count through the grid with x fastest, so that the cheapest cuts fall between ranks of one host."""

    def __init__(
        self, problem: Problem, count: int, least: int = LEAST, grid: Grid | None = None, shared: bool = False
    ) -> None:
        self.grid = grid or _grid(problem, count, least, SHARED_CUT_COST if shared else CUT_COST)
        self.spans = [_spans(problem, axis, parts, least) for axis, parts in enumerate(self.grid)]

    @property
    def thinnest(self) -> float:
        """The fewest planes that a rank owns along an axis that is cut."""
        return min((len(span) for spans in self.spans if len(spans) > 1 for span in spans), default=math.inf)

    def owned(self, rank: int) -> Box:
        return tuple(spans[at] for spans, at in zip(self.spans, self._place(rank), strict=True))

    def neighbours(self, rank: int) -> Iterator[Neighbour]:
        """Across faces, edges and corners."""
        for direction in itertools.product((-1, 0, 1), repeat=3):
            place = np.add(self._place(rank), direction)
            if any(direction) and (place >= 0).all() and (place < self.grid).all():
                other = int(np.ravel_multi_index(tuple(place), self.grid, order="F"))
                yield Neighbour(other, direction, self.owned(other))

    def _place(self, rank: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(rank, self.grid, order="F")))


def _grid(problem: Problem, count: int, least: int, costs: Sequence[float]) -> Grid:
    if grid := best_grid(problem.shape, count, least, costs):
        return grid
    most = min(count, math.prod(max(n // least, 1) for n in problem.shape))
    fewer = next(n for n in range(most, 0, -1) if best_grid(problem.shape, n, least))
    raise ValueError(
        f"too many ranks: a mesh of {' × '.join(map(str, problem.shape))} nodes cannot be cut into {count} boxes "
        f"that are {least} nodes thick; use {fewer}"
    )


def _spans(problem: Problem, axis: int, parts: int, least: int) -> list[range]:
    """Pieces of equal work, so those with an absorbing layer are thinner."""
    layers = [[problem.pml_nodes * (face == "pml") for face in problem.faces(k)] for k in range(3)]
    plain = 1 + sum(LAYER_WORK[k] * sum(layers[k]) / problem.shape[k] for k in range(3) if k != axis)
    count, (low, high) = problem.shape[axis], layers[axis]
    work = np.full(count, plain + LAYER_WORK[axis])
    work[low : count - high] = plain
    before, cuts = np.r_[0, work.cumsum()], [0]
    for part in range(1, parts):
        even = int(abs(before - before[-1] * part / parts).argmin())
        cuts.append(min(max(even, cuts[-1] + least), count - least * (parts - part)))
    return list(itertools.starmap(range, itertools.pairwise([*cuts, count])))
