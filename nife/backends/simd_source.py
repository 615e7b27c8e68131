"""A stencil as Python source over explicit vectors, for Numba.

A tile is swept plane by plane along x, then a vector at a time along z, and innermost along y, in which memory is
contiguous. So a value carried along y stays in a register, one along z in a column buffer that fits L1, and one along
x in a plane buffer. Loops start early to fill the carries, and store nothing until they are full.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nife.backends.naming import SCALARS, Place, invariants
from nife.stencils import PROFILES, STATE, Field, Memory, Profile, Stencil, Target, reflection
from roofline.graph import Expr, ordered, symbol
from roofline.graph.pipeline import Load, depth, eager, pipelined, substitute
from roofline.graph.source import SIMD, contract, indent

X, Y, Z = range(3)
TUNE: dict = {}
LINE = 64  # bytes

# The integers that a kernel is given, in the array `sizes`.
SIZES = (
    "nx", "ny", "nz", "margin", "x_stride", "z_stride", "tile_count", "steps", "streaming",
    "tile_rows", "tile_blocks", "scratch_size", "profile_stride", "pulse_count", "record_count", "row",
)  # fmt: skip

HEADER = """from numpy import {real} as real

from roofline.device.native import fetch_add, flush_denormals, restore_denormals
from roofline.graph.simd import fma, lane, load, offset, prefetch, splat, store, stream
from roofline.graph.sweeping import align_stack, pin, slide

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
    column = offset(scratch, thread * scratch_size)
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
{loops}
                        plane = offset(plane, rows * LANES * {plane_slots})
                        kept = offset(kept, rows * LANES * {memories})
{taps}
    restore_denormals(mode)
'''

# Between two steps of a pass, the state lies in a ring of two planes.
RINGS = f"""ring_stride = tile_rows * {STATE} * LANES
ring_size = tile_blocks * ring_stride
ring_row, ring_block = y0 - tiles[at + 2] + steps, (tiles[at + 4] - steps) // LANES - 2
ring = offset(plane, tile_rows * tile_blocks * LANES * {{plane_slots}} + ring_row * {STATE} * LANES - ring_block * ring_stride)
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
    column_slots: int  # vectors per row of the column buffer
    step_slots: int  # vectors per row and block that each step of a pass needs


def reflect_source(real: str) -> str:
    outputs = contract(reflection())
    names = {node: node.attr for node in ordered(outputs) if not node.args}
    body = indent(SIMD.statements(outputs, names), 2)
    arrays = ", ".join(f"{prefix}{field}{c}" for prefix in ("", "next_") for c in range(3) for field in "uv")
    header = HEADER.format(real=real, lanes=1)
    return REFLECT.format(header=header, arrays=arrays, body=body, u=names[outputs[0]], v=names[outputs[1]])


def lower(stencil: Stencil, places: dict[Field, Place], real: str, lanes: int, staged: bool) -> Lowered:
    """With `staged`, each stage of the stencil gets its own loop along y."""
    stages = stencil.stages if staged else [dict(stencil.outputs)]
    values = [value for stage in stages for value in stage.values()]
    piped = iter(pipelined(contract(values), swept=(X, Y, Z), vector_axis=Z))
    return _Writer(
        stencil, places, real, lanes, [{target: next(piped) for target in stage} for stage in stages]
    ).write()


class _Writer:
    def __init__(
        self, stencil: Stencil, places: dict[Field, Place], real: str, lanes: int, stages: Sequence[dict[Target, Expr]]
    ) -> None:
        self.stencil, self.places, self.real, self.lanes, self.stages = stencil, places, real, lanes, stages
        self.outputs = [value for stage in stages for value in stage.values()]
        self.warm = tuple(depth(self.outputs, "delay", axis) for axis in (X, Y, Z))
        self.names, fixed = invariants(self.outputs)
        self.fixed = SIMD.statements(fixed, self.names, "k")
        self.cuts = {value: symbol(key) for stage in stages for key, value in stage.items() if isinstance(key, int)}
        self.bodies = [
            dict(zip(stage, substitute(stage.values(), self.cuts if k else {}), strict=True))
            for k, stage in enumerate(stages)
        ]
        nodes = [(k, node) for k, body in enumerate(self.bodies) for node in ordered(body.values())]
        self.carried = {
            axis: [use for use in nodes if use[1].op == "delay" and use[1].attr == axis] for axis in (X, Y, Z)
        }
        self.column_slots = len(self.cuts) + len(self.carried[Z])
        loads = [node.attr for _, node in nodes if node.op == "symbol" and isinstance(node.attr, Load)]
        self.reads = [load for load in loads if isinstance(load.array, Field)]
        self.pointers: dict[str, str] = {}  # what the loops being written need, with its definition
        self.numbers = itertools.count()

    def write(self) -> Lowered:
        widths = {place.name: place.width for place in self.places.values()}
        ringed = self.stencil.name == "step"
        plane_slots = len(self.carried[X])
        slots = {"plane_slots": plane_slots, "step_slots": plane_slots + 2 * STATE * ringed}
        planes = [f"{name}_stride = z_stride * {width} * LANES" for name, width in widths.items()]
        used = [(self.places[load.array].name, load.offset[X]) for load in self.reads]
        used += [(self.places[target].name, 0) for target in self.stencil.outputs if isinstance(target, Field)]
        for name, dx in sorted(set(used)):
            planes.append(f"{_plane(name, dx)} = offset({name}, (origin + {dx} * x_stride) * {widths[name]} * LANES)")
        source = SWEEP.format(
            header=HEADER.format(real=self.real, lanes=self.lanes),
            name=self.stencil.name,
            arrays=", ".join(widths),
            sizes=indent(f"{name} = sizes[{k}]" for k, name in enumerate(SIZES)),
            scalars=indent([*(f"{name} = splat(scalars[{k}], LANES)" for k, name in enumerate(SCALARS)), *self.fixed]),
            planes=indent(planes + (RINGS.format(**slots).splitlines() if ringed else []), 5),
            prime=indent(self._prime(), 5),
            loops=indent(self._loops(), 6),
            taps=indent(self._taps() if self.stencil.advances else [], 5),
            warm_x=self.warm[X],
            warm_y=self.warm[Y],
            warm_z=int(any(not self._ahead(node) for _, node in self.carried[Z])),
            column_slots=self.column_slots,
            memories=self.stencil.memories,
            **slots,
        )
        return Lowered(source, self.warm, self.column_slots, slots["step_slots"])

    def _ahead(self, delay: Expr) -> bool:
        """Whether a z carry serves a shift upwards, and so holds what the vector before computed of this one."""
        return any(node.op == "slide" and node.attr > 0 and delay in node.args for node in self._all_nodes())

    def _all_nodes(self) -> list[Expr]:
        return [node for body in self.bodies for node in ordered(body.values())]

    def _field(self, field: Field, offset: Sequence[int] = (0, 0, 0)) -> str:
        """The pointer and index of a field's vector."""
        name, width, slot = self.places[field]
        plane = _plane(name, offset[X])
        pointer = f"{plane}_{offset[Z]}".replace("-", "m")
        self.pointers[pointer] = f"offset({plane}, (block + {offset[Z]}) * {name}_stride)"
        return f"{pointer}, (i * {width} + {offset[Y] * width + slot}) * LANES"

    def _column(self, slot: int) -> str:
        return f"column, (i * {self.column_slots} + {slot}) * LANES"

    def _carry(self, stage: int, delay: Expr) -> str:
        slot = self.carried[delay.attr].index((stage, delay))
        if delay.attr == Z:
            return self._column(len(self.cuts) + slot)
        return f"plane, (i * {len(self.carried[X])} + {slot}) * LANES" if delay.attr == X else f"carry{slot}"

    def _kept(self, memory: Memory) -> str:
        # A stage's memory lies together, so that each loop streams through its own.
        keys = [[key for key in stage if isinstance(key, Memory)] for stage in self.stages]
        stage = next(k for k, group in enumerate(keys) if memory in group)
        self.pointers[f"kept{stage}"] = f"offset(kept, rows * {sum(map(len, keys[:stage]))} * LANES)"
        return f"kept{stage}, (i * {len(keys[stage])} + {keys[stage].index(memory)}) * LANES"

    def _read(self, what: Load | int) -> str:
        if isinstance(what, int):
            return f"load({self._column(what)}, LANES)"
        array = what.array
        if isinstance(array, Profile):
            start = f"{array.axis * PROFILES + array.slot} * profile_stride + LANES"
            if array.axis == Y:
                return f"splat(profiles[{start} + y0 + i - {self.warm[Y]}], LANES)"
            name = f"profile{array.axis}{array.slot}"
            along_x = f"splat(profiles[{start} + x], LANES)"
            self.pointers[name] = along_x if array.axis == X else f"load(profiles, {start} + block * LANES, LANES)"
            return name
        assert isinstance(array, Field | Memory)
        return f"load({self._kept(array) if isinstance(array, Memory) else self._field(array, what.offset)}, LANES)"

    def _loop(self, stage: int, nodes: list[Expr], tail: Callable[[dict[Expr, str]], list[str]]) -> list[str]:
        names, lines = dict(self.names), []
        for node in nodes:
            if node in names:
                continue
            name = names[node] = f"t{next(self.numbers)}"
            args = [names[arg] for arg in node.args]
            if node.op == "symbol":
                lines.append(f"{name} = {self._read(node.attr)}")
            elif node.op == "slide":
                lines.append(f"{name} = slide({args[0]}, {args[1]}, {node.attr % self.lanes})")
            elif node.op == "delay" and node.attr == Y:
                lines += [f"{name} = {self._carry(stage, node)}", f"{self._carry(stage, node)} = {args[0]}"]
            elif node.op == "delay":
                where = self._carry(stage, node)
                lines += [f"{name} = load({where}, LANES)", f"store({where}, {args[0]})"]
            else:
                lines.append(f"{name} = {'pin' * TUNE.get('pin', 0)}({SIMD.spell(node, args)})")
        carries = [f"{self._carry(stage, node)} = zero" for node in nodes if node.op == "delay" and node.attr == Y]
        return [*carries, "for i in range(rows):", *indent(lines + tail(names)).splitlines()]

    def _with_pointers(self, lines: list[str]) -> list[str]:
        pointers, self.pointers = self.pointers, {}
        return [f"{name} = {value}" for name, value in pointers.items()] + lines

    def _prime(self) -> list[str]:
        """Fill the z carries for the first vector: compute those that look ahead, and empty the others."""
        if not self.carried[Z]:
            return []
        lines = []
        for stage in range(len(self.bodies)):
            delays = [node for k, node in self.carried[Z] if k == stage]
            ahead = [node.args[0] for node in delays if self._ahead(node)]

            def fill(names: dict[Expr, str], stage: int = stage, delays: list[Expr] = delays) -> list[str]:
                values = [names[node.args[0]] if self._ahead(node) else "zero" for node in delays]
                return [
                    f"store({self._carry(stage, node)}, {value})" for node, value in zip(delays, values, strict=True)
                ]

            lines += self._loop(stage, eager(ahead), fill) if delays else []
        return ["block = start - 1", *self._with_pointers(lines)]

    def _prefetches(self) -> list[str]:
        """The lines that the next vector along z will be the first to read."""
        lines = []
        size = self.lanes * (4 if self.real == "float32" else 8)
        furthest: dict[str, tuple[Field, tuple[int, ...]]] = {}
        for field, offset in sorted(self.reads, key=lambda load: (load.offset, -load.array.slot)):
            furthest[self.places[field].name] = field, offset
        for field, (dx, _, dz) in furthest.values():
            name, width, slot = self.places[field]
            for k in range(0, width, max(LINE // size, 1)):
                lines.append(f"prefetch({self._field(field._replace(slot=field.slot - slot + k), (dx, 1, dz + 1))})")
        return lines

    def _loops(self) -> list[str]:
        lines, prefetches = [], self._prefetches() if self.stencil.name in ("step", "absorb") else []
        for stage, body in enumerate(self.bodies):

            def finish(names: dict[Expr, str], stage: int = stage, body: dict[Target, Expr] = body) -> list[str]:
                tail = prefetches[len(self.bodies) - 1 - stage :: len(self.bodies)]
                results = []
                for target, value in body.items():
                    if isinstance(target, Field):
                        results.append(f"({self._field(target)}, {names[value]})")
                    else:
                        where = self._kept(target) if isinstance(target, Memory) else self._column(target)
                        tail.append(f"store({where}, {names[value]})")
                for test, verb in ("if i >= stream_from:", "stream"), ("elif i >= store_from:", "store"):
                    tail += [test, *(f"    {verb}{result}" for result in results)] * bool(results)
                return tail

            lines += self._loop(stage, eager(body.values()), finish)
        return self._with_pointers(lines)

    def _taps(self) -> list[str]:
        components = []
        for c in range(3):
            u, v = (f"offset({self._field(Field('next', 2 * c + k))})" for k in (0, 1))
            components += TAP_COMPONENT.format(u=u, v=v, c=c).splitlines()
        return TAPS.format(warm_y=self.warm[Y], components=indent(self._with_pointers(components), 3)).splitlines()


def _plane(name: str, dx: int) -> str:
    return f"{name}_{dx}".replace("-", "m")
