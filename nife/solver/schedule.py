"""The kernels of one pass, in the order that they run, and what they cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nife.backends.base import Backend, Call, Setting, Sweep, Task, TieTable, Volumes, in_turn
from nife.backends.volume import Volume
from nife.box import Box, around, common, nodes, whole_box
from nife.physics import boundaries, stencils
from nife.physics.boundaries import Zone
from nife.physics.problem import Problem
from nife.physics.stencils import Stencil
from nife.solver.regions import Regions
from nife.solver.subdomain import Subdomain
from roofline.codegen import flops


class Kernel(NamedTuple):
    """One launch, with its useful flops and compulsory bytes."""

    name: str
    sweep: Sweep
    flops: int
    bytes: int


def reflection(problem: Problem, owned: Box, stored: Box, backend: Backend, setting: Setting) -> Kernel | None:
    """The kernel for the nodes that symmetries tie, if there are any."""
    ties = boundaries.ties(problem, owned)
    if not (count := len(ties.sign)):
        return None
    corner, state = np.array([[span.start] for span in stored]), setting.volumes[0]["state"]
    node, image = (state.offsets(2 * ties.component + 1, at - corner) for at in (ties.node, ties.image))
    order = np.argsort(node, kind="stable")
    columns = ties.component, node, image, setting.points.record_of(ties.node), ties.sign.astype(backend.dtype)
    sweep = backend.reflect(TieTable(*(column[order] for column in columns)), setting)
    return Kernel("reflect", sweep, flops(stencils.reflection()) * count, 6 * count * backend.dtype.itemsize)


class Schedule:
    """A pass of `steps` steps: `passes[0]` reads the first state volume and writes the second, `passes[1]` returns.

    A pass that works `in_place` leaves its result where it found the state. It has no use for `pairs`, which go there
    and back for a GPU to replay.
    """

    def __init__(self, steps: int, kernels: list[Kernel], passes: list[Call]) -> None:
        self.steps, self.kernels, self.passes = steps, kernels, passes
        self.in_place = kernels[-1].sweep.in_place
        self.pairs = [partial(_pair, passes[k], passes[1 - k], steps) for k in (0, 1)]


def routes(states: Sequence[Volume], others: Volumes) -> list[Volumes]:
    """The setting's volumes: between the two states, and then to and from a third, if a crust needs one."""
    pairs = [(0, 1), (1, 0), (0, 2), (1, 2), (2, 1), (2, 0)]
    return [{"state": states[a], "next": states[b], **others} for a, b in pairs if max(a, b) < len(states)]


class Planner:
    """Builds the schedules of a simulation. `operators` are empty unless that is the variant."""

    def __init__(
        self, backend: Backend, setting: Setting, regions: Regions, operators: Sequence[Stencil], tied: Kernel | None
    ) -> None:
        self._backend, self._setting, self._regions, self._operators = backend, setting, regions, operators
        self._tied = [tied] if tied else []

    def schedules(self, part: Subdomain, depth: int) -> list[Schedule]:
        """One for a full pass, and one for a single step if that is less."""
        if self._regions.unblocked:
            return self._with_crust()
        return [self._plain(part, steps) for steps in sorted({depth, 1}, reverse=True)]

    def _kernel(self, tasks: list[Task], boxes: list[Box], steps: int, counted: list[Box]) -> list[Kernel]:
        """A launch, unless it has nothing to do. Only its work on `counted` is useful."""
        if not (tasks := [Task(stencil, found) for stencil, own in tasks if (found := common(own, boxes))]):
            return []
        counts = [(stencil, nodes(common(own, counted))) for stencil, own in tasks]
        words = sum(stencil.words * count for stencil, count in counts)
        work = sum(stencil.flops * count for stencil, count in counts) * steps, words * self._backend.dtype.itemsize
        sweep = self._backend.sweep(tasks, boxes, self._setting, steps)
        return [Kernel(tasks[-1].stencil.name, sweep, *work)]

    def _stencil(self, zone: Zone) -> Stencil:
        if self._operators and not zone.damped:
            return self._operators[-1]
        return stencils.fused(self._setting.constants, self._backend.tuning.order, *zone)

    def _update(self, boxes: list[Box], steps: int = 1, counted: list[Box] | None = None) -> list[Kernel]:
        zones = sorted(self._regions.zones.items(), reverse=True)  # the interior comes last
        return self._kernel([Task(self._stencil(zone), own) for zone, own in zones], boxes, steps, counted or boxes)

    def _plain(self, part: Subdomain, steps: int) -> Schedule:
        owned, core, stored = self._regions.owned, self._regions.core, [whole_box(self._backend.shape)]
        before = [
            k for stencil in self._operators[:-1] for k in self._kernel([Task(stencil, stored)], stored, 1, stored)
        ]
        after: list[Kernel] = []
        for kernels, boxes in (before, around(owned, core)), (after, [core]):
            if update := self._update(boxes, steps):
                kernels += update + self._tied
        passes = []
        for parity, volumes in enumerate(self._setting.volumes):
            first, last = ([kernel.sweep.calls[parity] for kernel in kernels] for kernels in (before, after))
            if [owned] != stored:
                send, receive = (partial(_trade, action, volumes["next"]) for action in (part.send, part.receive))
                last = [send, *last, receive]
            passes.append(in_turn(first + last))
        return Schedule(steps, before + after, passes)

    def _with_crust(self) -> list[Schedule]:
        """The crust takes its two steps by way of the third state, and then the blocked box overwrites the rim."""
        regions, inside = self._regions, [self._regions.blocked]
        crust = self._update(regions.unblocked, counted=around(regions.owned, regions.blocked)) + self._tied
        plain = [Task(self._stencil(Zone(())), inside)]
        twice, once = (self._kernel(plain, inside, steps, inside) for steps in (2, 1))

        def calls(kernels: list[Kernel], route: int) -> Call:
            return in_turn([kernel.sweep.calls[route] for kernel in kernels])

        two = [in_turn([partial(_pair, calls(crust, 2 + k), calls(crust, 4 + k), 1), calls(twice, k)]) for k in (0, 1)]
        return [
            Schedule(2, 2 * crust + twice, two),
            Schedule(1, crust + once, [calls(crust + once, k) for k in (0, 1)]),
        ]


def _pair(there: Call, back: Call, steps: int, row: int) -> None:
    there(row)
    back(row + steps)


def _trade(action: Callable[[Volume], None], state: Volume, row: int) -> None:
    action(state)
