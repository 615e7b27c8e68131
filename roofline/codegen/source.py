"""Spelling a graph as source text: Python over `roofline.codegen.simd` vectors, or CUDA C++."""

import functools
import string
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from roofline.codegen.expr import Expr, ordered

_ARITHMETIC = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "fma": "fma({}, {}, {})",
    "fms": "fma({}, {}, -{})",
    "fnma": "fma(-{}, {}, {})",
}


@dataclass(frozen=True)
class Dialect:
    operations: Mapping[str, str]
    assignment: str
    constant: str

    def spell(self, node: Expr, arguments: Iterable[str]) -> str:
        if node.op == "constant":
            return self.constant.format(float(node.attr))
        return self.operations[node.op].format(*arguments)

    def statements(self, outputs: Iterable[Expr], names: MutableMapping[Expr, str], prefix: str = "t") -> list[str]:
        """Assignments that compute `outputs` from the nodes already in `names`, to which the new ones are added."""
        lines = []
        for node in ordered(outputs, names):
            name = names[node] = f"{prefix}{len(names)}"
            lines.append(self.assignment.format(name, self.spell(node, (names[arg] for arg in node.args))))
        return lines


# The surrounding source defines `real`, the floating-point type, and for SIMD `LANES`, the vector's length.
SIMD = Dialect(_ARITHMETIC, "{} = {}", "splat(real({!r}), LANES)")
CUDA = Dialect(_ARITHMETIC, "const auto {} = {};", "real({!r})")


@functools.cache
def _template(beside: str, name: str) -> string.Template:
    return string.Template(Path(beside).with_name(name).read_text(encoding="utf-8"))


def render(beside: str, name: str, /, **values: object) -> str:
    """The template file `name`, in the folder of the file `beside`, with each `$key` replaced by its value."""
    return _template(beside, name).substitute(values)


def with_real(dtype: DTypeLike, source: str) -> str:
    """CUDA `source`, after the definition of `real` as float32 or float64."""
    name = {"float32": "float", "float64": "double"}[np.dtype(dtype).name]
    return f"typedef {name} real;\n{source}"


def contract(outputs: Iterable[Expr]) -> list[Expr]:
    """`outputs` with products folded into the sums that use them.

    Choosing the fused multiply-adds here, not in the compiler, gives every copy of the code the same rounding.
    """
    outputs = list(outputs)
    new: dict[Expr, Expr] = {}
    kept = set(outputs)

    def foldable(node: Expr) -> bool:
        return node.op == "multiply" and node.varies and node not in kept

    for node in ordered(outputs):
        args = tuple(new[arg] for arg in node.args)
        new[node] = Expr(node.op, args, node.attr)
        if node.op in ("add", "subtract") and node.varies:
            a, b = args
            if foldable(node.args[1]):
                new[node] = Expr("fma" if node.op == "add" else "fnma", (*b.args, a))
            elif foldable(node.args[0]):
                new[node] = Expr("fma" if node.op == "add" else "fms", (*a.args, b))
    return [new[node] for node in outputs]


def indent(lines: Iterable[str], levels: int = 1) -> str:
    return "\n".join("    " * levels + line for line in lines)
