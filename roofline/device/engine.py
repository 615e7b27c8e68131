"""Allocating, copying and running terms on one open device."""

import contextlib
import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofline.codegen import ordered, typed
from roofline.device.costs import fused_flops, precision
from roofline.device.record import Entry, Record, Result, clocked
from roofline.device.rules import FUSED, Rule, conversion
from roofline.device.storage import COLUMN_MAJOR, Layout, Memory, Stored, bytes_under
from roofline.device.terms import Program, Term, flatten
from roofline.hardware.device import Device
from roofline.hardware.memory import aligned_empty

ALIGNMENT = {"cpu": 64, "gpu": 256}  # bytes; CuPy's allocations have the latter as they come
LARGE = 1 << 27  # bytes from which free host memory is looked up, as Linux would grant them and kill later


class OutOfMemoryError(MemoryError, ValueError):
    """An array does not fit on its device."""


class Plan(NamedTuple):
    launch: Any
    name: str
    flops: int
    precision: str | None


def order_of(term: Term | Stored) -> str:
    return "F" if term.order == COLUMN_MAJOR else "C"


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


@functools.lru_cache(1024)
def _plan(kind: str, threads: int | None, steps: tuple[Any, ...], target: Layout, in_place: bool) -> Plan:
    program = Program.of(steps, target, in_place)
    output = program.output
    launch = _fusion(kind).Fused(program, threads)
    name = typed.formula(output)
    name = {"a": "copy", "#": "fill"}.get(name, name)
    arithmetic = (typed.type_of(node) for node in ordered([output]) if node.args and node.op != "cast")
    return Plan(launch, name, fused_flops(output) * target.size, precision(arithmetic))


class Engine:
    def __init__(self, device: Device, threads: int | None) -> None:
        self.device, self.kind, self.xp, self.threads = device, device.kind, device.xp, threads
        self.closed = False
        self.views: weakref.WeakSet[Stored] = weakref.WeakSet()
        self.waiting: list[weakref.ref[Any]] = []  # the arrays that may still be terms, oldest first
        self.records: list[Record] = []

    def check_open(self) -> None:
        if self.closed:
            raise ValueError(f"this {self.kind.upper()} device has been closed, and its arrays freed")

    def adopt(self, data: Any, memory: Memory | None = None) -> Stored:
        stored = Stored(data, memory or Memory())
        self.views.add(stored)
        return stored

    @contextlib.contextmanager
    def room_for(self, what: str) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise OutOfMemoryError(f"not enough {self.kind.upper()} memory for {what}: {error}") from None

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype, order: str, offset: int = 0) -> Stored:
        self.check_open()
        size = math.prod(shape) * dtype.itemsize
        try:
            if self.kind == "gpu" and not offset:
                return self.adopt(self.xp.empty(shape, dtype, order))
            if size < LARGE or size <= self.device.free_memory():
                return self.adopt(aligned_empty(shape, dtype, ALIGNMENT[self.kind], offset, order, self.xp))
        except (MemoryError, OverflowError):
            pass
        raise OutOfMemoryError(
            f"a {dtype} array of shape {shape} needs {size / 1e9:,.2f} GB of {self.kind.upper()} memory;"
            f" {self.device.free_memory() / 1e9:,.2f} GB is free"
        )

    def account(self, call: Callable[[], Result], describe: Callable[[Result], Entry | None]) -> Result:
        """Make `call`; within a record, time it and add the entry that `describe` gives for its result."""
        if not self.records:
            return call()
        result, clock = clocked(self.device, call)
        if entry := describe(result):
            for record in self.records:
                record.add(entry, clock)
        return result

    def upload(self, host: NDArray[Any], target: Stored) -> None:
        """Copy to a contiguous array of the same shape and type."""
        copy = functools.partial(np.copyto, target.data) if self.kind == "cpu" else target.data.set
        if host.size:
            self.account(lambda: copy(host), lambda _: Entry("put", "transfer", 0, host.nbytes))

    def download(self, source: Stored, host: NDArray[Any]) -> None:
        data = source.data
        copy = (lambda: np.copyto(host, data)) if self.kind == "cpu" else lambda: data.get(out=host)
        if host.size:
            self.account(copy, lambda _: Entry("get", "transfer", 0, host.nbytes))

    def evaluate(self, term: Term | Stored, dtype: np.dtype | None = None, order: str | None = None) -> Stored:
        """`term` in new memory."""
        target = self.allocate(term.shape, term.dtype if dtype is None else dtype, order or order_of(term))
        self.write(term, target)
        return target

    def write(self, term: Any, target: Stored) -> None:
        """Compute a term, array or scalar into `target`, as if all that it reads were read first."""
        if not target.key.size:
            return
        if not (fuses(self.kind, conversion(term.dtype)) and fuses(self.kind, conversion(target.dtype))):
            return self._convert(self.evaluate(term) if type(term) is Term else term, target)
        steps: list[Any] = []
        leaves: list[Any] = []
        seen: dict[Any, int] = {}
        flatten(term, steps, leaves, seen)
        in_place = False
        for part in seen:
            if type(part) is Term:
                part.spent = True
            elif target.overlaps(part):
                if not target.coincides(part):
                    return self.write(self.evaluate(term), target)
                in_place = True
        plan = _plan(self.kind, self.threads, tuple(steps), target.key, in_place)
        if not self.records:
            return plan.launch(target, leaves)
        read = [leaf for leaf in leaves if type(leaf) is Stored]
        moved, touched = bytes_under(read) + target.key.bytes, bytes_under([target, *read])
        entry = Entry(plan.name, "fused", plan.flops, moved, touched, plan.precision, plan.launch.threads)
        self.account(lambda: plan.launch(target, leaves), lambda _: entry)

    def _convert(self, source: Any, target: Stored) -> None:
        """The copy for a type that kernels do not handle."""
        data, read = (source.data, source.key.bytes) if type(source) is Stored else (source, 0)
        data = data.copy() if read and source.overlaps(target) else data
        entry = Entry("copy", "library", 0, read + target.key.bytes)
        self.account(lambda: self.xp.copyto(target.data, data, casting="unsafe"), lambda _: entry)
