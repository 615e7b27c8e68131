"""Turning a stencil's shifts into values that a sweep carries from one iteration to the next."""

import math
import operator
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from roofline.codegen.expr import Expr, ordered, symbol

Offset = tuple[int, ...]
HERE: Offset = (0, 0, 0)
FUSED = "fma", "fms", "fnma"


class Load(NamedTuple):
    """An array read at a distance from the loop's position."""

    array: Hashable
    offset: Offset


def moved(offset: Offset, axis: int, by: int) -> Offset:
    return tuple(at + by * (i == axis) for i, at in enumerate(offset))


def substitute(outputs: Iterable[Expr], values: Mapping[Expr, Expr]) -> list[Expr]:
    outputs = list(outputs)
    new = dict(values)
    for node in ordered(outputs, values):
        new[node] = Expr(node.op, tuple(new[arg] for arg in node.args), node.attr)
    return [new[node] for node in outputs]


_FOLDING: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "fma": lambda a, b, c: a * b + c,
    "fms": lambda a, b, c: a * b - c,
    "fnma": lambda a, b, c: c - a * b,
    **dict.fromkeys(("shift", "slide", "delay"), lambda value, *_: value),
}


def folded(outputs: Iterable[Expr], values: Mapping[Expr, int]) -> dict[Expr, Any]:
    """What each node comes to if some have the `values` 0 or 1 everywhere: an integer, or a node with less work."""
    new: dict[Expr, Any] = dict(values)
    for node in ordered(outputs, values):
        args = tuple(new[arg] for arg in node.args)
        if any(type(arg) is int for arg in args):
            new[node] = _FOLDING[node.op](*args)
        else:
            new[node] = Expr(node.op, args, node.attr)
    return new


def pipelined(
    outputs: Iterable[Expr],
    swept: Container[int],
    vector_axis: int | None = None,
    longest: float = math.inf,
) -> list[Expr]:
    """`outputs` as the body of loops that run upwards along the `swept` axes.

    Each value is computed at the furthest offset at which it is needed; "delay" nodes, whose `attr` is an axis, give
    what their argument was an iteration earlier. A point-wise function of arrays is recomputed instead, up to the
    `longest` chain of operations, and symbols become `Load`s.
    Along `vector_axis` the loop advances a vector at a time, and a shift becomes a "slide" over two.
    Shifts along other axes stay, for threads to exchange.
    A "bundle" node is computed once, and what is taken from it counts as an array that cannot be reloaded.
    """
    outputs = list(outputs)
    nodes = ordered(outputs)
    cheap: dict[Expr, bool] = {}
    chain: dict[Expr, int] = {}
    for node in nodes:
        chain[node] = max((chain[arg] + 1 for arg in node.args if arg.varies), default=0)
        own = node.op not in ("shift", "bundle", "take") and chain[node] <= longest
        cheap[node] = own and all(cheap[arg] or arg.op == "take" for arg in node.args)

    def inputs(node: Expr, offset: Offset) -> list[tuple[Expr, Offset]]:
        if node.op == "shift":
            (f,), (axis, by) = node.args, node.attr
            if axis == vector_axis:
                return [(f, moved(offset, axis, min(by, 0) + k)) for k in (0, 1)]
            if axis in swept:
                return [(f, moved(offset, axis, by))]
        return [(arg, offset) for arg in node.args]

    wanted: defaultdict[Expr, set[Offset]] = defaultdict(set, {n: {HERE} for n in outputs})
    lead: dict[Expr, Offset] = {}
    for node in reversed(nodes):
        if not cheap[node]:
            lead[node] = tuple(map(max, zip(*wanted[node], strict=True)))
        for offset in wanted[node] if cheap[node] else [lead[node]]:
            for arg, place in inputs(node, offset):
                wanted[arg].add(place)
                if node.op == "shift" and not cheap[arg]:  # what is shifted backwards is computed here, and delayed
                    wanted[arg].add(offset)

    for node in nodes:  # delay one result, not each of its arguments
        terms = node.args[
            node.op in FUSED and node.args[0].op in ("symbol", "scalar") :
        ]  # a factor can be loaded anywhere
        if (
            node in lead
            and node.op in ("add", "subtract", *FUSED)
            and len(terms) == 2
            and all(arg in lead for arg in terms)
        ):
            earliest = map(min, *(lead[arg] for arg in terms))
            pairs = enumerate(zip(lead[node], earliest, strict=True))
            lead[node] = tuple(own if axis == vector_axis else max(own, most) for axis, (own, most) in pairs)

    built: dict[tuple[Expr, Offset], Expr] = {}

    def at(node: Expr, offset: Offset) -> Expr:
        if (node, offset) not in built:
            built[node, offset] = build(node, offset) if node.varies else node
        return built[node, offset]

    def build(node: Expr, offset: Offset) -> Expr:
        if node.op == "symbol":
            return symbol(Load(node.attr, offset))
        for axis, furthest in enumerate(lead.get(node, ())):
            if offset[axis] < furthest:
                return Expr("delay", (at(node, moved(offset, axis, 1)),), axis)
        needed = inputs(node, offset)
        args = tuple(at(*use) for use in needed)
        if node.op == "shift" and len(args) == 2:
            return Expr("slide", args, node.attr[1])
        return args[0] if node.op == "shift" and needed[0][1] != offset else Expr(node.op, args, node.attr)

    return [at(node, HERE) for node in outputs]


def depth(outputs: Iterable[Expr], op: str, attr: Hashable) -> int:
    """The most nodes of this `op` and `attr` on any path through the graph."""
    found: dict[Expr, int] = {}
    for node in ordered(outputs):
        found[node] = max((found[arg] for arg in node.args), default=0) + (node.op == op and node.attr == attr)
    return max(found.values())
