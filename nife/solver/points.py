"""Sources and receivers on the device: the nodes at which a step injects or records a velocity, and their tables."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nife.box import Box, extents, whole_box
from nife.physics.problem import Problem
from nife.physics.sources import Loading, inside, node_positions, trilinear
from nife.solver.point_table import SortedPoints
from nife.solver.subdomain import Subdomain
from roofline.codegen.source import render, with_real
from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.integers import ceil_div

WINDOW_BYTES = 16 << 20  # tables hold a window of steps, a row each
ROUND = 48  # steps; a multiple of this divides into whole passes, and whole graphs on a GPU
PASSES = 4  # steps; a CPU needs only whole passes, and has a shorter window where the tables are wide
BATCH, PULSES = 1 << 12, 1 << 16  # receivers, and values of pulses, that are worked on at a time
MANY = 256  # receivers that repay a kernel of their own on a CPU
BLOCK = 256  # GPU threads


def cuda_source(dtype: DTypeLike) -> str:
    return with_real(dtype, render(__file__, "interpolate.cu"))


def _receivers(problem: Problem, stored: Box, owned: Box, dtype: np.dtype) -> tuple[Any, Any, Any]:
    """The flat indices in `stored` of the nodes to record, and for each receiver 8 of those records and weights."""
    nodes, weights = np.full((len(problem.receivers), 8), -1), np.empty((len(problem.receivers), 8), dtype)
    corner = np.array([[span.start] for span in stored])
    for first in range(0, len(nodes), BATCH):
        own = slice(first, first + BATCH)
        index, weight = trilinear(node_positions(problem, problem.receivers[own]))
        used = inside(index, owned) & inside(index, whole_box(problem.shape)) & (weight > 0)
        nodes[own][used.reshape(-1, 8)] = np.ravel_multi_index(tuple(index[:, used] - corner), extents(stored))
        weights[own] = weight.reshape(-1, 8)
    recorded = np.sort(nodes[nodes >= 0])
    recorded = recorded[np.diff(recorded, prepend=-1) > 0]
    return recorded, np.where(nodes < 0, len(recorded), np.searchsorted(recorded, nodes)), weights


class SparsePoints(SortedPoints):
    """The `Points` that kernels read, and the traces that they give."""

    def __init__(
        self,
        problem: Problem,
        stored: Box,
        subdomain: Subdomain,
        mobility: Callable[[NDArray[Any]], NDArray[Any]],
        device: Device,
        dtype: np.dtype,
        threads: int | None = None,
    ) -> None:
        """With `threads`, a compiled kernel interpolates on a CPU."""
        self._threads = threads
        recorded, slots, weights = _receivers(problem, stored, subdomain.owned, dtype)
        loading, count = Loading(problem, stored), len(recorded)
        super().__init__(loading, recorded, stored, mobility, dtype)
        self._device, self._pulses = device, loading.pulses
        self._slots, self._weights = device.xp.asarray(slots), device.xp.asarray(weights)

        columns = max(len(self._pulses.columns), 1)
        # The end of a window cuts passes short and moves the checks for a blow-up, so all subdomains must share it.
        width = int(subdomain.maximum(np.array([columns + 3 * count + 3], float))[0])
        room, least = (WINDOW_BYTES, ROUND) if device.kind == "gpu" else (WINDOW_BYTES // 4, min(ROUND, PASSES))
        fitting = min(room // (dtype.itemsize * width), 1 << 14)
        self.rows = fitting // ROUND * ROUND or max(fitting // least, 1) * least
        self.pulses = device.zeros((self.rows, columns), dtype)
        self.records = device.zeros((self.rows, count + 1, 3), dtype)  # a last record stays zero
        if isinstance(device, Gpu):
            source = cuda_source(dtype)
            self._interpolate = device.kernel(source, "interpolate", "--fmad=false")
            self._start_interpolating(self.rows)()  # so that compiling and allocating are part of the set-up
        self.reset()

    def reset(self) -> None:
        self._past: list[NDArray[Any]] = []  # the traces of whole windows, after step `_oldest`
        self._coming: Callable[[], NDArray[Any]] | None = None  # those of the next, on their way to the host
        self._oldest = 0
        self._fill(0)
        self._first = 0

    def _fill(self, first: int) -> None:
        columns = len(self._pulses.columns)
        count = max(PULSES // max(columns, 1), 1)
        for row in range(0, self.rows, count):
            values = self._pulses.rows(first + row, min(count, self.rows - row))
            self.pulses[row : row + count, :columns] = self._device.xp.asarray(values, self.pulses.dtype)

    def window(self, step: int) -> range:
        """The rows that are ready for the steps after `step`. It does not wait for a GPU to get there."""
        if step == self._first + self.rows:
            self._collect()
            self._fill(step)
            self._coming, self._first = self._start_interpolating(self.rows), step
        return range(step - self._first, self.rows)

    def _collect(self) -> None:
        if self._coming:
            traces, self._coming = self._coming().copy("K"), None  # a GPU's copy is in page-locked memory
            self._past.append(traces.transpose(1, 2, 0))

    def _start_interpolating(self, rows: int, start: int = 0) -> Callable[[], NDArray[Any]]:
        """Start interpolating the records. The call returned gives (row, receiver, component)."""
        records, slots, weights = self.records[start:rows], self._slots, self._weights
        shape = len(records), len(slots), 3
        if not (size := math.prod(shape)):
            return np.empty(shape, records.dtype).copy
        if isinstance(self._device, Gpu):
            traces = self._device.xp.empty(shape, records.dtype)
            counts = map(np.int64, (size, len(slots), records.shape[1]))
            self._interpolate((ceil_div(size, BLOCK),), (BLOCK,), (traces, records, slots, weights, *counts))
        elif self._threads and len(slots) >= MANY:
            traces = np.empty((len(slots), 3, len(records)), records.dtype)
            arguments = traces, records, slots, weights, *shape[:2], records.shape[1]
            source = render(__file__, "interpolate.py.in")
            cpu().bind(source, "interpolate", *arguments, threads=self._threads, independent=True)()
            traces = traces.transpose(2, 0, 1)
        else:
            traces = sum(records.take(slots[:, k], axis=1) * weights[:, k, None] for k in range(8))
        return self._device.fetch(traces)

    def traces(self, step: int, start: int = 0, keep: bool = True) -> NDArray[Any]:
        if start < self._oldest:
            raise ValueError(f"the traces up to step {self._oldest} were not kept")
        self._collect()
        skipped, row = divmod(start - self._oldest, self.rows)
        past = [window[..., 0 if i else row :] for i, window in enumerate(self._past[skipped:])]
        if not keep:
            self._past, self._oldest = [], self._first
        latest = self._start_interpolating(step - self._first, max(start - self._first, 0))()
        return np.concatenate([*past, latest.transpose(1, 2, 0)], axis=2)
