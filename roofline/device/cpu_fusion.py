"""A fused kernel on the CPU: each thread takes its share block by block, and each block through all steps."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from roofline.codegen import Expr, ordered
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import render
from roofline.codegen.typed import type_of
from roofline.device.cpu_steps import Step, in_vectors, lone_step, loop, numpy_loop, vector_step
from roofline.device.rules import Rule, cast
from roofline.device.storage import Layout, Stored, host_address
from roofline.device.terms import Program, last_uses, nest
from roofline.hardware.cpu import cpu
from roofline.hardware.thread_pool import thread_pool

BLOCK = 2048  # bytes of each intermediate value that a thread holds
SLOTS = 512  # operands and intermediate values; terms are evaluated before they need as many
SHARE = 1 << 15  # the fewest elements of plain arithmetic that repay waking a thread
SHORT_ROW = 8  # elements; a longer axis is made the innermost in place of such a one

_DRIVER = render(__file__, "fused.py.in", slots=SLOTS, block=BLOCK, scratch_bytes=SLOTS * BLOCK, line=CACHE_LINE)
_loop = functools.cache(loop)


def fuses(rule: Rule) -> bool:
    return rule.op in ("cast", "where") or numpy_loop(rule.op, *rule.inputs, rule.output) is not None


@functools.cache
def _cache_size(threads: int) -> int:
    return max(cpu().caches(threads).values(), default=32 << 20)


def _steps(output: Expr, gaps: dict[Expr, int], streaming: bool) -> list[Step]:
    """Vector loops and lone steps in turn, each loop taking all that the steps before it make possible."""
    nodes = ordered([output])
    stage: dict[Expr, int] = {}  # even for a vector loop, odd for a lone step
    for node in nodes:
        ready = max((stage[arg] for arg in node.args), default=-1)
        stage[node] = ready + (ready % 2 == in_vectors(node)) if node.args else -1
    steps: list[Step] = []
    for now in range(-1, stage[output] + 1):
        own = [node for node in nodes if node.args and stage[node] == now]
        if now % 2:
            steps += map(lone_step, own)
        elif own:
            inputs = list(dict.fromkeys(arg for node in own for arg in node.args if stage[arg] < now))
            later = {output, *(arg for node in nodes if stage[node] > now for arg in node.args)}
            steps.append(vector_step(inputs, [n for n in own if n in later], gaps, streaming and output in own))
    return steps


def _nest(layouts: Sequence[Layout | None]) -> tuple[list[int], list[list[int]]]:
    distinct = list(dict.fromkeys(layouts))
    extents, strides = nest(distinct)
    if extents[-1] < SHORT_ROW:
        longest = extents.index(max(extents))
        for row in extents, *strides:
            row.append(row.pop(longest))
    return extents, list(map(dict(zip(distinct, strides, strict=True)).__getitem__, layouts))


class _Driven:
    """Call it with the target and the program's leaves.

    A row of `table` has a step's function and data, and its range in `slots` and `gaps`. The first slots are the target
    and the leaves, of which `scalars` gives the types, and the rest are scratch.
    """

    def __init__(
        self,
        loops: tuple[list[int], list[list[int]]],
        scalars: Sequence[np.dtype | type | None],
        table: list[int],
        slots: list[int],
        gaps: list[int],
        block: int,
        streaming: bool,
        threads: int,
    ) -> None:
        extents, strides = loops
        assert max(slots) < SLOTS
        self.threads, self._values = threads, np.zeros((len(scalars), 1), np.complex128)
        columns: dict[Any, Any] = {kind: self._values.view(kind)[:, 0] for kind in set(scalars) if kind is not None}
        self._scalars = [columns.get(kind) for kind in scalars]
        starts = host_address(self._values) + 16 * np.arange(-1, len(scalars))
        self._starts, self._gaps, self._turn = starts.data, np.array(gaps), threading.Lock()
        self._run = cpu().bind(
            _DRIVER,
            "run",
            *(starts, len(starts), np.array(extents), np.array(strides), len(extents), math.prod(extents)),
            *(block, streaming, np.array(table), len(table) // 4, np.array(slots), host_address(self._gaps)),
            threads=threads,
            independent=True,
        )
        thread_pool()  # its own compilation is no part of the first launch's time

    def __call__(self, target: Stored, leaves: Sequence[Any]) -> None:
        starts, scalars = self._starts, self._scalars
        with self._turn:
            starts[0] = target.address
            for k, leaf in enumerate(leaves):
                if (column := scalars[k]) is None:
                    starts[k + 1] = leaf.address
                else:
                    column[k] = leaf
            self._run()


class Fused(_Driven):
    """Each run of plain arithmetic is compiled into one loop."""

    def __init__(self, program: Program, threads: int) -> None:
        extents, strides = loops = _nest(program.layouts)
        size, output = math.prod(extents), program.output
        operands = [output, *program.leaves]
        values = [node for node in ordered([output])[:-1] if node.args]
        gaps = {node: row[-1] for node, row in zip(operands, strides, strict=True)}
        gaps |= {node: type_of(node).itemsize for node in values}
        streaming = (
            not program.in_place
            and gaps[output] == type_of(output).itemsize
            and extents[-1] >= 1024
            and sum(layout.bytes for layout in program.layouts if layout) > _cache_size(threads)
        )
        steps = _steps(output, gaps, streaming)
        used = [node for step in steps for node in step.operands]
        slots = {node: k for k, node in enumerate(dict.fromkeys(operands + used))}
        table = [0]
        for step in steps:
            table += [step.function, step.data, table[-1], table[-1] + len(step.operands)]
        block = BLOCK // max(type_of(node).itemsize for node in used) if len(steps) > 1 else size
        effort = 1 + 4 * sum(not in_vectors(node) for node in (*values, output))
        super().__init__(
            loops,
            [None if leaf.varies else type_of(leaf) for leaf in program.leaves],
            table[1:],
            [slots[node] for node in used],
            [gaps[node] for node in used],
            block,
            streaming,
            max(1, min(threads, size * effort // SHARE)),
        )


class Interpreted(_Driven):
    """Each operation is a step of its own, so nothing is compiled for the graph. `steps` are those of `flatten`."""

    def __init__(self, steps: Sequence[Any], target: Layout, threads: int) -> None:
        leaves = [step for step in steps if type(step) is not tuple]
        extents, strides = loops = _nest([target, *(leaf if type(leaf) is Layout else None for leaf in leaves)])
        last_use = last_uses(steps)
        table, slots, gaps = [0], [], []
        free, leaf = list(range(SLOTS - 1, len(leaves), -1)), 0  # the slot freed last is still in the cache
        places: list[tuple[int, int, Any]] = []  # the slot, gap and type of each value

        def call(rule: Rule, args: Sequence[tuple[int, int, Any]]) -> tuple[int, int, Any]:
            result = free.pop(), rule.output.itemsize, rule.output
            for slot, gap, _ in *args, result:
                slots.append(slot)
                gaps.append(gap)
            table.extend((*_loop(rule), table[-1], len(slots)))
            return result

        for now, step in enumerate(steps):
            if type(step) is not tuple:
                leaf += 1
                places.append((leaf, strides[leaf][-1], step.dtype if type(step) is Layout else None))
                continue
            args, done = [], set()
            for at, dtype in zip(step[1:], step[0].inputs, strict=True):
                place = places[at]
                if last_use[at] == now and place[0] > len(leaves):
                    done.add(place[0])
                if place[2] is not None and place[2] != dtype:
                    place = call(cast(place[2], dtype), [place])
                    done.add(place[0])
                args.append(place)
            places.append(call(step[0], args))
            free += done
        if places[-1][2] != target.dtype:
            call(cast(places[-1][2], target.dtype), places[-1:])
        slots[-1], gaps[-1] = 0, strides[0][-1]
        widest = max(gap for slot, gap in zip(slots, gaps, strict=True) if slot > len(leaves)) if len(table) > 5 else 1
        super().__init__(
            loops,
            [None if type(leaf) is Layout else leaf for leaf in leaves],
            table[1:],
            slots,
            gaps,
            BLOCK // widest,
            False,
            max(1, min(threads, math.prod(extents) * (len(table) // 4) // (4 * SHARE))),
        )
