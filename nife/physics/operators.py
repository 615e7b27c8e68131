"""The difference operators of the scheme, arranged for few flops.

The signed sum N over a cell's corners is three butterfly stages, a sum or a difference along each axis, which
neighbouring cells share. Linear terms go through a stage together wherever they can.
"""

from collections.abc import Callable, Sequence
from typing import Any

from roofline.codegen import shift

# A pattern names the axes along which N takes a difference; along the others it takes a sum.
Pattern = frozenset[int]
Terms = dict[Pattern, Any]  # cell values, each to be spread to the nodes by the transpose of its pattern
Order = Sequence[int]  # of the three stages: any gives the same result, at a different cost
GRADIENT = tuple(Pattern({axis}) for axis in range(3))
TENSOR = ((0, 0), (1, 1), (2, 2), (1, 2), (2, 0), (0, 1))


def _stage(even: Any, odd: Any, axis: int, by: int, scales: Sequence[Any] = (1, 1)) -> Any:
    """The sum of `even` and the difference of `odd` along an axis, added with one shift. Either may be None.

    The difference is scaled by the first of `scales`. The second is the same values, shifted the other way.
    """
    if odd is None:
        return shift(even, axis, by) + even
    near, far = (scale * odd for scale in scales)
    return shift(far, axis, by) - near if even is None else shift(even + far, axis, by) + (even - near)


def to_cells(f: Any, pattern: Pattern, order: Order = range(3)) -> Any:
    """N: the signed sum of a node field over the corners of each cell, or only the stages in `order`."""
    for axis in order:
        f = _stage(None, f, axis, 1) if axis in pattern else _stage(f, None, axis, 1)
    return f


def to_nodes(terms: Terms, order: Order = range(3)) -> Any:
    """The transpose of `to_cells`, summed over patterns."""
    return transposed(terms, order)[Pattern()]


def transposed(terms: Terms, axes: Order) -> Terms:
    """Some stages of `to_nodes`: the terms that are left have patterns over the other axes."""
    for axis in reversed(axes):
        rests = dict.fromkeys(pattern - {axis} for pattern in terms)
        terms = {rest: _stage(terms.get(rest), terms.get(rest | {axis}), axis, -1) for rest in rests}
    return terms


def difference(f: Any, axis: int) -> Any:
    """Δ: from each node to the next."""
    return _stage(None, f, axis, 1)


def _half(value: Any) -> Any:
    """The integer 0 stays one, and so drops out of a graph."""
    return value if type(value) is int else 0.5 * value


def row(tensor: Sequence[Any], i: int) -> list[Any]:
    """Row `i` of a symmetric tensor stored in the order of TENSOR."""
    return [tensor[i if i == j else 6 - i - j] for j in range(3)]


class Operators:
    """For a step in one pass over memory. `aspect` is dx over a cell's width along each axis. If it varies along that
    axis, `before` is that of the cell before.

    `gradient` takes the first `stages` stages and `symmetric_part` the rest, in which the two halves of a shear strain
    are one value.
    """

    def __init__(
        self, aspect: Sequence[Any], before: Sequence[Any] | None = None, order: Order = range(3), stages: int = 2
    ) -> None:
        self.aspect, self.before, self.order, self.stages = aspect, before or aspect, order, stages

    def gradient(self, f: Any) -> list[Any]:
        """The differences of a node field along each axis, for `symmetric_part`."""
        return [to_cells(f, pattern, self.order[: self.stages]) for pattern in GRADIENT]

    def symmetric_part(self, gradients: Sequence[Sequence[Any]]) -> list[Any]:
        """The engineering strain times 4 dx, from the `gradient` of each component."""
        g, left = [self._scaled(gradient) for gradient in gradients], self.order[self.stages :]

        def strain(i: int, j: int) -> Any:
            if left and (last := left[0]) in (i, j):
                other, scales = i + j - last, (self.aspect[last], self.before[last])
                return _stage(None if i == j else g[last][other], gradients[other][last], last, 1, scales)
            return to_cells(g[i][i] if i == j else g[i][j] + g[j][i], Pattern(), left)

        return [strain(i, j) for i, j in TENSOR]

    def traction(self, stress: Sequence[Any], i: int) -> Terms:
        """The terms of the stress's divergence, for component `i`."""
        return dict(zip(GRADIENT, self._scaled(row(stress, i)), strict=True))

    def hourglass(self, f: Any, stiffness: Any, scale: Any = 1) -> list[Any]:
        """The four hourglass modes of a node field, times their `stiffness` and `scale`, for `assemble`.

        Two of them differ only along the last axis. There a sum and a difference, followed by their transposes, just
        double a value. So they skip that stage as one mode, with the stiffness of both cells beside a node.
        """
        a, b, last = self.order
        pair = shift(stiffness, last, -1) + stiffness
        modes = [scale * stiffness * to_cells(f, Pattern({axis, last}), self.order) for axis in (a, b)]
        return [*modes, scale * (pair + pair) * to_cells(f, Pattern({a, b}), (a, b))]

    def assemble(self, traction: Terms, modes: Sequence[Any], dashpots: Sequence[Any], rates: Sequence[Any]) -> Any:
        """Minus the force on the nodes of tractions, hourglass modes, and the dashpots along each axis at their
        `rates` of extension. They share their stages.
        """
        a, b, last = self.order
        terms = transposed(traction | {Pattern({a, last}): modes[0], Pattern({b, last}): modes[1]}, [last])
        # Half as a sum along `a`, less half as a difference, reaches only the nodes on a cell's lower side.
        half = _half(dashpots[b]) * rates[b]
        terms = transposed(terms | {GRADIENT[b]: terms[GRADIENT[b]] + half, Pattern({a, b}): modes[2] - half}, [b])
        force = to_nodes(terms | {GRADIENT[a]: terms[GRADIENT[a]] + dashpots[a] * rates[a]}, [a])
        return force + to_nodes({GRADIENT[last]: dashpots[last] * rates[last]}, [last])

    def _scaled(self, values: Sequence[Any]) -> list[Any]:
        return [aspect * value for aspect, value in zip(self.aspect, values, strict=True)]


class SeparateOperators(Operators):
    """For a step with a pass for each operator, under its name in the 2009 paper.

    `store(name, values)` ends a pass, and returns the fields that hold its results.
    """

    def __init__(self, aspect: Sequence[Any], order: Order, store: Callable[[str, list[Any]], list[Any]]) -> None:
        super().__init__(aspect, order=order, stages=3)
        self._store = store
        self._stress: list[Any] = []

    def gradient(self, f: Any) -> list[Any]:
        return self._store("diffnc", super().gradient(*self._store("viscosity", [f])))

    def traction(self, stress: Sequence[Any], i: int) -> Terms:
        self._stress = self._stress or self._store("hooke", list(stress))
        return super().traction(self._stress, i)

    def hourglass(self, f: Any, stiffness: Any, scale: Any = 1) -> list[Any]:
        [f] = self._store("hourglass-input", [f])
        return self._store("hourglassnc", super().hourglass(f, stiffness, scale))

    def assemble(self, traction: Terms, modes: Sequence[Any], dashpots: Sequence[Any], rates: Sequence[Any]) -> Any:
        [elastic] = self._store("diffcn", [to_nodes(traction, self.order)])
        return self._store("hourglasscn", [elastic + super().assemble({}, modes, dashpots, rates)])[0]
