"""The CuPy back end: patches for thread blocks, the arguments of the generated kernels, and graphs of launches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes, padded_profiles
from nife.backends.cuda.points import PointTable
from nife.backends.cuda.source import PROFILE_MARGIN, SIZES, Lowered, lower, reflect_source
from nife.backends.tuning import GpuTuning, Shape
from nife.backends.volume import Layout
from nife.box import Box, split
from nife.physics.stencils import Stencil
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div

SECTOR = 32  # bytes
OVERSHOOT = 72  # rows that a patch may reach past the mesh
GRAPH_CALLS = (12, 1)  # how many calls the graphs hold


class CupyBackend(Backend):
    tuning: GpuTuning
    depth = 2

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int, tuning: GpuTuning) -> None:
        super().__init__(shape, dtype, variant, threads, tuning)
        self.device = self.gpu = gpu()
        self.xp = self.gpu.xp
        lanes = SECTOR // dtype.itemsize
        blocks = ceil_div(shape[2], lanes)
        plane = shape[1] * blocks
        self.layout = Layout(shape, lanes, (plane, blocks, 1), 5 * plane + OVERSHOOT * blocks)
        self._clock = self.xp.zeros(1, np.int32)  # added to the row of each launch, so that a graph can be replayed
        for row in 1, 0:  # so that CuPy compiles its kernel now
            self._clock.fill(row)
        self._points: dict[int, PointTable] = {}  # by the lanes of a pack
        self._graphs: dict[tuple[Call, int], Any] = {}

    def _patches(self, boxes: list[Box], shape: Shape, code: Lowered, slots: int) -> NDArray[Any]:
        """A row for each block. Boxes are cut along x into the chunks that finish soonest, `slots` blocks at a time."""
        halo = sum(code.halo_z)
        rows, columns = shape.height * shape.rows - sum(code.halo_y), shape.width - halo
        flat = []
        for x, y, z in boxes:
            whole = len(z) == self.shape[2]
            first, last = z.start // shape.lanes, self._groups(shape) if whole else ceil_div(z.stop, shape.lanes)
            padding = halo * (last - first < self._groups(shape))
            length = ceil_div(len(y), rows) * (last - first + padding) - padding
            flat.append((x, [(y.start, y.stop, first, last, column) for column in range(0, length, columns)]))

        def cost(planes: int) -> float:
            blocks = sum(ceil_div(len(x), planes) * len(patches) for x, patches in flat)
            return math.ceil(blocks / slots) * (planes + code.warm + 1)

        planes = min(range(1, self.tuning.most_planes + 1), key=cost)
        chunks = [(chunk, patches) for x, patches in flat for chunk in split(x, ceil_div(len(x), planes))]
        table = np.array([(x.start, x.stop, *patch, 0) for x, patches in chunks for patch in patches], np.int32)
        table[:, 7] = np.unique(table[:, 0], return_inverse=True)[1]
        return table

    def _groups(self, shape: Shape) -> int:
        """Threads to a row of the mesh."""
        return self.layout.blocks * self.layout.lanes // shape.lanes

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        whole = all(len(box[2]) == self.shape[2] for box in boxes)
        xp, points, shape = self.xp, setting.points, self.tuning.shape(stencil, self.dtype, steps, whole)
        places = naming.places(stencil, setting.volumes[0])
        code = lower(stencil, places, self.dtype.name, shape, steps, whole, self.tuning.layer_cases)
        kernel, threads = self.gpu.kernel(code.source, "sweep", "--fmad=false"), shape.width * shape.height
        kernel.max_dynamic_shared_size_bytes = code.shared
        resident = xp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, code.shared)
        patches = self._patches(boxes, shape, code, max(resident, 1) * self.gpu.multiprocessors)
        profiles = padded_profiles(setting, PROFILE_MARGIN, max(self.shape) + 2 * PROFILE_MARGIN, self.dtype)
        per_block = self.layout.lanes // shape.lanes
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "groups": self._groups(shape),
            "margin": self.layout.margin * per_block,
            "x_stride": self.layout.strides[0] * per_block,
            "profile_stride": profiles.shape[2],
            "pulse_count": points.pulses.shape[1],
            "record_count": points.records.shape[1],
            **naming.interior(setting),
        }
        served = (np.unique(patches[:, 0]) - steps + 1).clip(0) if stencil.advances else np.empty(0, int)
        if shape.lanes not in self._points:
            self._points[shape.lanes] = PointTable(points, self.shape, shape.lanes, values["groups"], xp)
        tables = xp.asarray(self._points[shape.lanes].starts(served)), self._points[shape.lanes].points
        first = xp.asarray(patches), xp.asarray(profiles), *tables, points.pulses, points.records, self._clock
        last = *map(self.dtype.type, setting.constants), *(np.int32(values[name]) for name in SIZES[:-1])

        def bound(volumes: Volumes) -> Call:
            args = *first, *naming.arguments(places, volumes), *last
            return lambda row: kernel((len(patches),), (threads,), (*args, np.int32(row)), shared_mem=code.shared)

        return Sweep([bound(volumes) for volumes in setting.volumes], code.source, bind=bound)

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        source, count = reflect_source(self.dtype.name), len(ties.node)
        kernel, tables = self.gpu.kernel(source, "reflect"), [self.xp.asarray(column) for column in ties]
        kernel.compile()

        def bound(volumes: Volumes) -> Call:
            args = np.int64(count), *tables, *volumes["state"].arrays
            return lambda row: kernel((ceil_div(count, 128), 3), (128,), args)

        return Sweep([bound(volumes) for volumes in setting.volumes], source)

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
