"""The loop along a row of a CPU kernel, whose variables `simd_source.SWEEP` sets up."""

import re
from collections.abc import Sequence

from nife.backends.naming import Place, invariants
from nife.stencils import PROFILES, Field, Memory, Profile, Target
from roofline.graph import Expr, ordered
from roofline.graph.ordering import program
from roofline.graph.pipeline import HERE
from roofline.graph.source import SIMD, indent

X, Y, Z = range(3)
AHEAD = 8  # vectors that prefetches run ahead
# Where rows do not span the mesh, prefetches jump to the next, unless the gap is small. A ring has no gap.
JUMP = f"""lead, gap = min({AHEAD}, count), y_stride - count if y_stride - count > {AHEAD // 2} else 0
for i in range(count):
    medium_ahead = i + lead + (gap if i + lead >= count else 0)
    state_ahead = medium_ahead if step == 0 else i + lead"""
VARIABLE = re.compile(r"\b(?!t\d|with\b)[a-z]\w*\b(?!\()")  # in a loop's body: no temporary, keyword or function


class Loops:
    """Writes the statements for pipelined `outputs`. A cache line holds `per_line` vectors."""

    def __init__(
        self, outputs: dict[Target, Expr], places: dict[Field, Place], lanes: int, registers: int, per_line: int
    ) -> None:
        self._outputs, self._places, self._nodes = outputs, places, ordered(outputs.values())
        self._lanes, self._registers, self._per_line = lanes, registers, per_line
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
        plane = f"{name}_{offset[X]}".replace("-", "m")
        pointer = f"{plane}_{offset[Y]}".replace("-", "m")
        self.planes[plane] = name, offset[X]
        self._pointers[pointer] = f"offset({plane}, (y + {offset[Y]}) * {name}_stride)"
        return f"{pointer}, ({index} * {width} + {offset[Z] * width + slot}) * LANES"

    def with_pointers(self, lines: list[str]) -> list[str]:
        used = set(VARIABLE.findall("\n".join(lines)))
        return [f"{name} = {value}" for name, value in self._pointers.items() if name in used] + lines

    def _carry(self, delay: Expr, buffer: str = "these") -> str:
        carried = self.carried[delay.attr]
        if delay.attr == Z:
            return f"{buffer}, {carried.index(delay)} * LANES"
        return f"{'plane' if delay.attr == X else 'line'}, (i * {len(carried)} + {carried.index(delay)}) * LANES"

    def _kept(self, slot: int) -> str:
        return f"kept, (i * {self._memories} + {slot}) * LANES"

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
        return self._kept(array.slot) if isinstance(array, Memory) else self.field(array, offset)

    def _statements(self, stores: dict[str, Expr], results: list[Expr]) -> tuple[list[str], list[str]]:
        """Lines that do the `stores`, and the names of the `results` after them."""
        lines, names = list[str](), dict[Expr, str]()
        loads = {node: self._place(node) for node in self._nodes if node.op in ("symbol", "delay") or not node.varies}
        for action, node, place in program(results, stores, loads, self._registers):
            if action == "store":
                lines.append(f"store({place}, {names[node]})")
                continue
            if action == "load":
                value = f"{'splat' if place.endswith(']') else 'load'}({place}, LANES)"
            elif node.op == "slide":
                value = f"slide({names[node.args[0]]}, {names[node.args[1]]}, {node.attr % self._lanes})"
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

    def _prefetches(self, whole: bool) -> list[str]:
        """Ask early for the layers' memory, and for the rows in which interleaved fields are first read."""
        loads = [node.attr for node in self._nodes if node.op == "symbol" and isinstance(node.attr.array, Field)]
        lines = [
            f"prefetch({self._kept(AHEAD * self._memories + k)})" for k in range(0, self._memories, self._per_line)
        ]
        for field, (_, width, slot) in self._places.items():
            if width > 1 and slot % self._per_line == 0:
                planes = sorted({offset[X] for array, offset in loads if array.volume == field.volume})
                dz, index = (1 + AHEAD, "i") if whole else (1, f"{field.volume}_ahead")
                lines += [f"prefetch({self.field(field, (dx, 1, dz), index)})" for dx in planes]
        return lines

    def _prime(self) -> list[str]:
        """Fill the z carries for a row's first vector: compute those that serve a shift upwards, and empty the rest."""
        lines, _ = self._statements({self._carry(node, "those"): node.args[0] for node in self.primed}, [])
        lines += [f"store({self._carry(node, 'those')}, zero)" for node in self.carried[Z] if node not in self.primed]
        return ["i = -1", self._call("prime", lines)] if lines else []

    def row(self, whole: bool) -> list[str]:
        """Rows are `whole` if they span the mesh, so that one runs on into the next."""
        stores = {self._carry(node): node.args[0] for node in self._nodes if node.op == "delay"}
        stores |= {self._kept(key.slot): value for key, value in self._outputs.items() if isinstance(key, Memory)}
        fields = {self.field(key): value for key, value in self._outputs.items() if isinstance(key, Field)}
        lines, results = self._statements(stores, list(fields.values()))
        lines += self._prefetches(whole)
        for test, verb in ("i >= stream_from", "stream"), ("(i >= store_from) & (i < stream_from)", "store"):
            lines.append(f"with when({test}):")
            lines += [f"    {verb}({place}, {name})" for place, name in zip(fields, results, strict=True)]
        loop = ["for i in range(count):"] if whole else JUMP.splitlines()
        loop += [f"    {self._call('vector', lines)}", "    these, those = those, these"]
        return self.with_pointers(self._prime() + loop)
