"""A stencil as a CUDA kernel.

A block covers a patch of the y-z plane and marches along x. Each thread holds a pack of nodes. A value carried along
x stays in a register, one along y crosses through shared memory, and one along z by a warp shuffle. Threads in the
block's halo only compute values for their neighbours.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nife.backends.cuda.loop import Loop, X, Y, Z
from nife.backends.naming import INTERIOR, SCALARS, Axes, Place, cases
from nife.backends.tuning import Shape
from nife.physics.stencils import STATE, Field, Stencil
from roofline.codegen import Expr, symbol
from roofline.codegen.pipeline import depth, pipelined, substitute
from roofline.codegen.source import contract, indent, render, with_real
from roofline.integers import round_up

POINTS = 3  # the bit of `Patch::meets` for sources and receivers, after those for the layers across each axis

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
    if not stencil.advances:
        return stencil.outputs
    moved = [stencil.outputs[Field("next", slot)] for slot in range(STATE)]
    state = start = [symbol(Field("state", slot)) for slot in range(STATE)]
    for step in range(steps):
        bundle = Expr(
            "bundle", tuple(substitute(moved, dict(zip(start, state, strict=True)))), (step, steps - 1 - step)
        )
        state = [Expr("take", (bundle,), slot) for slot in range(STATE)]
    return {Field("next", slot): value for slot, value in enumerate(state)}


class Kernel:
    """A stencil for boxes that are `whole`, spanning the mesh along z, or for any."""

    def __init__(
        self,
        stencil: Stencil,
        places: dict[Field, Place],
        dtype: str,
        steps: int = 1,
        whole: bool = True,
        layer_cases: Sequence[Axes] = (),
    ) -> None:
        self.stencil, self.places, self.dtype, self.steps, self.whole = stencil, places, dtype, steps, whole
        # Contracted before the layers' terms are dropped, all loops round alike, so it is no matter where blocks end.
        contracted = dict(zip(stencil.outputs, contract(stencil.outputs.values()), strict=True))
        self._graphs = {
            axes: pipelined(_composed(dataclasses.replace(stencil, outputs=contracted).near(axes), steps).values(), [X])
            for axes in cases(stencil, layer_cases)
        }
        self._lowered: dict[Shape, Lowered] = {}

    def _loops(self, shape: Shape) -> dict[Axes, Loop]:
        """By what a block may meet to take each. Only the last serves points, as its branches slow a loop down."""
        found = {}
        for meets in [*self._graphs, *[(X, Y, Z, POINTS)] * self.stencil.advances]:
            outputs = dict(zip(self.stencil.outputs, self._graphs[meets[:POINTS]], strict=True))
            found[meets] = Loop(outputs, self.places, shape, POINTS in meets)
        return found

    def lowered(self, shape: Shape) -> Lowered:
        key = shape._replace(planes=0)  # which only the patches depend on
        if key not in self._lowered:
            self._lowered[key] = self._lower(shape)
        return self._lowered[key]

    def _lower(self, shape: Shape) -> Lowered:
        values, loops = self._graphs[X, Y, Z], self._loops(shape)
        warm = depth(values, "delay", X)
        y_low, y_high = (depth(values, "shift", (Y, by)) for by in (-1, 1))
        z_low, z_high = (
            round_up(depth(values, "shift", (Z, by)), shape.lanes * shape.align) // shape.lanes for by in (-1, 1)
        )
        marches = [
            render(
                __file__,
                "march.cu",
                excluded=sum(1 << bit for bit in range(POINTS + 1) if bit not in meets),
                unroll=1 if k or self.stencil.absorbs else shape.unroll,
                before=indent(loop.before, 2),
                body=indent([*loop.top, *loop.body, *loop.bottom], 3),
            ).strip()
            for k, (meets, loop) in enumerate(loops.items())
        ]
        sizes = [f"int {name}" for name in SIZES]
        arrays = [
            f"{'' if field in self.stencil.outputs else 'const '}real* __restrict__ {place.name}"
            for field, place in self.places.items()
        ]
        headers = ["pack.cuh", *["unaligned.cuh"] * shape.unaligned, *["staging.cuh"] * bool(shape.staged)]
        each = " ".join(f"AT({row}, {lane}, statement)" for row, lane in np.ndindex(shape.rows, shape.lanes))
        source = render(
            __file__,
            "sweep.cu",
            name=f"{self.stencil.name}, {self.steps} per pass",
            **shape._asdict(),
            prelude="".join(render(__file__, header, each=each) for header in headers),
            sizes=_listed(sizes[:-1]),
            parameters=_listed([*arrays, *(f"real {name}" for name in SCALARS), *sizes]),
            halo_y_low=y_low,
            halo_y_high=y_high,
            halo_z_low=z_low,
            halo_z_high=z_high,
            warm=warm,
            lead=self.steps - 1,
            advances=int(self.stencil.advances),
            idle="false" if self.whole else f"group < 0 || group >= groups || y >= patch.y1 + {y_high}",
            loops=" else ".join(marches),
        )
        slots = max(loop.slots for loop in loops.values())
        rows = (slots * shape.height + 2) * shape.width * bool(slots)
        size = rows * shape.lanes * np.dtype(self.dtype).itemsize
        return Lowered(with_real(self.dtype, source), warm, (y_low, y_high), (z_low, z_high), size)

    def fitted(self, shape: Shape, shared: int) -> Shape:
        """`shape`, with only as many staged planes as fit in `shared` bytes."""
        while shape.staged and self.lowered(shape).shared > shared:
            shape = shape._replace(staged=shape.staged - 1)
        return shape


def _listed(parameters: list[str]) -> str:
    return ",\n".join("    " + ", ".join(parameters[k : k + 4]) for k in range(0, len(parameters), 4))
