"""How long a kernel stays away from a line before it comes back, and how many other lines it touches meanwhile.

For a sample of the lines, the kernel stamps the time of each read and of each write, and enters the wait since the last
stamp in the module's `WAITS`. That has a row for reads and one for writes, with four buckets to each doubling.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

WAITS, BUCKETS = "roofline_waits", 128
LINE, RATE = 64, 64  # bytes, and lines for each one in the sample
STAMPS = 8  # bytes for each line
SHORTEST = 16  # ticks of 256 ns; a shorter wait is part of the same visit
FIRST, LATEST, EARLIEST = range(3)  # in buckets that no wait reaches: first visits, the last time, the first inverted


def stamp(row: int) -> Iterator[str]:
    """PTX for a visit to `~at`, with the registers of `marking`. Stamps lie behind the marks."""
    at = 8 * BUCKETS * row
    yield "{\nshr.u64 ~word, ~at, 6; cvt.u32.u64 ~a, ~word; mul.lo.u32 ~b, ~a, 0x9E3779B1;"
    yield f"setp.lt.and.u32 ~p, ~b, {2**32 // RATE}, ~inside; @!~p bra ~stamped;"
    yield "activemask.b32 ~b; match.any.sync.b32 ~a, ~a, ~b; mov.u32 ~b, %lanemask_lt; and.b32 ~a, ~a, ~b;"
    yield "setp.ne.u32 ~p, ~a, 0; @~p bra ~stamped;"
    yield f"shr.u64 ~shift, ~first, 6; sub.u64 ~word, ~word, ~shift; mad.lo.u64 ~word, ~word, {STAMPS}, ~marks;"
    yield "mad.lo.u64 ~word, ~distance, 2, ~word; mov.u64 ~shift, %globaltimer; shr.u64 ~shift, ~shift, 8;"
    yield f"cvt.u32.u64 ~a, ~shift; ld.relaxed.gpu.global.u32 ~b, [~word+{4 * row}];"
    recent = f"max.u32 ~c, ~a, ~b; sub.u32 ~c, ~c, ~b; setp.lt.u32 ~p, ~c, {SHORTEST}; @~p bra ~stamped;"
    yield from (recent, f"atom.global.max.u32 ~b, [~word+{4 * row}], ~a;", recent)
    yield "cvt.rz.f32.u32 ~c, ~c; shr.u32 ~c, ~c, 21; sub.u32 ~c, ~c, 508;"  # the exponent and two bits more
    yield f"setp.eq.u32 ~p, ~b, 0; selp.b32 ~c, {FIRST}, ~c, ~p; mov.u64 ~word, {WAITS};"
    yield f"red.global.max.u32 [~word+{8 * LATEST}], ~a; not.b32 ~a, ~a; red.global.max.u32 [~word+{8 * EARLIEST}], ~a;"
    yield f"mad.wide.u32 ~word, ~c, 8, ~word; red.global.add.u64 [~word+{at}], 1;\n~stamped:\n}}"


def distances(waits: Any) -> Iterator[tuple[float, int, int]]:
    """For each length of wait: the bytes of distinct lines touched within it, and those read and written after it.

    A visit is the first to its line within a window if its own wait is longer than its place there. So a window of
    length t holds, on average, the sum of min(wait, t) over all visits, divided by the kernel's duration.
    """
    rows = np.asarray(waits, float).reshape(2, BUCKETS)
    duration = max(rows[0, LATEST] - (2**32 - 1 - rows[0, EARLIEST]), 1)
    buckets = np.arange(EARLIEST + 1, BUCKETS)
    lengths, visits = 2.0 ** (buckets // 4) * (1 + (buckets % 4 + 0.5) / 4), LINE * RATE * rows[:, buckets]
    first = LINE * RATE * rows[:, FIRST].sum()
    for length, (read, written) in zip(lengths, visits.T, strict=True):
        if read or written:
            within = (first * length + visits.sum(axis=0) @ np.minimum(lengths, length)) / duration
            yield min(float(within), float(first)), int(read), int(written)
