"""Assembly without races or barriers.

Consecutive elements form groups, which are coloured so that neighbours differ and then ranked. A group adds to the
forces only after its neighbours of lower rank have. So every point gets its sums in one order, whatever runs where.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nife.sem.mesh import Mesh
from roofline.integers import ceil_div

Integers = NDArray[Any]
NEVER = 2**31 - 1


class Lists(NamedTuple):
    """List i is `items[starts[i] : starts[i + 1]]`."""

    starts: NDArray[np.int32]
    items: NDArray[np.int32]

    @classmethod
    def of(cls, owners: Integers, items: Integers, count: int) -> "Lists":
        starts = np.r_[0, np.bincount(owners, minlength=count).cumsum()]
        return cls(starts.astype(np.int32), items[np.argsort(owners, kind="stable")].astype(np.int32))


def conflicts(mesh: Mesh, size: int) -> sparse.csr_array:
    """For each group of `size` elements, the groups before it with which it shares a point."""
    pairs, count = mesh.neighbours.tocoo(), ceil_div(mesh.elements, size)
    later, earlier = pairs.row // size, pairs.col // size
    keep = earlier < later
    return sparse.csr_array((keep[keep], (later[keep], earlier[keep])), shape=(count, count))


def colours(earlier: sparse.csr_array) -> Integers:
    """For each row in turn, the first colour that none of the rows listed in it has."""
    bits: list[int] = []
    others = earlier.indices.tolist()
    for start, stop in itertools.pairwise(earlier.indptr.tolist()):
        taken = 0
        for other in others[start:stop]:
            taken |= bits[other]
        bits.append(~taken & (taken + 1))
    return np.array([bit.bit_length() - 1 for bit in bits])


def first_turns(mesh: Mesh, turns: Integers) -> Integers:
    """For each point, the least of the `turns` of the nodes there, or NEVER. They broadcast to the connectivity."""
    first = np.full(mesh.size, NEVER, np.int32)
    np.minimum.at(first, mesh.connectivity.ravel(), np.broadcast_to(turns, mesh.connectivity.shape).ravel())
    return first


class Schedule:
    """Groups of `size` elements, stored in slots. `groups` is the group in each slot, and `ranks` the slot's rank."""

    def __init__(self, mesh: Mesh, size: int, earlier: sparse.csr_array, groups: Integers, ranks: Integers) -> None:
        self.firsts = (groups * size).astype(np.int32)
        elements = self.firsts[:, None] + np.arange(size)
        self.elements = np.where(elements < mesh.elements, elements, -1)  # of each slot; -1 pads the last group
        slots = np.argsort(groups)
        self.element_ranks = ranks[slots].repeat(size)[: mesh.elements]
        a, b = (slots[ends] for ends in earlier.tocoo().coords)
        swap = ranks[a] < ranks[b]
        self.waits = Lists.of(np.where(swap, b, a), np.where(swap, a, b), len(groups))  # per slot, the slots before it
