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

SPARE = 2  # the index of the third state volume


class Route(NamedTuple):
    """The indices of the state volumes that a launch reads and writes."""

    source: int
    target: int


# Between the two states, and then to and from the spare one. A sweep has a call for each, in this order.
ROUTES = [Route(0, 1), Route(1, 0), Route(0, SPARE), Route(1, SPARE), Route(SPARE, 1), Route(SPARE, 0)]


def routes(states: Sequence[Volume], others: Volumes) -> list[Volumes]:
    """The volumes of each route that `states` allow."""
    return [{"state": states[a], "next": states[b], **others} for a, b in ROUTES if max(a, b) < len(states)]


class Launch(NamedTuple):
    """One launch of a kernel, with its useful flops and compulsory bytes."""

    name: str
    sweep: Sweep
    flops: int
    bytes: int


def reflection(problem: Problem, owned: Box, stored: Box, backend: Backend, setting: Setting) -> Launch | None:
    """The kernel for the nodes that symmetries tie, if there are any."""
    ties = boundaries.ties(problem, owned)
    if not (count := len(ties.sign)):
        return None
    corner, state = np.array([[span.start] for span in stored]), setting.volumes[0]["state"]
    node, image = (state.offsets(2 * ties.component + 1, at - corner) for at in (ties.node, ties.image))
    order = np.argsort(node, kind="stable")
    columns = ties.component, node, image, setting.points.record_of(ties.node), ties.sign.astype(backend.dtype)
    sweep = backend.reflect(TieTable(*(column[order] for column in columns)), setting)
    return Launch("reflect", sweep, flops(stencils.reflection()) * count, 6 * count * backend.dtype.itemsize)


class Schedule:
    """A pass of `steps` steps: `passes[0]` reads the first state volume and writes the second, `passes[1]` returns.

    A pass that works `in_place` leaves its result where it found the state. It has no use for `pairs`, which go there
    and back for a GPU to replay.
    """

    def __init__(self, steps: int, launches: list[Launch], passes: list[Call]) -> None:
        self.steps, self.launches, self.passes = steps, launches, passes
        self.in_place = launches[-1].sweep.in_place
        self.pairs = [partial(_pair, passes[k], passes[1 - k], steps) for k in (0, 1)]


class Planner:
    """Builds the schedules of a simulation. `operators` are empty unless that is the variant."""

    def __init__(
        self, backend: Backend, setting: Setting, regions: Regions, operators: Sequence[Stencil], tied: Launch | None
    ) -> None:
        self._backend, self._setting, self._regions, self._operators = backend, setting, regions, operators
        self._tied = [tied] if tied else []

    def schedules(self, subdomain: Subdomain, depth: int) -> list[Schedule]:
        """One for a full pass, and one for a single step if that is less."""
        if self._regions.unblocked:
            return self._with_unblocked_nodes()
        return [self._plain(subdomain, steps) for steps in sorted({depth, 1}, reverse=True)]

    def _launch(self, tasks: list[Task], boxes: list[Box], steps: int, counted: list[Box]) -> list[Launch]:
        """A launch, unless it has nothing to do. Only its work on `counted` is useful."""
        if not (tasks := [Task(stencil, found) for stencil, own in tasks if (found := common(own, boxes))]):
            return []
        counts = [(stencil, nodes(common(own, counted))) for stencil, own in tasks]
        words = sum(stencil.words * count for stencil, count in counts)
        work = sum(stencil.flops * count for stencil, count in counts) * steps, words * self._backend.dtype.itemsize
        sweep = self._backend.sweep(tasks, boxes, self._setting, steps)
        return [Launch(tasks[-1].stencil.name, sweep, *work)]

    def _stencil(self, zone: Zone) -> Stencil:
        if self._operators and not zone.damped:
            return self._operators[-1]
        return stencils.fused(self._setting.constants, self._backend.tuning.order, *zone)

    def _update(self, boxes: list[Box], steps: int = 1, counted: list[Box] | None = None) -> list[Launch]:
        zones = sorted(self._regions.zones.items(), reverse=True)  # the interior comes last
        return self._launch([Task(self._stencil(zone), own) for zone, own in zones], boxes, steps, counted or boxes)

    def _plain(self, subdomain: Subdomain, steps: int) -> Schedule:
        owned, core, stored = self._regions.owned, self._regions.core, [whole_box(self._backend.shape)]
        before = [
            k for stencil in self._operators[:-1] for k in self._launch([Task(stencil, stored)], stored, 1, stored)
        ]
        after: list[Launch] = []
        for launches, boxes in (before, around(owned, core)), (after, [core]):
            if update := self._update(boxes, steps):
                launches += update + self._tied
        passes = []
        for route, volumes in zip(ROUTES, self._setting.volumes, strict=False):
            first, last = _calls(before, route), _calls(after, route)
            if [owned] != stored:
                send, receive = (
                    partial(_exchange, action, volumes["next"]) for action in (subdomain.send, subdomain.receive)
                )
                last = [send, *last, receive]
            passes.append(in_turn(first + last))
        return Schedule(steps, before + after, passes)

    def _with_unblocked_nodes(self) -> list[Schedule]:
        """Those take two single steps by way of the spare state, and then the blocked box overwrites the overlap."""
        regions, inside = self._regions, [self._regions.blocked]
        single = self._update(regions.unblocked, counted=around(regions.owned, regions.blocked)) + self._tied
        plain = [Task(self._stencil(Zone(())), inside)]
        twice, once = (self._launch(plain, inside, steps, inside) for steps in (2, 1))

        def two_steps(route: Route) -> Call:
            first, second = Route(route.source, SPARE), Route(SPARE, route.target)
            both = partial(_pair, in_turn(_calls(single, first)), in_turn(_calls(single, second)), 1)
            return in_turn([both, *_calls(twice, route)])

        return [
            Schedule(2, 2 * single + twice, [two_steps(route) for route in ROUTES[:2]]),
            Schedule(1, single + once, [in_turn(_calls(single + once, route)) for route in ROUTES[:2]]),
        ]


def _calls(launches: Sequence[Launch], route: Route) -> list[Call]:
    return [launch.sweep.calls[ROUTES.index(route)] for launch in launches]


def _pair(there: Call, back: Call, steps: int, row: int) -> None:
    there(row)
    back(row + steps)


def _exchange(action: Callable[[Volume], None], state: Volume, row: int) -> None:
    action(state)
