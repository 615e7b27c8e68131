"""Copying the scattered pieces of a halo or of a tile's ghost rows, in compiled code."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu

LARGE = 1 << 17  # bytes, from which a copy is worth threads, and is written past the caches
Pieces = tuple[NDArray[Any], NDArray[Any]]  # an array, and where in it each piece starts


def copier(source: Pieces, target: Pieces, vectors: int, lanes: int, threads: int) -> Callable[[], None]:
    """A call that copies pieces of `vectors` times `lanes` values, which are aligned to a vector."""
    count, size = len(source[1]), vectors * lanes * source[0].itemsize
    large = count * size >= LARGE
    code = render(__file__, "copy.py.in", write="stream" if large and size % CACHE_LINE == 0 else "store", lanes=lanes)
    return cpu().bind(
        code, "copy", *source, *target, count, vectors * lanes, threads=threads if large else 1, independent=True
    )
