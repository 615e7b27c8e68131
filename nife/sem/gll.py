"""The Gauss-Lobatto-Legendre rule on [-1, 1]."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre
from numpy.typing import NDArray

ORDERS = range(2, 9)


class Rule(NamedTuple):
    nodes: NDArray[np.float64]
    weights: NDArray[np.float64]
    derivative: NDArray[np.float64]  # [i, j] is the slope at node i of the Lagrange polynomial of node j


def checked_order(order: int) -> int:
    if not isinstance(order, int | np.integer) or order not in ORDERS:
        raise ValueError(f"order must be a whole number from {ORDERS[0]} to {ORDERS[-1]}, not {order!r}")
    return int(order)


@functools.cache
def rule(order: int) -> Rule:
    legendre = Legendre.basis(order)
    slope = legendre.deriv()
    inner = np.sort(slope.roots().real)
    inner -= slope(inner) / slope.deriv()(inner)  # one Newton step recovers the last digits
    nodes = np.r_[-1, (inner - inner[::-1]) / 2, 1]
    values = legendre(nodes)
    derivative = values[:, None] / values / (nodes[:, None] - nodes + np.eye(order + 1))
    np.fill_diagonal(derivative, 0)
    derivative[0, 0], derivative[-1, -1] = -order * (order + 1) / 4, order * (order + 1) / 4
    return Rule(nodes, 2 / (order * (order + 1) * values**2), derivative)
