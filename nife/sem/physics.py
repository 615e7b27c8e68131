"""The physics of an element, stated once: these functions take arrays, or symbols to give a graph.

For each element, K·u = Σₐ Dₐᵀ flux(stress(D₀u, D₁u, D₂u))ₐ, where Dₐ differentiates along reference axis a.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from nife.sem.gll import rule

AXES = range(3)
PAIRS = [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]
# Per point: ∂ξₐ/∂xⱼ at 3a + j, then μ / (λ + 2μ). The metric enters twice, so it carries the square root of the other
# factors: λ + 2μ, the Jacobian and the quadrature weight.
TERMS = 10


def _dot(first: Iterable[Any], second: Iterable[Any]) -> Any:
    products = [a * b for a, b in zip(first, second, strict=True)]
    return sum(products[1:], products[0])


def differentiate(line: Sequence[Any], transposed: bool = False) -> list[Any]:
    """D or Dᵀ times the values along one line of nodes.

    D turns an even function into an odd one and the reverse, so treating the two parts apart halves the products.
    """
    n, half = len(line), len(line) // 2
    matrix = rule(n - 1).derivative.T if transposed else rule(n - 1).derivative
    on_even, on_odd = ((matrix + matrix[:, ::-1]) / 2).tolist(), ((matrix - matrix[:, ::-1]) / 2).tolist()
    even = [line[i] + line[-1 - i] for i in range(half)] + list(line[half : n - half])
    odd = [line[i] - line[-1 - i] for i in range(half)]
    from_even = [_dot(row[: n - half], even) for row in on_even[:half]]
    from_odd = [_dot(row[:half], odd) for row in on_odd[: n - half]]
    pairs = list(zip(from_odd, from_even, strict=False))
    return [a + b for a, b in pairs] + from_odd[half:] + [a - b for a, b in reversed(pairs)]


def stress(slopes: Sequence[Any], terms: Sequence[Any]) -> list[Any]:
    """The weighted stress, in the order of `PAIRS`, from ∂uᵢ/∂ξₐ at `slopes[3a + i]`."""
    metric, mu = terms[:9], terms[9]  # in units of λ + 2μ, so that λ is 1 - 2μ
    gradient = [[_dot(slopes[i::3], metric[j::3]) for j in AXES] for i in AXES]
    trace, shear = gradient[0][0] + gradient[1][1] + gradient[2][2], mu + mu
    bulk = trace - shear * trace
    return [bulk + shear * gradient[i][i] if i == j else mu * (gradient[i][j] + gradient[j][i]) for i, j in PAIRS]


def flux(stress: Sequence[Any], terms: Sequence[Any]) -> list[Any]:
    """The traction of component i on a surface of constant ξₐ, at 3a + i."""
    rows = [[stress[PAIRS.index((min(i, j), max(i, j)))] for j in AXES] for i in AXES]
    return [_dot(row, terms[3 * a : 3 * a + 3]) for a in AXES for row in rows]
