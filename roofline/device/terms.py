"""Operations that have been written down but not yet run, and the program that they make for a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roofline.codegen import Expr, typed
from roofline.device.rules import Rule
from roofline.device.storage import Layout, Memory, Stored


class Term:
    """`key` applied to `args`: other terms, stored arrays and NumPy scalars. Once `spent`, a kernel has computed it.

    A graph's nodes are interned, which costs more than a small kernel does; terms are made into one only to compile.
    """

    __slots__ = ("args", "dtype", "key", "memories", "nodes", "order", "shape", "spent")

    def __init__(
        self,
        rule: Rule,
        args: Sequence[Any],
        shape: tuple[int, ...],
        order: int,
        memories: frozenset[Memory],
        nodes: int,
    ) -> None:
        self.key, self.args, self.dtype = rule, args, rule.output
        self.shape, self.order, self.spent = shape, order, False
        self.memories = memories  # all that it reads
        self.nodes = nodes  # at most; one that is used twice may be counted twice

    @classmethod
    def of(cls, rule: Rule, args: Sequence[Any]) -> "Term":
        shape: tuple[int, ...] = ()
        memories: frozenset[Memory] = frozenset()
        order, nodes = 0, 1
        for arg in args:
            if not isinstance(arg, np.generic):
                shape = broadcast(shape, arg.shape)
                order, memories, nodes = order | arg.order, memories | arg.memories, nodes + arg.nodes
        return cls(rule, args, shape, order, memories, nodes)


def broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second) if first and second and first != second else first or second
    except ValueError:
        raise ValueError(f"arrays of shapes {first} and {second} cannot be broadcast together") from None


def flatten(term: Any, steps: list[Any], leaves: list[Any], seen: dict[Any, int]) -> int:
    """Append to `steps` what `term` is made of, without its values, and to `leaves` those values.

    A step is a layout, a scalar's type, or a rule followed by the positions of its arguments. Returns the term's own.
    """
    if type(term) is Term:
        step: Any = [term.key]
        for arg in term.args:
            step.append(seen[arg] if arg in seen else flatten(arg, steps, leaves, seen))
        seen[term] = len(steps)
        steps.append(tuple(step))
    elif type(term) is Stored:
        seen[term] = len(steps)
        steps.append(term.key)
        leaves.append(term)
    else:
        steps.append(type(term))
        leaves.append(term)
    return len(steps) - 1


def parts(term: Term) -> list[Term]:
    """The distinct terms within `term`, itself included."""
    seen: dict[Any, int] = {}
    flatten(term, [], [], seen)
    return [part for part in seen if type(part) is Term]


@dataclass(frozen=True)
class Program:
    """A typed graph, and the layout of each of its operands: first the target, then the leaves. A scalar has None."""

    output: Expr
    leaves: list[Expr]
    layouts: list[Layout | None]
    in_place: bool  # the target is also read

    @classmethod
    def of(cls, steps: Sequence[Any], target: Layout, in_place: bool) -> "Program":
        nodes: list[Expr] = []
        leaves: list[Expr] = []
        layouts: list[Layout | None] = [target]
        for step in steps:
            if isinstance(step, tuple):
                rule, *positions = step
                args = [typed.cast(nodes[at], dtype) for at, dtype in zip(positions, rule.inputs, strict=True)]
                nodes.append(args[0] if rule.op == "cast" else typed.operation(rule.op, args, rule.output))
            else:
                layout = step if isinstance(step, Layout) else None
                op, dtype = ("symbol", layout.dtype) if layout else ("scalar", np.dtype(step))
                leaves.append(typed.leaf(op, len(layouts), dtype))
                layouts.append(layout)
                nodes.append(leaves[-1])
        output = typed.cast(nodes[-1], target.dtype)
        return cls(
            output if output.args else typed.operation("cast", [output], target.dtype), leaves, layouts, in_place
        )

    def nest(self) -> tuple[list[int], list[list[int]]]:
        """The fewest loops that visit the target in the order of its memory: extents, and each operand's byte strides.

        The last loop is the innermost.
        """
        target = self.layouts[0]
        assert target
        axes = []
        for back, extent in enumerate(reversed(target.shape), 1):
            if extent > 1:
                varying = (
                    one if one and len(one.shape) >= back and one.shape[-back] > 1 else None for one in self.layouts
                )
                axes.append((extent, [one.strides[-back] if one else 0 for one in varying]))
        loops: list[tuple[int, list[int]]] = []
        for extent, strides in sorted(axes, key=lambda axis: -abs(axis[1][0])):
            if loops and loops[-1][1] == [extent * stride for stride in strides]:
                extent *= loops.pop()[0]
            loops.append((extent, strides))
        loops = loops or [(1, [one.dtype.itemsize if one else 0 for one in self.layouts])]
        return [extent for extent, _ in loops], [list(each) for each in zip(*(s for _, s in loops), strict=True)]
