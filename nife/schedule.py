"""The kernels of one pass, in the order that they run, and what they cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nife import boundaries, stencils
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, in_turn
from nife.backends.volume import Volume
from nife.box import Box, around, grown, nodes, overlap, whole_box, within
from nife.part import Part
from nife.problem import Problem
from nife.stencils import LAYER_MEMORIES, Stencil
from roofline.graph import flops


class Kernel(NamedTuple):
    """One launch, with its useful flops and compulsory bytes."""

    name: str
    sweep: Sweep
    flops: int
    bytes: int


class Regions:
    """How the stored box is divided among kernels. Boxes count from its corner."""

    def __init__(self, problem: Problem, part: Part, stored: Box, backend: Backend, depth: int) -> None:
        self.zones = boundaries.zones(problem, stored, backend.grain, backend.deep_layers)
        self.owned = within(part.owned, stored)
        core = []
        for axis, span in enumerate(self.owned):
            shell, unit = max(depth, part.shell[axis]), backend.layout.lanes if axis == 2 else 1
            start = -(-(span.start + shell) // unit) * unit if span.start else 0
            core.append(
                range(start, (span.stop - shell) // unit * unit if span.stop < len(stored[axis]) else span.stop)
            )
        self.core = tuple(core)  # the owned nodes that no neighbour needs

    @property
    def layer_words(self) -> int:
        """A generous estimate of the absorbing layers' memory."""
        padded = (len(zone.damped) * nodes([grown(box, 1, 1)]) for zone, boxes in self.zones.items() for box in boxes)
        return 2 * LAYER_MEMORIES * sum(padded)


def reflection(problem: Problem, owned: Box, stored: Box, backend: Backend, setting: Setting) -> Kernel | None:
    """The kernel for the nodes that symmetries tie, if there are any."""
    ties = boundaries.ties(problem, owned)
    if not (count := len(ties.sign)):
        return None
    corner, state = np.array([[span.start] for span in stored]), setting.volumes[0]["state"]
    node, image = (state.offsets(2 * ties.component + 1, at - corner) for at in (ties.node, ties.image))
    order = np.argsort(node, kind="stable")
    columns = ties.component, node, image, setting.taps.record_of(ties.node), ties.sign.astype(backend.dtype)
    sweep = backend.reflect(TieTable(*(column[order] for column in columns)), setting)
    return Kernel("reflect", sweep, flops(stencils.reflection()) * count, 6 * count * backend.dtype.itemsize)


class Schedule:
    """A pass of `steps` steps: `passes[0]` reads the first state volume and writes the second, `passes[1]` returns."""

    def __init__(
        self,
        backend: Backend,
        setting: Setting,
        regions: Regions,
        part: Part,
        operators: Sequence[Stencil],
        tied: Kernel | None,
        steps: int,
    ) -> None:
        def kernel(stencil: Stencil, boxes: list[Box]) -> Kernel:
            count, sweep = nodes(boxes), backend.sweep(stencil, boxes, setting, steps)
            size = stencil.words * count * backend.dtype.itemsize
            return Kernel(stencil.name, sweep, stencil.flops * count * steps, size)

        def update(boxes: list[Box]) -> list[list[Kernel]]:
            """Groups that run in turn; the kernels of one may run together."""
            group = []
            for zone, extent in sorted(regions.zones.items(), reverse=True):  # the interior comes last
                if found := [box for a in extent for b in boxes if nodes([box := overlap(a, b)])]:
                    plain = operators and not zone.damped
                    stencil = operators[-1] if plain else stencils.fused(setting.constants, backend.order, *zone)
                    group.append(kernel(stencil, found))
            return [] if not group else [group, [tied]] if tied else [group]

        stored = whole_box(backend.shape)
        before = [[kernel(stencil, [stored])] for stencil in operators[:-1]]
        before += update(around(regions.owned, regions.core))
        after = update([regions.core])
        self.steps, self.kernels = steps, [kernel for group in before + after for kernel in group]

        self.passes: list[Call] = []
        for parity, volumes in enumerate(setting.volumes):
            first, last = (
                [backend.together([kernel.sweep.calls[parity] for kernel in group]) for group in groups]
                for groups in (before, after)
            )
            if regions.owned != stored:
                last = [
                    partial(_trade, part.send, volumes["next"]),
                    *last,
                    partial(_trade, part.receive, volumes["next"]),
                ]
            self.passes.append(in_turn(first + last))
        self.pairs = [partial(_pair, self.passes[k], self.passes[1 - k], steps) for k in (0, 1)]


def _pair(there: Call, back: Call, steps: int, row: int) -> None:
    there(row)
    back(row + steps)


def _trade(action: Callable[[Volume], None], state: Volume, row: int) -> None:
    action(state)
