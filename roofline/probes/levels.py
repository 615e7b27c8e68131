"""From a sweep of bandwidth against working set to the levels of the memory system."""

import math
from collections.abc import Iterable, Mapping

from roofline.model import MEMORY, Ceiling

SMALLEST = {"cpu": 12 << 10, "gpu": 3 << 20}  # bytes; per thread on a CPU
STEP = 1.3  # bandwidths that differ by less than this are one plateau
CLEAR = 2  # a working set is clear of a cache at this many times its size


def reach(caches: Mapping[str, int]) -> dict[str, int]:
    """What each level can hold. One that is not much larger than the level inside it adds to it, without copies."""
    capacity, inner = {}, 0
    for name, size in caches.items():
        capacity[name] = inner = size + (inner if size < 4 * inner else 0)
    return capacity


def ladder(smallest: int, largest: int, capacity: Mapping[str, int], factor: int = 2) -> list[int]:
    """Working sets that grow by `factor`, with one that is well inside each cache, and `largest`."""
    sizes = [smallest * factor**k for k in range(40) if smallest * factor**k <= largest / 3]
    inner = 0
    for size in capacity.values():
        if not any(CLEAR * inner <= step <= 0.8 * size for step in sizes):
            sizes.append(min(largest, round(math.sqrt(inner * size)) or size // 2))
        inner = size
    return sorted({*sizes, largest})


def unlisted(sweep: Iterable[Ceiling], capacity: Mapping[str, int]) -> dict[str, int]:
    """Caches beyond the listed ones, seen as plateaus of the sweep that stand above its last point.

    Each is taken to end one step after its last point, so that a kernel is never judged against too low a roof.
    """
    best: dict[int, float] = {}
    for point in sweep:
        if point.name == "read" and (size := point.working_set or 0) >= CLEAR * max(capacity.values(), default=0):
            best[size] = max(point.rate, best.get(size, 0))
    sizes = sorted(best)
    rates = [max(best[later] for later in sizes[i:]) for i in range(len(sizes))]  # noise only ever lowers a rate
    found: dict[str, int] = {}
    start = 0
    while start < len(sizes) and rates[start] > STEP * rates[-1] and len(capacity) + len(found) < 3:
        end = next(i for i in range(start, len(sizes)) if rates[i] < rates[start] / STEP)
        if end - start > 1:  # a lone point is the slope between two levels
            found[f"L{len(capacity) + len(found) + 1}"] = sizes[end] * 2 // 3
        start = end
    return found


def level_of(working_set: int, capacity: Mapping[str, int]) -> tuple[str, bool]:
    """The level that holds a working set, and whether the set is clear of the level inside it."""
    inner = 0
    for name, size in capacity.items():
        if working_set <= size:
            return name, working_set >= min(CLEAR * inner, 0.9 * math.sqrt(inner * size))
        inner = size
    return MEMORY, False  # only the largest working set stands for DRAM
