"""The graphs that have run, and when each is compiled.

Compiling takes tenths of a second and a place in the cache for good, so it is kept for graphs that come back. A
program with branches may never write the same one twice.
"""

import functools
from typing import Any

from roofline.codegen import ordered, typed
from roofline.device.costs import fused_flops, precision
from roofline.device.rules import FUSED, Rule
from roofline.device.storage import Layout
from roofline.device.terms import Program
from roofline.hardware.cpu import Launch

MOST_PLANS = 512
NEAR = 64  # operations of other uncompiled graphs between two launches, within which the second is compiled
FREE, MOST = 64, 1024  # formulas that a process compiles without asking that they repay it, and at all
REPAYS = 1 << 32  # operations on elements, which take about as long as compiling
GPU_LAUNCH, GPU_SPEED = 1 << 18, 16  # in those, a launch on a GPU; and how many a GPU does in the time of one
SHORT = 16  # operations in a graph that a GPU compiles at first sight


@functools.cache
def _fusion(kind: str) -> Any:
    if kind == "cpu":
        from roofline.device import cpu_fusion

        return cpu_fusion
    from roofline.device import gpu_fusion

    return gpu_fusion


@functools.cache
def fuses(kind: str, rule: Rule) -> bool:
    return FUSED.issuperset((*rule.inputs, rule.output)) and _fusion(kind).fuses(rule)


class History:
    """What a process has seen on one kind of device."""

    def __init__(self) -> None:
        self.clock = 0  # operations in all launches of uncompiled graphs
        self.formulas: set[tuple[Any, ...]] = set()  # compiled graphs, without their layouts


history = functools.cache(lambda kind: History())


class Plan:
    """A graph on arrays of certain layouts, as `flatten` gives it."""

    def __init__(self, kind: str, threads: int | None, steps: tuple[Any, ...], target: Layout, in_place: bool) -> None:
        self._kind, self._threads, self._steps, self._target, self._in_place = kind, threads, steps, target, in_place
        self._rules = [step[0] for step in steps if type(step) is tuple]
        self._history = history(kind)
        self._born, self._launches = self._history.clock, 0
        self.compiled: Any = None
        self._interpreted: Any = None

    def kernel(self) -> Any:
        """That of the next launch. None if the operations are to run one by one, as a GPU's do until compiled."""
        self._launches += 1
        if self._is_due():
            self.compiled, self._interpreted = _fusion(self._kind).Fused(self._program, self._threads), None
            if len(self._rules) > 1:
                self._history.formulas.add(self._formula)
            return self.compiled
        self._history.clock += len(self._rules)
        if self._kind == "cpu" and not self._interpreted:
            self._interpreted = _fusion("cpu").Interpreted(self._steps, self._target, self._threads)
        return self._interpreted

    def _is_due(self) -> bool:
        rules, formulas = self._rules, self._history.formulas
        if self._kind == "gpu":
            if len(rules) <= 1 or self._formula in formulas or (len(rules) <= SHORT and len(formulas) < FREE):
                return True
        elif Launch.observer.get() or not rules or (len(rules) == 1 and rules[0].op == "cast"):
            return True  # a counter cannot see into NumPy's loops, and copies are of few kinds
        if not (earlier := self._launches - 1):
            return False
        size = self._target.size if self._kind == "cpu" else GPU_LAUNCH + self._target.size // GPU_SPEED
        if earlier > 2 and earlier * len(rules) * size >= REPAYS and len(formulas) < MOST:
            return True
        others = (self._history.clock - self._born) / earlier - len(rules)
        return earlier > (others / NEAR) ** 2 and (len(formulas) < FREE or self._formula in formulas)

    @functools.cached_property
    def _formula(self) -> tuple[Any, ...]:
        return tuple(step.dtype.char if type(step) is Layout else step for step in (*self._steps, self._target))

    @functools.cached_property
    def _program(self) -> Program:
        return Program.of(self._steps, self._target, self._in_place)

    @functools.cached_property
    def description(self) -> tuple[str, int, str | None]:
        """Its name, its flops and their precision."""
        output = self._program.output
        name = typed.formula(output)
        types = (typed.type_of(node) for node in ordered([output]) if node.args and node.op != "cast")
        return {"a": "copy", "#": "fill"}.get(name, name), fused_flops(output) * self._target.size, precision(types)


plan_of = functools.lru_cache(MOST_PLANS)(Plan)
