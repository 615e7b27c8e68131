"""What the pairs of all devices share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

PERIOD = 65521  # random values repeat after this many, which is quicker than drawing them all


class Twins(NamedTuple):
    """Two calls that return the same values."""

    slow: Callable[[], Any]
    mended: Callable[[], Any]


class Pair(NamedTuple):
    planted: str  # the kind of cause that the slow call has and the mended one lacks
    make: Callable[[], Twins]


def values(shape: int | tuple[int, ...], dtype: str = "float32", seed: int = 0) -> np.ndarray:
    """Between 1 and 2."""
    period = 1 + np.random.default_rng(seed).random(PERIOD).astype(dtype)
    array = np.empty(shape, dtype)
    whole = array.size // PERIOD * PERIOD
    array.reshape(-1)[:whole].reshape(-1, PERIOD)[...] = period
    array.reshape(-1)[whole:] = period[: array.size - whole]
    return array
