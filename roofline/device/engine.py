"""Allocating, copying and running terms on one open device."""

import contextlib
import functools
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.device import bytecode
from roofline.device.plans import fuses, plan_of
from roofline.device.record import Entry, Record, Result, clocked
from roofline.device.rules import conversion
from roofline.device.storage import COLUMN_MAJOR, Memory, Stored, Views, bytes_under, host_address
from roofline.device.terms import Term, flatten, last_uses, parts
from roofline.hardware.device import Device
from roofline.hardware.memory import aligned_empty

ALIGNMENT = {"cpu": 64, "gpu": 256}  # bytes; CuPy's allocations have the latter as they come
LARGE = 1 << 27  # bytes from which free host memory is looked up, as Linux would grant them and kill later


class OutOfMemoryError(MemoryError, ValueError):
    """An array does not fit on its device."""


def order_of(term: Term | Stored) -> str:
    return "F" if term.form.order == COLUMN_MAJOR else "C"


def _may_clobber(term: Term, target: Stored) -> bool:
    """Whether `term` may read bytes of `target` other than each element's own. Only lent memory has several owners."""
    if not target.memory.loans and (len(target.memory.views) == 1 or target.memory not in term.memories):
        return False
    return term.form.small or any(target.overlaps(leaf) and not target.coincides(leaf) for leaf in parts(term, Stored))


def _interpreted(term: Term) -> NDArray[Any]:
    form = term.form
    result = np.empty(form.shape, form.dtype, "F" if form.order == COLUMN_MAJOR else "C")
    target = bytecode.instruction(bytecode.ARRAY + bytecode.KINDS * result.itemsize, host_address(result))
    bytecode.run(term.code, target, result.size)
    return result


class Engine:
    def __init__(self, device: Device, threads: int | None) -> None:
        self.device, self.kind, self.xp, self.threads = device, device.kind, device.xp, threads
        self.closed = False
        self.views = Views()
        self.waiting: list[weakref.ref[Any]] = []  # the arrays that may still be terms, oldest first
        self.records: list[Record] = []
        self._pruning = threading.RLock()

    def pending(self) -> list[Any]:
        """The arrays that are still terms."""
        arrays, kept = [], []
        with self._pruning:
            references = self.waiting[:]
            for reference in references:
                if (array := reference()) is not None and type(array._term) is Term:
                    arrays.append(array)
                    kept.append(reference)
            self.waiting[: len(references)] = kept
        return arrays

    def check_open(self) -> None:
        if self.closed:
            raise ValueError(f"this {self.kind.upper()} device has been closed, and its arrays freed")

    def adopt(self, data: Any, memory: Memory | None = None) -> Stored:
        stored = Stored(self, data, memory or Memory())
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
            if self.kind == "cpu" and 0 < size <= bytecode.MOST_BYTES and not offset:  # a fifth of the general cost
                raw = np.empty(size + ALIGNMENT["cpu"], np.uint8)
                return self.adopt(np.ndarray(shape, dtype, raw, -host_address(raw) % ALIGNMENT["cpu"], None, order))  # type: ignore[arg-type]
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
        form = term.form
        target = self.allocate(form.shape, form.dtype if dtype is None else dtype, order or order_of(term))
        self.write(term, target)
        return target

    def compute(self, term: Term) -> NDArray[Any]:
        """A term of the CPU as a NumPy array. Nothing else holds that, so it needs no copy."""
        form = term.form
        if not (term.code and form.small) or form.order > COLUMN_MAJOR or self.records:
            return self.evaluate(term).data
        result = _interpreted(term)
        self._spend(term, self.pending())
        return result

    def _spend(self, term: Term, pending: list[Any]) -> None:
        """Mark `term` and its parts as computed. The parts matter only if a `pending` array may hold one.

        A single operation on arrays this small is quicker done again than looked for.
        """
        term.spend()
        for array in pending:
            if array._term.nodes > 1 and not array._term.spent:
                for part in parts(term):
                    part.spend()
                return

    def write(self, term: Any, target: Stored, pending: list[Any] | None = None) -> None:
        """Compute a term, array or scalar into `target`, as if all that it reads were read first."""
        if target.code and not self.records:
            if type(term) is not Term:
                if target.form.small and term.dtype == target.dtype:
                    target.data[...] = term.data if type(term) is Stored else term
                    return None
            elif term.form.guarded is target.form.guarded and bytecode.suits(term):
                if _may_clobber(term, target):
                    target.data[...] = _interpreted(term)
                else:
                    bytecode.run(term.code, target.code, target.key.size)
                return self._spend(term, self.pending() if pending is None else pending)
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
                part.spend()
            elif target.overlaps(part):
                if not target.coincides(part):
                    return self.write(self.evaluate(term), target)
                in_place = True
        plan = plan_of(self.kind, self.threads, tuple(steps), target.key, in_place)
        if not (kernel := plan.compiled or plan.kernel()):
            return self._write_one_by_one(steps, leaves, target)
        if not self.records:
            return kernel(target, leaves)
        read = [leaf for leaf in leaves if type(leaf) is Stored]
        moved, touched = bytes_under(read) + target.key.bytes, bytes_under([target, *read])
        name, flops, precision = plan.description
        entry = Entry(name, "fused", flops, moved, touched, precision, kernel.threads)
        self.account(lambda: kernel(target, leaves), lambda _: entry)

    def _write_one_by_one(self, steps: list[Any], leaves: list[Any], target: Stored) -> None:
        """A kernel for each operation. Each value is kept until its last use."""
        values, given, last_use = {}, iter(leaves), last_uses(steps)
        for now, step in enumerate(steps):
            if type(step) is not tuple:
                values[now] = next(given)
                continue
            term = Term.of(self, step[0], [values[at] for at in step[1:]])
            if now == len(steps) - 1:
                return self.write(term, target)
            values[now] = self.evaluate(term)
            for at in {at for at in step[1:] if last_use[at] == now}:
                del values[at]

    def _convert(self, source: Any, target: Stored) -> None:
        """The copy for a type that kernels do not handle."""
        data, read = (source.data, source.key.bytes) if type(source) is Stored else (source, 0)
        data = data.copy() if read and source.overlaps(target) else data
        entry = Entry("copy", "library", 0, read + target.key.bytes)
        self.account(lambda: self.xp.copyto(target.data, data, casting="unsafe"), lambda _: entry)
