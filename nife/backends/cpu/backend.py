"""The Numba back end: tiles for threads, and the arguments of the generated kernels."""

from collections.abc import Sequence

import numpy as np

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes, padded_profiles
from nife.backends.cpu import ghost_rows, tiling
from nife.backends.cpu.loops import Core
from nife.backends.cpu.plan import Plan
from nife.backends.cpu.source import SIZES, lower
from nife.backends.tuning import CpuTuning, mesh_bytes
from nife.backends.volume import Layout
from nife.box import Box, whole_box
from nife.physics.stencils import STATE, Stencil
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu
from roofline.integers import ceil_div

REUSED_WORDS = 19  # per node of a tile's plane, between two uses of a value


class NumbaBackend(Backend):
    tuning: CpuTuning
    depth = 2

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int, tuning: CpuTuning) -> None:
        super().__init__(shape, dtype, variant, threads, tuning)
        self.device = cpu()
        self.interleaved = variant != "operators"
        lanes = tuning.pack(dtype)
        blocks = ceil_div(shape[2], lanes)
        self.layout = Layout(shape, lanes, (shape[1] * blocks, blocks, 1), (2 * shape[1] + 4) * blocks + 4)

    def _area(self, steps: int) -> int:
        """The most rows times vectors that a tile may have, for what it reads again to be in cache still."""
        return max(self.tuning.tile_bytes // (REUSED_WORDS * steps * self.tuning.vector_bits // 8), 1)

    def _core(self, vectors: int) -> Core:
        """For rows of that length."""
        tuning = self.tuning
        paired = self.interleaved and tuning.paired_from is not None and vectors >= tuning.paired_from
        return Core(self.layout.lanes, 8 * CACHE_LINE // tuning.vector_bits, tuning.registers, 1 + paired)

    def _in_place(self, boxes: list[Box], tiles: list[Box], steps: int) -> bool:
        """If no other kernel or rank needs the old state, and the tiles' ghost rows are small and have room."""
        if boxes != [whole_box(self.shape)]:
            return False
        room = self.device.free_memory() / 2 / (STATE * self.layout.vectors * self.layout.lanes * self.dtype.itemsize)
        return ghost_rows.share(tiles, self.layout, steps) <= min(self.tuning.most_ghost_rows, room)

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        layout, points, lanes = self.layout, setting.points, self.layout.lanes
        places = naming.places(stencil, setting.volumes[0])
        tiles = tiling.tiles(boxes, layout, self.threads, self._area(steps), steps)
        lengths = {len(layout.block_range(z)) for _, _, z in tiles}
        whole = lengths == {layout.blocks} or not self.interleaved
        in_place = steps > 1 and whole and self._in_place(boxes, tiles, steps)
        code = lower(
            stencil, places, self.dtype.name, self._core(max(lengths)), whole, in_place, self.tuning.layer_cases
        )
        plan = Plan(tiles, code, layout, steps)
        ghosts = ghost_rows.GhostRows(tiles, layout, steps, self.dtype) if in_place else None
        scratch = self.device.zeros(self.threads * plan.scratch, self.dtype)
        profiles = padded_profiles(setting, lanes, max(self.shape) + 3 * lanes, self.dtype)
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "margin": layout.margin,
            "x_stride": layout.strides[0],
            "y_stride": layout.strides[1],
            "steps": steps,
            "streaming": mesh_bytes(self.shape, self.dtype) > self.tuning.streaming_bytes,
            "profile_stride": profiles.shape[2],
            "pulse_count": points.pulses.shape[1],
            "record_count": points.records.shape[1],
            **naming.interior(setting),
            "row": 0,
        }
        sizes = np.array([values[name] for name in SIZES], np.int64)
        tables = points.places, points.row_starts, points.injection, points.pulses, points.records
        shared = sizes, np.array(setting.constants, self.dtype), profiles, *tables

        def bound(volumes: Volumes) -> Call:
            arguments = [*shared, *naming.arguments(places, volumes)]
            launches = []
            if ghosts:
                row_table, copy = ghosts.bind(volumes["state"], self.threads)
                arguments, launches = [*arguments, row_table], [copy]
            launches.append(plan.bind(arguments, scratch, setting.clock, steps * in_place, self.threads))

            def call(row: int) -> None:
                sizes[-1] = row
                for launch in launches:
                    launch()

            return call

        arrays = [scratch, *([ghosts.copies] if ghosts else [])]
        return Sweep([bound(volumes) for volumes in setting.volumes], code.source, arrays, in_place, bound)

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        source = render(__file__, "reflect.py.in")

        def bound(volumes: Volumes) -> Call:
            fields = map(volumes["state"].field, range(STATE))
            launch = cpu().bind(
                source, "reflect", len(ties.node), *ties, *fields, threads=self.threads, independent=True
            )
            return lambda row: launch()

        return Sweep([bound(volumes) for volumes in setting.volumes], source)
