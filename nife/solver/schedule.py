"""The kernels of one pass, in the order that they run, and what they cost."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, in_turn
from nife.backends.volume import Volume
from nife.box import Box, around, common, nodes, overlap, whole_box, within
from nife.physics import mesh
from nife.physics.problem import Problem
from nife.physics.stencils import STATE, Stencil
from nife.solver.subdomain import Subdomain
from roofline.integers import round_up


class Launch(NamedTuple):
    """One launch of a kernel, with its useful flops and compulsory bytes."""

    name: str
    sweep: Sweep
    flops: int
    bytes: int


class Schedule:
    """A pass of `steps` steps: `passes[0]` reads the first state volume and writes the second, `passes[1]` returns.

    A pass that works `in_place` leaves its result where it found the state. It has no use for `pairs`, which go there
    and back for a GPU to replay.
    """

    def __init__(self, steps: int, launches: list[Launch], passes: list[Call]) -> None:
        self.steps, self.launches, self.passes = steps, launches, passes
        self.in_place = launches[-1].sweep.in_place
        self.pairs = [partial(_pair, passes[k], passes[1 - k], steps) for k in (0, 1)]


def schedules(
    problem: Problem,
    subdomain: Subdomain,
    stored: Box,
    backend: Backend,
    setting: Setting,
    stencils: Sequence[Stencil],
    depth: int,
) -> list[Schedule]:
    """One for a full pass of `depth` steps, and one for a single step if that is less. `stencils` make up a step."""
    everything, owned = whole_box(backend.shape), within(subdomain.owned, stored)
    useful, core = within(mesh.extent(problem, ghosts=False), stored), _core(owned, subdomain.shell, backend, depth)

    def launch(stencil: Stencil, boxes: list[Box], steps: int = 1) -> list[Launch]:
        if not (boxes := [box for box in boxes if nodes([box])]):
            return []
        flops = words = 0
        for axes, zone in _zones(useful, setting.interior).items():
            least, count = stencil.near(axes), nodes(common(boxes, zone))
            flops, words = flops + least.flops * count, words + least.words * count
        work = flops * steps, words * backend.dtype.itemsize
        return [Launch(stencil.name, backend.sweep(stencil, boxes, setting, steps), *work)]

    first = _reflection(problem, stored, backend, setting)
    first += [one for stencil in stencils[:-1] for one in launch(stencil, [everything])]

    def schedule(steps: int) -> Schedule:
        before, after = first + launch(stencils[-1], around(owned, core), steps), launch(stencils[-1], [core], steps)
        passes = []
        for k, volumes in enumerate(setting.volumes):
            early, late = ([one.sweep.calls[k] for one in launches] for launches in (before, after))
            if owned != everything:
                send, receive = (
                    partial(_exchange, act, volumes["next"]) for act in (subdomain.send, subdomain.receive)
                )
                late = [send, *late, receive]
            passes.append(in_turn(early + late))
        return Schedule(steps, before + after, passes)

    return [schedule(steps) for steps in sorted({depth, 1}, reverse=True)]


def _zones(box: Box, interior: Box) -> dict[tuple[int, ...], list[Box]]:
    """`box` in pieces, by the axes along which they lie outside `interior`."""
    sides = [
        [(range(span.start, inside.start), True), (inside, False), (range(inside.stop, span.stop), True)]
        for span, inside in zip(box, interior, strict=True)
    ]
    found = defaultdict(list)
    for choice in itertools.product(*sides):
        if nodes([piece := overlap(box, tuple(span for span, _ in choice))]):
            found[tuple(axis for axis, (_, outside) in enumerate(choice) if outside)].append(piece)
    return found


def _core(owned: Box, shell: Sequence[int], backend: Backend, depth: int) -> Box:
    """The owned nodes that no neighbour needs."""
    core = []
    for axis, span in enumerate(owned):
        margin, unit = max(depth, shell[axis]), backend.layout.lanes if axis == 2 else 1
        start = round_up(span.start + margin, unit) if span.start else 0
        core.append(range(start, (span.stop - margin) // unit * unit if span.stop < backend.shape[axis] else span.stop))
    return tuple(core)


def _reflection(problem: Problem, stored: Box, backend: Backend, setting: Setting) -> list[Launch]:
    """The kernel for the nodes that symmetries tie, if there are any.

    Those in the halo are set too, and a neighbour that shares their memory gives them the same values.
    """
    ties = mesh.ties(problem, stored)
    node, image = (setting.volumes[0]["state"].offsets(0, at) for at in (ties.node, ties.image))
    if not len(node):
        return []
    order = np.argsort(node, kind="stable")
    table = TieTable(node[order], image[order], np.ascontiguousarray(ties.sign.T[order], backend.dtype))
    return [Launch("reflect", backend.reflect(table, setting), 0, 2 * STATE * len(node) * backend.dtype.itemsize)]


def _pair(there: Call, back: Call, steps: int, row: int) -> None:
    there(row)
    back(row + steps)


def _exchange(action: Callable[[Volume], None], state: Volume, row: int) -> None:
    action(state)
