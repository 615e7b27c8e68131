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
from roofline.device.cpu_steps import Step, in_vectors, lone_step, numpy_loop, vector_step
from roofline.device.rules import Rule
from roofline.device.storage import Stored
from roofline.device.terms import Program
from roofline.hardware.cpu import cpu
from roofline.hardware.thread_pool import thread_pool

BLOCK = 2048  # bytes of each intermediate value that a thread holds
SLOTS = 512  # operands and intermediate values; terms are evaluated before they need as many
SHARE = 1 << 15  # the fewest elements of plain arithmetic that repay waking a thread
SHORT_ROW = 8  # elements; a longer axis is made the innermost in place of such a one

_DRIVER = render(__file__, "fused.py.in", slots=SLOTS, block=BLOCK, scratch_bytes=SLOTS * BLOCK, line=CACHE_LINE)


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


class Fused:
    """Call it with the target and the program's leaves."""

    def __init__(self, program: Program, threads: int) -> None:
        extents, strides = program.nest()
        if extents[-1] < SHORT_ROW:
            longest = extents.index(max(extents))
            for row in extents, *strides:
                row.append(row.pop(longest))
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
        assert len(slots) <= SLOTS
        ends = np.cumsum([len(step.operands) for step in steps])
        table = [
            (step.function, step.data, end - len(step.operands), end) for step, end in zip(steps, ends, strict=True)
        ]
        block = BLOCK // max(type_of(node).itemsize for node in used) if len(steps) > 1 else size
        effort = 1 + 4 * sum(not in_vectors(node) for node in (*values, output))

        self.threads = max(1, min(threads, size * effort // SHARE))
        self._scalars = [np.zeros((), type_of(node)) for node in program.leaves]
        self._starts = np.array([0, *(scalar.ctypes.data for scalar in self._scalars)])
        self._gaps = np.array([gaps[node] for node in used])
        self._turn = threading.Lock()
        self._run = cpu().bind(
            _DRIVER,
            "run",
            *(self._starts, len(operands), np.array(extents), np.array(strides), len(extents), size, block, streaming),
            *(np.array(table), len(steps), np.array([slots[node] for node in used]), self._gaps.ctypes.data),
            threads=self.threads,
            independent=True,
        )
        thread_pool()  # its own compilation is no part of the first launch's time

    def __call__(self, target: Stored, leaves: Sequence[Any]) -> None:
        starts = self._starts
        with self._turn:
            starts[0] = target.address
            for k, leaf in enumerate(leaves):
                if type(leaf) is Stored:
                    starts[k + 1] = leaf.address
                else:
                    self._scalars[k][()] = leaf
            self._run()
