"""The Numba back end: tiles for threads, and the arguments of the generated kernels."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends import naming, tiling
from nife.backends.base import Backend, Call, Setting, Sweep, TieTable, Volumes
from nife.backends.simd_source import SIZES, lower, reflect_source
from nife.backends.volume import Layout
from nife.box import Box
from nife.stencils import PROFILES, STATE, WORDS, Stencil
from roofline.device.cpu import cpu

CROWD = 8  # threads that take all the bandwidth of memory, and so gain from moving fewer bytes
REUSED_WORDS = 23  # per node of a tile's plane, between two uses of a value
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
        self.grain = lanes = cpu().lanes(dtype)
        plane = shape[1] * -(-shape[2] // lanes)
        self.layout = Layout(shape, lanes, (plane, 1, shape[1]), 2 * plane + 3 * shape[1] + 4)
        self.streaming = _leaves_cache(shape, dtype, threads)
        self._tap_tables: tuple[NDArray[Any], ...] = ()  # the same for every kernel

    @classmethod
    def blocking_wins(cls, shape: Sequence[int], dtype: np.dtype, threads: int) -> bool:
        return (threads >= CROWD or _cache_per_thread(threads)[0] > SMALL_L2) and _leaves_cache(shape, dtype, threads)

    def _area(self, steps: int) -> int:
        """The most rows times vectors that a tile may have, for what it reads again to be in cache still."""
        l2, l3 = _cache_per_thread(self.threads)
        vector = cpu().vector_bits // 8
        budget = (l2 if l2 > SMALL_L2 else max(l2, l3)) * 3 // 4
        return budget // (REUSED_WORDS * steps * vector)

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        layout, taps, lanes = self.layout, setting.taps, self.layout.lanes
        places = naming.places(stencil, setting.volumes[0])
        code = lower(stencil, places, self.dtype.name, lanes)
        tiles = tiling.tiles(boxes, layout, self.threads, self._area(steps), steps)
        spans = np.array([(len(x), len(y), len(layout.block_range(z))) for x, y, z in tiles]) + code.warm
        kept = np.cumsum([0, *spans.prod(axis=1)]) * stencil.memories * lanes
        ends = [[end for span in tile for end in (span.start, span.stop)] for tile in tiles]
        table = np.column_stack([ends, kept[:-1], kept[1:]])
        memory = self.device.zeros(int(kept[-1]), self.dtype)
        rows, blocks = int(spans[:, 1].max()) + 2 * steps + 2, int(spans[:, 2].max()) + 2 * (steps // lanes) + 6
        vectors = code.row_slots + rows * (code.column_slots + steps * blocks * code.step_slots)
        scratch_size = -(-vectors * lanes // 1024) * 1024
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
        self._tap_tables = self._tap_tables or self._taps(setting)
        shared = sizes, self._scalars(setting), table, queue, scratch, profiles, memory, *self._tap_tables

        def bound(volumes: Volumes) -> Call:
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

        def bound(volumes: Volumes) -> Call:
            arrays = [volumes[name].array(slot) for name in ("state", "next") for slot in range(STATE)]
            args = sizes, self._scalars(setting), *ties, records, *arrays
            launch = cpu().bind(source, "reflect", *args, threads=self.threads)

            def call(row: int) -> None:
                sizes[2] = row
                launch()

            return call

        return Sweep([bound(volumes) for volumes in setting.volumes], source)
