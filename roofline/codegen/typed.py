"""Expressions in which each node has a NumPy type, and their spelling.

A leaf's `attr` is (position, type name) and any other node's is (None, type name). Beside ufuncs and "where" there are
"cast" and, for a cast to bool, "nonzero". Each operation takes its arguments in the types of its NumPy loop.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from roofline.codegen.expr import Expr, ordered
from roofline.codegen.source import Dialect

SIGNS = {"greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**", **SIGNS}


def leaf(op: str, position: int, dtype: np.dtype) -> Expr:
    return Expr(op, attr=(position, dtype.name))


def operation(op: str, args: Iterable[Expr], dtype: np.dtype) -> Expr:
    return Expr(op, tuple(args), (None, dtype.name))


def type_of(node: Expr) -> np.dtype:
    return np.dtype(node.attr[1])


def cast(node: Expr, dtype: np.dtype) -> Expr:
    return node if type_of(node) == dtype else operation("nonzero" if dtype.kind == "b" else "cast", [node], dtype)


def formula(output: Expr, width: int = 40) -> str:
    """`output` for a label, cut to `width` characters. Arrays are a, b, c and so on, and every scalar is #."""
    text: dict[Expr, str] = {}
    arrays = 0
    for node in ordered([output]):
        args = [text[arg] for arg in node.args]
        if node.op == "symbol":
            text[node], arrays = chr(ord("a") + arrays % 26), arrays + 1
        elif node.op == "scalar":
            text[node] = "#"
        elif node.op in _INFIX:
            flat = node.op in ("add", "multiply") and node.args[0].op == node.op
            text[node] = f"({args[0][1:-1] if flat else args[0]}{_INFIX[node.op]}{args[1]})"
        else:
            text[node] = args[0] if node.op in ("cast", "nonzero") else f"{node.op}({','.join(args)})"
        text[node] = text[node][: 8 * width]
    whole = text[output][1:-1] if output.op in _INFIX else text[output]
    return whole if len(whole) <= width else whole[: width - 1] + "…"


@dataclass(frozen=True)
class TypedDialect(Dialect):
    """An operation is spelt by the kind of its last argument, and may name its result's type as {type}."""

    types: Mapping[str, str]

    @classmethod
    def of(cls, by_kinds: Mapping[str, Mapping[str, str]], assignment: str, types: Mapping[str, str]) -> "TypedDialect":
        """`by_kinds` has the operations for each string of NumPy kinds, such as "iu"; a later entry wins."""
        table = {f"{op} {kind}": text for kinds, ops in by_kinds.items() for kind in kinds for op, text in ops.items()}
        return cls(table, assignment, "", types)

    def knows(self, op: str, dtype: np.dtype) -> bool:
        return f"{op} {dtype.kind}" in self.operations

    def name(self, node: Expr) -> str:
        """The dialect's name for the type of `node`."""
        return self.types.get(node.attr[1], node.attr[1])

    def spell(self, node: Expr, arguments: Iterable[str]) -> str:
        return self.operations[f"{node.op} {type_of(node.args[-1]).kind}"].format(*arguments, type=self.name(node))
