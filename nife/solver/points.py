"""The nodes at which a step adds a source's injection or records a velocity, and the tables that stay on the device."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, whole_box
from nife.physics.problem import Problem
from nife.physics.sources import forces, inside, node_positions, trilinear
from nife.solver.subdomain import Subdomain
from roofline.codegen.source import with_real
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.integers import ceil_div

WINDOW_BYTES = 16 << 20  # tables hold a window of steps, a row each
ROUND = 48  # steps; a multiple of this divides into whole passes, and whole graphs on a GPU
BLOCK = 256  # GPU threads
# A thread for each row, receiver and component. In array operations this takes two dozen launches.
INTERPOLATE = """
extern "C" __global__ void interpolate(real* heard, const real* records, const long long* slots, const real* weights,
        long long size, long long receivers, long long record_count) {
    const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i >= size) return;
    const long long first = i / 3 % receivers * 8;
    const real* row = records + i / 3 / receivers * record_count * 3 + i % 3;
    real total = 0;
    for (int k = 0; k < 8; ++k) total += row[3 * slots[first + k]] * weights[first + k];
    heard[i] = total;
}
"""


class SparsePoints:
    """Point i adds `injection[i] * pulses[row, pulse[i]]` to the velocity of `node[:, i]`, and dt times that to the
    displacement. Then, unless `record[i]` is -1, it writes the velocity to `records[row, record[i]]`.

    Nodes count from the corner of the stored box. Those that record come last, and injection with nothing.
    """

    def __init__(
        self,
        problem: Problem,
        stored: Box,
        part: Subdomain,
        profiles: list[NDArray[Any]],
        mobility: Callable[[NDArray[Any]], NDArray[Any]],
        device: Device,
        dtype: np.dtype,
    ) -> None:
        self._device, self._shape = device, problem.shape
        loads, self._pulses = forces(problem, stored, profiles)
        index, weight = trilinear(node_positions(problem, problem.receivers))
        heard = inside(index, part.owned) & inside(index, whole_box(problem.shape)) & (weight > 0)
        self._recorded, slot = np.unique(self._flat(index[:, heard]), return_inverse=True)
        count = len(self._recorded)
        slots = np.full(weight.shape, count, np.int64)  # a last record stays zero
        slots[heard] = slot
        self._slots = device.xp.asarray(slots.reshape(-1, 8))
        self._weights = device.xp.asarray(weight.reshape(-1, 8), dtype)

        corner = np.array([[span.start] for span in stored])
        self.node = np.hstack([loads.node, np.unravel_index(self._recorded, problem.shape)]) - corner
        injection = (loads.force * mobility(loads.node - corner)).T
        with np.errstate(over="ignore"):  # the run reports it as a blow-up
            self.injection = np.vstack([injection, np.zeros((count, 3))]).astype(dtype)
        self.pulse = np.concatenate([loads.pulse, np.zeros(count, int)])
        self.record = np.concatenate([np.full(len(loads.pulse), -1), np.arange(count)])

        columns = max(len(self._pulses.columns), 1)
        # The end of a window cuts passes short and moves the looks at the energy, so all parts must share it.
        width = int(part.maximum(np.array([columns + 3 * count + 3], float))[0])
        fitting = min(WINDOW_BYTES // (dtype.itemsize * width), 1 << 14)
        self.rows = max(fitting // ROUND, 1) * ROUND
        self.pulses = device.zeros((self.rows, columns), dtype)
        self.records = device.zeros((self.rows, count + 1, 3), dtype)
        if isinstance(device, Gpu):
            source = with_real(dtype, INTERPOLATE)
            self._interpolate = device.kernel(source, "interpolate", "--fmad=false")
            self._hear(self.rows)()  # so that compiling and allocating are part of the set-up
        self.reset()

    def _flat(self, node: NDArray[Any]) -> NDArray[Any]:
        return np.ravel_multi_index(tuple(node), self._shape)

    def record_of(self, node: NDArray[Any]) -> NDArray[Any]:
        """The record of each of these nodes of the whole mesh, or -1."""
        flat = self._flat(node)
        return np.where(np.isin(flat, self._recorded), np.searchsorted(self._recorded, flat), -1)

    def reset(self) -> None:
        self._past: list[NDArray[Any]] = []  # the traces of whole windows, after step `_oldest`
        self._coming: Callable[[], NDArray[Any]] | None = None  # those of the next, on their way to the host
        self._oldest = 0
        self._fill(0)
        self._first = 0

    def _fill(self, first: int) -> None:
        values = self._pulses.rows(first, self.rows)
        self.pulses[:, : values.shape[1]] = self._device.xp.asarray(values, self.pulses.dtype)

    def window(self, step: int) -> range:
        """The rows that are ready for the steps after `step`. It does not wait for a GPU to get there."""
        if step == self._first + self.rows:
            self._collect()
            self._fill(step)
            self._coming, self._first = self._hear(self.rows), step
        return range(step - self._first, self.rows)

    def _collect(self) -> None:
        if self._coming:
            heard, self._coming = self._coming().copy(), None  # a GPU's copy is in page-locked memory
            self._past.append(heard.transpose(1, 2, 0))

    def _hear(self, rows: int, start: int = 0) -> Callable[[], NDArray[Any]]:
        """Start interpolating the records. The call returned gives (row, receiver, component)."""
        records, slots, weights = self.records[start:rows], self._slots, self._weights
        shape = len(records), len(slots), 3
        if not (size := math.prod(shape)):
            return np.empty(shape, records.dtype).copy
        if isinstance(self._device, Gpu):
            heard = self._device.xp.empty(shape, records.dtype)
            counts = map(np.int64, (size, len(slots), records.shape[1]))
            self._interpolate((ceil_div(size, BLOCK),), (BLOCK,), (heard, records, slots, weights, *counts))
        else:
            heard = sum(records.take(slots[:, k], axis=1) * weights[:, k, None] for k in range(8))
        return self._device.fetch(heard)

    def traces(self, step: int, start: int = 0, keep: bool = True) -> NDArray[Any]:
        if start < self._oldest:
            raise ValueError(f"the traces up to step {self._oldest} were not kept")
        self._collect()
        skipped, row = divmod(start - self._oldest, self.rows)
        past = [window[..., 0 if i else row :] for i, window in enumerate(self._past[skipped:])]
        if not keep:
            self._past, self._oldest = [], self._first
        latest = self._hear(step - self._first, max(start - self._first, 0))()
        return np.concatenate([*past, latest.transpose(1, 2, 0)], axis=2)
