"""Running each launch of a count as its instrumented twin, and entering what it did."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from roofline.codegen.ptx import coalescing, marking, revisits
from roofline.codegen.ptx import instrumenting as ptx
from roofline.codegen.ptx.arithmetic import Kind
from roofline.counting.cuda import driver
from roofline.counting.cuda.memory import Marks, Memory, Region, array_at, distinct
from roofline.counting.cuda.twins import Code, Twin, twin_of
from roofline.counting.ledger import Ledger
from roofline.counting.refusal import Uncountable
from roofline.hardware.gpu import gpu
from roofline.profile import Operation, Profile, Traffic

MAY_LOAD_POINTERS = re.compile(r"\bld(?!\.param|\.shared|\.local)[\w.:]*\.[ub]64\b")
STRAY_SHARE = 0.01  # of the bytes loaded that may lie outside every array, as a compiler's own tables do
current: ContextVar["Session | None"] = ContextVar("cuda_session", default=None)


class Session:
    """`real` gives the user's objects for the stand-ins among a launch's arguments."""

    def __init__(self, ledger: Ledger, reach: Callable[[], Sequence[Any]], real: Callable[[Any], Any]) -> None:
        self.ledger, self.real, self.memory = ledger, real, Memory(ledger, reach)
        self.captured: dict[int, Code] = {}  # by their function, for the graphs that hold them
        self.afterwards = contextlib.ExitStack()  # puts back the state of the user's objects
        self._revisits: defaultdict[float, Any] = defaultdict(lambda: np.zeros(2))  # read and written, by distance

    def close(self) -> None:
        self.afterwards.close()
        if found := [(distance, Traffic(*moved.tolist())) for distance, moved in sorted(self._revisits.items())]:
            self.ledger.move(Profile(revisits=tuple(found)))

    def protect(self, regions: Iterable[Region]) -> None:
        for region in regions:
            self.ledger.protect(region.array)

    def captures(self, code: Code, stream: int) -> bool:
        """Whether a launch on `stream` only goes into a graph. It then counts when the graph is launched."""
        if (capturing := driver.is_capturing(stream)) and code.function:
            self.captured[code.function] = code
        return capturing

    def launch(
        self,
        code: Code,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        shared: int,
        arguments: Iterable[Any],
        start: Callable[[Any], object],
    ) -> None:
        """`start` launches the CuPy function that it is given, in place of the kernel and with the same arguments."""
        self.ledger.device = "gpu"
        device, cache = gpu(), gpu().caches()["L2"]
        device.synchronize()
        regions = self.memory.behind(arguments)
        regions = distinct(regions + (self.memory.reached() if MAY_LOAD_POINTERS.search(code.ptx()) else []))
        depth = max(3, (len(regions) + len(re.findall(r"^[ .a-z]*\.(?:global|const) ", code.ptx(), re.M))).bit_length())
        spills = sum(region.high - region.low for region in regions) > cache
        twin = twin_of(code, depth, grid, block, shared, stamps=spills and device.properties["major"] >= 7)
        variables = self._variables(code, twin)
        self.protect([*regions, *variables])
        marks = [Marks(region, region.low) for region in regions]
        for region, copy in variables.items():
            copy[...] = region.array
            marks.append(Marks(region, copy.data.ptr))
        self._own(twin, marking.TABLE).set(_table(marks, depth))
        (totals := self._own(twin, ptx.TOTALS)).fill(0)
        (waits := self._own(twin, revisits.WAITS)).fill(0)
        device.synchronize()
        start(twin.function)
        device.synchronize()
        for region, copy in variables.items():
            region.array[...] = copy
        sums = totals.get().reshape(-1, ptx.SLOTS).sum(axis=1).tolist()
        self._enter(code, dict(zip(twin.code.totals, sums, strict=True)))
        for distance, *moved in revisits.distances(waits.get()):
            if distance > cache:
                self._revisits[2 ** (round(8 * math.log2(max(distance, 1))) / 8)] += moved
        for one in marks:
            one.enter(self.ledger)
        device.synchronize()

    def launch_packed(self, code: Code, launch: driver.Launch, arrays: Sequence[Any] = ()) -> None:
        arguments = arrays or launch.arguments
        self.launch(code, launch.grid, launch.block, launch.shared, arguments, lambda twin: launch.start(twin.ptr))

    def _variables(self, code: Code, twin: Twin) -> dict[Region, Any]:
        """Each variable of the kernel's module, which the user may have set, and the twin's copy of it."""
        found = {}
        for name in twin.code.variables:
            if copy := driver.variable(twin.function.ptr, name):
                original = driver.variable(code.function, name) if code.function else None
                region = self.memory.outside(array_at(*(original or copy), 4, (code, twin)))
                found[region] = array_at(*copy, region.array.itemsize, twin)
        return found

    def _own(self, twin: Twin, name: str) -> Any:
        place = driver.variable(twin.function.ptr, name)
        assert place
        return array_at(*place, 8, twin)

    def _enter(self, code: Code, totals: dict[ptx.Total, int]) -> None:
        loaded, stored = totals.get(ptx.LOADED, 0), totals.get(ptx.STORED, 0)
        if totals.get(ptx.STRAY_STORED) or totals.get(ptx.STRAY_LOADED, 0) > STRAY_SHARE * loaded:
            verb = "writes" if totals.get(ptx.STRAY_STORED) else "reads"
            raise Uncountable(f"the kernel {code.name}, which {verb} memory outside the arrays that the call reaches")
        self.ledger.launch()
        uncoalesced = coalescing.LINE * totals.get(ptx.EXCESS, 0)
        self.ledger.execute(totals[ptx.INSTRUCTIONS], Traffic(loaded, stored), uncoalesced=uncoalesced)
        for kind, flops in totals.items():
            if isinstance(kind, Kind) and flops:
                self.ledger.add(Operation(kind.name, kind.dtype, flops), name=kind.label, executed=True)


def _table(marks: list[Marks], depth: int) -> Any:
    firsts, rows = np.full(1 << depth, np.iinfo(np.uint64).max, np.uint64), np.zeros((1 << depth, 4), np.uint64)
    firsts[0] = 0
    for k, one in enumerate(sorted(marks, key=lambda one: one.low), 1):
        firsts[k], rows[k] = one.low, one.row()
    return np.concatenate([firsts, rows.ravel()])
