"""The source of the CPU kernel: the graphs of the physics, in loops over one pack of elements at a time."""

import functools
import hashlib
import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.sem import cpu_access, graphs
from nife.sem.physics import TERMS
from roofline.codegen import Expr, gather
from roofline.codegen.source import SIMD, indent
from roofline.hardware.cpu import cpu
from roofline.integers import round_up

CACHE_LINE, PAGE = 64, 4096

_KERNEL = """\
# Internal forces, one element to a SIMD lane. Version of roofline.codegen.gather: {digest}
from numba import njit
from numpy import {dtype} as real

from roofline.codegen.native import exchange, flush_denormals, peek, relax, restore_denormals
from roofline.codegen.gather import gather, indices, keep_apart, opaque, scatter_add
from roofline.codegen.simd import fma, load, offset, prefetch, splat, store

N, LANES, TERMS = {n}, {lanes}, {terms}
X, Y, Z, FIELD = (3 * LANES * N**axis for axis in range(4))  # strides of a local field, [k, j, i, component, lane]
# Terms to prefetch per node while gathering, finding stress and assembling, so that memory is busy throughout.
EARLY, MIDDLE, LATE = 2 * LANES, (TERMS - 5) * LANES, 3 * LANES
LEAD = N**3 * LATE + 16 * TERMS * LANES
OPTIONS = {{"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}}
helper, inline = njit(**OPTIONS), njit(forceinline=True, **OPTIONS)


@helper
def fetch(ahead, count):
    for line in range((count + {line} - 1) // {line}):
        prefetch(ahead, line * {line})


@helper
def total(local, at):
    return load(local, at, LANES) + load(local, FIELD + at, LANES)


@helper
def put(target, at, value, add):
    store(target, at, value + load(target, at, LANES) if add else value)


{access}

@inline
def derive(matrix, source, target, stride, lines):
    for line in range(lines):
        a, b = opaque(offset(source, line * LANES)), offset(target, line * LANES)
{derive}


@inline
def transpose(matrix, source, target, stride, lines, add):
    for line in range(lines):
        a, b = opaque(offset(source, line * LANES)), offset(target, line * LANES)
{transpose}


@helper
def stress(x, y, z, g, ahead, u, f, points, index, k, j, dy, dz):
    keep_apart()
    for i in range(N):
        m = opaque(g)
{stress}
        x, y, z, g = offset(x, X), offset(y, X), offset(z, X), offset(g, TERMS * LANES)
        fetch(offset(ahead, i * MIDDLE), MIDDLE)
        lane = i * (LANES - 1) // (N - 1)  # between them, the nodes of a row sample the lanes
        mine, following = sample(index, k, j, i, lane, dy, dz), sample(offset(index, STEP), k, j, i, lane, dy, dz)
        for c in range(3):
            prefetch(offset(f, mine), c * points)
            prefetch(offset(u, following), c * points)


def forces(
    thread, threads, u, f, points, elements, dy, dz, size, terms, table, shares, firsts,
    wait_starts, waits, clear_starts, clears, done, scratch, matrix,
):
    mode = flush_denormals()
    local = offset(scratch, thread * {room})
    along_z, along_y, along_x = offset(local, FIELD), offset(local, 2 * FIELD), offset(local, 2 * FIELD + Z)
    for slot in range(shares[thread], shares[thread + 1]):
        for wait in range(wait_starts[slot], wait_starts[slot + 1]):
            polls = 0
            while peek(done, waits[wait]) == done[slot]:
                relax(polls)
                polls += 1
        index = locate(table, thread, slot, size, firsts[slot], elements, dy, dz)
        first = slot * size // LANES
        for pack in range(first, first + (min(size, elements - firsts[slot]) + LANES - 1) // LANES):
            g = offset(terms, pack * N**3 * TERMS * LANES)
            ahead = offset(g, LEAD)
            collect(u, points, index, dy, dz, local, ahead)
            ahead = offset(ahead, N**3 * EARLY)
            derive(matrix, local, along_z, Z, 3 * N * N)
            for k in range(N):
                plane = offset(local, k * Z)
                derive(matrix, plane, along_y, Y, 3 * N)
                for j in range(N):
                    row, y, z = offset(plane, j * Y), offset(along_y, j * Y), offset(along_z, k * Z + j * Y)
                    derive(matrix, row, along_x, X, 3)
                    stress(along_x, y, z, g, ahead, u, f, points, index, k, j, dy, dz)
                    transpose(matrix, along_x, row, X, 3, False)
                    g, ahead = offset(g, N * TERMS * LANES), offset(ahead, N * MIDDLE)
                transpose(matrix, along_y, plane, Y, 3 * N, True)
            transpose(matrix, along_z, along_z, Z, 3 * N * N, False)
            for run in range(clear_starts[pack], clear_starts[pack + 1]):
                at, stop = clears[2 * run], clears[2 * run + 1]
                whole = stop - at >= LANES
                while at < stop:
                    for c in range(3):
                        if whole:
                            store(f, c * points + min(at, stop - LANES), splat(real(0), LANES))
                        else:
                            f[c * points + at] = 0
                    at += LANES if whole else 1
            assemble(f, points, index, dy, dz, local, ahead)
            index = offset(index, STEP)
        exchange(done, slot, done[slot] + 1)
    restore_denormals(mode)
"""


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


def _stress() -> str:
    slopes = [f"{axis}, {c} * LANES" for axis in "xyz" for c in range(3)]
    terms = [f"{name}, {term} * LANES" for name, count in (("g", TERMS), ("m", 9)) for term in range(count)]
    reads, writes = [f"load({at}, LANES)" for at in slopes + terms], [f"store({at}, {{}})" for at in slopes]
    return indent(graphs.spelled(graphs.point(), SIMD, reads, writes), 2)


@functools.cache
def source(order: int, indirect: bool, dtype: np.dtype, lanes: int) -> str:
    return _KERNEL.format(
        digest=hashlib.sha256(inspect.getsource(gather).encode()).hexdigest()[:12],  # keys the kernel cache
        dtype=dtype.name,
        n=order + 1,
        lanes=lanes,
        terms=TERMS,
        line=CACHE_LINE // dtype.itemsize,
        room=scratch_size(order, lanes, dtype),
        access=cpu_access.source(order, indirect),
        derive=_line(order, False, "store(b, {}, {})"),
        transpose=_line(order, True, "put(b, {}, {}, add)"),
        stress=_stress(),
    )
