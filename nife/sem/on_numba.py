"""Laying out and scheduling the CPU kernel: one element to a SIMD lane, and chunks of such packs to a thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from nife.sem import cpu_source
from nife.sem.geometry import fill_terms
from nife.sem.mesh import Mesh
from nife.sem.physics import TERMS
from nife.sem.schedule import Lists, Schedule, colours, conflicts, first_turns
from roofline.hardware.cpu import cpu

CHUNK_POINTS = 2**16  # a larger chunk finds more of its shared points still in cache
CHUNKS_PER_COLOUR = 32  # but chunks shrink until this many can run at once
Array = NDArray[Any]

_TOUCH = """
def touch(thread, threads, memory, size):
    for at in range(size * thread // threads, size * (thread + 1) // threads):
        memory[at] = 0
"""


def first_touched(shape: tuple[int, ...], dtype: DTypeLike, threads: int) -> Array:
    """Zeros, of which each thread writes an equal part, so that Linux puts that part on the thread's NUMA node."""
    array = cpu().empty(shape, dtype)
    cpu().bind(_TOUCH, "touch", array.view(np.uint8), array.nbytes, threads=threads)()
    return array


def _chunks(mesh: Mesh, lanes: int) -> tuple[int, sparse.csr_array, Array]:
    """The elements in a chunk, and the chunks' conflicts and colours. They must not depend on the thread count."""
    size = max(lanes, 1 << (CHUNK_POINTS // mesh.connectivity[0].size).bit_length() - 1)
    while True:
        earlier = conflicts(mesh, size)
        colour = colours(earlier)
        if size == lanes or len(colour) >= CHUNKS_PER_COLOUR * (colour.max() + 1):
            return size, earlier, colour
        size //= 2


def _clears(mesh: Mesh, plan: Schedule, ranks: Array, lanes: int) -> Lists:
    """For each pack, the (start, stop) of the runs of points that it is the first to reach, and so must clear."""
    packs = plan.elements.shape[1] // lanes
    turns = (plan.element_ranks * packs + np.arange(mesh.elements) // lanes % packs).astype(np.int32)
    first = np.minimum(first_turns(mesh, turns[:, None, None, None]), turns.max())  # the last clears unused points
    edges = np.r_[0, np.flatnonzero(first[1:] != first[:-1]) + 1, mesh.size]
    rank, pack = np.divmod(first[edges[:-1]], packs)
    return Lists.of(np.argsort(ranks)[rank] * packs + pack, np.c_[edges[:-1], edges[1:]], len(ranks) * packs)


class NumbaStiffness:
    def __init__(
        self, mesh: Mesh, lam: Array, mu: Array, indirect: bool, dtype: np.dtype, lanes: int, threads: int
    ) -> None:
        n = mesh.order + 1
        size, earlier, colour = _chunks(mesh, lanes)
        self._threads = threads = min(threads, len(colour))
        # Each thread takes an equal and compact share of every colour, and its chunks lie together in memory.
        ranked = np.argsort(colour, kind="stable")
        owners = np.arange(len(ranked)) % threads
        owners = owners[np.lexsort((owners, colour[ranked]))]
        ranks = np.argsort(owners, kind="stable")
        plan = Schedule(mesh, size, earlier, ranked[ranks], ranks)

        packs = plan.elements.reshape(-1, lanes)
        terms = first_touched((len(packs), n, n, n, TERMS, lanes), dtype, threads)
        # The kernel takes the nodes in slabs of one j, so the terms are at [pack, j, k, i, term, lane].
        fill_terms(mesh, packs, terms.transpose(0, 5, 4, 2, 1, 3), lam, mu)
        # Spare lanes repeat the last element, with terms of zero. Prefetching reads one pack past the end.
        if indirect:
            table = first_touched((len(packs) + 1, n, n, n, lanes), np.int32, threads)
            table[:-1] = np.moveaxis(mesh.connectivity[packs], 1, -1)
        else:
            table = np.zeros((threads, size + lanes), np.int32)  # room for the corners of a chunk and of the next pack
        shares, done = np.r_[0, np.bincount(owners).cumsum()], np.zeros(len(ranks), np.int64)
        scratch = first_touched((threads, cpu_source.scratch_size(mesh.order, lanes, dtype)), dtype, threads)
        self.source = cpu_source.source(mesh.order, indirect, dtype, lanes)
        self._arguments = (
            *(mesh.size, mesh.elements, *mesh.strides, size, terms, table, shares, np.append(plan.firsts, np.int32(0))),
            *(
                *plan.waits,
                *_clears(mesh, plan, ranks, lanes),
                done,
                scratch,
                cpu_source.matrix(mesh.order, lanes, dtype),
            ),
        )

    def bind(self, u: Array, out: Array) -> Callable[[], None]:
        return cpu().bind(self.source, "forces", u, out, *self._arguments, threads=self._threads)
