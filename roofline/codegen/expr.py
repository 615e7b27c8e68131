"""The expression graph. Equal expressions are one object, so common subexpressions are computed and counted once."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Hashable, Iterable
from typing import Any, ClassVar

import numpy as np

# Operations that move or pick values, and so cost no flops. Every other operation costs one.
FREE = frozenset(
    {"symbol", "scalar", "constant", "shift", "where", "cast", "negative", "positive", "absolute"}
    | {"greater", "greater_equal", "less", "less_equal", "equal", "not_equal"}
)


def _binary(op: str) -> tuple[Callable[[Expr, Any], Expr], Callable[[Expr, Any], Expr]]:
    return (lambda a, b: apply(op, a, b)), (lambda a, b: apply(op, b, a))


class Expr:
    """A node. `op` is a NumPy ufunc's name, "where", "shift", or a leaf: "symbol", "scalar" or "constant".

    `attr` is a leaf's name or value, or a shift's (axis, distance). A node `varies` if it depends on a symbol, which
    stands for an array; what depends on scalars alone is computed once per kernel.
    """

    __slots__ = ("__weakref__", "args", "attr", "op", "varies")
    _known: ClassVar[weakref.WeakValueDictionary[Hashable, Expr]] = weakref.WeakValueDictionary()
    op: str
    args: tuple[Expr, ...]
    attr: Any
    varies: bool

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), attr: Hashable = None) -> Expr:
        key = (op, *map(id, args), repr(attr))  # repr tells 1 from 1.0, and 0.0 from -0.0
        node = cls._known.get(key)
        if node is None:
            node = cls._known[key] = super().__new__(cls)
            node.op, node.args, node.attr = op, args, attr
            node.varies = op == "symbol" or any(arg.varies for arg in args)
        return node

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Expr:
        return apply(ufunc.__name__, *args) if method == "__call__" and not options else NotImplemented


def symbol(name: Hashable) -> Expr:
    """An array input."""
    return Expr("symbol", attr=name)


def scalar(name: Hashable) -> Expr:
    """A number given at launch, so that a new value needs no new kernel."""
    return Expr("scalar", attr=name)


def lift(value: Any) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", attr=np.asarray(value).item())


def apply(op: str, *args: Any) -> Expr:
    """The node `op(*args)`. The integers 0 and 1 mean "absent" and "unscaled" and fold away; floats never do."""
    if len(args) == 2:
        a, b = (arg if type(arg) is int else None for arg in args)
        if (op in ("add", "subtract") and b == 0) or (op in ("multiply", "divide") and b == 1):
            return args[0]
        if (op == "add" and a == 0) or (op == "multiply" and a == 1):
            return args[1]
        if op == "multiply" and 0 in (a, b):
            return args[0 if a == 0 else 1]
        if op == "subtract" and a == 0:
            return -args[1]
    return Expr(op, tuple(map(lift, args)))


def shift(f: Any, axis: int, by: int) -> Any:
    """The field whose value at i is that of `f` at i + by, along one of the last three axes. Arrays wrap around."""
    if isinstance(f, Expr):
        return Expr("shift", (f,), (axis, by)) if f.varies else f
    return np.roll(f, -by, axis - 3) if np.ndim(f) else f


def ordered(outputs: Iterable[Expr], given: Container[Expr] = ()) -> list[Expr]:
    """Every node that `outputs` need, each after its arguments. The search stops at `given` nodes, left out."""
    done: dict[Expr, None] = {}
    stack = [(node, False) for node in reversed(list(outputs))]
    while stack:
        node, ready = stack.pop()
        if ready:
            done[node] = None
        elif node not in done and node not in given:
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(done)


def flops(outputs: Iterable[Expr]) -> int:
    """Floating-point operations per point."""
    return sum(node.varies and node.op not in FREE for node in ordered(outputs))
