"""Copying the scattered pieces of a halo or of a tile's rim, in compiled code."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from roofline.hardware.cpu import LINE, cpu

LARGE = 1 << 17  # bytes, from which a copy is worth threads, and is written past the caches
SOURCE = """
from roofline.codegen.simd import load, prefetch, {write}

AHEAD = 8


def copy(thread, threads, source, taken, target, placed, count, run):
    for k in range(count * thread // threads, count * (thread + 1) // threads):
        here, there, soon = taken[k], placed[k], taken[min(k + AHEAD, count - 1)]
        for i in range(0, run, {lanes}):
            prefetch(source, soon + i)
            {write}(target, there + i, load(source, here + i, {lanes}))
"""
Pieces = tuple[NDArray[Any], NDArray[Any]]  # an array, and where in it each piece starts


def copier(source: Pieces, target: Pieces, vectors: int, lanes: int, threads: int) -> Callable[[], None]:
    """A call that copies pieces of `vectors` times `lanes` values, which are aligned to a vector."""
    count, size = len(source[1]), vectors * lanes * source[0].itemsize
    large = count * size >= LARGE
    code = SOURCE.format(write="stream" if large and size % LINE == 0 else "store", lanes=lanes)
    return cpu().bind(code, "copy", *source, *target, count, vectors * lanes, threads=threads if large else 1)
