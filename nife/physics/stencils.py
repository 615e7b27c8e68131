"""The scheme traced into stencils: the passes over memory that a back end schedules, and that are counted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nife.physics import absorbing, scheme
from nife.physics.absorbing import Layer
from nife.physics.operators import Operators, Order, SeparateOperators
from nife.physics.scheme import Constants, Medium
from roofline.codegen import Expr, flops, ordered, scalar, symbol
from roofline.codegen.pipeline import substitute

STATE = 6  # fields: ux, vx, uy, vy, uz, vz
MEDIUM, MOBILITY = len(Medium._fields), Medium._fields.index("mobility")
WORDS = 2 * STATE + MEDIUM  # per node, held in memory and moved by a pass
LAYER_MEMORIES = 6  # per damped axis: a gradient and a force for each component
PROFILES = 6  # per axis: the first fields of a Layer


class Field(NamedTuple):
    """One field of a volume: "state", "next", "medium", or "work" between operators."""

    volume: str
    slot: int


class Profile(NamedTuple):
    """An absorbing layer's coefficient, which varies along one axis."""

    axis: int
    slot: int


class Memory(NamedTuple):
    """What an absorbing layer keeps from step to step. Each tile of a sweep has its own, halo included."""

    slot: int
    gate: Profile  # where this is zero, so is the memory


Target = Field | Memory


@dataclass(frozen=True)
class Stencil:
    """One pass: what it writes, in terms of what it reads."""

    name: str
    outputs: dict[Target, Expr]

    @property
    def inputs(self) -> list[Any]:
        return [node.attr for node in ordered(self.outputs.values()) if node.op == "symbol"]

    @property
    def fields(self) -> list[Field]:
        return [array for array in (*self.inputs, *self.outputs) if isinstance(array, Field)]

    @property
    def memories(self) -> int:
        return sum(isinstance(array, Memory) for array in self.outputs)

    @property
    def damped(self) -> tuple[int, ...]:
        return tuple(sorted({array.gate.axis for array in self.outputs if isinstance(array, Memory)}))

    @property
    def advances(self) -> bool:
        """Whether it writes the next state, and so serves sources and receivers."""
        return Field("next", 0) in self.outputs

    @property
    def flops(self) -> int:
        return flops(self.outputs.values())

    @property
    def words(self) -> int:
        """Values read or written per node."""
        return len(self.fields) + 2 * self.memories


def _fields(volume: str, slots: Iterable[int]) -> list[Expr]:
    return [symbol(Field(volume, slot)) for slot in slots]


def _symbols(constants: Constants) -> tuple[list[Expr], Medium, Constants]:
    traced = (value if type(value) is int else scalar(name) for name, value in constants._asdict().items())
    return _fields("state", range(STATE)), Medium(*_fields("medium", range(MEDIUM))), Constants(*traced)


def fused(constants: Constants, order: Order, damped: Sequence[int] = (), deep: bool = False) -> Stencil:
    """A whole step, with absorbing layers along the `damped` axes. `deep` nodes have only layer cells around them."""
    layers, memories = {}, list[Memory]()
    for axis in damped:
        gates = [Profile(axis, Layer._fields.index(name)) for name in ("cell_gain", "node_decay") for _ in range(3)]
        memories += [Memory(len(memories) + i, gate) for i, gate in enumerate(gates)]
        kept = [symbol(memory) for memory in memories[-LAYER_MEMORIES:]]
        layers[axis] = Layer._make([*(symbol(Profile(axis, i)) for i in range(PROFILES)), kept[:3], kept[3:]])
        layers[axis] = layers[axis]._replace(cell_open=0, node_open=0) if deep else layers[axis]
    state, medium, c = _symbols(constants)
    if layers:
        moved = absorbing.step(state, medium, c, layers, order)
    else:
        moved = scheme.step(state, medium, c, Operators(c.aspect, order))
    outputs: dict[Target, Expr] = {Field("next", slot): value for slot, value in enumerate(moved)}
    renewed = (value for layer in layers.values() for value in layer.gradient + layer.force)
    outputs.update(zip(memories, renewed, strict=True))
    return Stencil("absorb" if damped else "step", outputs)


def operators(constants: Constants, order: Order) -> list[Stencil]:
    """A step as one pass per operator. A work field is used again once its last reader has run."""
    traced: list[tuple[str, list[Expr], list[Expr]]] = []

    def store(name: str, values: list[Expr]) -> list[Expr]:
        traced.append((name, values, [symbol((len(traced), i)) for i in range(len(values))]))
        return traced[-1][2]

    state, medium, c = _symbols(constants)
    store("update", scheme.step(state, medium, c, SeparateOperators(c.aspect, order, store)))
    slots: dict[Expr, int] = {}
    stencils = []
    for k, (name, values, results) in enumerate(traced):
        alive = set(ordered(value for _, later, _ in traced[k:] for value in later))
        slots = {result: slot for result, slot in slots.items() if result in alive}
        values = substitute(values, {result: symbol(Field("work", slot)) for result, slot in slots.items()})
        if name == "update":
            targets = [Field("next", slot) for slot in range(STATE)]
        else:
            spare = sorted(set(range(len(slots) + len(results))) - set(slots.values()))
            slots |= zip(results, spare, strict=False)
            targets = [Field("work", slots[result]) for result in results]
        stencils.append(Stencil(name, dict(zip(targets, values, strict=True))))
    return stencils


def reflection() -> list[Expr]:
    """`scheme.reflect` on symbols named as its arguments."""
    u, v, before, after, sign = map(symbol, ("u", "v", "image_before", "image_after", "sign"))
    return scheme.reflect(u, v, before, after, sign, scalar("dt"))
