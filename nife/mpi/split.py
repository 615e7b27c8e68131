"""The Cartesian split of a mesh: which box each rank owns, and who its neighbours are."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nife.box import Box, split
from nife.physics import mesh
from nife.physics.problem import Problem
from roofline.scaling import CUT_COST, Grid, best_grid

LEAST = 2  # planes between two cuts; a cell symmetry ties a face to the plane beside it
# For CPU ranks that all share memory: a cut across x starts a sweep anew, and one across y falls between tiles anyway.
SHARED_CUT_COST = (2, 1, 12)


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
        self.spans = list(map(_spans, mesh.extent(problem), mesh.extent(problem, ghosts=False), self.grid))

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


def _spans(whole: range, without_ghosts: range, parts: int) -> list[range]:
    """Equal pieces. Ghosts go with the piece beside them, so that their images are within its halo."""
    cuts = [piece.start for piece in split(without_ghosts, parts)[1:]]
    return list(itertools.starmap(range, itertools.pairwise([whole.start, *cuts, whole.stop])))
