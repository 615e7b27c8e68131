"""The output of McCalpin's STREAM (stream.c, stream.f and their MPI versions) as a roof: DRAM bandwidth, no peak."""

import re
from collections.abc import Iterator

from roofline.model import Roof, quantity
from roofline.roof_files.bandwidths import Result, at_largest_size, bandwidth_roof, unit_bytes

HEADER = re.compile(r"\bfunction\s+(?:best\s+)?rate\s+\(?(\w+)/s", re.IGNORECASE)
VERSION = re.compile(r"\bSTREAM version(?: +\$ ?Revision)?:? *([\d.]*)", re.IGNORECASE)
SETTINGS = {
    "word": r"(?:system uses|assuming) +(\d+) +bytes per",
    "elements": r"array size *= *(\d+)",
    "threads": r"number of threads(?: requested| counted)?(?: for each mpi rank| for rank 0)? *= *(\d+)",
    "ranks": r"(?:distributed across|number of processors *=) *(\d+)",
}
KERNELS = {"copy": "copy", "scale": "scale", "add": "add", "triad": "triad"}
KERNELS |= {"assignment": "copy", "scaling": "scale", "summing": "add", "saxpying": "triad"}  # until version 4
ROW = re.compile(rf"\b({'|'.join(KERNELS)}) *:(.*)")
SMALL = 256e6  # bytes of an array. STREAM's rules ask for four times the caches, and many now exceed 64 MB.


def recognises(text: str) -> bool:
    return bool(HEADER.search(text) or VERSION.search(text))


def parse(text: str, source: str) -> Roof:
    """A file may hold several runs, as from a loop over thread counts."""
    if failed := re.search(r"Failed Validation.*", text, re.IGNORECASE):
        raise ValueError(f"{source} is from a STREAM run that failed: {failed[0].strip()}")
    results = list(_results(text, source))
    top, remarks = at_largest_size(results), []
    if len(re.findall("Solution Validates", text, re.IGNORECASE)) < len(HEADER.findall(text)):
        remarks.append("the file does not show that STREAM's solution validated")
    if 0 < (size := top[0].size) < SMALL:
        remarks.append(f"STREAM's arrays of {quantity(size, 'B')} suit caches of up to {quantity(size / 4, 'B')} only")
    if re.search(SETTINGS["ranks"], text, re.IGNORECASE):
        remarks.append("STREAM ran over MPI, so its bandwidth is the sum over all its nodes")
    version = VERSION.search(text)
    return bandwidth_roof(
        results,
        source,
        "STREAM",
        version[1] if version else "",
        remarks,
        device=None if re.search(r"\b(CUDA|GPU|Device)\b", text) else "cpu",  # ports to GPUs print the same table
        threads=max(result.threads or 0 for result in top) or None,
    )


def _results(text: str, source: str) -> Iterator[Result]:
    settings: dict[str, int] = {}
    due: list[str] = []  # the rows that a table still lacks
    unit, begun = 0.0, True  # whether a run has begun and not yet reached its table
    for number, line in enumerate(text.lower().splitlines(), 1):
        line = " ".join(line.split())
        if due and (VERSION.search(line) or HEADER.search(line)):
            break
        if VERSION.search(line):
            settings, begun = {}, True
        elif header := HEADER.search(line):
            unit, due, begun = unit_bytes(header[1], source), ["copy", "scale", "add", "triad"], False
        elif due and (row := ROW.search(line)):
            if KERNELS[row[1]] != due[0]:
                break
            size = settings.get("word", 8) * settings.get("elements", 0)
            threads = settings.get("threads", 1) * settings["ranks"] if "ranks" in settings else settings.get("threads")
            yield Result(due.pop(0), _rate(row[2], f"{source}, line {number}") * unit, size, threads)
        else:
            settings |= {name: int(found[1]) for name, form in SETTINGS.items() if (found := re.search(form, line))}
    if due or begun:
        lack = f"a table lacks {due[0].title()}" if due else "a run has no table of rates"
        raise ValueError(f"{source} is truncated STREAM output: {lack}")


def _rate(cells: str, where: str) -> float:
    if "***" in cells:
        raise ValueError(f"{where}: the rate overflowed its column; widen f10.4 in stream.f, and run it again")
    if not (found := re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?|\+?inf\w*|nan)( \d*\.\d+(e[-+]?\d+)?){3}", cells.strip())):
        raise ValueError(f"{where}: the row is truncated, or is not a rate and three times: {cells.strip()!r}")
    return float(found[1])
