"""A step in and beside SORD's absorbing layers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nife.physics.operators import GRADIENT, Operators, Order, Pattern, to_nodes, transposed
from nife.physics.scheme import Constants, Medium, hooke, hourglass_stiffness, move


class Layer(NamedTuple):
    """Absorption along one axis: six profiles, then the memory, a value per component, that a step renews."""

    cell_open: Any  # 1 where undamped, 0 in the layer
    cell_gain: Any
    cell_decay: Any
    node_open: Any
    node_gain: Any
    node_decay: Any
    gradient: list[Any]
    force: list[Any]


def damp(term: Any, memory: Any, gain: Any, decay: Any) -> tuple[Any, Any]:
    """A force term along a damped axis, and its next memory."""
    term = gain * term - memory
    return term, memory + decay * term


def step(state: Sequence[Any], medium: Medium, c: Constants, layers: Mapping[int, Layer], order: Order) -> list[Any]:
    """`scheme.step` with layers along the axes of `layers`, whose memory lists are renewed in place."""
    pairs = list(zip(state[0::2], state[1::2], strict=True))
    open_cell = open_node = 1
    for layer in layers.values():
        open_cell, open_node = open_cell * layer.cell_open, open_node * layer.node_open

    # Damping commutes with the stages along undamped axes, so terms go through the final ones together, both ways.
    ops, left = Operators(c.aspect, order, 3 if order[2] in layers else 2), min(map(order.index, layers))
    gradient: list[list[Any]] = [[], [], []]
    for i, (u, v) in enumerate(pairs):
        for axis, (part, rate, drag) in enumerate(zip(*map(ops.gradient, (u, v, medium.viscosity * v)), strict=True)):
            if damped := layers.get(axis):
                memory = damped.cell_decay * damped.gradient[i] + damped.cell_gain * rate
                damped.gradient[i], part = memory, memory + damped.cell_open * part
            gradient[i].append(part + open_cell * drag)
    stress, stiffness = (
        hooke(ops.symmetric_part(gradient), medium.modulus, medium.shear),
        hourglass_stiffness(medium, c),
    )

    moved = []
    for i, (u, v) in enumerate(pairs):
        traction = ops.traction(stress, i)
        elastic = ops.partly_assembled({}, ops.hourglass(u, stiffness), left)
        total = {pattern: open_node * c.hourglass_u * term for pattern, term in elastic.items()}
        for axis, layer in layers.items():
            [term] = transposed({GRADIENT[axis]: traction.pop(GRADIENT[axis])}, order[left:]).values()
            term, layer.force[i] = damp(term, layer.force[i], layer.node_gain, layer.node_decay)
            total[Pattern()] = total.get(Pattern(), 0) + term
        for pattern, term in ops.partly_assembled(traction, ops.hourglass(v, stiffness, c.hourglass_v), left).items():
            total[pattern] = total.get(pattern, 0) + term
        moved += move(u, v, to_nodes(total, order[:left]), medium, c)
    return moved
