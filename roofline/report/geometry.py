"""Distances and crossings between many rotated rectangles and many points or segments, in a plane."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Boxes(NamedTuple):
    """Each field has a row of two for each rectangle."""

    centre: Array
    ahead: Array  # the unit vector along its length
    half: Array  # of its length and its height

    def take(self, which: ArrayLike) -> "Boxes":
        return Boxes(*(field[np.asarray(which)] for field in self))

    def _local(self, points: Array) -> tuple[Array, Array]:
        """Each point in the frame of each box."""
        x, y = points[:, 0] - self.centre[:, :1], points[:, 1] - self.centre[:, 1:]
        cos, sin = self.ahead[:, :1], self.ahead[:, 1:]
        return x * cos + y * sin, y * cos - x * sin

    def distances(self, points: Array) -> Array:
        """From each box to each point; zero for one inside it."""
        x, y = self._local(points)
        return np.hypot(np.maximum(abs(x) - self.half[:, :1], 0), np.maximum(abs(y) - self.half[:, 1:], 0))

    def crossings(self, segments: Array, margin: float = 0) -> Mask:
        """Whether each box, grown by `margin`, meets each segment. It does unless one of three axes separates them."""
        (x0, y0), (x1, y1) = self._local(segments[:, 0]), self._local(segments[:, 1])
        length, height = self.half[:, :1] + margin, self.half[:, 1:] + margin
        dx, dy = abs(x1 - x0), abs(y1 - y0)
        within = (abs(x0 + x1) <= 2 * length + dx) & (abs(y0 + y1) <= 2 * height + dy)
        return within & (abs(x0 * y1 - x1 * y0) <= length * dy + height * dx)

    def corners(self) -> Array:
        along, up = self.ahead * self.half[:, :1], self.ahead[:, ::-1] * (-1, 1) * self.half[:, 1:]
        return self.centre[:, None] + np.stack([along + up, up - along, -along - up, along - up], axis=1)

    def outline(self) -> Array:
        """The sides and diagonals of all boxes, as segments."""
        return self.corners()[:, [[0, 1], [1, 2], [2, 3], [3, 0], [0, 2], [1, 3]]].reshape(-1, 2, 2)


def boxes(centre: Array, ahead: ArrayLike, half: ArrayLike) -> Boxes:
    return Boxes(*np.broadcast_arrays(centre, np.asarray(ahead, float), np.asarray(half, float)))


def strokes(start: Array, end: Array) -> Boxes:
    """Segments as boxes of no height."""
    length = np.linalg.norm(end - start, axis=1, keepdims=True)
    ahead = np.where(length > 0, (end - start) / np.maximum(length, 1e-12), (1, 0))
    return boxes((start + end) / 2, ahead, length * (0.5, 0))
