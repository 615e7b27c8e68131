"""The CuPy back end: patches for thread blocks, the arguments of the generated kernels, and graphs of launches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes
from nife.backends.cuda_source import SIZES, Lowered, Shape, lower, reflect_source
from nife.backends.volume import Layout
from nife.box import Box, split
from nife.stencils import PROFILES, STATE, Stencil
from roofline.device.gpu import gpu

TUNE: dict = {}
SECTOR = 32  # bytes
OVERSHOOT = 72  # rows that a patch may reach past the mesh
GRAPH_CALLS = (12, 1)  # how many calls the graphs hold


class CupyBackend(Backend):
    order = (0, 1, 2)
    depth = 2

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int) -> None:
        super().__init__(shape, dtype, variant, threads)
        self.device = self.gpu = gpu()
        self.xp = self.gpu.xp
        self.order = TUNE.get("order", self.order)
        lanes = SECTOR // dtype.itemsize
        blocks = -(-shape[2] // lanes)
        plane = shape[1] * blocks
        self.layout = Layout(shape, lanes, (plane, blocks, 1), 5 * plane + OVERSHOOT * blocks)
        self._clock = self.xp.zeros(1, np.int32)  # added to the row of each launch, so that a graph can be replayed
        self._graphs: dict[tuple[Call, int], Any] = {}
        self._tap_tables: dict[int, tuple[Any, Any]] = {}

    def _shape(self, stencil: Stencil, steps: int) -> Shape:
        widest = 16 // self.dtype.itemsize
        if stencil.name == "absorb":
            return TUNE.get(("absorb", tuple(sorted({a.axis for a in stencil.inputs if hasattr(a, "axis")})))) or Shape(1, 1, 16, 16)
        if stencil.name == "step":
            return TUNE.get(steps) or (Shape(widest // 2, 2, 32, 4, 3) if steps == 1 else Shape(widest // 2, 2, 32, 8, prefetch=1, hold=("state", "medium")))
        return Shape(widest, 1, 32, 8, hold=())

    def _patches(self, boxes: list[Box], shape: Shape, code: Lowered, slots: int) -> NDArray[Any]:
        """A row for each block. Boxes are cut along x into as many chunks as finish soonest on `slots` blocks at a time."""
        rows, columns = shape.height * shape.rows - sum(code.halo_y), shape.width - sum(code.halo_z)
        flat = []
        for x, y, z in boxes:
            groups = z.start // shape.lanes, -(-z.stop // shape.lanes)
            length = -(-len(y) // rows) * (groups[1] - groups[0] + sum(code.halo_z)) - sum(code.halo_z)
            flat.append((x, [(y.start, y.stop, *groups, column) for column in range(0, length, columns)]))

        def cost(planes: int) -> float:
            blocks = sum(-(-len(x) // planes) * len(patches) for x, patches in flat)
            return math.ceil(blocks / slots) * (planes + code.warm + 1)

        longest = max(len(x) for x, _ in flat)
        planes = TUNE.get("planes") or min({-(-longest // k) for k in range(-(-longest // TUNE.get("most", 32)), longest + 1)}, key=cost)
        table = np.array(
            [
                (chunk.start, chunk.stop, *patch, 0)
                for x, patches in flat
                for chunk in split(x, -(-len(x) // planes))
                for patch in patches
            ],
            np.int32,
        )
        table[1:, 7] = np.cumsum(table[:-1, 1] - table[:-1, 0] + code.warm)
        return table

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        xp, taps, shape = self.xp, setting.taps, self._shape(stencil, steps)
        places = naming.places(stencil, setting.volumes[0])
        code = lower(stencil, places, self.dtype.name, shape, steps)
        kernel, threads = self.gpu.kernel(code.source, "sweep", "--fmad=false"), shape.width * shape.height
        kernel.max_dynamic_shared_size_bytes = code.shared
        resident = xp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, code.shared)
        patches = self._patches(boxes, shape, code, resident * self.gpu.multiprocessors)
        self.info = f"regs={kernel.num_regs} local={kernel.local_size_bytes} resident={resident} blocks={len(patches)} planes={patches[0, 1] - patches[0, 0]}"
        iterations = int((patches[:, 1] - patches[:, 0] + code.warm).sum())
        memory = xp.zeros(max(iterations * stencil.memories * threads * shape.rows * shape.lanes, 1), self.dtype)
        profiles = np.zeros((3, PROFILES, max(self.shape) + 32), self.dtype)
        for padded, profile in zip(profiles, setting.profiles, strict=True):
            padded[:, 2 * shape.lanes : 2 * shape.lanes + profile.shape[1]] = profile
        per_block = self.layout.lanes // shape.lanes
        values = {
            "ny": self.shape[1],
            "groups": self.layout.blocks * per_block,
            "margin": self.layout.margin * per_block,
            "x_stride": self.layout.strides[0] * per_block,
            "profile_stride": profiles.shape[2],
            "pulse_count": taps.pulses.shape[1],
            "record_count": taps.records.shape[1],
        }
        tables = self._taps(setting, shape.lanes, values["groups"])
        first = xp.asarray(patches), xp.asarray(profiles), memory, *tables, taps.pulses, taps.records, self._clock
        last = *map(self.dtype.type, setting.constants), *(np.int32(values[name]) for name in SIZES[:-1])

        def bound(volumes: Volumes) -> Call:
            args = *first, *naming.arguments(places, volumes), *last
            return lambda row: kernel((len(patches),), (threads,), (*args, np.int32(row)), shared_mem=code.shared)

        return Sweep([bound(volumes) for volumes in setting.volumes], code.source, [memory] * bool(stencil.memories))

    def _taps(self, setting: Setting, lanes: int, groups: int) -> tuple[Any, Any]:
        """Where each column's taps start, or 0 if it has none, and the taps with an end mark after each column."""
        if lanes not in self._tap_tables:
            taps = setting.taps
            x, y, z = taps.node
            order = np.lexsort((x, y * groups + z // lanes))
            columns, first, rank = np.unique((y * groups + z // lanes)[order], return_index=True, return_inverse=True)
            table = np.zeros(len(x) + len(columns) + 1, [("place", np.int32, 4), ("kick", self.dtype, 4)])
            table["place"][:, 0] = np.iinfo(np.int32).max
            at = np.arange(len(x)) + rank + 1
            table["place"][at] = np.column_stack([x, z % lanes, taps.pulse, taps.record])[order]
            table["kick"][at, :3] = taps.kick[order]
            starts = np.zeros(self.shape[1] * groups, np.int32)
            starts[columns] = at[first]
            self._tap_tables[lanes] = self.xp.asarray(starts), self.xp.asarray(table.view(np.uint8))
        return self._tap_tables[lanes]

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        source, records, count = reflect_source(self.dtype.name), setting.taps.records, len(ties.node)
        kernel = self.gpu.kernel(source, "reflect", "--fmad=false")
        table = np.rec.fromarrays([ties.node, ties.image, ties.component, ties.record], formats="i8,i8,i4,i4")
        first = self.xp.asarray(np.asarray(table).view(np.uint8)), self.xp.asarray(ties.sign), records, self._clock
        last = self.dtype.type(setting.constants.dt), np.int32(count), np.int32(records.shape[1])

        def bound(volumes: Volumes) -> Call:
            args = *first, *(volumes[name].array(slot) for name in ("state", "next") for slot in range(STATE)), *last
            return lambda row: kernel((-(-count // 128),), (128,), (*args, np.int32(row)))

        return Sweep([bound(volumes) for volumes in setting.volumes], source)

    def together(self, calls: Sequence[Call]) -> Call:
        cuda = self.xp.cuda
        streams = [cuda.Stream(non_blocking=True) for _ in calls[1:]]
        fork, *joins = (cuda.Event(disable_timing=True) for _ in calls)

        def run(row: int) -> None:
            main = cuda.get_current_stream()
            fork.record(main)
            for stream, join, call in zip(streams, joins, calls, strict=False):
                stream.wait_event(fork)
                with stream:
                    call(row)
                join.record(stream)
            calls[-1](row)
            for join in joins:
                main.wait_event(join)

        return run if streams else calls[0]

    def replay(self, call: Call, rows: range, steps: int) -> Iterator[int]:
        if len(rows) < steps:
            return
        try:
            for count in GRAPH_CALLS:
                while len(rows) >= count * steps:
                    graph = self._graph(call, count, steps)
                    self._clock.fill(rows.start)
                    graph.launch()
                    rows = rows[count * steps :]
                    yield count * steps
        finally:
            self._clock.fill(0)

    def _graph(self, call: Call, count: int, steps: int) -> Any:
        if (call, count) not in self._graphs:
            with self.xp.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    for k in range(count):
                        call(k * steps)
                finally:
                    graph = stream.end_capture()
            self._graphs[call, count] = graph
        return self._graphs[call, count]
