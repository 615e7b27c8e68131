"""Laying out and scheduling the GPU kernel, which does the whole mesh in one launch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nife.sem import gpu_source
from nife.sem.geometry import fill_terms
from nife.sem.gpu_source import GIVES, ROUND, TAKES
from nife.sem.mesh import Mesh
from nife.sem.physics import TERMS
from nife.sem.schedule import NEVER, Schedule, colours, conflicts, first_turns
from nife.sem.tuning import GpuTuning
from roofline.hardware.gpu import gpu

Array = NDArray[Any]


def _shared_bytes(order: int, size: int, dtype: np.dtype) -> int:
    return 6 * size * (order + 1) ** 3 * dtype.itemsize


def block_size(order: int, dtype: np.dtype, limits: Mapping[str, int], tuning: GpuTuning) -> tuple[int, int]:
    """The elements in a block, and how many such blocks the registers of a multiprocessor can hold."""
    registers = (13 + order) * dtype.itemsize  # that a thread needs so as not to spill
    for size in 32, 16, 8, 4, 2, 1:  # a role has five bits for the round
        threads = gpu_source.pitch(order, size)
        blocks = limits["regsPerMultiprocessor"] // (registers * threads)
        fits = blocks and _shared_bytes(order, size, dtype) < limits["sharedMemPerBlockOptin"]
        if fits and (threads <= tuning.usual_threads or size <= tuning.long_row):
            break
    return size, blocks


def _sequence(earlier: sparse.csr_array, phase: float) -> Array:
    """The groups in the order of their start: window by window of the mesh, with a phase for each colour.

    A phase of `phase` groups is long enough to spare most waits, and short enough to leave shared points in L2. Going
    backwards through each keeps the neighbours on either side of a window's edge apart.
    """
    colour, place = colours(earlier), np.arange(earlier.shape[0])
    windows = max(1, round(np.bincount(colour).max() / phase))
    return np.lexsort((-place, colour, place * windows // len(place)))


def _roles(mesh: Mesh, plan: Schedule, size: int) -> tuple[Array, Array]:
    """The role of each thread, at [element, j, i], and the first turn of each point.

    Where an element's last face is the first face of the next in its group, it hands that face over in shared memory.
    Other neighbours within a group assemble in different rounds.
    """
    nodes, n = mesh.connectivity, mesh.order + 1
    joined = (nodes[:-1, ..., -1] == nodes[1:, ..., 0]).all(axis=(1, 2)) & (mesh.neighbours.diagonal(1) == n * n)
    joined[size - 1 :: size] = False
    pairs = sparse.tril(mesh.neighbours, -1)
    pairs.data = (pairs.row // size == pairs.col // size) & ~((pairs.row == pairs.col + 1) & joined[pairs.col])
    pairs.eliminate_zeros()
    rounds = colours(pairs.tocsr())

    roles = np.empty((mesh.elements, n, n), np.uint16)
    roles[:] = rounds[:, None, None] * ROUND
    roles[:-1][joined, :, -1] |= GIVES
    roles[1:][joined, :, 0] |= TAKES
    turns = np.where(roles & GIVES, NEVER, (plan.element_ranks * size + rounds).astype(np.int32)[:, None, None])
    first = first_turns(mesh, turns[:, None])
    for k in range(n):
        roles |= (first[nodes[:, k]] == turns) * np.uint16(1 << k)
    return roles, first


class CupyStiffness:
    def __init__(self, mesh: Mesh, lam: Array, mu: Array, indirect: bool, dtype: np.dtype, tuning: GpuTuning) -> None:
        n, device = mesh.order + 1, gpu()
        size, blocks = block_size(mesh.order, dtype, device.properties, tuning)
        earlier = conflicts(mesh, size)
        count, phase = earlier.shape[0], device.multiprocessors * tuning.phase_nodes / (size * n**3)
        plan = Schedule(mesh, size, earlier, _sequence(earlier, phase), np.arange(count))

        terms = np.zeros((count, n, TERMS, gpu_source.pitch(mesh.order, size)), dtype)
        used = terms[..., : size * n * n].reshape(count, n, TERMS, n, size, n)
        fill_terms(mesh, plan.elements, used.transpose(0, 4, 2, 1, 3, 5), lam, mu)
        table = np.moveaxis(mesh.connectivity[plan.elements if indirect else plan.elements[:1]], 1, 3)
        roles, first = _roles(mesh, plan, size)
        roles = roles[plan.elements]
        roles[plan.elements < 0] = GIVES  # padding hands its sums to no thread, and so stores none
        counters = np.zeros(count, np.uint32), np.zeros(1, np.uint32)
        tables = terms, table, roles.swapaxes(1, 2), plan.firsts, *plan.waits, *counters
        self._arguments = (
            np.int64(mesh.size),
            *map(np.int32, (mesh.elements, *mesh.strides, roles.max() // ROUND + 1)),
            *(device.xp.asarray(np.ascontiguousarray(array)) for array in tables),
        )
        self._unused = device.xp.asarray(np.flatnonzero(first == NEVER))
        self._shape, self._shared = ((count,), (size * n * n,)), _shared_bytes(mesh.order, size, dtype)
        self.source = gpu_source.source(mesh.order, indirect, dtype, size, blocks, tuning)
        self._kernel = device.kernel(self.source, "forces")
        self._kernel.max_dynamic_shared_size_bytes = self._shared

    def bind(self, u: Any, out: Any) -> Callable[[], None]:
        arguments = (u, out, *self._arguments)

        def run() -> None:
            self._kernel(*self._shape, arguments, shared_mem=self._shared)
            if self._unused.size:
                out[:, self._unused] = 0

        return run
