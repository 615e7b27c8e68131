"""Boxes of node indices: one `range` per axis."""

import itertools
import math
from collections.abc import Iterable, Sequence

Box = tuple[range, ...]
PIECE = 1 << 19  # nodes of a snapshot that are in hand at a time, unless one x plane has more


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def extents(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def nodes(boxes: Iterable[Box]) -> int:
    return sum(math.prod(extents(box)) for box in boxes)


def overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))


def common(some: Iterable[Box], others: Sequence[Box]) -> list[Box]:
    return [box for a in some for b in others if nodes([box := overlap(a, b)])]


def grown(box: Box, low: int, high: int) -> Box:
    return tuple(range(span.start - low, span.stop + high) for span in box)


def within(box: Box, frame: Box) -> Box:
    """`box`, counted from the first corner of `frame`."""
    return tuple(range(p.start - q.start, p.stop - q.start) for p, q in zip(box, frame, strict=True))


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)


def split(span: range, parts: int) -> list[range]:
    """`span` in at most `parts` pieces of nearly equal length."""
    cuts = sorted({span.start + len(span) * i // parts for i in range(parts + 1)})
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


def around(box: Box, core: Box) -> list[Box]:
    """Boxes that cover what `box` has outside `core`, which lies in it."""
    if not nodes([core]):
        return [box]
    sides = [
        (*core[:axis], side, *box[axis + 1 :])
        for axis in range(3)
        for side in (range(box[axis].start, core[axis].start), range(core[axis].stop, box[axis].stop))
    ]
    return [side for side in sides if nodes([side])]


def slab_planes(shape: Sequence[int]) -> int:
    """How many x planes make a piece: as near to equal pieces as a fixed number allows."""
    return math.ceil(shape[0] / math.ceil(math.prod(shape) / PIECE))


def slabs(box: Box, shape: Sequence[int]) -> list[Box]:
    """`box`, cut where the pieces of a mesh of `shape` meet."""
    planes, span = slab_planes(shape), box[0]
    starts = range(span.start - span.start % planes, span.stop, planes)
    return [(range(max(start, span.start), min(start + planes, span.stop)), *box[1:]) for start in starts]
