"""The whole cache lines under one access to an array: strided, masked or gathered."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from roofline.counting.arrays import count_set, is_array, library_of, on_host

LINE = 64  # bytes of a cache line, and of a pair of sectors on a GPU
LEAST_GATHER = 1 << 14  # accesses; a shorter gather is taken to touch a new line with each
MOST_GATHER = 1 << 24  # accesses that are looked at; the rest are taken to be like them
SAMPLE = 1 << 17  # accesses whose distances are worked out
JUMP = 1024  # bytes; a prefetcher follows shorter steps
CHUNK = 1 << 18


class Pattern(NamedTuple):
    """The distinct bytes of a strided array, as equal runs."""

    low: int  # the first byte, from the address of the first element
    high: int
    run: int  # bytes
    axes: tuple[tuple[int, int], ...]  # the extents and strides at which runs repeat, outermost first
    stored: int  # bytes of all runs
    lines: int  # the same in whole lines, at an average alignment


@functools.lru_cache(4096)
def pattern(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Pattern:
    pairs = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent > 1 and stride]
    merged = [(itemsize, 1)]
    for stride, extent in sorted((abs(stride), extent) for extent, stride in pairs):
        inner, step = merged[-1]
        if stride % step == 0 and stride <= inner * step:  # adjoining, or overlapping as sliding windows do
            merged[-1] = inner + (extent - 1) * stride // step, step
        else:
            merged.append((extent, stride))
    (run, _), *axes = merged
    reach, runs = run, 1
    for extent, stride in axes:
        if runs == 1 and stride - reach < LINE:  # no line fits into the gaps
            reach += (extent - 1) * stride
        else:
            runs *= extent
    low = sum(min(0, (extent - 1) * stride) for extent, stride in pairs)
    high = low + run + sum((extent - 1) * stride for extent, stride in axes)
    lines = reach if runs == 1 else runs * (reach + max(0, LINE - itemsize))
    stored = run * math.prod(extent for extent, _ in axes)
    return Pattern(low, high, run, tuple(axes[::-1]), stored, min(lines, high - low + LINE - 1))


def crossed_lines(source: Any, target: Any) -> tuple[int, int] | None:
    """If a loop in the order of `target` takes each element of `source` from another line, as in a transposition:
    the bytes of the lines that it visits between two uses of one, and of all its visits."""
    if source.shape != target.shape or source.size < LEAST_GATHER:
        return None
    axes = sorted(
        (abs(step), n, abs(own))
        for step, n, own in zip(target.strides, target.shape, source.strides, strict=True)
        if n > 1
    )
    dense = next((k for k, (_, _, own) in enumerate(axes) if 0 < own < LINE), 0)
    between = math.prod(n for _, n, own in axes[:dense] if own)
    return (LINE * between, LINE * source.size) if between > 1 and axes[0][2] else None


def lines_in(flags: Any, per_line: int) -> int:
    """The groups of `per_line` flags, a power of two, that hold one that is set. Flags are aligned bytes."""
    whole = flags.size - flags.size % per_line
    rest, flags = int(whole < flags.size and count_set(flags[whole:]) > 0), flags[:whole]
    while per_line > 1 and whole:
        flags, per_line = flags.view(f"u{min(per_line, 8)}") != 0, per_line // min(per_line, 8)
    return count_set(flags) + rest


def masked_lines(array: Any, mask: Any, size: int) -> int:
    """Bytes of the lines under the `size` bytes that a mask picks."""
    if mask.shape == array.shape and array.flags.c_contiguous and not LINE % array.itemsize:
        return LINE * lines_in(mask.flatten(), LINE // array.itemsize)
    piece = math.prod(array.shape[mask.ndim :]) * array.itemsize
    return min(pattern(array.shape, array.strides, array.itemsize).lines, size * max(piece, LINE) // max(piece, 1))


def gathered_lines(array: Any, index: tuple[Any, ...], size: int) -> tuple[int, dict[float, float], float]:
    """Bytes of the distinct lines that an index picks, of its returns to them by distance, and of those jumped to."""
    whole = pattern(array.shape, array.strides, array.itemsize).lines
    picked = list(_integer_axes(array, index))
    if not picked or not size:
        return min(whole, size * max(1, LINE // array.itemsize)), {}, 0
    shape = np.broadcast_shapes(*(indices.shape for indices, _ in picked))
    count, finest = math.prod(shape), min(abs(array.strides[axis]) for _, axis in picked)
    piece = max(array.itemsize, min(size // count, finest))  # the bytes that one access takes from one place
    unit, repeats = max(piece, LINE), size / count / piece
    if count < LEAST_GATHER:
        return min(whole, round(count * unit * repeats)), {}, 0
    looked = min(count, MOST_GATHER)
    rate = max(-(-looked // SAMPLE), min(8, whole // unit // 256), 1)
    streams = [(_flat(indices, shape, looked), array.shape[axis], array.strides[axis]) for indices, axis in picked]
    times, lines = [], []
    for start in range(0, looked, CHUNK):
        line: Any = 0
        for indices, extent, stride in streams:
            part = indices[start : min(start + CHUNK, looked)].astype(np.int64)
            line = line + (part % extent if part.min() < 0 else part) * stride
        line //= unit
        if not start:
            steps = abs(np.diff(line))
            jumps = int(np.sum(steps > JUMP // unit + 1)) / max(int(np.sum(steps > 0)), 1)
        # A multiplicative hash chooses the lines to follow, with every access to them.
        chosen = np.flatnonzero(line.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) <= np.uint64((2**64 - 1) // rate))
        times.append(start + chosen)
        lines.append(line[chosen])
    distinct, returns = _distances(np.concatenate(times), np.concatenate(lines), looked / rate)
    weight = rate * unit * repeats * count / looked
    first = min(whole, max(unit, round(distinct * weight)))
    again = {distance * unit: visits * weight for distance, visits in returns.items()}
    if count > looked and distinct * weight > whole:  # what seemed new in the sample must be a return, from afar
        again[float(whole)] = distinct * weight - whole
    return first, again, first * jumps * LINE / unit


def _integer_axes(array: Any, index: tuple[Any, ...]) -> Iterator[tuple[Any, int]]:
    """The arrays of integers in an index, each with its axis."""
    masks = [getattr(part, "dtype", None) == np.bool_ for part in index]
    widths = [
        part.ndim if mask else part is not None and part is not ... for part, mask in zip(index, masks, strict=True)
    ]
    axis = 0
    for part, mask, width in zip(index, masks, widths, strict=True):
        if not mask and is_array(part) and part.ndim:
            yield part, axis
        axis += array.ndim - sum(widths) if part is ... else width


def _flat(indices: Any, shape: tuple[int, ...], count: int) -> Any:
    """At least the first `count` of broadcast indices, on the host."""
    rows = -(-count // math.prod(shape[1:]))
    return on_host(library_of(indices).broadcast_to(indices, shape)[:rows].reshape(-1))


def _distances(times: Any, lines: Any, expected: float) -> tuple[int, dict[float, int]]:
    """The distinct lines of a sample, and its returns by the number of lines touched since the last visit.

    That number follows from the waits alone: an access is the first to its line within a window of t accesses if its
    own wait is longer than its place there, so a window holds the mean of min(wait, t) distinct lines.
    """
    order = np.argsort(lines, kind="stable")
    waits = np.sort(np.diff(times[order])[np.diff(lines[order]) == 0])
    distinct = lines.size - waits.size
    within = (np.cumsum(waits) + waits * (lines.size - 1 - np.arange(waits.size))) / max(expected, lines.size)
    steps, visits = np.unique(np.round(8 * np.log2(np.maximum(within, 1))), return_counts=True)
    return distinct, dict(zip((2 ** (steps / 8)).tolist(), visits.tolist(), strict=True))
