"""Slow kernels for a CPU, two of each kind, with their mended twins."""

import importlib
from functools import partial
from typing import Any

import numpy as np

from nife.workloads.twins.pairs import Pair, Twins, values
from roofline.hardware.cpu import cpu
from roofline.workload import Skip

CACHED, LARGE = 1 << 13, 1 << 24  # values: within any L2, and 64 MiB of float32


def _loops() -> Any:
    """Imported late, as Numba is slow to load."""
    return importlib.import_module("nife.workloads.twins.loops")


def unfused_expression(a: Any, b: Any, c: Any, out: Any) -> Any:
    return np.add(a * b, (a - c) * (b + c), out=out)


def unfused_laplacian(u: Any, out: Any) -> Any:
    return np.subtract(u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:], 4 * u[1:-1, 1:-1], out=out)


def add_by_rows(a: Any, b: Any, out: Any) -> Any:
    for i in range(len(a)):
        np.add(a[i], b[i], out=out[i])
    return out


def _expression() -> Twins:
    arrays = [values(LARGE, seed=seed) for seed in range(4)]
    return Twins(partial(unfused_expression, *arrays), partial(_loops().fused_expression, *arrays))


def _laplacian() -> Twins:
    u, out = values((3002, 3002), "float64"), np.zeros((3000, 3000))
    return Twins(partial(unfused_laplacian, u, out), partial(_loops().fused_laplacian, u, out))


def _column() -> Twins:
    table, out = values((1 << 22, 8), "float64"), np.zeros(1 << 22)
    return Twins(*(partial(np.multiply, column, 2, out=out) for column in (table[:, 0], table[:, 0].copy())))


def _records() -> Twins:
    records, out = values((1 << 22, 8), "float64"), np.zeros(1 << 22)
    x, v = records[:, 0], records[:, 3]
    return Twins(partial(_loops().drift, x, v, 0.1, out), partial(_loops().drift, x.copy(), v.copy(), 0.1, out))


def _ordered_sum() -> Twins:
    a, b = values(2 * CACHED, "float64"), values(2 * CACHED, "float64", seed=1)
    return Twins(partial(_loops().ordered_distance, a, b), partial(_loops().reordered_distance, a, b))


def _checked_division() -> Twins:
    arrays = [values(2 * CACHED, seed=seed) for seed in range(3)]
    return Twins(partial(_loops().checked_ratio, *arrays), partial(_loops().unchecked_ratio, *arrays))


def _power() -> Twins:
    x, out = values(2 * CACHED, "float64"), np.zeros(2 * CACHED)
    return Twins(partial(_loops().power, x, 3.0, out), partial(_loops().cube, x, out))


def _sine() -> Twins:
    """For angles this small, the sine is the angle."""
    x, out = 1e-4 * values(1 << 16, "float64"), np.zeros(1 << 16)
    return Twins(partial(np.sin, x, out=out), partial(np.multiply, x, 1, out=out))


def _need_threads() -> None:
    if cpu().threads < 2:
        raise Skip("there is only one core")


def _serial_loop() -> Twins:
    _need_threads()
    rates, out = 1 + values((64 * cpu().threads, 1024), "float64"), np.zeros((64 * cpu().threads, 1024))
    return Twins(partial(_loops().serial_logistic, rates, out), partial(_loops().parallel_logistic, rates, out))


def _serial_stream() -> Twins:
    _need_threads()
    x, v, out = (values(1 << 18, "float64", seed) for seed in range(3))
    return Twins(*(partial(drift, x, v, 0.1, out) for drift in (_loops().drift, _loops().parallel_drift)))


def _rows() -> Twins:
    a, b, out = (values((1000, 64), "float64", seed) for seed in range(3))
    return Twins(partial(add_by_rows, a, b, out), partial(np.add, a, b, out=out))


def _calls() -> Twins:
    drift = _loops().drift

    def by_rows(x: Any, v: Any, out: Any) -> Any:
        for i in range(len(x)):
            drift(x[i], v[i], 0.1, out[i])
        return out.reshape(-1)

    x, v, out = (values((200, 256), "float64", seed) for seed in range(3))
    return Twins(partial(by_rows, x, v, out), partial(drift, x.reshape(-1), v.reshape(-1), 0.1, out.reshape(-1)))


PAIRS = {
    "expression": Pair("temporaries", _expression),
    "laplacian": Pair("temporaries", _laplacian),
    "column": Pair("stride", _column),
    "records": Pair("stride", _records),
    "ordered sum": Pair("scalar", _ordered_sum),
    "checked division": Pair("scalar", _checked_division),
    "power": Pair("functions", _power),
    "sine": Pair("functions", _sine),
    "serial loop": Pair("threads", _serial_loop),
    "serial stream": Pair("threads", _serial_stream),
    "rows": Pair("overhead", _rows),
    "calls": Pair("overhead", _calls),
}
