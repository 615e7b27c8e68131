"""What the benchmarks of memory alone have in common: kernels, units, and a roof without a peak."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from roofline.model import MEMORY, Ceiling, Roof

ARRAYS = {"copy": 2, "mul": 2, "scale": 2, "add": 3, "triad": 3, "dot": 2, "nstream": 3}  # that each kernel touches


class Result(NamedTuple):
    kernel: str
    rate: float  # bytes/s
    size: float  # bytes of one array, or 0 if not stated
    threads: int | None = None


def unit_bytes(unit: str, source: str) -> float:
    """The size of a unit such as "MB", "GiB", "mbytes" or "MiBytes"."""
    if not (found := re.fullmatch(r"([kmgt])(i?)b(ytes)?", unit.lower())):
        raise ValueError(f"{source}: the unit {unit!r} is not known")
    return (1024 if found[2] else 1000) ** ("kmgt".index(found[1]) + 1)


def at_largest_size(results: Sequence[Result]) -> list[Result]:
    """Of several sizes the largest gives the roof: a smaller one may have fitted in a cache."""
    largest = max(result.size for result in results)
    return [result for result in results if result.size == largest]


def bandwidth_roof(
    results: Sequence[Result], path: str, tool: str, version: str, remarks: Sequence[str], **details: Any
) -> Roof:
    if bad := [result.kernel for result in results if not 0 < result.rate < math.inf]:
        raise ValueError(f"{path}: the bandwidth of {bad[0]} is not a positive number; the arrays may be too small")

    def ceiling(result: Result) -> Ceiling:
        working_set = round(ARRAYS[result.kernel] * result.size) or None
        return Ceiling(result.kernel, MEMORY, result.rate, result.threads, working_set=working_set)

    limits = f"{tool} measures neither caches nor a peak, so points are judged against DRAM bandwidth alone"
    return Roof.over(
        map(ceiling, at_largest_size(results)),
        sweep=tuple(ceiling(result) for result in results if result.size),
        source=f"{tool} {version}".strip(),
        remarks=(limits, *remarks),
        **details,
    )
