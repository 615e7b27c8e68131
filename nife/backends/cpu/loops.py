"""The statements in the loops of a CPU kernel, whose variables `simd_source.SWEEP` sets up."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nife.backends.naming import Place, invariants
from nife.physics.stencils import PROFILES, Field, Memory, Profile, Target
from roofline.codegen import Expr, ordered
from roofline.codegen.ordering import program
from roofline.codegen.pipeline import HERE
from roofline.codegen.source import SIMD, indent

X, Y, Z = range(3)
AHEAD = 8  # vectors that prefetches run ahead
STAGGER = 7, 5  # of operations in the plain step, and in layers, which have fewer registers to spare
VARIABLE = re.compile(r"\b(?!t\d|with\b)[a-z]\w*\b(?!\()")  # in a loop's body: no temporary, keyword or function


class Core(NamedTuple):
    """What a kernel is fitted to."""

    lanes: int
    per_line: int  # vectors in a cache line
    registers: int
    rows: int  # swept together


def _kept(slot: int) -> str:
    return f"kept, {slot} * LANES"


def _jumping(array: str, width: int, lead: int) -> str:
    """The index `lead` vectors on, which from the end of a row goes to the start of the next that takes its turn."""
    index, row = f"i + min({lead}, count)", f"{array}_stride // ({width} * LANES)"
    return f"{index} + ({index} >= count) * (ROWS * {row} - count)"


class Loops:
    """Writes the statements for pipelined `outputs`."""

    def __init__(self, outputs: dict[Target, Expr], places: dict[Field, Place], core: Core, in_place: bool) -> None:
        self._outputs, self._places, self._nodes = outputs, places, ordered(outputs.values())
        self._core, self._in_place = core, in_place
        self._memories = sum(isinstance(target, Memory) for target in outputs)
        self._pointers: dict[str, str] = {}  # to a row of a plane, with its definition
        self.planes: dict[str, tuple[str, int]] = {}  # the array and the distance along x of each
        self.functions: list[str] = []
        self.carried = {axis: [n for n in self._nodes if n.op == "delay" and n.attr == axis] for axis in (X, Y, Z)}
        lower_halves = {node.args[0] for node in self._nodes if node.op == "slide" and node.attr > 0}
        self.primed = [node for node in self.carried[Z] if node in lower_halves]  # those that serve a shift upwards
        names, self.constants = invariants(self._nodes)
        self.setup = SIMD.statements(self.constants, names, "k")
        self.setup += [f"store({self._place(node)}, {names[node]})" for node in self.constants]

    def field(self, field: Field, offset: Sequence[int] = HERE, index: str = "i") -> str:
        """The pointer and index of a field's vector."""
        name, width, slot = self._places[field]
        housed = self._in_place and name != "medium"
        plane, y = f"{'state' if housed else name}_{offset[X]}".replace("-", "m"), f"y + {offset[Y]}"
        pointer = f"{plane}_{offset[Y]}".replace("-", "m")
        if housed:
            self._pointers[pointer] = f"offset(state, look_up(homes_{offset[X]}, {y}))"
        else:
            self.planes[plane] = name, offset[X]
            self._pointers[pointer] = f"offset({plane}, ({y}) * {name}_stride)"
        return f"{pointer}, ({index} * {width} + {offset[Z] * width + slot}) * LANES"

    def with_pointers(self, lines: list[str]) -> list[str]:
        used = set(VARIABLE.findall("\n".join(lines)))
        return [f"{name} = {value}" for name, value in self._pointers.items() if name in used] + lines

    def _carry(self, delay: Expr, buffer: str = "these") -> str:
        carried = self.carried[delay.attr]
        if delay.attr == Z:
            return f"{buffer}, {carried.index(delay)} * LANES"
        if delay.attr == X:
            return f"plane, {carried.index(delay)} * LANES"
        return f"line, (i * {len(carried)} + {carried.index(delay)}) * LANES"

    def _place(self, node: Expr) -> str:
        """Where an input lies: a vector's pointer and index, or a scalar."""
        if not node.varies:
            return f"constants, {self.constants.index(node)} * LANES"
        if node.op == "delay":
            return self._carry(node, "those")
        array, offset = node.attr
        if isinstance(array, Profile):
            at = f"profile_stride * {array.axis * PROFILES + array.slot} + LANES"
            return (
                f"profiles, {at} + (start + i) * LANES" if array.axis == Z else f"profiles[{at} + {'xy'[array.axis]}]"
            )
        return _kept(array.slot) if isinstance(array, Memory) else self.field(array, offset)

    def _statements(self, stores: dict[str, Expr], results: list[Expr]) -> tuple[list[str], list[str]]:
        """Lines that do the `stores`, and the names of the `results` after them."""
        lines, names = list[str](), dict[Expr, str]()
        loads = {node: self._place(node) for node in self._nodes if node.op in ("symbol", "delay") or not node.varies}
        for action, node, place in program(results, stores, loads, self._core.registers, STAGGER[self._memories > 0]):
            if action == "store":
                lines.append(f"store({place}, {names[node]})")
                continue
            if action == "load":
                value = f"{'splat' if place.endswith(']') else 'load'}({place}, LANES)"
            elif node.op == "slide":
                value = f"slide({names[node.args[0]]}, {names[node.args[1]]}, {node.attr % self._core.lanes})"
            else:
                value = SIMD.spell(node, (names[arg] for arg in node.args))
            names[node] = f"t{len(lines)}"
            lines.append(f"{names[node]} = {value}")
        return lines, [names[node] for node in results]

    def _call(self, name: str, lines: list[str]) -> str:
        """Make `lines` a traced function of the variables that they read."""
        variables = sorted(set(VARIABLE.findall("\n".join(lines))))
        call = f"{name}({', '.join(variables)})"
        self.functions.append(f"\n@traced\ndef {call}:\n{indent(lines)}\n\n")
        return call

    def _prefetches(self, whole: bool) -> tuple[list[str], list[str]]:
        """Ask early for the layers' memory, and for the rows in which interleaved fields are first read.

        The first lines find how far ahead. At the end of a row that is a jump, unless the next row follows on.
        """
        per_line, rows = self._core.per_line, self._core.rows
        lines = [f"prefetch({_kept(AHEAD * self._memories + k)})" for k in range(0, self._memories, per_line)]
        loads = [node.attr for node in self._nodes if node.op == "symbol" and isinstance(node.attr.array, Field)]
        ahead = {}
        for field, (name, width, slot) in self._places.items():
            if width > 1 and slot % per_line == 0:
                for dx in sorted({offset[X] for array, offset in loads if array.volume == field.volume}):
                    ahead[name] = f"i + {AHEAD}" if whole and rows == 1 else _jumping(name, width, AHEAD // rows)
                    lines.append(f"prefetch({self.field(field, (dx, 1, 1), f'{name}_ahead')})")
        return [f"{name}_ahead = {index}" for name, index in ahead.items()], lines

    def prime(self) -> list[str]:
        """Fill the z carries for a row's first vector: compute those that serve a shift upwards, and empty the rest."""
        lines, _ = self._statements({self._carry(node, "those"): node.args[0] for node in self.primed}, [])
        lines += [f"store({self._carry(node, 'those')}, zero)" for node in self.carried[Z] if node not in self.primed]
        return self.with_pointers([self._call("prime", lines)]) if lines else []

    def vector(self, whole: bool) -> tuple[list[str], list[str]]:
        """What all rows share at a place along z, and the work of one. Rows are `whole` if they span the mesh."""
        stores = {self._carry(node): node.args[0] for node in self._nodes if node.op == "delay"}
        fields = {self.field(key): value for key, value in self._outputs.items() if isinstance(key, Field)}
        stores |= {_kept(key.slot): value for key, value in self._outputs.items() if isinstance(key, Memory)}
        lines, results = self._statements(stores, list(fields.values()))
        ahead, prefetches = self._prefetches(whole)
        length = len(lines)
        for k, prefetch in enumerate(prefetches):  # evenly spaced, since a burst would hold up the loads
            lines.insert(k + length * k // len(prefetches), prefetch)
        tests = {"stream": "i >= stream_from", "store": "(i >= store_from) & (i < stream_from)"}
        for verb, test in ({"store": "i >= store_from"} if self._in_place else tests).items():
            lines.append(f"with when({test}):")
            lines += [f"    {verb}({place}, {name})" for place, name in zip(fields, results, strict=True)]
        return ahead, self.with_pointers([self._call("vector", lines)])
