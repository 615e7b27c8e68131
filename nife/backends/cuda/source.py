"""A stencil as a CUDA kernel.

A block covers a patch of the y-z plane and marches along x. Each thread holds a pack of nodes. A value carried along
x stays in a register, one along y crosses through shared memory, and one along z by a warp shuffle. Threads in the
block's halo only compute values for their neighbours.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nife.backends.naming import INTERIOR, SCALARS, Axes, Place, cases, invariants
from nife.backends.tuning import Shape
from nife.physics.stencils import PROFILES, STATE, Field, Profile, Stencil
from roofline.codegen import Expr, ordered, symbol
from roofline.codegen.pipeline import depth, pipelined, substitute
from roofline.codegen.source import CUDA, contract, indent, render, with_real
from roofline.integers import round_up

X, Y, Z = range(3)
PROFILE_MARGIN = 64  # zeros at each end of a profile, for the threads of a patch that lie outside the mesh

# The integers that a kernel is given, as arguments.
SIZES = (
    "nx",
    "ny",
    "nz",
    "groups",
    "margin",
    "x_stride",
    "profile_stride",
    "pulse_count",
    "record_count",
    *INTERIOR,
    "row",
)


class Lowered(NamedTuple):
    source: str
    warm: int  # planes before the first output
    halo_y: tuple[int, int]  # rows at each side of a patch that give no output
    halo_z: tuple[int, int]  # likewise, threads
    shared: int  # bytes


def reflect_source(dtype: str) -> str:
    return with_real(dtype, render(__file__, "reflect.cu"))


def _composed(stencil: Stencil, steps: int) -> dict[Field, Expr]:
    """The outputs after `steps` steps. Each step's state passes through a "bundle", where the points act."""
    outputs = dict(zip(stencil.outputs, contract(stencil.outputs.values()), strict=True))
    if not stencil.advances:
        return outputs
    moved = [outputs[Field("next", slot)] for slot in range(STATE)]
    state = start = [symbol(Field("state", slot)) for slot in range(STATE)]
    for step in range(steps):
        bundle = Expr(
            "bundle", tuple(substitute(moved, dict(zip(start, state, strict=True)))), (step, steps - 1 - step)
        )
        state = [Expr("take", (bundle,), slot) for slot in range(STATE)]
    return {Field("next", slot): value for slot, value in enumerate(state)}


def lower(
    stencil: Stencil,
    places: dict[Field, Place],
    dtype: str,
    shape: Shape,
    steps: int = 1,
    whole: bool = True,
    layer_cases: Sequence[Axes] = (),
) -> Lowered:
    """The kernel for boxes that are `whole`, spanning the mesh along z, or for any."""
    graphs = {
        axes: pipelined(_composed(stencil.near(axes), steps).values(), [X]) for axes in cases(stencil, layer_cases)
    }
    values = graphs[X, Y, Z]
    halo_y, halo_z = (tuple(depth(values, "shift", (axis, by)) for by in (-1, 1)) for axis in (Y, Z))
    halo_z = tuple(round_up(nodes, shape.lanes * shape.align) // shape.lanes for nodes in halo_z)
    warm, loops, slots = depth(values, "delay", X), [], 0
    for axes, graph in graphs.items():
        writer = _Writer(places, shape, graph)
        writer.store(dict(zip(stencil.outputs, graph, strict=True)))
        test = " && ".join(f"{'xyz'[axis]}_clear" for axis in (X, Y, Z) if axis not in axes) or "true"
        body = indent([*writer.top, *writer.body, *writer.bottom], 3)
        loops.append(render(__file__, "march.cu", test=test, before=indent(writer.before, 2), body=body).strip())
        slots = max(slots, len(writer.slots))
    parameters = [
        *(
            f"{'' if field in stencil.outputs else 'const '}real* __restrict__ {place.name}"
            for field, place in places.items()
        ),
        *(f"real {name}" for name in SCALARS),
        *(f"int {name}" for name in SIZES),
    ]
    source = render(
        __file__,
        "sweep.cu",
        name=f"{stencil.name}, {steps} per pass",
        **shape._asdict(),
        prelude=render(__file__, "pack.cuh") + (render(__file__, "unaligned.cuh") if shape.unaligned else ""),
        parameters=",\n".join("    " + ", ".join(parameters[k : k + 4]) for k in range(0, len(parameters), 4)),
        halo_y_low=halo_y[0],
        halo_y_high=halo_y[1],
        halo_z_low=halo_z[0],
        halo_z_high=halo_z[1],
        warm=warm,
        idle="false" if whole else f"group < 0 || group >= groups || y >= patch.y1 + {halo_y[1]}",
        cases=len(loops),
        loops=" else ".join(loops),
    )
    rows = slots * shape.width * shape.height + 2 * shape.width
    size = rows * shape.lanes * np.dtype(dtype).itemsize * bool(slots)
    return Lowered(with_real(dtype, source), warm, (halo_y[0], halo_y[1]), (halo_z[0], halo_z[1]), size)


def _profile(profile: Profile, dx: int) -> str:
    start = f"profiles + {profile.axis * PROFILES + profile.slot} * profile_stride + {PROFILE_MARGIN}"
    return (f"Pack(*({start} + x + {dx}))", f"along_y({start} + y)", f"along_z({start} + group * LANES)")[profile.axis]


def _crosses_rows(node: Expr) -> bool:
    return node.op == "shift" and node.attr[0] == Y


class _Writer:
    """The statements before the loop along x, and at its top, middle and bottom."""

    def __init__(self, places: dict[Field, Place], shape: Shape, outputs: Sequence[Expr]) -> None:
        self.places, self.shape = places, shape
        self.before: list[str] = []
        self.top = ["const unsigned early = x + 1 < patch.x1 ? at + stride : at;"] * shape.ahead
        self.body: list[str] = []
        self.bottom: list[str] = []
        self.slots: dict[Expr, int] = {}  # of shared memory, for each exchange along y
        self.numbers = itertools.count()
        self.names, fixed = invariants(outputs)
        self.before += CUDA.statements(fixed, self.names, "k")
        nodes = ordered(outputs)
        self._windows([node for node in nodes if node.op == "symbol" and isinstance(node.attr.array, Field)])
        self._profiles([node for node in nodes if node.op == "symbol" and node not in self.names])

        # Exchanges along y that do not depend on one another share a barrier.
        rounds: dict[Expr, int] = {}
        for node in nodes:
            rounds[node] = max((rounds[arg] for arg in node.args), default=0) + _crosses_rows(node)
        last = max(rounds.values())
        for k in range(1, last + 1):
            crossing = [node for node in nodes if _crosses_rows(node) and rounds[node] == k]
            for node in crossing:
                self._compute(node.args[0])
                self.slots[node] = slot = len(self.slots)
                self.body.append(f"offer<{node.attr[1]}>(mine, {slot}, {self.names[node.args[0]]});")
            self.body.append("__syncthreads();")
        self.bottom += ["__syncthreads();"] * (last == 1)  # with more, each barrier guards the other rounds' slots

    def _address(self, field: Field, dx: int, dy: int, at: str = "at") -> str:
        terms = [f" + {d} * {stride}" for d, stride in ((dx, "x_stride"), (dy, "groups")) if d]
        return f"{self.places[field].name}, {at}{''.join(terms)}, groups"

    def _windows(self, nodes: list[Expr]) -> None:
        """A field's planes pass through a window of registers, so that each is read once, and early."""
        windows: defaultdict[tuple[Field, int], dict[int, Expr]] = defaultdict(dict)
        for node in nodes:
            field, (dx, dy, _) = node.attr
            windows[field, dy][dx] = node
        for (field, dy), planes in windows.items():
            front = max(planes)
            if self.shape.prefetch:
                self.top.append(f"if (x + 1 < patch.x1) prefetch({self._address(field, front + 1, dy)});")
            held = {dx: f"w{next(self.numbers)}" for dx in range(min(planes), front + self.shape.ahead + 1)}
            *older, newest = held
            self.before += [f"Pack {held[dx]} = load({self._address(field, dx, dy)});" for dx in older]
            address = self._address(field, front, dy, "early" if self.shape.ahead else "at")
            self.top.append(f"const Pack {held[newest]} = load({address});")
            self.bottom += [f"{held[dx]} = {held[dx + 1]};" for dx in older]
            self.names |= {node: held[dx] for dx, node in planes.items()}

    def _profiles(self, nodes: list[Expr]) -> None:
        """They are read before any barrier, which a load could not be moved across."""
        read: dict[str, str] = {}
        for node in nodes:
            profile, (dx, _, _) = node.attr
            if (value := _profile(profile, dx)) not in read:
                read[value] = f"w{next(self.numbers)}"
                (self.top if profile.axis == X else self.before).append(f"const Pack {read[value]} = {value};")
            self.names[node] = read[value]

    def _compute(self, output: Expr) -> None:
        for node in ordered([output], self.names):
            name, args = f"t{next(self.numbers)}", [self.names[arg] for arg in node.args]
            self.names[node] = f"{args[0]}[{node.attr}]" if node.op == "take" else name
            if node.op == "delay":
                self.before.append(f"Pack {name}(0);")
                self.bottom.insert(0, f"{name} = {args[0]};")
            elif _crosses_rows(node):
                self.body.append(f"const Pack {name} = shift_y<{node.attr[1]}>(mine, {self.slots[node]}, {args[0]});")
            elif node.op == "shift":
                self.body.append(f"const Pack {name} = shift_z<{node.attr[1]}>({args[0]});")
            elif node.op == "bundle":
                step, lead = node.attr
                self.before.append(f"Cursor {name}_points(my_starts, points, y, ny, group, groups, patch.x0 - {lead});")
                self.body += [
                    f"Pack {name}[] = {{{', '.join(args)}}};",
                    f"{name}_points.serve({name}, x + {lead}, tables, first_row + {step}, patch, owns, dt);",
                ]
            elif node.op != "take":
                self.body.append(CUDA.assignment.format(name, CUDA.spell(node, args)))

    def store(self, outputs: dict[Field, Expr]) -> None:
        for value in outputs.values():
            self._compute(value)
        for target, value in outputs.items():
            self.body.append(f"store({self._address(target, 0, 0)}, {self.names[value]}, x >= patch.x0, owns);")
