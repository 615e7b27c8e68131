"""The source of the CPU kernel: the graphs of the physics, in loops over one pack of elements at a time."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.sem import graphs
from nife.sem.physics import TERMS
from roofline.codegen import Expr
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import SIMD, indent, render
from roofline.hardware.cpu import cpu
from roofline.integers import round_up

PAGE = 4096  # bytes


def scratch_size(order: int, lanes: int, dtype: np.dtype) -> int:
    """The values that a thread needs: two local fields, a plane and a row, in whole pages."""
    n, page = order + 1, PAGE // dtype.itemsize
    return round_up(3 * lanes * (2 * n**3 + n**2 + n), page)


def _factors(order: int) -> list[Expr]:
    return [node for transposed in (False, True) for node in graphs.constants(graphs.line(order, transposed))]


def matrix(order: int, lanes: int, dtype: np.dtype) -> NDArray[Any]:
    """The factors of D and Dᵀ as aligned vectors. As constants they would be spilled to an unaligned stack."""
    factors = [[node.attr] for node in _factors(order)]
    table = cpu().empty((len(factors), lanes), dtype)
    table[:] = factors
    return table


def _line(order: int, transposed: bool, write: str) -> str:
    values, results = graphs.line(order, transposed)
    factors, places = _factors(order), [f"{i} * stride" for i in range(order + 1)]
    reads = [f"load(a, {at}, LANES)" for at in places] + [
        f"load(matrix, {i} * LANES, LANES)" for i in range(len(factors))
    ]
    writes = [write.format(at, "{}") for at in places]
    return indent(graphs.spelled((values + factors, results), SIMD, reads, writes), 2)


def _access(order: int, indirect: bool) -> str:
    """Direct access moves whole rows. Indirect access reads every node's index, and may move a row's tail at once."""
    name, first, lanes = ("indirect.py.in", 1, "PART") if indirect else ("direct.py.in", 0, "LANES")
    return render(__file__, name, row=", ".join(f"load(row, {i} * X, {lanes})" for i in range(first, order + 1)))


def _stress() -> str:
    slopes = [f"{axis}, {c} * LANES" for axis in "xyz" for c in range(3)]
    terms = [f"{name}, {term} * LANES" for name, count in (("g", TERMS), ("m", 9)) for term in range(count)]
    reads, writes = [f"load({at}, LANES)" for at in slopes + terms], [f"store({at}, {{}})" for at in slopes]
    return indent(graphs.spelled(graphs.point(), SIMD, reads, writes), 2)


def _prefetch_shares(order: int, indirect: bool, wide: bool) -> tuple[float, float, float]:
    """How many of a node's terms are prefetched while gathering, while scattering and in each product along y or z.

    Following the time of those phases needs a lead of most of a pack, which costs high orders more than it gains.
    """
    if not wide or order > 4:
        return 2, 3, 0
    return (2, 2, 1.2) if indirect else (1.6, 1.6, 1.2)


@functools.cache
def source(order: int, indirect: bool, dtype: np.dtype, lanes: int) -> str:
    wide = lanes * dtype.itemsize == CACHE_LINE
    return render(
        __file__,
        "forces.py.in",
        dtype=dtype.name,
        n=order + 1,
        wide=wide,
        roomy=cpu().vector_bits == 512,
        planes=1 if wide and order > 3 and not indirect else order + 1,  # single planes gain nothing elsewhere
        shares=_prefetch_shares(order, indirect, wide),
        lanes=lanes,
        terms=TERMS,
        line=CACHE_LINE // dtype.itemsize,
        room=scratch_size(order, lanes, dtype),
        access=_access(order, indirect),
        derive=_line(order, False, "store(b, {}, {})"),
        transpose=_line(order, True, "put(b, {}, {}, add)"),
        stress=_stress(),
    )
