"""The compiled kernels of the CPU's pairs, written as a user of Numba would."""

from typing import Any

from numba import njit, prange

compiled = njit(cache=True)


@compiled
def fused_expression(a: Any, b: Any, c: Any, out: Any) -> Any:
    for i in range(len(out)):
        out[i] = a[i] * b[i] + (a[i] - c[i]) * (b[i] + c[i])
    return out


@compiled
def fused_laplacian(u: Any, out: Any) -> Any:
    for i in range(len(out)):
        above, row, below, result = u[i], u[i + 1], u[i + 2], out[i]
        for j in range(len(result)):
            result[j] = above[j + 1] + below[j + 1] + row[j] + row[j + 2] - 4 * row[j + 1]
    return out


def _drift(x: Any, v: Any, dt: float, out: Any) -> Any:
    for i in prange(len(out)):
        out[i] = x[i] + dt * v[i]
    return out


drift, parallel_drift = njit(_drift), njit(parallel=True, cache=True)(_drift)


def _distance(a: Any, b: Any) -> Any:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total


def _ratio(a: Any, b: Any, out: Any) -> Any:
    for i in range(len(out)):
        out[i] = (a[i] - b[i]) / (a[i] + b[i])
    return out


# Numba's cache would not tell two compilations of one function apart.
ordered_distance, reordered_distance = njit(_distance), njit(fastmath=True)(_distance)
checked_ratio, unchecked_ratio = njit(_ratio), njit(error_model="numpy")(_ratio)


@compiled
def power(x: Any, exponent: float, out: Any) -> Any:
    for i in range(len(out)):
        out[i] = x[i] ** exponent
    return out


@compiled
def cube(x: Any, out: Any) -> Any:
    for i in range(len(out)):
        out[i] = x[i] * x[i] * x[i]
    return out


def _logistic(rates: Any, out: Any) -> Any:
    for i in prange(len(out)):
        rate, x = rates[i], out[i]
        x[:] = 0.25
        for _ in range(200):
            for j in range(len(x)):
                x[j] = rate[j] * x[j] * (1 - x[j])
    return out


serial_logistic, parallel_logistic = njit(_logistic), njit(parallel=True, cache=True)(_logistic)
