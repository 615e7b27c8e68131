"""The scheme traced into stencils: the passes over memory that a back end schedules, and that are counted."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nife.physics import scheme
from nife.physics.operators import Operators, Order, SeparateOperators
from nife.physics.scheme import Constants, Layers, Medium
from roofline.codegen import Expr, flops, ordered, scalar, symbol
from roofline.codegen.pipeline import folded, substitute

STATE = 6  # fields: ux, vx, uy, vy, uz, vz
MEDIUM, MOBILITY = Medium._fields.index("drag"), Medium._fields.index("mobility")  # only layers need the drag
WORDS = 2 * STATE + MEDIUM  # per node, held in memory and moved by a pass
PROFILES = len(Layers._fields)  # per axis


class Field(NamedTuple):
    """One field of a volume: "state", "next", "medium", or "work" between operators."""

    volume: str
    slot: int


class Profile(NamedTuple):
    """An absorbing layer's coefficient, which varies along one axis."""

    axis: int
    slot: int


@dataclass(frozen=True)
class Stencil:
    """One pass: what it writes, in terms of what it reads."""

    name: str
    outputs: dict[Field, Expr]
    neutral: dict[Profile, int] = field(default_factory=dict)  # what profiles are outside the layers, if 0 or 1

    def known(self, axes: Container[int]) -> dict[Profile, int]:
        """The values of profiles, where only the layers across `axes` are near."""
        return {profile: value for profile, value in self.neutral.items() if profile.axis not in axes}

    def near(self, axes: Container[int]) -> "Stencil":
        """The same pass with less work, for where only the layers across `axes` are near."""
        values = folded(self.outputs.values(), {symbol(key): value for key, value in self.known(axes).items()})
        return Stencil(self.name, {target: values[value] for target, value in self.outputs.items()})

    @property
    def inputs(self) -> list[Any]:
        return [node.attr for node in ordered(self.outputs.values()) if node.op == "symbol"]

    @property
    def fields(self) -> list[Field]:
        return [array for array in (*self.inputs, *self.outputs) if isinstance(array, Field)]

    @property
    def absorbs(self) -> bool:
        return any(isinstance(array, Profile) for array in self.inputs)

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
        return len(self.fields)


def _fields(volume: str, slots: Iterable[int]) -> list[Expr]:
    return [symbol(Field(volume, slot)) for slot in slots]


def _symbols(constants: Constants, absorbs: bool) -> tuple[list[Expr], Medium, Constants, Layers]:
    c = Constants(*(value if type(value) is int else scalar(name) for name, value in constants._asdict().items()))
    profiles = ([symbol(Profile(axis, slot)) for axis in range(3)] for slot in range(PROFILES))
    medium = Medium(*_fields("medium", range(MEDIUM + absorbs)))
    return _fields("state", range(STATE)), medium, c, Layers(*profiles) if absorbs else Layers(c.aspect)


def _neutral(constants: Constants, absorbs: bool) -> dict[Profile, int]:
    rows = enumerate(Layers(constants.aspect, constants.aspect) if absorbs else ())
    return {
        Profile(axis, slot): value for slot, row in rows for axis, value in enumerate(row or ()) if type(value) is int
    }


def fused(constants: Constants, order: Order, absorbs: bool = False) -> Stencil:
    """A whole step, on a mesh that has absorbing layers or on one that has none."""
    state, medium, c, layers = _symbols(constants, absorbs)
    moved = scheme.step(state, medium, c, layers, Operators(layers.aspect, layers.aspect_before, order))
    return Stencil(
        "step", {Field("next", slot): value for slot, value in enumerate(moved)}, _neutral(constants, absorbs)
    )


def operators(constants: Constants, order: Order, absorbs: bool = False) -> list[Stencil]:
    """A step as one pass per operator. A work field is used again once its last reader has run."""
    traced: list[tuple[str, list[Expr], list[Expr]]] = []

    def store(name: str, values: list[Expr]) -> list[Expr]:
        traced.append((name, values, [symbol((len(traced), i)) for i in range(len(values))]))
        return traced[-1][2]

    state, medium, c, layers = _symbols(constants, absorbs)
    store("update", scheme.step(state, medium, c, layers, SeparateOperators(layers.aspect, order, store)))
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
        stencils.append(Stencil(name, dict(zip(targets, values, strict=True)), _neutral(constants, absorbs)))
    return stencils
