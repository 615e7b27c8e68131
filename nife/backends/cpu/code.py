"""Pieces of a CPU kernel's source that know which of its variables they read."""

from typing import NamedTuple


class Code(NamedTuple):
    """An expression or a statement. Temporaries, functions and global constants are not among its `variables`."""

    text: str
    variables: frozenset[str] = frozenset()

    @classmethod
    def of(cls, pattern: str, *parts: "Code | int | str") -> "Code":
        """`pattern` with each {} filled by a part."""
        variables = frozenset[str]().union(*(part.variables for part in parts if isinstance(part, Code)))
        return cls(pattern.format(*parts), variables)

    def __str__(self) -> str:
        return self.text


def variable(name: object) -> Code:
    return Code(str(name), frozenset({str(name)}))


class VectorAt(NamedTuple):
    """The vector that starts at `pointer[start]`."""

    pointer: Code
    start: Code

    @classmethod
    def slot(cls, buffer: str, number: Code | int) -> "VectorAt":
        return cls(variable(buffer), Code.of("{} * LANES", number))

    def call(self, function: str, *more: str | Code) -> Code:
        """`function(pointer, start, *more)`, as the intrinsics for memory are called."""
        return Code.of(f"{function}({', '.join(['{}'] * (2 + len(more)))})", *self, *more)

    def load(self) -> Code:
        return self.call("load", "LANES")


class NumberAt(NamedTuple):
    """One number, which is loaded into every lane."""

    pointer: Code
    start: Code

    def load(self) -> Code:
        return Code.of("splat({}[{}], LANES)", *self)


def _suffix(distance: int) -> str:
    return f"m{-distance}" if distance < 0 else str(distance)


class Plane(NamedTuple):
    """A pointer into `array`, `dx` planes from the loop's position."""

    array: str
    dx: int

    def __str__(self) -> str:
        return f"{self.array}_{_suffix(self.dx)}"

    def row(self, dy: int) -> str:
        """The name of the pointer that is `dy` rows from the loop's position."""
        return f"{self}_{_suffix(dy)}"
