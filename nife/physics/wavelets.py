"""Source time functions, of time `t` and a period."""

from collections.abc import Callable
from typing import Any

import numpy as np


def brune(t: Any, period: Any) -> Any:
    return 1 - (1 + t / period) * np.exp(-t / period)


def gaussian(t: Any, period: Any) -> Any:
    return np.exp(-0.5 * (t / period - 4) ** 2) / (period * np.sqrt(2 * np.pi))


def ricker1(t: Any, period: Any) -> Any:
    return (t - period) * np.exp(-2 * (np.pi * (t / period - 1)) ** 2)


def ricker2(t: Any, period: Any) -> Any:
    b = (np.pi * (t / period - 1)) ** 2
    return (1 - 2 * b) * np.exp(-b)


TIME_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {f.__name__: f for f in (brune, gaussian, ricker1, ricker2)}
