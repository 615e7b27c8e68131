"""Distances between two arrays of floats, gathered a piece at a time."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

ULPS = 8  # values this close always agree
BLOCK = 1 << 16  # values at a time, so that the temporaries stay in cache


def ulp_distance(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """How many floats apart `a` and `b` are, in the narrower of their types.

    The two zeros are one value. NaN is infinitely far from everything, and an infinity from all but itself.
    """
    pair = np.broadcast_arrays(a, b)
    width = min(x.dtype.itemsize if x.dtype.kind == "f" else 8 for x in pair)
    with np.errstate(over="ignore"):
        p, q = (np.asarray(x, f"f{width}") for x in pair)
    # The bits of a magnitude count the floats between it and zero.
    i, j = (np.abs(x).view(f"u{width}") for x in (p, q))
    apart = np.where(np.signbit(p) == np.signbit(q), np.maximum(i, j) - np.minimum(i, j), i + j)
    return np.where((np.isfinite(p) & np.isfinite(q)) | (pair[0] == pair[1]), apart, np.float64(np.inf))


class Errors(NamedTuple):
    """Of some values against their reference."""

    values: int = 0
    failing: int = 0  # values that differ by more than both 8 ULP and the floor, or that are not finite
    beyond: int = 0  # values that differ by more than 8 ULP, with the reference above the floor
    squared: float = 0.0  # the sum of squared differences
    squared_reference: float = 0.0
    absolute: float = 0.0  # this and the next two are the largest of any value
    relative: float = 0.0  # a reference below the floor counts as the floor
    ulps: float = 0.0  # where the reference is above the floor
    worst: tuple[int, ...] = ()  # the index of the largest absolute error

    @property
    def l2(self) -> float:
        return math.sqrt(self.squared)

    @property
    def relative_l2(self) -> float:
        if not self.squared_reference:
            return math.inf if self.squared else 0.0
        return math.sqrt(self.squared / self.squared_reference)


def combined(parts: Iterable[Errors]) -> Errors:
    found = [part for part in parts if part.values] or [Errors()]
    columns: list[Any] = list(zip(*found, strict=True))
    worst = max(found, key=lambda part: part.absolute).worst
    return Errors._make([*map(sum, columns[:5]), *map(max, columns[5:8]), worst])


@np.errstate(all="ignore")
def errors(values: NDArray[Any], reference: NDArray[Any], floor: float, origin: Sequence[int]) -> Errors:
    """`floor` is the positive size below which a difference is noise, and `origin` the index of the first value."""
    if not values.size:
        return Errors()
    if values.size > BLOCK:
        axis = next(axis for axis, count in enumerate(values.shape) if count > 1)
        half = values.shape[axis] // 2
        origins = origin, [start + half * (i == axis) for i, start in enumerate(origin)]
        halves = zip(np.split(values, [half], axis), np.split(reference, [half], axis), origins, strict=True)
        return combined(errors(a, b, floor, at) for a, b, at in halves)
    difference, size = np.abs(np.subtract(values, reference, dtype=np.float64)), magnitudes(reference)
    difference[np.isnan(difference)] = np.inf
    ulps = ulp_distance(values, reference)
    far, large = ulps > ULPS, size > floor
    worst = np.unravel_index(difference.argmax(), difference.shape)
    return Errors(
        values.size,
        int(np.count_nonzero((far & (difference > floor)) | np.isinf(difference))),
        int(np.count_nonzero(far & large)),
        sum_of_squares(difference),
        sum_of_squares(size),
        float(difference[worst]),
        float((difference / np.maximum(size, floor)).max()),
        float(np.where(large, ulps, 0).max()),
        tuple(int(start + i) for start, i in zip(origin, worst, strict=True)),
    )


def magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    """Absolute values, with 0 for those that are not finite, so that one of them does not hide the rest."""
    size = np.abs(values, dtype=np.float64)
    size[~np.isfinite(size)] = 0
    return size


def sum_of_squares(values: NDArray[np.float64]) -> float:
    return float(np.einsum("i,i", flat := values.ravel(), flat))
