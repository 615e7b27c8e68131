"""The statements in the loops of a CPU kernel, whose variables `sweep.py.in` sets up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nife.backends.cpu.code import Code, NumberAt, Plane, VectorAt, variable
from nife.backends.naming import Place, invariants
from nife.physics.stencils import PROFILES, Field, Memory, Profile, Target
from roofline.codegen import Expr, ordered
from roofline.codegen.ordering import program
from roofline.codegen.pipeline import HERE
from roofline.codegen.source import SIMD, indent

X, Y, Z = range(3)
AHEAD = 8  # vectors that prefetches run ahead
STAGGER = 7, 5  # for `ordering.program`: in the plain step, and in layers, which have fewer registers to spare
COLUMN = variable("i")  # the vector's place in its row


class Core(NamedTuple):
    """What a kernel is fitted to."""

    lanes: int
    per_line: int  # vectors in a cache line
    registers: int
    rows: int  # swept together


def _jumping(array: str, width: int, lead: int) -> str:
    """The index `lead` vectors on, which past the end of a row is in the row that is swept next."""
    index, row = f"i + min({lead}, count)", f"{array}_stride // ({width} * LANES)"
    return f"{index} + ({index} >= count) * (ROWS * {row} - count)"


class Loops:
    """Writes the statements for pipelined `outputs`."""

    def __init__(self, outputs: dict[Target, Expr], places: dict[Field, Place], core: Core, in_place: bool) -> None:
        self._outputs, self._places, self._nodes = outputs, places, ordered(outputs.values())
        self._core, self._in_place = core, in_place
        self._memories = sum(isinstance(target, Memory) for target in outputs)
        self._pointers: dict[str, str] = {}  # to a row of a plane, with its definition
        self.planes: set[Plane] = set()  # that the pointers start from
        self.functions: list[str] = []
        self.carried = {axis: [n for n in self._nodes if n.op == "delay" and n.attr == axis] for axis in (X, Y, Z)}
        lower_halves = {node.args[0] for node in self._nodes if node.op == "slide" and node.attr > 0}
        self.primed = [node for node in self.carried[Z] if node in lower_halves]  # those that serve a shift upwards
        names, self.constants = invariants(self._nodes)
        self.setup = SIMD.statements(self.constants, names, "k")
        self.setup += [str(self._constant(node).call("store", names[node])) for node in self.constants]

    def field(self, field: Field, offset: Sequence[int] = HERE, index: Code = COLUMN) -> VectorAt:
        name, width, slot = self._places[field]
        dx, dy, dz = offset
        if self._in_place and name != "medium":
            pointer = Plane("state", dx).row(dy)
            self._pointers[pointer] = f"offset(state, load_invariant(row_table_{dx}, y + {dy}))"
        else:
            self.planes.add(plane := Plane(name, dx))
            pointer = plane.row(dy)
            self._pointers[pointer] = f"offset({plane}, (y + {dy}) * {name}_stride)"
        return VectorAt(variable(pointer), Code.of("({} * {} + {}) * LANES", index, width, dz * width + slot))

    def with_pointers(self, lines: list[Code]) -> list[str]:
        """`lines`, after the definitions of the row pointers that they read."""
        used = _variables(lines)
        return [*(f"{name} = {value}" for name, value in self._pointers.items() if name in used), *map(str, lines)]

    def _constant(self, node: Expr) -> VectorAt:
        return VectorAt.slot("constants", self.constants.index(node))

    def _carry(self, delay: Expr, buffer: str = "these") -> VectorAt:
        carried = self.carried[delay.attr]
        if delay.attr == Y:
            return VectorAt.slot("line", Code.of("({} * {} + {})", COLUMN, len(carried), carried.index(delay)))
        return VectorAt.slot("plane" if delay.attr == X else buffer, carried.index(delay))

    def _place(self, node: Expr) -> VectorAt | NumberAt:
        """Where an input lies."""
        if not node.varies:
            return self._constant(node)
        if node.op == "delay":
            return self._carry(node, "those")
        array, offset = node.attr
        if isinstance(array, Profile):
            at = Code.of("{} * {} + LANES", variable("profile_stride"), array.axis * PROFILES + array.slot)
            if array.axis == Z:
                return VectorAt(variable("profiles"), Code.of("{} + ({} + {}) * LANES", at, variable("start"), COLUMN))
            return NumberAt(variable("profiles"), Code.of("{} + {}", at, variable("xy"[array.axis])))
        return VectorAt.slot("kept", array.slot) if isinstance(array, Memory) else self.field(array, offset)

    def _statements(self, stores: dict[Any, Expr], results: list[Expr]) -> tuple[list[Code], list[str]]:
        """Lines that do the `stores`, and the names of the `results` after them."""
        lines, names = list[Code](), dict[Expr, str]()
        loads = {node: self._place(node) for node in self._nodes if node.op in ("symbol", "delay") or not node.varies}
        for action, node, place in program(results, stores, loads, self._core.registers, STAGGER[self._memories > 0]):
            if action == "store":
                lines.append(place.call("store", names[node]))
                continue
            if action == "load":
                value = place.load()
            elif node.op == "slide":
                value = f"slide({names[node.args[0]]}, {names[node.args[1]]}, {node.attr % self._core.lanes})"
            else:
                value = SIMD.spell(node, (names[arg] for arg in node.args))
            names[node] = f"t{len(lines)}"
            lines.append(Code.of("{} = {}", names[node], value))
        return lines, [names[node] for node in results]

    def _call(self, name: str, lines: list[Code]) -> Code:
        """Make `lines` a traced function of the variables that they read."""
        variables = _variables(lines)
        call = Code(f"{name}({', '.join(sorted(variables))})", variables)
        self.functions.append(f"\n@traced\ndef {call}:\n{indent(map(str, lines))}\n\n")
        return call

    def _prefetches(self, whole: bool) -> tuple[list[str], list[Code]]:
        """Ask early for the layers' memory, and for the rows in which interleaved fields are first read.

        Returns the lines that find how far ahead, and the prefetches. At the end of a row the distance is a jump,
        unless the next row follows in memory.
        """
        per_line, rows = self._core.per_line, self._core.rows
        places = [VectorAt.slot("kept", AHEAD * self._memories + k) for k in range(0, self._memories, per_line)]
        loads = [node.attr for node in self._nodes if node.op == "symbol" and isinstance(node.attr.array, Field)]
        ahead = {}
        for field, (name, width, slot) in self._places.items():
            if width > 1 and slot % per_line == 0:
                for dx in sorted({offset[X] for array, offset in loads if array.volume == field.volume}):
                    index = variable(f"{name}_ahead")
                    ahead[index] = f"i + {AHEAD}" if whole and rows == 1 else _jumping(name, width, AHEAD // rows)
                    places.append(self.field(field, (dx, 1, 1), index))
        return [f"{index} = {value}" for index, value in ahead.items()], [place.call("prefetch") for place in places]

    def prime(self) -> list[str]:
        """Fill the z carries for a row's first vector: compute those that serve a shift upwards, and zero the rest."""
        lines, _ = self._statements({self._carry(node, "those"): node.args[0] for node in self.primed}, [])
        rest = [self._carry(node, "those") for node in self.carried[Z] if node not in self.primed]
        lines += [place.call("store", variable("zero")) for place in rest]
        return self.with_pointers([self._call("prime", lines)]) if lines else []

    def vector(self, whole: bool) -> tuple[list[str], list[str]]:
        """The lines for one place along z: those that rows swept together share, and those of each row.

        Rows are `whole` if they span the mesh.
        """
        outputs = self._outputs.items()
        stores = {self._carry(node): node.args[0] for node in self._nodes if node.op == "delay"}
        fields = {self.field(key): value for key, value in outputs if isinstance(key, Field)}
        stores |= {VectorAt.slot("kept", key.slot): value for key, value in outputs if isinstance(key, Memory)}
        lines, results = self._statements(stores, list(fields.values()))
        ahead, prefetches = self._prefetches(whole)
        length = len(lines)
        for k, prefetch in enumerate(prefetches):  # evenly spaced, since a burst would hold up the loads
            lines.insert(k + length * k // len(prefetches), prefetch)
        stored, streamed = (Code.of("{} >= {}", COLUMN, variable(name)) for name in ("store_from", "stream_from"))
        tests = {"stream": streamed, "store": Code.of("({}) & ({} < {})", stored, COLUMN, variable("stream_from"))}
        for verb, test in ({"store": stored} if self._in_place else tests).items():
            lines.append(Code.of("with when({}):", test))
            lines += [Code.of("    {}", place.call(verb, name)) for place, name in zip(fields, results, strict=True)]
        return ahead, self.with_pointers([self._call("vector", lines)])


def _variables(lines: list[Code]) -> frozenset[str]:
    return frozenset(name for line in lines for name in line.variables)
