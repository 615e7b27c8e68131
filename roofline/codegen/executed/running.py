"""Running instrumented copies of compiled functions, and reading their counters and the record of memory."""

import contextlib
import ctypes
import functools
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from roofline.codegen.executed import finding, hooks
from roofline.codegen.executed.assembly import block_costs
from roofline.codegen.executed.parsing import Module
from roofline.codegen.executed.rewriting import Rewriter
from roofline.integers import round_up
from roofline.profile import Operation, Profile, Traffic

STACK_BELOW, STACK_ABOVE = 2 << 20, 64 << 10  # bytes around the first frame of a thread that are taken for its stack
BOOKKEEPING = 256  # bytes for each thread that Numba reads of its own schedules and Python's objects
_lock = threading.RLock()


class Execution(NamedTuple):
    operations: list[Operation]
    instructions: float
    accessed: Traffic
    refusals: list[str]
    streaming: bool  # whether some stores bypass the caches


class Instrumented:
    """A module's copy. It is kept for good, like Numba's own code, since arrays that it makes may point into it."""

    def __init__(self, original: llvm.ModuleRef, state: int) -> None:
        self._module = Module(str(original))
        rewriter = Rewriter(self._module, state)
        self._meanings, self._costs = rewriter.meanings, dict[tuple[str, str], NDArray[Any]]()
        self._costed: set[str] = set()
        copy = llvm.parse_assembly(rewriter.text)
        copy.verify()
        self._engine = engine = llvm.create_mcjit_compiler(copy, finding.target_machine(1))
        for value in (*copy.functions, *copy.global_variables):
            if value.is_declaration and (address := finding.symbol(value.name)):
                engine.add_global_mapping(value, address)
        self._environments = [value.name for value in copy.global_variables if value.name.startswith("_ZN08NumbaEnv")]
        engine.finalize_object()
        self._counters = np.zeros((hooks.MOST_THREADS, round_up(len(self._meanings), 8) + 8), np.int64)
        self._word("counters").value, self._word("counters.row").value = (
            self._counters.ctypes.data,
            self._counters.shape[1],
        )
        for name in self._environments:
            self._word(name).value = ctypes.c_size_t.from_address(finding.symbol(name)).value

    def _word(self, name: str) -> ctypes.c_size_t:
        return ctypes.c_size_t.from_address(self._engine.get_global_value_address(name))

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def take(self, threads: NDArray[Any]) -> Iterator[tuple[Any, int]]:
        """The meaning and total of each counter that is not zero. They are then reset."""
        totals = self._counters[threads].sum(axis=0)
        self._counters[threads] = 0
        return ((self._meanings[i], int(totals[i])) for i in np.flatnonzero(totals))

    def machine_costs(self, runs: dict[tuple[str, str], int]) -> NDArray[Any]:
        """Instructions, bytes loaded and stored, and streaming stores in so many runs of each block."""
        if new := {name for name, _ in runs} - self._costed:
            with global_compiler_lock:
                found = block_costs(self._module, new, finding.target_machine(3))
            self._costs |= {key: cost for key, cost in found.items() if key[0] in new}
            self._costed |= new
        known = ((self._costs.get((name, label.strip('"'))), n) for (name, label), n in runs.items())
        return sum((cost * n for cost, n in known if cost is not None), np.zeros(4))


class Recorder:
    """Within `recording`: get addresses from `instrumented`, call them, and then ask what they did."""

    def __init__(self) -> None:
        self._words, self._spare = np.zeros(hooks.WORDS, np.int64), np.zeros(hooks.PAGE_WORDS, np.int64)
        self._state = self._words.ctypes.data
        self._resolver = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(self._resolve)
        self._words[hooks.RESOLVER] = ctypes.cast(self._resolver, ctypes.c_void_p).value or 0
        self._words[hooks.SPARE_PAGE] = self._spare.ctypes.data
        self._copies: dict[int, tuple[llvm.ModuleRef, Instrumented]] = {}
        self._in_use: dict[int, Instrumented] = {}
        self._errors: list[Exception] = []
        self.foreign: list[int] = []  # the addresses of called functions that Numba did not compile

    @contextlib.contextmanager
    def recording(self) -> Iterator["Recorder"]:
        with _lock:
            try:
                yield self
            finally:
                for copy in self._in_use.values():
                    copy.take(self._threads())
                self._call(hooks.clear)
                for found in self._in_use, self._errors, self.foreign:
                    found.clear()

    def instrumented(self, code: finding.Code) -> int:
        with global_compiler_lock:
            if id(code.module) not in self._copies:
                self._copies[id(code.module)] = code.module, Instrumented(code.module, self._state)
            copy = self._in_use[id(code.module)] = self._copies[id(code.module)][1]
            return copy.address(code.name)

    def _resolve(self, address: int) -> int:
        try:
            with global_compiler_lock:
                if code := finding.code_at(address):
                    return self.instrumented(code)
            self.foreign.append(address)
        except Exception as error:  # it cannot pass through compiled code
            self._errors.append(error)
        return address

    def _call(self, hook: Any, *args: int) -> None:
        hooks.compiled(hook).ctypes(self._state, *args)

    def _threads(self) -> NDArray[Any]:
        return np.flatnonzero(self._words[hooks.THREADS : hooks.TARGETS : 2])

    def execution(self) -> Execution:
        for error in self._errors:
            raise error
        flops: Counter[Operation] = Counter()
        costs, refusals = np.zeros(4), []
        if self._words[hooks.PAGE_COUNT] >= hooks.MOST_PAGES:
            refusals.append(f"accesses to more than {hooks.MOST_PAGES * hooks.PAGE >> 30} GiB")
        for copy in self._in_use.values():
            runs: dict[Any, Any] = {}
            for meaning, total in copy.take(self._threads()):
                for operation in meaning.operations:
                    flops[replace(operation, flops=0)] += total * operation.flops  # type: ignore[assignment]
                runs |= {meaning.block: total} if meaning.block else {}
                refusals += [meaning.refusal] if meaning.refusal else []
            costs += copy.machine_costs(runs)
        operations = [replace(operation, flops=total) for operation, total in flops.items()]
        return Execution(operations, float(costs[0]), Traffic(*costs[1:3].tolist()), refusals, bool(costs[3]))

    def pages(self) -> NDArray[Any]:
        """The addresses of the pages that were touched, in order."""
        slots = self._words[hooks.USED : hooks.USED + self._words[hooks.PAGE_COUNT]]
        return np.sort(self._words[slots] - 1) << hooks.PAGE_BITS

    def flags(self, address: int, count: int, size: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Which of `count` items of `size` bytes came in, and which were written."""
        flags = np.empty(count, np.uint8)
        self._call(hooks.flag, address, count, size, flags.ctypes.data)
        written = flags > 1
        return np.bitwise_and(flags, 1, out=flags).view(bool), written

    def forget(self, low: int, high: int) -> None:
        self._drain(self.pages(), low, high)

    def _drain(self, pages: NDArray[Any], low: int, high: int) -> NDArray[Any]:
        totals = np.zeros(7, np.int64)
        near = pages[np.searchsorted(pages, low - hooks.PAGE, "right") : np.searchsorted(pages, high)]
        for run in np.split(near, np.flatnonzero(np.diff(near) > hooks.PAGE) + 1) if near.size else ():
            self._call(hooks.drain, max(low, int(run[0])), min(high, int(run[-1]) + hooks.PAGE), totals.ctypes.data)
        return totals

    def remainder(self) -> Profile:
        """The traffic of temporaries, and of all memory that was not forgotten, such as global arrays."""
        pages, threads = self.pages(), self._threads()
        for frame in self._words[hooks.THREADS + 1 + 2 * threads].tolist():
            self._drain(pages, frame - STACK_BELOW, frame + STACK_ABOVE)
        totals = self._drain(pages, 0, 1 << 62)
        read, written, _, lines_read, lines_written, lines, _ = (
            totals * (totals[2] > BOOKKEEPING * len(threads))
        ).tolist()
        *_, freed_written, _, freed_read = self._words[hooks.FREED : hooks.FREED + 7].tolist()
        unit = 64 * hooks.SAMPLED
        dense, sparse = unit * self._words[hooks.RETURNS : hooks.THREADS].reshape(-1, 2, 2)[: hooks.CACHES].swapaxes(
            0, 1
        )
        dense = dense * max(1 - (freed_read + freed_written) / max(dense[1:].sum(), 1), 0)  # those are in `unfused`

        def by_distance(returns: NDArray[Any]) -> tuple[tuple[float, Traffic], ...]:
            return tuple(
                (min(0.75 * unit * (hooks.NEAR << level), len(pages) * hooks.PAGE), Traffic(*traffic))
                for level, traffic in enumerate(returns.tolist())
                if level and any(traffic)
            )

        return Profile(
            compulsory=Traffic(read, written),
            lines=Traffic(lines_read, lines_written),
            footprint=lines,
            unfused=Traffic(lines_read + freed_read, lines_written + freed_written),
            temporaries=int(self._words[hooks.PEAK] - self._words[hooks.LIVE]),
            scattered=unit * int(self._words[hooks.SCATTERED]),
            revisits=by_distance(sparse),
            repeats=by_distance(dense),
        )


@functools.cache
def recorder() -> Recorder:
    return Recorder()
