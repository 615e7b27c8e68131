"""The nodes at which a step adds a source's kick or records a velocity, and the tables that stay on the device."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.box import Box, whole_box
from nife.problem import Problem
from nife.sources import forces, inside, node_positions, trilinear
from roofline.device.base import Device

WINDOW_BYTES = 16 << 20  # tables hold a window of steps, a row each
LEAST_ROWS = 64


class Taps:
    """Tap i adds `kick[i] * pulses[row, pulse[i]]` to the velocity of `node[:, i]`, and dt times that to the
    displacement. Then, unless `record[i]` is -1, it writes the velocity to `records[row, record[i]]`.

    Nodes count from the corner of the stored box. Those that record come last, and kick with nothing.
    """

    def __init__(
        self,
        problem: Problem,
        stored: Box,
        owned: Box,
        profiles: list[NDArray[Any]],
        mobility: Callable[[NDArray[Any]], NDArray[Any]],
        device: Device,
        dtype: np.dtype,
    ) -> None:
        self._device, self._shape = device, problem.shape
        loads, self._pulses = forces(problem, stored, profiles)
        index, weight = trilinear(node_positions(problem, problem.receivers))
        heard = inside(index, owned) & inside(index, whole_box(problem.shape)) & (weight > 0)
        self._recorded, slot = np.unique(self._flat(index[:, heard]), return_inverse=True)
        count = len(self._recorded)
        slots = np.full(weight.shape, count)  # a last record stays zero
        slots[heard] = slot
        self._slots = device.xp.asarray(slots.reshape(-1, 8))
        self._weights = device.xp.asarray(weight.reshape(-1, 8), dtype)

        corner = np.array([[span.start] for span in stored])
        self.node = np.hstack([loads.node, np.unravel_index(self._recorded, problem.shape)]) - corner
        kick = (loads.force * mobility(loads.node - corner)).T
        with np.errstate(over="ignore"):  # the run reports it as a blow-up
            self.kick = np.vstack([kick, np.zeros((count, 3))]).astype(dtype)
        self.pulse = np.concatenate([loads.pulse, np.zeros(count, int)])
        self.record = np.concatenate([np.full(len(loads.pulse), -1), np.arange(count)])

        columns = max(len(self._pulses.columns), 1)
        self.rows = max(min(WINDOW_BYTES // (dtype.itemsize * (columns + 3 * count + 3)), 1 << 14), LEAST_ROWS)
        self.pulses = device.zeros((self.rows, columns), dtype)
        self.records = device.zeros((self.rows, count + 1, 3), dtype)
        self.reset()

    def _flat(self, node: NDArray[Any]) -> NDArray[Any]:
        return np.ravel_multi_index(tuple(node), self._shape)

    def record_of(self, node: NDArray[Any]) -> NDArray[Any]:
        """The record of each of these nodes of the whole mesh, or -1."""
        flat = self._flat(node)
        return np.where(np.isin(flat, self._recorded), np.searchsorted(self._recorded, flat), -1)

    def reset(self) -> None:
        self._past: list[NDArray[Any]] = []  # the traces of whole windows, after step `_oldest`
        self._oldest = 0
        self._fill(0)

    def _fill(self, first: int) -> None:
        self._first = first
        values = self._pulses.rows(first, self.rows)
        self.pulses[:, : values.shape[1]] = self._device.xp.asarray(values, self.pulses.dtype)

    def window(self, step: int) -> range:
        """The rows that are ready for the steps after `step`."""
        if step == self._first + self.rows:
            self._past.append(self._heard(self.rows))
            self._fill(step)
        return range(step - self._first, self.rows)

    def _heard(self, rows: int, start: int = 0) -> NDArray[Any]:
        records = self.records[start:rows]
        total = sum(records.take(self._slots[:, k], axis=1) * self._weights[:, k, None] for k in range(8))
        return self._device.to_host(total).transpose(1, 2, 0)

    def traces(self, step: int, start: int = 0, keep: bool = True) -> NDArray[Any]:
        if start < self._oldest:
            raise ValueError(f"the traces up to step {self._oldest} were not kept")
        skipped, row = divmod(start - self._oldest, self.rows)
        past = [window[..., 0 if i else row :] for i, window in enumerate(self._past[skipped:])]
        if not keep:
            self._past, self._oldest = [], self._first
        return np.concatenate([*past, self._heard(step - self._first, max(start - self._first, 0))], axis=2)
