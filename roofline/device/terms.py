"""Operations that have been written down but not yet run, and the program that they make for a kernel."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roofline.codegen import Expr, typed
from roofline.device import bytecode
from roofline.device.rules import Rule
from roofline.device.storage import COLUMN_MAJOR, Form, Layout, Memory, Stored, form_of

_NOTHING: frozenset[Memory] = frozenset()


class Term:
    """`key` applied to `args`: other terms, stored arrays and numbers. Once `spent`, a kernel has computed it.

    A graph's nodes are interned, which costs more than a small kernel does; terms are made into one only to compile.
    Each slot, and an `__init__`, would add to the cost of every operator.
    """

    __slots__ = ("_memories", "args", "code", "form", "key", "nodes")
    key: Rule
    args: Sequence[Any]
    form: Form
    nodes: int  # at most; one that is used twice may be counted twice
    code: bytes  # empty if bytecode cannot compute it
    _memories: frozenset[Memory] | None

    dtype: Any = property(operator.attrgetter("form.dtype"))
    shape: Any = property(operator.attrgetter("form.shape"))
    order: Any = property(operator.attrgetter("form.order"))

    @classmethod
    def of(cls, engine: Any, rule: Rule, args: Sequence[Any]) -> "Term":
        """For numbers that are NumPy's, in the rule's types."""
        shape: tuple[int, ...] = ()
        order, nodes = 0, 1
        for arg in args:
            if type(arg) is Term or type(arg) is Stored:
                form = arg.form
                if form.shape != shape:
                    shape = broadcast(shape, form.shape)
                order, nodes = order | form.order, nodes + arg.nodes
        term = cls()
        term.key, term.args, term.form = rule, args, form_of(engine, rule.output, shape, order)
        term.nodes, term._memories = nodes, None
        coded = engine.kind == "cpu" and nodes <= bytecode.MOST_NODES
        term.code = bytecode.of(rule, args, shape, order == COLUMN_MAJOR if order else None) if coded else b""
        return term

    @property
    def memories(self) -> frozenset[Memory]:
        """All that it reads."""
        if (found := self._memories) is None:
            found = _NOTHING
            for arg in self.args:
                if type(arg) is Stored or type(arg) is Term:
                    found = found | arg.memories if found else arg.memories
            self._memories = found
        return found

    @property
    def spent(self) -> bool:
        return self.form.guarded is self.form

    def spend(self) -> None:
        self.form = self.form.guarded

    def reorder(self, order: int) -> None:
        """Give the result another order than the operands have, which are then not read in step with it."""
        if order != self.order:
            self.form, self.code = form_of(self.form.engine, self.dtype, self.shape, order), b""


@functools.lru_cache(1024)
def broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second) if first and second and first != second else first or second
    except ValueError:
        raise ValueError(f"arrays of shapes {first} and {second} cannot be broadcast together") from None


def flatten(term: Any, steps: list[Any], leaves: list[Any], seen: dict[Any, int]) -> int:
    """Append to `steps` what `term` is made of, without its values, and to `leaves` those values.

    A step is a layout, a scalar's type, or a rule followed by the positions of its arguments. Returns the term's own.
    """
    kind = type(term)
    if kind is Term:
        step: Any = [term.key]
        for arg in term.args:
            if type(arg) is Term or type(arg) is Stored:
                step.append(seen[arg] if arg in seen else flatten(arg, steps, leaves, seen))
            else:
                number = term.key.inputs[len(step) - 1].type
                step.append(len(steps))
                steps.append(number)
                leaves.append(number(arg))
        seen[term] = len(steps)
        steps.append(tuple(step))
    elif kind is Stored:
        seen[term] = len(steps)
        steps.append(term.key)
        leaves.append(term)
    else:
        steps.append(kind)
        leaves.append(term)
    return len(steps) - 1


def last_uses(steps: Sequence[Any]) -> dict[int, int]:
    """For the position of each operand in the `steps` of `flatten`, that of the last step to read it."""
    return {at: now for now, step in enumerate(steps) if type(step) is tuple for at in step[1:]}


def parts(term: Term, kind: type = Term) -> list[Any]:
    """The distinct terms within `term`, itself included, or else its stored arrays."""
    found: list[Any] = [term]
    seen = set()
    for part in found:
        for arg in part.args:
            if (type(arg) is Term or type(arg) is Stored) and arg not in seen:
                seen.add(arg)
                found.append(arg)
    return [part for part in found if type(part) is kind]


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


def nest(layouts: Sequence[Layout | None]) -> tuple[list[int], list[list[int]]]:
    """The fewest loops that visit the target, the first layout, in the order of its memory.

    Returns their extents, the innermost last, and each operand's byte strides.
    """
    target = layouts[0]
    assert target
    axes = []
    for back, extent in enumerate(reversed(target.shape), 1):
        if extent > 1:
            varying = (one if one and len(one.shape) >= back and one.shape[-back] > 1 else None for one in layouts)
            axes.append((extent, [one.strides[-back] if one else 0 for one in varying]))
    loops: list[tuple[int, list[int]]] = []
    for extent, strides in sorted(axes, key=lambda axis: -abs(axis[1][0])):
        if loops and loops[-1][1] == [extent * stride for stride in strides]:
            extent *= loops.pop()[0]
        loops.append((extent, strides))
    loops = loops or [(1, [one.dtype.itemsize if one else 0 for one in layouts])]
    return [extent for extent, _ in loops], [list(each) for each in zip(*(s for _, s in loops), strict=True)]
