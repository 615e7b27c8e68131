"""The Numba back end: tiles for threads, and the arguments of the generated kernels."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes, padded_profiles
from nife.backends.cpu import ghost_rows, search, tiling
from nife.backends.cpu.loops import Core
from nife.backends.cpu.plan import Plan
from nife.backends.cpu.source import SIZES, lower
from nife.backends.tuning import CpuTuning, mesh_bytes
from nife.backends.volume import Layout
from nife.box import Box
from nife.physics.stencils import STATE, Stencil
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu
from roofline.integers import ceil_div


class NumbaBackend(Backend):
    tuning: CpuTuning
    depth = 2

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int, tuning: CpuTuning) -> None:
        if tuning.search and mesh_bytes(shape, dtype) <= tuning.streaming_bytes:  # there is nothing to prefetch
            tuning = dataclasses.replace(tuning, band_bytes=0)
        super().__init__(shape, dtype, variant, threads, tuning)
        self.device = cpu()
        self.interleaved = variant != "operators"
        lanes = tuning.pack(dtype)
        blocks = ceil_div(shape[2], lanes)
        self.layout = Layout(shape, lanes, (shape[1] * blocks, blocks, 1), (2 * shape[1] + 4) * blocks + 4)

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        work, row_starts = (boxes, self.layout, self.threads, steps), setting.points.row_starts
        if self._settles(boxes, search.LEAST_NODES):
            idle, no_points = setting._replace(clock=np.zeros_like(setting.clock)), np.zeros_like(row_starts)
            trial = partial(self._sweep, stencil, idle, steps, no_points)
            self.tuning = search.best(self.tuning, *work, trial, stencil.absorbs)
        return self._sweep(stencil, setting, steps, row_starts, tiling.cut(*work, self.tuning))

    def _sweep(
        self, stencil: Stencil, setting: Setting, steps: int, row_starts: NDArray[Any], cut: tiling.Cut
    ) -> Sweep:
        layout, points, lanes, tuning = self.layout, setting.points, self.layout.lanes, self.tuning
        places, tiles, in_place = naming.places(stencil, setting.volumes[0]), cut.tiles, cut.in_place
        whole = (tiling.span_rows(tiles, layout) and cut.strips == 1) or not self.interleaved
        core = Core(lanes, 8 * CACHE_LINE // tuning.vector_bits, tuning.registers, cut.band_rows is not None)
        code = lower(stencil, places, self.dtype.name, core, whole, in_place, tuning.layer_cases)
        plan = Plan(cut, code, layout, steps)
        ghosts = ghost_rows.GhostRows(tiles, layout, steps, self.dtype) if in_place else None
        scratch = self.device.zeros(self.threads * plan.scratch, self.dtype)
        profiles = padded_profiles(setting, lanes, max(self.shape) + 3 * lanes, self.dtype)
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "margin": layout.margin,
            "x_stride": layout.strides[0],
            "y_stride": layout.strides[1],
            "steps": steps,
            "streaming": mesh_bytes(self.shape, self.dtype) > tuning.streaming_bytes,
            "chunks": cut.chunks,
            "profile_stride": profiles.shape[2],
            "pulse_count": points.pulses.shape[1],
            "record_count": points.records.shape[1],
            **naming.interior(setting),
            "row": 0,
        }
        sizes = np.array([values[name] for name in SIZES], np.int64)
        tables = points.places, row_starts, points.injection, points.pulses, points.records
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
