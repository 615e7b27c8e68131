"""A stencil as Python source over explicit vectors, for Numba.

A kernel does one plane of a tile or of a band, a row at a time, and each row a vector at a time along z, in which
memory is contiguous. Values carried along x and y wait in a plane and a row buffer. Those carried along z that find no
register wait in two small buffers that swap. Loops start early to fill the carries, and store nothing until they are
full. A band spans a strip of its rows, which is all of them unless they are long. The strip is cut into chunks, and all
rows do one chunk before the next, so that the row buffer stays in L1.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nife.backends.cpu.code import Code
from nife.backends.cpu.loops import Core, Loops, X, Y, Z
from nife.backends.naming import INTERIOR, SCALARS, Axes, Place, cases
from nife.physics.stencils import STATE, Field, Stencil
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.pipeline import depth, pipelined
from roofline.codegen.source import contract, indent, render

STACK = 64 << 10  # bytes for the row buffer; a longer one lies in the scratch

# The integers that a kernel is given, in the arrays `sizes` and `tile`.
SIZES = (
    "nx", "ny", "nz", "margin", "x_stride", "y_stride", "steps", "streaming", "chunks",
    "profile_stride", "pulse_count", "record_count", *INTERIOR, "row",
)  # fmt: skip
TILE = (
    "x_start", "x_stop", "y_start", "y_stop", "z_start", "z_stop", "width", "area",
    "edge_start", "plane_start", "table_start", "height", "band_planes", "bands", "strips", "blocks",
)  # fmt: skip

# Whether no absorbing layer across x, y or z is near.
CLEAR = "x_low <= x < x_high", "y_low <= y < y_high", "z_clear"

# In place, a table says where the rows in the tile's `ghost_rows.reach` are, for this plane and the next.
ROW_TABLES = [
    f"row_table_{dx} = offset(row_table, table_start + {x} * height)" for dx, x in enumerate(("x", "(x + 1)"))
]


class Lowered(NamedTuple):
    source: str
    warm: tuple[int, int]  # planes and rows before the first output
    line_slots: int  # vectors of the row buffer, for each in a row
    edge_slots: int  # vectors that a row hands from one chunk to the next
    step_slots: int  # vectors that each step of a pass needs, for each in a plane


def lower(
    stencil: Stencil,
    places: dict[Field, Place],
    real: str,
    core: Core,
    whole: bool,
    in_place: bool,
    layer_cases: Sequence[Axes],
) -> Lowered:
    values = pipelined(contract(stencil.outputs.values()), swept=(X, Y, Z), vector_axis=Z, longest=2)
    known = {axes: stencil.known(axes) for axes in cases(stencil, layer_cases)}
    ringed = stencil.name == "step" and not in_place
    loops = Loops(dict(zip(stencil.outputs, values, strict=True)), places, core, in_place, known)
    warm = depth(values, "delay", X), depth(values, "delay", Y), int(len(loops.primed) < len(loops.carried[Z]))
    x_slots, y_slots, z_slots = (len(loops.carried[axis]) for axis in (X, Y, Z))
    edge_slots = z_slots - len(loops.primed)
    slots = {"x_slots": x_slots, "step_slots": x_slots + 2 * STATE * ringed}
    row = _row(loops.vector(whole), x_slots)
    prime = loops.prime()
    points = _points(loops) if stencil.advances else []

    widths = {place.name: place.width for place in places.values()}
    planes = [f"{name}_stride = y_stride * {width} * LANES" for name, width in widths.items()]
    for plane in sorted(loops.planes):
        planes.append(
            f"{plane} = offset({plane.array}, (origin + {plane.dx} * x_stride) * {widths[plane.array]} * LANES)"
        )
    planes += ROW_TABLES * in_place
    if ringed:  # between two steps of a pass the state lies in a ring of two planes
        planes += render(__file__, "rings.py.in", fields=STATE, **slots).splitlines()
    next_band = save = restore = ""
    if core.banded:
        next_band, (save, restore) = render(__file__, "band.py.in", **widths), loops.hand_over()
        save, restore = f"if i_stop < count:\n    {save}", f"if i_start > 0:\n    {restore}"
    source = render(
        __file__,
        "sweep.py.in",
        header=render(__file__, "header.py.in", real=real, lanes=core.lanes, line=core.lanes * core.per_line),
        banded=core.banded,
        strips=core.banded and not whole,
        functions="".join(loops.functions),
        name=stencil.name,
        arrays=", ".join([*widths, *["row_table"] * in_place]),
        sizes=indent([*_unpacked("sizes", SIZES), *_unpacked("tile", TILE)]),
        scalars=indent([*(f"{name} = splat(scalars[{k}], LANES)" for k, name in enumerate(SCALARS)), *loops.setup]),
        stack_slots=len(loops.constants) + 2 * z_slots,
        line_room=STACK // CACHE_LINE * core.per_line,
        y_slots=y_slots,
        z_slots=z_slots,
        edge_slots=edge_slots,
        next_band=indent(next_band.splitlines()),
        constant_slots=len(loops.constants),
        planes=indent(planes, 2),
        prime=indent(prime, 4),
        restore=indent(restore.splitlines(), 4),
        row=indent(row, 4),
        save=indent(save.splitlines(), 4),
        points=indent(points, 2),
        warm_x=warm[X],
        warm_y=warm[Y],
        warm_z=warm[Z],
        **slots,
    )
    return Lowered(source, warm[:2], y_slots, edge_slots, slots["step_slots"])


def _row(bodies: dict[Axes, list[str]], x_slots: int) -> list[str]:
    """The loop along a row. With several bodies, it is a run before, between and after the layers across z."""

    def run(span: str, body: list[str]) -> list[str]:
        return render(__file__, "run.py.in", span=span, vector=indent(body), x_slots=x_slots).splitlines()

    if len(bodies) == 1:
        return run("i_start, i_stop", *bodies.values())
    lines = ["for a, b, z_clear in (i_start, i_low, False), (i_low, i_high, True), (i_high, i_stop, False):"]
    for k, (axes, body) in enumerate(bodies.items()):
        test = " and ".join(CLEAR[axis] for axis in (X, Y, Z) if axis not in axes)
        lines += [
            f"    {'elif' if k else 'if'} {test or True}:",
            indent(run("max(a, i_start), min(b, i_stop)", body), 2),
        ]
    return "\n".join(lines).splitlines()


def _unpacked(array: str, names: Sequence[str]) -> list[str]:
    return [f"{name} = {array}[{k}]" for k, name in enumerate(names)]


def _points(loops: Loops) -> list[str]:
    """Add the sources' injections in this plane, and record its receivers."""
    lines = []
    for c in range(3):
        u, v = (loops.field(Field("next", 2 * c + k)) for k in (0, 1))
        lines += [
            Code.of("u, v = {}, {}", u.call("offset"), v.call("offset")),
            Code(f"injection = injections[3 * point + {c}] * pulse"),
            Code("u[z % LANES] += scalars[0] * injection"),
            Code("v[z % LANES] += injection"),
            Code("if record >= 0:"),
            Code(f"    records[((row + step) * record_count + record) * 3 + {c}] = v[z % LANES]"),
        ]
    return render(__file__, "points.py.in", components=indent(loops.with_pointers(lines), 3)).splitlines()
