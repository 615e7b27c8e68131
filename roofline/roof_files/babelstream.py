"""BabelStream's text and CSV output as a roof: DRAM bandwidth, and no peak."""

import re
from collections.abc import Iterator

from roofline.model import MEMORY, Ceiling, Roof
from roofline.tables import parse_table

HEADER = re.compile(r"^\W*function\s+(\w+)/s|^.*\bnum.times\b", re.IGNORECASE | re.MULTILINE)
ARRAYS = {"copy": 2, "mul": 2, "add": 3, "triad": 3, "dot": 2, "nstream": 3}  # that each kernel touches
Result = tuple[str, float, float]  # kernel, bytes/s, bytes of one array (0 if not stated)


def parse(text: str, source: str) -> Roof:
    """Rates come from the bandwidth column, since run times may be rounded to zero.

    Of several sizes the largest gives the roof: a smaller one may have fitted in a cache.
    """
    text = text.replace("\xa0", " ")  # as pasted from a web page
    if not (header := HEADER.search(text)):
        raise ValueError(f"{source} is not a roof from `roofline probe`, ERT (JSON) or BabelStream (text or CSV)")
    if failed := re.search(r"Validation failed.*|FAILED validation.*", text, re.IGNORECASE):
        raise ValueError(f"{source} is from a BabelStream run that failed: {failed[0].strip()}")
    results = list((_from_text if header[1] else _from_csv)(text, source))
    if not results:
        raise ValueError(f"{source} is truncated: it has BabelStream's header but no results")
    if bad := [kernel for kernel, rate, _ in results if not 0 < rate < float("inf")]:
        raise ValueError(f"{source}: the bandwidth of {bad[0]} is not a positive number")
    devices = {name.strip(' ,;"\t') for name in re.findall(r"Using \w+ device:? (.+)", text)}
    if len(devices) > 1:
        raise ValueError(f"{source} mixes several devices: {', '.join(sorted(devices))}")
    largest = max(size for *_, size in results)
    if (kernels := {kernel for kernel, _, size in results if size == largest}) >= {"copy"} and "triad" not in kernels:
        raise ValueError(f"{source} is truncated, or not of a whole run: it has Copy but no Triad")
    found = [(Ceiling(k, MEMORY, rate, working_set=round(ARRAYS[k] * size) or None), size) for k, rate, size in results]
    version = re.search(r"Version: *([\w.]+)", text)
    return Roof.over(
        [ceiling for ceiling, size in found if size == largest],
        sweep=tuple(ceiling for ceiling, size in found if size),
        name="".join(devices),
        device="gpu" if re.search(r"Using (CUDA|HIP) device", text) else None,
        source=f"BabelStream {version[1]}" if version else "BabelStream",
        remarks=("BabelStream measures neither caches nor a peak, so points are judged against DRAM bandwidth alone",),
    )


def _bytes(unit: str, source: str) -> float:
    """The size of a unit such as "MB", "GiB", "mbytes" or "MiBytes"."""
    if not (found := re.fullmatch(r"([kmgt])(i?)b(ytes)?", unit.lower())):
        raise ValueError(f"{source}: the unit {unit!r} is not known")
    return (1024 if found[2] else 1000) ** ("kmgt".index(found[1]) + 1)


def _from_text(text: str, source: str) -> Iterator[Result]:
    unit = size = 0.0
    for number, line in enumerate(text.splitlines(), 1):
        kernel, *cells = line.lower().split() or [""]
        if found := re.match(r"\s*Array size: *(\d+\.?\d*) *(\w+)", line):
            size = float(found[1]) * _bytes(found[2], source)
        elif (found := HEADER.match(line)) and found[1]:
            unit = _bytes(found[1], source)
        elif unit and kernel in ARRAYS:
            # A rate that fills its 12 columns runs into the time after it.
            if not (
                found := re.fullmatch(r"(\d+\.\d{3}(?=\d\.)|[\d.]+(e\+\d+)?(?= ))( ?\S+)( \S+){2}", " ".join(cells))
            ):
                raise ValueError(f"{source}, line {number}: expected a rate and three times, not {line.strip()!r}")
            yield kernel, float(found[1]) * unit, size


def _from_csv(text: str, source: str) -> Iterator[Result]:
    for row in parse_table(text, source, ("function", "num_times", "n_elements", "sizeof"), ("min_runtime", "runtime")):
        if (kernel := row.text("function").lower()) in ARRAYS:
            units = (re.fullmatch(r"(?:max_)?([a-z]+)_per_sec", column) for column in row.cells)
            rate = next(filter(None, units), None)
            if not rate or not (row.text("avg_runtime") or row.text("runtime")):
                raise row.error("the row is truncated, or lacks the column max_<unit>_per_sec or avg_runtime")
            yield kernel, row.number(rate[0]) * _bytes(rate[1], source), row.number("n_elements") * row.number("sizeof")
        elif row.text("avg_runtime"):  # a whole row, not a line about the device
            raise row.error(f"{row.text('function')!r} is not one of BabelStream's kernels")
