"""The grid and block for a launch of a user's CUDA kernel."""

import math
from collections.abc import Sequence

import numpy as np

from roofline.device.storage import COLUMN_MAJOR, Layout
from roofline.integers import ceil_div

Extents = int | Sequence[int]
BLOCKS = {1: (256,), 2: (16, 16), 3: (16, 4, 4)}  # threads along x, y and z


def _extents(value: Extents, what: str, least: int) -> tuple[int, ...]:
    extents = tuple(value) if isinstance(value, Sequence) else (value,)
    if not 1 <= len(extents) <= 3 or not all(isinstance(n, int | np.integer) and n >= least for n in extents):
        raise ValueError(f"{what} must be one to three whole numbers of at least {least}, not {value}")
    return tuple(map(int, extents))


def _cover(arrays: Sequence[Layout], rank: int | None) -> tuple[int, ...]:
    """Threads along x, y and z for the largest array, with x along its contiguous axis."""
    largest = max(arrays, key=lambda array: array.size, default=None)
    if largest and (rank == 1 or (rank is None and len(largest.shape) < 2)):
        return (largest.size,)
    if largest and rank == len(largest.shape):
        return largest.shape if largest.order == COLUMN_MAJOR else largest.shape[::-1]
    cause = f"has no {rank}-D array to take its launch shape from" if rank else "does not show how it indexes threads"
    raise ValueError(f"this kernel {cause}; give over=")


def launch_shape(
    arrays: Sequence[Layout],
    rank: int | None,
    most: int,
    over: Extents | None = None,
    grid: Extents | None = None,
    block: Extents | None = None,
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For a kernel that reads `rank` thread indices, if that is known, and allows `most` threads in a block."""
    if grid is not None:
        wanted = _extents(grid, "grid", 1)
    else:
        wanted = _cover(arrays, rank) if over is None else _extents(over, "over", 0)[::-1]
    threads = list(BLOCKS[len(wanted)] if block is None else _extents(block, "block", 1))
    while math.prod(threads) > most:
        if block is not None:
            raise ValueError(f"a block of this kernel can have {most} threads, not {block}")
        threads[threads.index(max(threads))] //= 2
    blocks = wanted if grid else tuple(ceil_div(n, size) for n, size in zip(wanted, (*threads, 1, 1), strict=False))
    if blocks[0] >= 1 << 31 or max(blocks[1:], default=1) >= 1 << 16:
        raise ValueError(f"a grid of {blocks} blocks is too large: CUDA allows 65,535 along y and z")
    return blocks, tuple(threads)
