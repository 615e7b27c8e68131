"""The CuPy back end: the arguments of the generated kernels, and graphs of launches."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes, padded_profiles
from nife.backends.cuda import search
from nife.backends.cuda.loop import PROFILE_MARGIN
from nife.backends.cuda.patches import SECTOR, patches
from nife.backends.cuda.points import PointTable
from nife.backends.cuda.source import SIZES, Kernel, Lowered, reflect_source
from nife.backends.tuning import GpuTuning, Shape
from nife.backends.volume import Layout
from nife.box import Box, nodes
from nife.physics.stencils import Stencil
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div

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

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        whole = all(len(box[2]) == self.shape[2] for box in boxes)
        places = naming.places(stencil, setting.volumes[0])
        kernel = Kernel(stencil, places, self.dtype.name, steps, whole, self.tuning.layer_cases)
        room = self.gpu.properties["sharedMemPerBlockOptin"]

        def fitted(shape: Shape) -> Shape:
            """Boxes that do not span the mesh are often thin, so their halos are no wider than copies need."""
            return kernel.fitted(shape if whole or shape.staged else shape._replace(align=1), room)

        shape = fitted(self.tuning.shape(stencil, self.dtype, steps))
        if self._settles(boxes, search.LEAST_NODES):
            shape = search.best(
                [fitted(other) for other in search.candidates(shape, steps)],
                lambda other: self._compiled(kernel.lowered(other), "sweep"),
                lambda other: functools.partial(self._sweep(kernel, other, boxes, setting, False).calls[0], 0),
                (kernel.lowered(shape).source, round(math.log2(nodes(boxes)))),
                self.gpu,
            )
            self.tuning = self.tuning.with_shape(stencil, self.dtype, steps, shape)
        return self._sweep(kernel, shape, boxes, setting, True)

    def _compiled(self, code: Lowered, name: str) -> Any:
        return self.gpu.kernel(code.source, name, "--fmad=false")

    def _sweep(self, kernel: Kernel, shape: Shape, boxes: list[Box], setting: Setting, serves: bool) -> Sweep:
        """With sources and receivers only if it `serves` them."""
        xp, points, code, threads = self.xp, setting.points, kernel.lowered(shape), shape.width * shape.height
        sweep = self._compiled(code, "sweep")
        sweep.max_dynamic_shared_size_bytes = code.shared
        resident = xp.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(sweep.kernel.ptr, threads, code.shared)
        slots = max(resident, 1) * self.gpu.multiprocessors
        table = patches(boxes, self.layout, shape, code, slots, setting.interior)
        profiles = padded_profiles(setting, PROFILE_MARGIN, max(self.shape) + 2 * PROFILE_MARGIN, self.dtype)
        per_block = self.layout.lanes // shape.lanes
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "groups": self.layout.blocks * per_block,
            "margin": self.layout.margin * per_block,
            "x_stride": self.layout.strides[0] * per_block,
            "profile_stride": profiles.shape[2],
            "pulse_count": points.pulses.shape[1],
            "record_count": points.records.shape[1],
            **naming.interior(setting),
        }
        sizes = [np.int32(values[name]) for name in SIZES[:-1]]
        if shape.lanes not in self._points:
            self._points[shape.lanes] = PointTable(points, self.shape, shape.lanes, values["groups"], xp)
        served = (np.unique(table[:, 0]) - kernel.steps + 1).clip(0) if kernel.stencil.advances else np.empty(0, int)
        starts = self._points[shape.lanes].starts(served)
        tables = xp.asarray(starts if serves else np.full_like(starts, -1)), self._points[shape.lanes].points
        grid, surveyed = (len(table),), xp.asarray(table)
        self._compiled(code, "survey")(grid, (threads,), (surveyed, *tables, *sizes))
        first = surveyed, xp.asarray(profiles), *tables, points.pulses, points.records, self._clock

        def bound(volumes: Volumes) -> Call:
            args = *first, *naming.arguments(kernel.places, volumes), *map(self.dtype.type, setting.constants), *sizes
            return lambda row: sweep(grid, (threads,), (*args, np.int32(row)), shared_mem=code.shared)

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
