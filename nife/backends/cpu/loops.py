"""The statements in the loops of a CPU kernel, whose variables `sweep.py.in` sets up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nife.backends.cpu.code import Code, NumberAt, Plane, VectorAt, variable
from nife.backends.naming import Axes, Place, invariants
from nife.physics.stencils import PROFILES, Field, Profile
from roofline.codegen import Expr, ordered
from roofline.codegen.expr import lift
from roofline.codegen.ordering import program
from roofline.codegen.pipeline import HERE, folded
from roofline.codegen.source import SIMD, indent
from roofline.integers import ceil_div

X, Y, Z = range(3)
AHEAD = 8  # vectors that prefetches run ahead, where there are no bands
WORKING_REGISTERS = 22  # that a loop body needs; any others hold values carried along z
STAGGER = 7  # for `ordering.program`
COLUMN = variable("i")  # the vector's place in its row


class Core(NamedTuple):
    """What a kernel is fitted to."""

    lanes: int
    per_line: int  # vectors in a cache line
    registers: int
    banded: bool  # for two steps in place, a band of rows at a time


def _jumping(array: str, width: int) -> str:
    """The index AHEAD vectors on, which past the end of a row is in the next."""
    index, row = f"i + min({AHEAD}, count)", f"{array}_stride // ({width} * LANES)"
    return f"{index} + ({index} >= count) * ({row} - count)"


class Loops:
    """Writes the statements for pipelined `outputs`: a loop body for each case, in which some profiles are `known`.

    The bodies carry the same values in the same places, so that any may follow any other, and they round alike.
    """

    def __init__(
        self,
        outputs: dict[Field, Expr],
        places: dict[Field, Place],
        core: Core,
        in_place: bool,
        known: dict[Axes, dict[Profile, int]],
    ) -> None:
        self._outputs, self._places, self._nodes = outputs, places, ordered(outputs.values())
        self._core, self._in_place = core, in_place
        self._pointers: dict[str, str] = {}  # to a row of a plane, with its definition
        self.planes: set[Plane] = set()  # that the pointers start from
        self.functions: list[str] = []
        self.carried = {axis: [n for n in self._nodes if n.op == "delay" and n.attr == axis] for axis in (X, Y, Z)}
        lower_halves = {node.args[0] for node in self._nodes if node.op == "slide" and node.attr > 0}
        self.primed = [node for node in self.carried[Z] if node in lower_halves]  # those that serve a shift upwards
        self._delays = [node for node in self._nodes if node.op == "delay"]
        self._originals: dict[Expr, Expr] = {}  # for each delay in a body, the one whose place it has
        self._bodies = {axes: self._body(values) for axes, values in known.items()}
        names, self.constants = invariants(value for body in reversed(self._bodies.values()) for value in body)
        self.setup = SIMD.statements(self.constants, names, "k")
        self.setup += [str(self._constant(node).call("store", names[node])) for node in self.constants]

    def _body(self, known: dict[Profile, int]) -> list[Expr]:
        """The outputs, and then what each delay is given."""
        loads = (node for node in self._nodes if node.op == "symbol" and node.attr.array in known)
        values = folded(self._outputs.values(), {node: known[node.attr.array] for node in loads})
        self._originals |= {values[delay]: delay for delay in self._delays}
        return [lift(values[node]) for node in (*self._outputs.values(), *(delay.args[0] for delay in self._delays))]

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

    def _carry(self, delay: Expr, buffer: str = "new") -> VectorAt:
        carried = self.carried[delay.attr]
        if delay.attr == Y:
            return VectorAt.slot("line", Code.of("({} * {} + {})", COLUMN, len(carried), carried.index(delay)))
        if delay.attr == Z and carried.index(delay) < self._core.registers - WORKING_REGISTERS:
            buffer = "held"  # LLVM keeps this one in registers
        return VectorAt.slot("plane" if delay.attr == X else buffer, carried.index(delay))

    def _place(self, node: Expr) -> VectorAt | NumberAt:
        """Where an input lies."""
        if not node.varies:
            return self._constant(node)
        if node.op == "delay":
            return self._carry(self._originals[node], "old")
        array, offset = node.attr
        if isinstance(array, Profile):
            at = Code.of("{} * {} + LANES", variable("profile_stride"), array.axis * PROFILES + array.slot)
            if array.axis == Z:
                index = Code.of("{} + ({} + {} + {}) * LANES", at, variable("start"), COLUMN, offset[Z])
                return VectorAt(variable("profiles"), index)
            index = Code.of("{} + {} + {}", at, variable("xy"[array.axis]), offset[array.axis])
            return NumberAt(variable("profiles"), index)
        return self.field(array, offset)

    def _statements(self, stores: dict[Any, Expr], results: list[Expr]) -> tuple[list[Code], list[str]]:
        """Lines that do the `stores`, and the names of the `results` after them."""
        lines, names = list[Code](), dict[Expr, str]()
        nodes = ordered([*results, *stores.values()])
        loads = {node: self._place(node) for node in nodes if node.op in ("symbol", "delay") or not node.varies}
        for action, node, place in program(results, stores, loads, self._core.registers, STAGGER):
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
        """Ask early for the rows in which interleaved fields are first read.

        Returns the lines that find how far ahead, and the prefetches. At the end of a row the distance is a jump,
        unless the next row follows in memory.
        """
        places = []
        loads = [node.attr for node in self._nodes if node.op == "symbol" and isinstance(node.attr.array, Field)]
        ahead = {}
        for field, (name, width, slot) in self._places.items():
            if width > 1 and slot % self._core.per_line == 0:
                for dx in sorted({offset[X] for array, offset in loads if array.volume == field.volume}):
                    index = variable(f"{name}_ahead")
                    ahead[index] = f"i + {AHEAD}" if whole else _jumping(name, width)
                    places.append(self.field(field, (dx, 1, 1), index))
        return [f"{index} = {value}" for index, value in ahead.items()], [place.call("prefetch") for place in places]

    def _band_prefetches(self, whole: bool) -> tuple[list[str], list[Code]]:
        """The same for the plane that is swept next, at the pace that `band.py.in` sets.

        Two steps share the work, and there are a quarter more vectors to fetch than to sweep, or half in a strip.
        Without gaps to jump, a row starts at its place in that pace and goes on by whole cache lines, which is cheaper.
        """
        per_line, ahead, prefetches = self._core.per_line, list[str](), []
        for name, width in {p.name: p.width for p in self._places.values() if p.name != "next"}.items():
            slots = ceil_div((5 if whole else 6) * width, 8 * per_line) * per_line
            if whole:
                index = f"((swept + i_start) * pace >> 4) * {width} + (i - i_start) * {slots} * LANES"
            else:
                index = f"(((swept + i) * pace + ((swept + i) * reciprocal >> 24) * gap) >> 4) * {width}"
            ahead.append(f"{name}_soon = offset({name}_ahead, {index})")
            prefetches += [VectorAt.slot(f"{name}_soon", slot).call("prefetch") for slot in range(0, slots, per_line)]
        return ahead, prefetches

    def hand_over(self) -> tuple[str, str]:
        """Calls that save the z carries at the end of a row's chunk and restore them for its next, unless primed."""
        rest = (node for node in self.carried[Z] if node not in self.primed)
        pairs = [(self._carry(node, "old"), VectorAt.slot("edge", k)) for k, node in enumerate(rest)]
        save = self._call("save", [edge.call("store", carry.load()) for carry, edge in pairs])
        restore = self._call("restore", [carry.call("store", edge.load()) for carry, edge in pairs])
        return str(save), str(restore)

    def prime(self) -> list[str]:
        """Fill the z carries for a row's first vector: compute those that serve a shift upwards, and zero the rest."""
        lines, _ = self._statements({self._carry(node, "old"): node.args[0] for node in self.primed}, [])
        rest = [self._carry(node, "old") for node in self.carried[Z] if node not in self.primed]
        lines += [place.call("store", variable("zero")) for place in rest]
        return self.with_pointers([self._call("prime", lines)]) if lines else []

    def vector(self, whole: bool) -> dict[Axes, list[str]]:
        """Each case's lines for one vector. Rows are `whole` if they span the mesh."""
        ahead, prefetches = self._band_prefetches(whole) if self._core.banded else self._prefetches(whole)
        bodies = enumerate(self._bodies.items())
        calls = {axes: self._call(f"vector{k or ''}", self._vector(body, prefetches)) for k, (axes, body) in bodies}
        return {axes: [*ahead, *self.with_pointers([call])] for axes, call in calls.items()}

    def _vector(self, body: list[Expr], prefetches: list[Code]) -> list[Code]:
        fields = [self.field(key) for key in self._outputs]
        stores = dict(zip(map(self._carry, self._delays), body[len(fields) :], strict=True))
        lines, results = self._statements(stores, body[: len(fields)])
        length = len(lines)
        for k, prefetch in enumerate(prefetches):  # evenly spaced, since a burst would hold up the loads
            lines.insert(k + length * k // len(prefetches), prefetch)
        stored, streamed = (Code.of("{} >= {}", COLUMN, variable(name)) for name in ("store_from", "stream_from"))
        tests = {"stream": streamed, "store": Code.of("({}) & ({} < {})", stored, COLUMN, variable("stream_from"))}
        for verb, test in ({"store": stored} if self._in_place else tests).items():
            lines.append(Code.of("with when({}):", test))
            lines += [Code.of("    {}", place.call(verb, name)) for place, name in zip(fields, results, strict=True)]
        return lines


def _variables(lines: list[Code]) -> frozenset[str]:
    return frozenset(name for line in lines for name in line.variables)
