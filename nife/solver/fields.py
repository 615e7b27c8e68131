"""The arrays of a simulation, and copies between them and the host."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nife.backends.base import Backend
from nife.backends.volume import Volume
from nife.box import Box, extents, nodes, slices, within
from nife.physics import material
from nife.physics.problem import FIELDS, Problem
from nife.physics.stencils import MOBILITY, STATE
from roofline.integers import ceil_div

T = TypeVar("T")
GPU_COPY_THREADS = 8  # each has page-locked memory of its own


class Fields:
    """The volumes that hold the nodes of `stored`. `threads` fill and copy them.

    Passes alternate between the two `states`.
    """

    def __init__(self, backend: Backend, stored: Box, medium: int, work: int, threads: int) -> None:
        self.stored, self._device, self._dtype, self._threads = stored, backend.device, backend.dtype, threads
        self.states = [backend.volume(STATE) for _ in range(2)]
        self.medium = backend.volume(medium)
        self.shared = {"medium": self.medium} | ({"work": backend.volume(work)} if work else {})

    @property
    def volumes(self) -> list[Volume]:
        return [*self.states, *self.shared.values()]

    def fill(self, problem: Problem) -> None:
        """Clear every volume, and write the scheme's coefficients."""
        material.in_slabs(self._device.in_any_thread(partial(self._fill, problem)), self.stored, self._threads)

    def _fill(self, problem: Problem, slab: Box) -> None:
        local = within(slab, self.stored)
        for volume in self.volumes:
            volume.clear(local[0])
        medium = material.medium(problem, slab, self._dtype)
        # Where the mesh goes on past the stored box, its last cells too must have no stiffness.
        medium.modulus[:, -1] = medium.modulus[:, :, -1] = 0
        for slot, values in enumerate(medium):
            if np.ndim(values):
                self.medium.write(slot, local, values)

    def mobility(self, node: NDArray[Any]) -> NDArray[Any]:
        """At (3, count) nodes, counted from the corner of the stored box."""
        offsets = self._device.xp.asarray(self.medium.offsets(MOBILITY, node))
        return self._device.to_host(self.medium.array(MOBILITY)[offsets])

    def clear_states(self) -> None:
        for state in self.states:
            state.clear(range(len(self.stored[0])))

    def write(self, state: Volume, values: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Copy u and v of the problem's mesh into `state`. Returns for each slot whether it is finite once rounded.

        Nodes outside that mesh are at rest, and displaced as the nearest node in it is.
        """

        def copy(slab: Box) -> list[bool]:
            nearest = [np.clip(span, 0, count - 1) for span, count in zip(slab, values[0].shape[1:], strict=True)]
            x, y, z = np.meshgrid(*map(np.equal, nearest, slab), indexing="ij", sparse=True)
            finite = []
            for slot in range(STATE):
                part = material.picked(values[slot % 2][slot // 2], nearest)
                if slot % 2 and not (x.all() and y.all() and z.all()):
                    part = np.where(x & y & z, part, 0)
                finite.append(bool(np.isfinite(state.write(slot, within(slab, self.stored), part)).all()))
            return finite

        return np.all(self._transfer(copy, self.stored), axis=0)

    def read(self, state: Volume, field: str, box: Box, check: Callable[[NDArray[Any]], Any]) -> NDArray[Any]:
        """The field "u" or "v" in `box`, as (3, x, y, z). Each slab passes through `check`."""
        values = np.empty((3, *extents(box)), self._dtype)

        def copy(slab: Box) -> None:
            for i in range(3):
                part = state.read(2 * i + FIELDS.index(field), within(slab, self.stored))
                values[i][slices(within(slab, box))] = check(part)

        self._transfer(copy, box)
        return values

    def _transfer(self, copy: Callable[[Box], T], box: Box) -> list[T]:
        """Copies to or from a GPU are slow to start, so they go in a few large slabs."""
        threads, size = self._threads, None
        if self._device.kind == "gpu":
            threads = min(threads, GPU_COPY_THREADS)
            size = min(max(ceil_div(nodes([box]), threads), material.SLAB), 4 * material.SLAB)
        return material.in_slabs(self._device.in_any_thread(copy), box, threads, size)
