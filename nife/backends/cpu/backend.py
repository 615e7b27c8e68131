"""The Numba back end: tiles for threads, and the arguments of the generated kernels."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, Task, TieTable, Volumes, padded_profiles
from nife.backends.cpu import ghost_rows, tiling
from nife.backends.cpu.loops import Core
from nife.backends.cpu.plan import Plan
from nife.backends.cpu.source import SIZES, lower, reflect_source
from nife.backends.volume import Layout
from nife.box import Box, common, whole_box
from nife.physics.stencils import STATE, WORDS
from roofline.hardware.cpu import LINE, cpu
from roofline.integers import ceil_div

LONG_ROW = 16  # vectors whose row buffer takes half of a Xeon's L1
MOST_RIM = 0.1  # of the mesh, that a pass may have to copy for working in place to pay
CROWD = 8  # threads that take all the bandwidth of memory, and so gain from moving fewer bytes
REUSED_WORDS = 19  # per node of a tile's plane, between two uses of a value
SMALL_L2 = 1 << 20  # bytes; a larger L2 comes with a slow L3, and one this small with an L3 that keeps up
L3_SHARE = 8 << 20  # bytes of the last cache that a thread can count on; a virtual machine lists all of a shared one


@functools.cache
def _cache_per_thread(threads: int) -> tuple[int, int]:
    """Bytes of L2 and L3. Where the system does not say, what any recent processor has."""
    found, busy = cpu().caches(threads), min(threads, len(cpu().cores))
    return found.get("L2", 0) // busy or 512 << 10, found.get("L3", 0) // busy


def _leaves_cache(shape: Sequence[int], dtype: np.dtype, threads: int) -> bool:
    l2, l3 = _cache_per_thread(threads)
    return WORDS * math.prod(shape) * dtype.itemsize > threads * (l2 + min(l3, L3_SHARE))


class NumbaBackend(Backend):
    order = (0, 2, 1)
    depth = 2
    deep_layers = True

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int) -> None:
        super().__init__(shape, dtype, variant, threads)
        self.device = cpu()
        self.interleaved = variant != "operators"
        self.pack = self.grain = lanes = cpu().lanes(dtype)
        blocks = ceil_div(shape[2], lanes)
        self.layout = Layout(shape, lanes, (shape[1] * blocks, blocks, 1), (2 * shape[1] + 4) * blocks + 4)
        self.streaming = _leaves_cache(shape, dtype, threads)
        self._slow_l3 = _cache_per_thread(threads)[0] > SMALL_L2
        # Blocking gains a few percent anywhere, but pays for a crust only where memory is the limit.
        self.most_unblocked = 0.1 * (threads >= CROWD or self._slow_l3)
        self._point_tables: tuple[NDArray[Any], ...] = ()  # the same for every kernel

    @classmethod
    def blocking_wins(cls, shape: Sequence[int], dtype: np.dtype, threads: int) -> bool:
        return _leaves_cache(shape, dtype, threads)

    def _area(self, steps: int) -> int:
        """The most rows times vectors that a tile may have, for what it reads again to be in cache still."""
        l2, l3 = _cache_per_thread(self.threads)
        vector = cpu().vector_bits // 8
        budget = l2 // 2 if self._slow_l3 else max(l2, l3) * 3 // 4  # small tiles need the rest for their rims
        return budget // (REUSED_WORDS * steps * vector)

    def _core(self, vectors: int) -> Core:
        """For rows of that length.

        Sweeping two long rows together halves the row buffer's trips to L2. That pays on a Xeon, but the second stream
        from memory costs an EPYC more.
        """
        bits, paired = cpu().vector_bits, self._slow_l3 and self.interleaved and vectors >= LONG_ROW
        return Core(self.layout.lanes, 8 * LINE // bits, 16 if bits == 256 else 32, 1 + paired)

    def _in_place(self, boxes: list[Box], tiles: list[Box], steps: int) -> bool:
        """If no other kernel or rank needs the old state, and the copies of the tiles' rims are small and have room."""
        if boxes != [whole_box(self.shape)]:
            return False
        room = self.device.free_memory() / 2 / (STATE * self.layout.vectors * self.layout.lanes * self.dtype.itemsize)
        return ghost_rows.share(tiles, self.layout, steps) <= min(MOST_RIM, room)

    def sweep(self, tasks: Sequence[Task], boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        layout, points, lanes = self.layout, setting.points, self.layout.lanes
        places = [naming.places(task.stencil, setting.volumes[0]) for task in tasks]
        tiles = tiling.tiles(boxes, tasks, layout, self.threads, self._area(steps), steps)
        lengths = [{len(layout.block_range(z)) for _, _, z in common(task.boxes, tiles)} for task in tasks]
        whole = [found == {layout.blocks} or not self.interleaved for found in lengths]
        in_place = steps > 1 and all(whole) and self._in_place(boxes, tiles, steps)
        codes = [
            lower(task.stencil, at, self.dtype.name, self._core(max(found)), spans, in_place)
            for task, at, found, spans in zip(tasks, places, lengths, whole, strict=True)
        ]
        plan = Plan(tiles, tasks, codes, layout, steps)
        rims = ghost_rows.Rims(tiles, layout, steps, self.dtype) if in_place else None
        memory = self.device.zeros(plan.memory, self.dtype)
        scratch = self.device.zeros(self.threads * plan.scratch, self.dtype)
        profiles = padded_profiles(setting, lanes, max(self.shape) + 3 * lanes, self.dtype)
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "margin": layout.margin,
            "x_stride": layout.strides[0],
            "y_stride": layout.strides[1],
            "steps": steps,
            "streaming": self.streaming,
            "profile_stride": profiles.shape[2],
            "pulse_count": points.pulses.shape[1],
            "record_count": points.records.shape[1],
            "row": 0,
        }
        sizes = np.array([values[name] for name in SIZES], np.int64)
        self._point_tables = self._point_tables or self._points(setting)
        shared = sizes, self._scalars(setting), profiles, memory, *self._point_tables

        def bound(volumes: Volumes) -> Call:
            arguments = [(*shared, *naming.arguments(at, volumes)) for at in places]
            launches = []
            if rims:
                homes, copy = rims.bind(volumes["state"], self.threads)
                arguments, launches = [(*arguments[0], homes)], [copy]
            launches.append(plan.bind(arguments, scratch, setting.clock, steps * in_place, self.threads))

            def call(row: int) -> None:
                sizes[-1] = row
                for launch in launches:
                    launch()

            return call

        source = "\n\n".join(code.source for code in codes)
        arrays = [memory, scratch, *([rims.copies] if rims else [])]
        return Sweep([bound(volumes) for volumes in setting.volumes], source, arrays, in_place)

    def _scalars(self, setting: Setting) -> NDArray[Any]:
        return np.array(setting.constants, self.dtype)

    def _points(self, setting: Setting) -> tuple[NDArray[Any], ...]:
        """The points by x and y, with where each row's start."""
        points, (nx, ny, _) = setting.points, self.shape
        rows = points.node[0] * ny + points.node[1]
        order = np.argsort(rows, kind="stable")
        table = np.column_stack([*points.node[1:], points.pulse, points.record])[order]
        starts = np.searchsorted(rows[order], np.arange(nx * ny + 1)).astype(np.int32)
        return (
            np.ascontiguousarray(table),
            starts,
            np.ascontiguousarray(points.injection[order]),
            points.pulses,
            points.records,
        )

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        source, records = reflect_source(self.dtype.name), setting.points.records
        sizes = np.array([len(ties.node), records.shape[1], 0, -self.layout.lanes * self.interleaved])

        def bound(volumes: Volumes) -> Call:
            arrays = [volumes[name].array(slot) for name in ("state", "next") for slot in range(STATE)]
            args = sizes, self._scalars(setting), *ties, records, *arrays
            launch = cpu().bind(source, "reflect", *args, threads=self.threads)

            def call(row: int) -> None:
                sizes[2] = row
                launch()

            return call

        return Sweep([bound(volumes) for volumes in setting.volumes], source)
