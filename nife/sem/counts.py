"""Flops and compulsory bytes per element: those of our kernel, and the model of the EFISPEC study."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nife.sem import graphs
from nife.sem.gll import checked_order
from nife.sem.physics import TERMS
from roofline.codegen import flops

INDEX_BYTES = 4


class Counts(NamedTuple):
    flops: int
    bytes: float

    @property
    def intensity(self) -> float:
        return self.flops / self.bytes


def is_indirect(access: str) -> bool:
    if access not in ("direct", "indirect"):
        raise ValueError(f"access must be 'direct' or 'indirect', not {access!r}")
    return access == "indirect"


def paper_counts(order: int, access: str = "indirect") -> Counts:
    """Table I of the study, which is for float32."""
    n = checked_order(order) + 1
    return Counts(45 * n**4 + 160 * n**3 + n**2, 4 * (21 * n**3 + n**2 + n) + INDEX_BYTES * n**3 * is_indirect(access))


def kernel_counts(
    order: int, access: str = "indirect", dtype: DTypeLike = "float32", points_per_element: float | None = None
) -> Counts:
    """The flops of the traced graphs, and the bytes of the terms, the index table, u and the forces, each once.

    `points_per_element` is the mesh's number of points over its number of elements; by default an endless block's.
    """
    n = checked_order(order) + 1
    lines = 9 * n**2 * sum(flops(graphs.line(order, transposed)[1]) for transposed in (False, True))
    sums = 9  # per point, each axis adds its three components to the forces
    own = order**3 if points_per_element is None else points_per_element
    traffic = np.dtype(dtype).itemsize * (TERMS * n**3 + 6 * own) + INDEX_BYTES * n**3 * is_indirect(access)
    return Counts(lines + n**3 * (flops(graphs.point()[1]) + sums), traffic)
