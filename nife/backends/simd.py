"""The Numba back end: tiles for threads, and the arguments of the generated kernels."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable
from nife.backends.simd_source import SIZES, lower, reflect_source
from nife.backends.volume import Layout
from nife.box import Box, extents, nodes, split
from nife.stencils import PROFILES, STATE, Stencil
from roofline.device.cpu import cpu

from nife.backends.simd_source import TUNE


class NumbaBackend(Backend):
    order = (0, 2, 1)
    depth = 2

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int) -> None:
        super().__init__(shape, dtype, variant, threads)
        self.device = cpu()
        self.order = TUNE.get("order", self.order)
        self.interleaved = variant != "operators"
        lanes = cpu().lanes(dtype)
        plane = shape[1] * -(-shape[2] // lanes)
        self.layout = Layout(shape, lanes, (plane, 1, shape[1]), 2 * plane + 3 * shape[1] + 4)
        self.streaming = TUNE.get("stream", 16 * math.prod(shape) * dtype.itemsize > 32e6)

    def _tiles(self, boxes: list[Box], steps: int) -> list[Box]:
        tiles = []
        for box in boxes:
            blocks = self.layout.block_range(box[2])
            ys = split(box[1], -(-len(box[1]) // TUNE.get("rows", 40)))
            zs = split(blocks, -(-len(blocks) // TUNE.get("blocks", 64)))
            xs = split(box[0], TUNE.get("chunks", 1) * self.threads // math.gcd(self.threads, len(ys) * len(zs)))
            lanes = self.layout.lanes
            for x, z, y in itertools.product(xs, zs, ys):
                tiles.append((x, y, range(max(z.start * lanes, box[2].start), min(z.stop * lanes, box[2].stop))))
        return tiles

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        layout, taps, lanes = self.layout, setting.taps, self.layout.lanes
        places = naming.places(stencil, setting.volumes[0])
        code = lower(stencil, places, self.dtype.name, lanes, staged=TUNE.get("staged", False))
        tiles = self._tiles(boxes, steps)
        spans = np.array([(len(x), len(y), len(layout.block_range(z))) for x, y, z in tiles]) + code.warm
        kept = np.cumsum([0, *spans.prod(axis=1)]) * stencil.memories * lanes
        table = np.array([(*(end for s in tile for end in (s.start, s.stop)), at, 0) for tile, at in zip(tiles, kept)])
        memory = self.device.zeros(int(kept[-1]), self.dtype)
        rows, blocks = int(spans[:, 1].max()) + 2 * steps + 2, int(spans[:, 2].max()) + 2 * (steps // lanes) + 6
        scratch_size = -(-rows * lanes * (code.column_slots + steps * blocks * code.step_slots) // 1024) * 1024
        scratch = self.device.zeros(self.threads * scratch_size, self.dtype)
        profiles = np.zeros((3, PROFILES, max(self.shape) + 3 * lanes), self.dtype)
        for padded, profile in zip(profiles, setting.profiles, strict=True):
            padded[:, lanes : lanes + profile.shape[1]] = profile
        values = {
            **dict(zip(("nx", "ny", "nz"), self.shape, strict=True)),
            "margin": layout.margin,
            "x_stride": layout.strides[0],
            "z_stride": layout.strides[2],
            "tile_count": len(tiles),
            "steps": steps,
            "streaming": self.streaming,
            "tile_rows": rows,
            "tile_blocks": blocks,
            "scratch_size": scratch_size,
            "profile_stride": profiles.shape[2],
            "pulse_count": taps.pulses.shape[1],
            "record_count": taps.records.shape[1],
            "row": 0,
        }
        sizes, queue = np.array([values[name] for name in SIZES], np.int64), np.zeros(16 * self.threads, np.int64)
        shared = sizes, self._scalars(setting), table, queue, scratch, profiles, memory, *self._taps(setting)

        def bound(volumes: Any) -> Call:
            arrays = naming.arguments(places, volumes)
            launch = cpu().bind(code.source, "sweep", *shared, *arrays, threads=self.threads)

            def call(row: int) -> None:
                sizes[-1] = row
                queue.fill(0)
                launch()

            return call

        return Sweep([bound(volumes) for volumes in setting.volumes], code.source, [memory], scratch.nbytes)

    def _scalars(self, setting: Setting) -> NDArray[Any]:
        return np.array(setting.constants, self.dtype)

    def _taps(self, setting: Setting) -> tuple[NDArray[Any], ...]:
        """The taps by x and y, with where each row's start."""
        taps, (nx, ny, _) = setting.taps, self.shape
        rows = taps.node[0] * ny + taps.node[1]
        order = np.argsort(rows, kind="stable")
        table = np.column_stack([*taps.node[1:], taps.pulse, taps.record])[order]
        starts = np.searchsorted(rows[order], np.arange(nx * ny + 1)).astype(np.int32)
        return np.ascontiguousarray(table), starts, np.ascontiguousarray(taps.kick[order]), taps.pulses, taps.records

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        source, records = reflect_source(self.dtype.name), setting.taps.records
        sizes = np.array([len(ties.node), records.shape[1], 0, -self.layout.lanes * self.interleaved])

        def bound(volumes: Any) -> Call:
            arrays = [volumes[name].array(slot) for name in ("state", "next") for slot in range(STATE)]
            args = sizes, self._scalars(setting), *ties, records, *arrays
            launch = cpu().bind(source, "reflect", *args, threads=self.threads)

            def call(row: int) -> None:
                sizes[2] = row
                launch()

            return call

        return Sweep([bound(volumes) for volumes in setting.volumes], source)
