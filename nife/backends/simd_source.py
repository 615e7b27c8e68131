"""A stencil as Python source over explicit vectors, for Numba.

A tile is swept plane by plane along x, then a vector at a time along z, and innermost along y, in which memory is
contiguous. Values carried along x, z and y wait in a plane, a column and a row buffer; the last are too many for
registers, and placing them here is a fifth faster than leaving them to spill. Loops start early to fill the carries,
and store nothing until they are full.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nife.backends.naming import SCALARS, Place, invariants
from nife.stencils import PROFILES, STATE, Field, Memory, Profile, Stencil, reflection
from roofline.graph import Expr, ordered, symbol
from roofline.graph.pipeline import HERE, Load, depth, eager, pipelined, substitute
from roofline.graph.source import SIMD, contract, indent

X, Y, Z = range(3)
LINE = 64  # bytes
AHEAD = 8  # rows that prefetches run ahead

# The integers that a kernel is given, in the array `sizes`.
SIZES = (
    "nx", "ny", "nz", "margin", "x_stride", "z_stride", "tile_count", "steps", "streaming",
    "tile_rows", "tile_blocks", "scratch_size", "profile_stride", "pulse_count", "record_count", "row",
)  # fmt: skip

HEADER = """from numpy import {real} as real

from roofline.device.native import fetch_add, flush_denormals, restore_denormals
from roofline.graph.simd import fma, lane, load, offset, prefetch, splat, store, stream
from roofline.graph.sweeping import align_stack, slide

LANES = {lanes}
"""

SWEEP = '''{header}

def sweep(thread, threads, sizes, scalars, tiles, queue, scratch, profiles, memory, taps, tap_rows, kicks, pulses,
          records, {arrays}):
    """{name}"""
    align_stack()
    mode = flush_denormals()
{sizes}
    zero = splat(real(0), LANES)
{scalars}
    this_row = offset(scratch, thread * scratch_size)
    last_row, column = offset(this_row, {row_slots} * LANES), offset(this_row, 2 * {row_slots} * LANES)
    for turn in range(threads):  # a thread's own share of the tiles, then what is left of the others'
        owner = (thread + turn) % threads
        while True:
            tile = tile_count * owner // threads + fetch_add(queue, 16 * owner, 1)
            if tile >= tile_count * (owner + 1) // threads:
                break
            at = 8 * tile
            kept = offset(memory, tiles[at + 6])
            # Step k of a pass runs k planes behind the first, and the earlier steps cover more than the tile.
            for front in range(tiles[at] - {warm_x} - steps + 1, tiles[at + 1] + steps - 1):
                for step in range(steps):
                    x, wider = front - step, steps - 1 - step
                    x0, x1 = max(tiles[at] - wider, 0), min(tiles[at + 1] + wider, nx)
                    if x < x0 - {warm_x} or x >= x1:
                        continue
                    y0, y1 = max(tiles[at + 2] - wider, 0), min(tiles[at + 3] + wider, ny)
                    z0, z1 = max(tiles[at + 4] - wider, 0), min(tiles[at + 5] + wider, nz)
                    rows, first, last = y1 - y0 + {warm_y}, z0 // LANES, (z1 + LANES - 1) // LANES
                    start = first - min(first, {warm_z})
                    plane = offset(column, tile_rows * LANES * ({column_slots} + step * tile_blocks * {step_slots}))
                    origin = margin + x * x_stride + y0 - {warm_y}
{planes}
{prime}
                    for block in range(start, last):
                        store_from = {warm_y} if x >= x0 and block >= first else rows
                        stream_from = store_from if streaming and wider == 0 else rows
{loop}
                        plane = offset(plane, rows * LANES * {plane_slots})
                        kept = offset(kept, rows * LANES * {memories})
{taps}
    restore_denormals(mode)
'''

# Between two steps of a pass, the state lies in a ring of two planes.
RINGS = f"""ring_stride = tile_rows * {STATE} * LANES
ring_size = tile_blocks * ring_stride
ring_row, ring_block = y0 - tiles[at + 2] + steps, (tiles[at + 4] - steps) // LANES - 2
ring = offset(plane, tile_rows * tile_blocks * LANES * {{plane_slots}})
ring = offset(ring, ring_row * {STATE} * LANES - ring_block * ring_stride)
if step > 0:
    below = -tile_rows * tile_blocks * LANES * {{step_slots}}
    state_0, state_1 = offset(ring, below + (x & 1) * ring_size), offset(ring, below + (~x & 1) * ring_size)
    state_stride = ring_stride
if wider > 0:
    next_0, next_stride = offset(ring, (x & 1) * ring_size), ring_stride"""

TAPS = """if x >= x0:
    for tap in range(tap_rows[x * ny + y0], tap_rows[x * ny + y1]):
        z, record = taps[4 * tap + 1], taps[4 * tap + 3]
        if z0 <= z < z1:
            i, block = taps[4 * tap] - y0 + {warm_y}, z // LANES
            pulse = pulses[(row + step) * pulse_count + taps[4 * tap + 2]]
{components}"""

TAP_COMPONENT = """u, v = {u}, {v}
kick = kicks[3 * tap + {c}] * pulse
u[z % LANES] += scalars[0] * kick
v[z % LANES] += kick
if record >= 0:
    records[((row + step) * record_count + record) * 3 + {c}] = v[z % LANES]"""

REFLECT = """{header}

def reflect(thread, threads, sizes, scalars, component, node, image, record, signs, records, {arrays}):
    mode = flush_denormals()
    count, record_count, row, u_from_v = sizes[0], sizes[1], sizes[2], sizes[3]
    dt = splat(scalars[0], 1)
    for k in range(count * thread // threads, count * (thread + 1) // threads):
        c, at = component[k], node[k]
        old_u, old_v, new_u, new_v = u0, v0, next_u0, next_v0
        if c == 1:
            old_u, old_v, new_u, new_v = u1, v1, next_u1, next_v1
        if c == 2:
            old_u, old_v, new_u, new_v = u2, v2, next_u2, next_v2
        u, v, sign = load(old_u, at + u_from_v, 1), load(old_v, at, 1), load(signs, k, 1)
        image_before, image_after = load(old_v, image[k], 1), load(new_v, image[k], 1)
{body}
        store(new_u, at + u_from_v, {u})
        store(new_v, at, {v})
        if record[k] >= 0:
            records[(row * record_count + record[k]) * 3 + c] = lane({v}, 0)
    restore_denormals(mode)
"""


class Lowered(NamedTuple):
    source: str
    warm: tuple[int, ...]  # iterations before the first output, along x, y and z
    row_slots: int  # vectors of the row buffers
    column_slots: int  # vectors per row of the column buffer
    step_slots: int  # vectors per row and block that each step of a pass needs


def reflect_source(real: str) -> str:
    outputs = contract(reflection())
    names = {node: node.attr for node in ordered(outputs) if not node.args}
    body = indent(SIMD.statements(outputs, names), 2)
    arrays = ", ".join(f"{prefix}{field}{c}" for prefix in ("", "next_") for c in range(3) for field in "uv")
    header = HEADER.format(real=real, lanes=1)
    return REFLECT.format(header=header, arrays=arrays, body=body, u=names[outputs[0]], v=names[outputs[1]])


def lower(stencil: Stencil, places: dict[Field, Place], real: str, lanes: int) -> Lowered:
    values = pipelined(contract(stencil.outputs.values()), swept=(X, Y, Z), vector_axis=Z)
    warm = tuple(depth(values, "delay", axis) for axis in (X, Y, Z))
    writer = _Writer(stencil, places, values, lanes, warm[Y])
    widths = {place.name: place.width for place in places.values()}
    ringed = stencil.name == "step"
    slots = {"plane_slots": len(writer.carried[X]), "step_slots": len(writer.carried[X]) + 2 * STATE * ringed}
    sections = {
        "prime": indent(writer.prime(), 5),
        "loop": indent(writer.loop(LINE // lanes // np.dtype(real).itemsize), 6),
        "taps": indent(writer.taps() if stencil.advances else [], 5),
    }
    planes = [f"{name}_stride = z_stride * {width} * LANES" for name, width in widths.items()]
    for plane, (name, dx) in sorted(writer.planes.items()):
        planes.append(f"{plane} = offset({name}, (origin + {dx} * x_stride) * {widths[name]} * LANES)")
    source = SWEEP.format(
        header=HEADER.format(real=real, lanes=lanes),
        name=stencil.name,
        arrays=", ".join(widths),
        sizes=indent(f"{name} = sizes[{k}]" for k, name in enumerate(SIZES)),
        scalars=indent([*(f"{name} = splat(scalars[{k}], LANES)" for k, name in enumerate(SCALARS)), *writer.fixed]),
        planes=indent(planes + (RINGS.format(**slots).splitlines() if ringed else []), 5),
        warm_x=warm[X],
        warm_y=warm[Y],
        warm_z=int(len(writer.ahead) < len(writer.carried[Z])),
        row_slots=len(writer.carried[Y]),
        column_slots=len(writer.carried[Z]),
        memories=stencil.memories,
        **slots,
        **sections,
    )
    return Lowered(source, warm, 2 * len(writer.carried[Y]), len(writer.carried[Z]), slots["step_slots"])


class _Row(NamedTuple):
    buffer: str
    slot: int


class _Writer:
    def __init__(
        self, stencil: Stencil, places: dict[Field, Place], values: list[Expr], lanes: int, warm_y: int
    ) -> None:
        self.places, self.lanes, self.warm_y, self.memories = places, lanes, warm_y, stencil.memories
        self.names, fixed = invariants(values)
        self.fixed = SIMD.statements(fixed, self.names, "k")
        self.numbers = itertools.count()
        self.planes: dict[str, tuple[str, int]] = {}
        self.pointers: dict[str, str] = {}  # what the loop being written needs, with its definition

        # A value carried along y is stored as soon as it is known, and the last row's is loaded when needed. Those of
        # the first stage are too many to stay in registers until then, so this row's are loaded again too.
        stage = {node: depth([node], "delay", Y) for node in ordered(values) if node.op == "delay" and node.attr == Y}
        rows = sorted(stage, key=stage.__getitem__)
        last = {node: symbol(_Row("last_row", slot)) for slot, node in enumerate(rows)}
        early = [node.args[0] for node in rows if stage[node] == 1]
        this = {node: symbol(_Row("this_row", slot)) for slot, node in enumerate(early) if depth([node], "delay", Z)}
        self.body = early + substitute([*(node.args[0] for node in rows[len(early) :]), *values], last | this)
        self.outputs = dict(zip(stencil.outputs, self.body[len(rows) :], strict=True))
        self.nodes = eager(self.body)
        self.carried = {axis: [n for n in self.nodes if n.op == "delay" and n.attr == axis] for axis in (X, Z)}
        self.carried[Y] = self.body[: len(rows)]
        self.ahead = {node.args[0] for node in self.nodes if node.op == "slide" and node.attr > 0} & {*self.carried[Z]}

    def _field(self, field: Field, offset: Sequence[int] = HERE, row: str = "i") -> str:
        """The pointer and index of a field's vector."""
        name, width, slot = self.places[field]
        plane = f"{name}_{offset[X]}".replace("-", "m")
        pointer = f"{plane}_{offset[Z]}".replace("-", "m")
        self.planes[plane] = name, offset[X]
        self.pointers[pointer] = f"offset({plane}, (block + {offset[Z]}) * {name}_stride)"
        return f"{pointer}, ({row} * {width} + {offset[Y] * width + slot}) * LANES"

    def _carry(self, delay: Expr) -> str:
        carried = self.carried[delay.attr]
        return f"{'plane' if delay.attr == X else 'column'}, (i * {len(carried)} + {carried.index(delay)}) * LANES"

    def _kept(self, memory: Memory) -> str:
        return f"kept, (i * {self.memories} + {memory.slot}) * LANES"

    def _read(self, what: Load | _Row) -> str:
        if isinstance(what, _Row):
            return f"load({what.buffer}, {what.slot} * LANES, LANES)"
        array = what.array
        if isinstance(array, Profile):
            start = f"{array.axis * PROFILES + array.slot} * profile_stride + LANES"
            if array.axis == Z:
                return f"load(profiles, {start} + block * LANES, LANES)"
            return f"splat(profiles[{start} + {'x' if array.axis == X else f'y0 + i - {self.warm_y}'}], LANES)"
        assert isinstance(array, Field | Memory)
        return f"load({self._kept(array) if isinstance(array, Memory) else self._field(array, what.offset)}, LANES)"

    def _statements(self, nodes: list[Expr], names: dict[Expr, str], carry: bool) -> list[str]:
        lines = []
        for node in nodes:
            if node in names:
                continue
            name = names[node] = f"t{next(self.numbers)}"
            args = [names[arg] for arg in node.args]
            if node.op == "symbol":
                lines.append(f"{name} = {self._read(node.attr)}")
            elif node.op == "slide":
                lines.append(f"{name} = slide({args[0]}, {args[1]}, {node.attr % self.lanes})")
            elif node.op == "delay":
                lines += [f"{name} = load({self._carry(node)}, LANES)", f"store({self._carry(node)}, {args[0]})"]
            else:
                lines.append(f"{name} = {SIMD.spell(node, args)}")
            if carry and node in self.carried[Y]:
                lines.append(f"store(this_row, {self.carried[Y].index(node)} * LANES, {name})")
        return lines

    def _with_pointers(self, lines: list[str]) -> list[str]:
        pointers, self.pointers = self.pointers, {}
        return [f"{name} = {value}" for name, value in pointers.items()] + lines

    def _over_rows(self, lines: list[str]) -> list[str]:
        return self._with_pointers(["for i in range(rows):", *indent(lines).splitlines()])

    def prime(self) -> list[str]:
        """Fill the z carries for the first vector: compute those that serve a shift upwards, and empty the others."""
        if not self.carried[Z]:
            return []
        names = dict(self.names)
        lines = self._statements(eager(node.args[0] for node in self.carried[Z] if node in self.ahead), names, False)
        for node in self.carried[Z]:
            lines.append(f"store({self._carry(node)}, {names[node.args[0]] if node in self.ahead else 'zero'})")
        return ["block = start - 1", *self._over_rows(lines)]

    def _prefetches(self, vectors_per_line: int) -> list[str]:
        """Ask, some rows early, for the vectors along z that interleaved fields are first read in."""
        lines = [f"ahead = i + {AHEAD} if i + {AHEAD} < rows else i + {AHEAD} - rows + z_stride"]
        loads = [node.attr for node in self.nodes if node.op == "symbol" and isinstance(node.attr, Load)]
        planes = {(load.array.volume, load.offset[X]) for load in loads if isinstance(load.array, Field)}
        for field, place in self.places.items():
            if place.width > 1 and place.slot % max(vectors_per_line, 1) == 0:
                found = sorted(dx for volume, dx in planes if volume == field.volume)
                lines += [f"prefetch({self._field(field, (dx, 0, 1), 'ahead')})" for dx in found]
        kept = range(0, self.memories, max(vectors_per_line, 1))
        lines += [f"prefetch(kept, ((i + {AHEAD}) * {self.memories} + {slot}) * LANES)" for slot in kept]
        return lines * (len(lines) > 1)

    def loop(self, vectors_per_line: int) -> list[str]:
        names = dict(self.names)
        lines = self._statements(self.nodes, names, carry=True)
        results = []
        for target, value in self.outputs.items():
            if isinstance(target, Memory):
                lines.append(f"store({self._kept(target)}, {names[value]})")
            else:
                results.append(f"({self._field(target)}, {names[value]})")
        lines += self._prefetches(vectors_per_line)
        for test, verb in ("if i >= stream_from:", "stream"), ("elif i >= store_from:", "store"):
            lines += [test, *(f"    {verb}{result}" for result in results)]
        return self._over_rows([*lines, "this_row, last_row = last_row, this_row"])

    def taps(self) -> list[str]:
        components = []
        for c in range(3):
            u, v = (f"offset({self._field(Field('next', 2 * c + k))})" for k in (0, 1))
            components += TAP_COMPONENT.format(u=u, v=v, c=c).splitlines()
        return TAPS.format(warm_y=self.warm_y, components=indent(self._with_pointers(components), 3)).splitlines()
