"""A stencil as Python source over explicit vectors, for Numba.

A kernel does one plane of a piece of a tile, a row or two at a time, and each row a vector at a time along z, in which
memory is contiguous. Values carried along x and y wait in a plane and a row buffer. Those carried along z are too many
for registers, and wait in two small buffers that swap. Loops start early to fill the carries, and store nothing until
they are full.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nife.backends.cpu.loops import Core, Loops, X, Y, Z
from nife.backends.naming import SCALARS, Place
from nife.physics.stencils import STATE, Field, Memory, Stencil, reflection
from roofline.codegen import ordered
from roofline.codegen.pipeline import depth, pipelined
from roofline.codegen.source import SIMD, contract, indent
from roofline.hardware.cpu import LINE

STACK = 64 << 10  # bytes for the row buffer; a longer one lies in the scratch

# The integers that a kernel is given, in the arrays `sizes` and `piece`.
SIZES = (
    "nx", "ny", "nz", "margin", "x_stride", "y_stride", "steps", "streaming",
    "profile_stride", "pulse_count", "record_count", "row",
)  # fmt: skip
PIECE = (
    "x_start", "x_stop", "y_start", "y_stop", "z_start", "z_stop", "width", "area",
    "plane_start", "memory_start", "homes_start", "height",
)  # fmt: skip

HEADER = """from numpy import {real} as real

from roofline.codegen.native import flush_denormals, restore_denormals
from roofline.codegen.simd import fma, lane, load, offset, prefetch, splat, store, stream
from roofline.codegen.sweeping import look_up, on_stack, slide
from roofline.codegen.traced import traced, when

LANES = {lanes}
"""

SWEEP = '''{header}ROWS = {rows}

{functions}
def sweep(
    front, piece, scratch, sizes, scalars, profiles, memory, points, point_rows, injections, pulses, records, {arrays}
):
    """{name}"""
{sizes}
    zero = splat(real(0), LANES)
    constants = on_stack(zero, {stack_slots})
    line = on_stack(zero, {line_room}) if width * {y_slots} <= {line_room} else scratch
{scalars}
    new = offset(constants, {constant_slots} * LANES)
    old = offset(new, ROWS * {z_slots} * LANES)
    # Step k of a pass runs k planes behind the first, and the earlier steps cover more than the piece.
    for step in range(steps):
        x, wider = front - step, steps - 1 - step
        x0, x1 = max(x_start - wider, 0), min(x_stop + wider, nx)
        if x < x0 - {warm[0]} or x >= x1:
            continue
        y0, y1 = max(y_start - wider, 0), min(y_stop + wider, ny)
        z0, z1 = max(z_start - wider, 0), min(z_stop + wider, nz)
        start = max(z0 // LANES - {warm[2]}, 0)
        count = (z1 + LANES - 1) // LANES - start
        plane = offset(scratch, plane_start + step * area * {step_slots} * LANES)
        kept = offset(memory, memory_start + (x - x0 + {warm[0]}) * (y1 - y0 + {warm[1]}) * count * {memories} * LANES)
        origin = margin + x * x_stride + start
{planes}
        if y0 == 0:  # row -1 has no stiffness, so any finite carries will do for it
            for i in range(count * {y_slots}):
                store(line, i * LANES, zero)
        for first in range(max(y0 - {warm[1]}, -1), y1, ROWS):
            rows = min(ROWS, y1 - first) if ROWS > 1 else 1
            i = -1
            for k in range(rows):
                y, those = first + k, offset(old, k * {z_slots} * LANES)
{prime}
            for i in range(count):
{ahead}
                for k in range(rows):
                    y, these, those = first + k, offset(new, k * {z_slots} * LANES), offset(old, k * {z_slots} * LANES)
                    store_from = z0 // LANES - start if x >= x0 and y >= y0 else count
                    stream_from = store_from if streaming and wider == 0 else count
{vector}
                    plane, kept = offset(plane, {x_slots} * LANES), offset(kept, {memories} * LANES)
                new, old = old, new
{points}
'''

# In place, a table says where the rows in the tile's `ghost_rows.reach` are.
HOMES = "homes_0, homes_1 = offset(homes, homes_start + x * height), offset(homes, homes_start + (x + 1) * height)"

# Otherwise, between two steps of a pass the state lies in a ring of two planes.
RINGS = f"""ring_stride, ring_size = width * {STATE} * LANES, area * {STATE} * LANES
corner = (steps + 2 - y_start) * width + start - (z_start - steps) // LANES + 2
ring = offset(plane, (area * {{x_slots}} + corner * {STATE}) * LANES)
if step > 0:
    below = -area * {{step_slots}} * LANES
    state_0, state_1 = offset(ring, below + (x & 1) * ring_size), offset(ring, below + (~x & 1) * ring_size)
    state_stride = ring_stride
if wider > 0:
    next_0, next_stride = offset(ring, (x & 1) * ring_size), ring_stride"""

POINTS = """if x >= x0:
    for point in range(point_rows[x * ny + y0], point_rows[x * ny + y1]):
        y, z, record = points[4 * point], points[4 * point + 1], points[4 * point + 3]
        if z0 <= z < z1:
            i = z // LANES - start
            pulse = pulses[(row + step) * pulse_count + points[4 * point + 2]]
{components}"""

POINT_COMPONENT = """u, v = offset({u}), offset({v})
injection = injections[3 * point + {c}] * pulse
u[z % LANES] += scalars[0] * injection
v[z % LANES] += injection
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
    line_slots: int  # vectors of the row buffer, for each in a row
    step_slots: int  # vectors that each step of a pass needs, for each in a plane


def reflect_source(real: str) -> str:
    outputs = contract(reflection())
    names = {node: node.attr for node in ordered(outputs) if not node.args}
    body = indent(SIMD.statements(outputs, names), 2)
    arrays = ", ".join(f"{prefix}{field}{c}" for prefix in ("", "next_") for c in range(3) for field in "uv")
    header = HEADER.format(real=real, lanes=1)
    return REFLECT.format(header=header, arrays=arrays, body=body, u=names[outputs[0]], v=names[outputs[1]])


def lower(stencil: Stencil, places: dict[Field, Place], real: str, core: Core, whole: bool, in_place: bool) -> Lowered:
    outputs = dict(zip(stencil.outputs, contract(stencil.outputs.values()), strict=True))
    kept = [value for target, value in outputs.items() if isinstance(target, Memory)]
    values = pipelined(outputs.values(), swept=(X, Y, Z), vector_axis=Z, anywhere=kept, longest=2)
    ringed = stencil.name == "step" and not in_place
    loops = Loops(dict(zip(outputs, values, strict=True)), places, core, in_place)
    warm = depth(values, "delay", X), depth(values, "delay", Y), int(len(loops.primed) < len(loops.carried[Z]))
    x_slots, y_slots, z_slots = (len(loops.carried[axis]) for axis in (X, Y, Z))
    slots = {"x_slots": x_slots, "z_slots": z_slots, "step_slots": x_slots + 2 * STATE * ringed}
    ahead, vector = loops.vector(whole)
    prime = loops.prime()
    points = _points(loops) if stencil.advances else []

    widths = {place.name: place.width for place in places.values()}
    planes = [f"{name}_stride = y_stride * {width} * LANES" for name, width in widths.items()]
    for plane, (name, dx) in sorted(loops.planes.items()):
        planes.append(f"{plane} = offset({name}, (origin + {dx} * x_stride) * {widths[name]} * LANES)")
    planes += [HOMES] * in_place
    planes += RINGS.format(**slots).splitlines() * ringed
    source = SWEEP.format(
        header=HEADER.format(real=real, lanes=core.lanes),
        rows=core.rows,
        functions="".join(loops.functions),
        name=stencil.name,
        arrays=", ".join([*widths, *["homes"] * in_place]),
        sizes=indent([*_unpacked("sizes", SIZES), *_unpacked("piece", PIECE)]),
        scalars=indent([*(f"{name} = splat(scalars[{k}], LANES)" for k, name in enumerate(SCALARS)), *loops.setup]),
        stack_slots=len(loops.constants) + 2 * core.rows * z_slots,
        line_room=STACK // LINE * core.per_line,
        y_slots=y_slots,
        constant_slots=len(loops.constants),
        planes=indent(planes, 2),
        prime=indent(prime, 4),
        ahead=indent(ahead, 4),
        vector=indent(vector, 5),
        points=indent(points, 2),
        warm=warm,
        memories=stencil.memories,
        **slots,
    )
    return Lowered(source, warm, y_slots, slots["step_slots"])


def _unpacked(array: str, names: Sequence[str]) -> list[str]:
    return [f"{name} = {array}[{k}]" for k, name in enumerate(names)]


def _points(loops: Loops) -> list[str]:
    lines = []
    for c in range(3):
        u, v = (loops.field(Field("next", 2 * c + k)) for k in (0, 1))
        lines += POINT_COMPONENT.format(u=u, v=v, c=c).splitlines()
    return POINTS.format(components=indent(loops.with_pointers(lines), 3)).splitlines()
