"""BabelStream's text and CSV output as a roof: DRAM bandwidth, and no peak."""

import math
import re
from collections.abc import Iterator

from roofline.model import Roof
from roofline.roof_files.bandwidths import ARRAYS, Result, at_largest_size, bandwidth_roof, unit_bytes
from roofline.tables import parse_table

TABLE = re.compile(r"^\W*function\s+(\w+)/s", re.IGNORECASE | re.MULTILINE)
CSV = re.compile(r"\bnum.times\b", re.IGNORECASE)
TRIAD_ONLY = re.compile(r"^\W*Bandwidth \((\w+)/s\):(.*)", re.IGNORECASE | re.MULTILINE)
VERSION = re.compile(r"^\W*(?:BabelStream|GPU-STREAM)\s+Version: *([\w.]+)", re.IGNORECASE | re.MULTILINE)
DEVICE = re.compile(r'Using \w+ device:? (.+)|\bCUDA Device \d+: "+([^"\n]+)', re.IGNORECASE)
# A wrong sum as version 5 and earlier report it, and as later ones do.
WRONG_SUM = re.compile(
    r"Validation failed on sum\. Error +(?P<error>\S+)(?:\s+Sum was +(?P<found>\S+) +but should be +(?P<right>\S+))?"
    r"|FAILED validation of sum: .* diff=(?P<difference>\S+) .*largest=(?P<largest>[^\s,]+)",
    re.IGNORECASE,
)
ROUNDING = {"double": 1e-6, "float": 1e-2}  # the relative error of a dot product that still shows that it was computed


def recognises(text: str) -> bool:
    return any(pattern.search(text) for pattern in (TABLE, CSV, TRIAD_ONLY, VERSION))


def parse(text: str, source: str) -> Roof:
    """Rates come from the bandwidth column, since run times may be rounded to zero."""
    if failed := re.search(r"Validation failed.*|FAILED validation.*", WRONG_SUM.sub("", text), re.IGNORECASE):
        raise ValueError(f"{source} is from a BabelStream run that failed: {failed[0].strip()}")
    in_text = TABLE.search(text) or not CSV.search(text)
    results, remarks = _without_wrong_dot(list((_from_text if in_text else _from_csv)(text, source)), text, source)
    if not results:
        raise ValueError(f"{source} is truncated: it has BabelStream's header but no results")
    devices = {(old or new).strip(' ,;"\t') for old, new in DEVICE.findall(text)}
    if len(devices) > 1:
        raise ValueError(f"{source} mixes several devices: {', '.join(sorted(devices))}")
    kernels = {result.kernel for result in at_largest_size(results)}
    only_copy = kernels == {"copy"} and (not in_text or re.search(r"Running Copy\b", text, re.IGNORECASE))
    if "copy" in kernels and "triad" not in kernels and not only_copy:
        raise ValueError(f"{source} is truncated, or not of a whole run: it has Copy but no Triad")
    if len(kernels) == 1:
        remarks.append(f"the file has only {kernels.pop().title()}, and another kernel may reach more")
    version, name = re.search(r"Version: *([\w.]+)", text), "".join(devices)
    device = _kind(text, name)
    return bandwidth_roof(
        results, source, "BabelStream", version[1] if version else "", remarks, name=name, device=device
    )


def _kind(text: str, name: str) -> str | None:
    """OpenCL, SYCL, OpenMP and most other models run on either kind, which only a device's name then tells."""
    if re.search(r"\b(CUDA|HIP) device\b|Implementation: *(CUDA|HIP)\b", text, re.IGNORECASE):
        return "gpu"
    if re.search(r"\b(CPU|Processor|Xeon|EPYC|Ryzen)\b", name, re.IGNORECASE):
        return "cpu"
    gpus = r"\b(GPU|Graphics|NVIDIA|GeForce|Tesla|Quadro|Radeon|Instinct|gfx\w+)\b"
    return "gpu" if re.search(gpus, name, re.IGNORECASE) else None


def _without_wrong_dot(results: list[Result], text: str, source: str) -> tuple[list[Result], list[str]]:
    """BabelStream asks 1e-8 of its dot product, which a sum of millions of terms often misses by rounding alone.

    In float32 a long sum can also stall, and so lose most of its value. That says nothing against the other kernels.
    """
    if not (failures := list(WRONG_SUM.finditer(text))):
        return results, []
    single = re.search(r"Precision: *float|^Dot\W+\d+\W+\d+\W+4\W", text, re.IGNORECASE | re.MULTILINE)
    worst = max(failures, key=_relative_error)
    if (error := _relative_error(worst)) <= ROUNDING["float" if single else "double"]:
        return results, [f"BabelStream reported a failure, but its dot product is off by only {error:.0e}: rounding"]
    if not single or error >= 1:
        raise ValueError(f"{source} is from a BabelStream run that failed: {' '.join(worst[0].split())}")
    remark = f"Dot is left out: its float32 sum is off by {error:.0%}, though the arrays validated"
    return [result for result in results if result.kernel != "dot"], [remark]


def _relative_error(failure: re.Match[str]) -> float:
    """From the sums if they are given: the error that is printed is absolute up to version 3.4."""
    try:
        if failure["difference"]:
            error = float(failure["difference"]) / float(failure["largest"])
        elif failure["found"] and failure["right"] != failure["error"]:  # the Fortran version prints the error twice
            error = float(failure["found"]) / float(failure["right"]) - 1
        else:
            error = float(failure["error"])
    except (ValueError, ZeroDivisionError):
        return math.inf
    return math.inf if math.isnan(error) else abs(error)


def _from_text(text: str, source: str) -> Iterator[Result]:
    unit = size = 0.0
    for number, line in enumerate(text.splitlines(), 1):
        kernel, *cells = line.lower().split() or [""]
        if found := re.match(r"\s*Array size: *(\d+\.?\d*) *(\w+)", line, re.IGNORECASE):
            size = float(found[1]) * unit_bytes(found[2], source)
        elif found := TABLE.match(line):
            unit = unit_bytes(found[1], source)
        elif found := TRIAD_ONLY.match(line):
            if not re.fullmatch(r"\d+\.\d{3,}", found[2].strip()):
                raise ValueError(f"{source}, line {number}: the bandwidth is truncated, or not a number")
            yield Result("triad", float(found[2]) * unit_bytes(found[1], source), size)
        elif unit and kernel in ARRAYS:
            # A rate that fills its 12 columns runs into the time after it.
            if not (
                found := re.fullmatch(r"(\d+\.\d{3}(?=\d\.)|[\d.]+(e\+\d+)?(?= ))( ?\S+)( \S+){2}", " ".join(cells))
            ):
                raise ValueError(f"{source}, line {number}: expected a rate and three times, not {line.strip()!r}")
            yield Result(kernel, float(found[1]) * unit, size)


def _from_csv(text: str, source: str) -> Iterator[Result]:
    text = re.sub(r"(?im)^.*(\bCUDA Device \d|FAILED validation).*", "", text)  # these have commas of their own
    for row in parse_table(text, source, ("function", "num_times", "n_elements", "sizeof"), ("min_runtime", "runtime")):
        if (kernel := row.text("function").lower()) in ARRAYS:
            units = (re.fullmatch(r"(?:max_)?([a-z]+)_per_sec", column) for column in row.cells)
            rate = next(filter(None, units), None)
            if not rate or not (row.text("avg_runtime") or row.text("runtime")):
                raise row.error("the row is truncated, or lacks the column max_<unit>_per_sec or avg_runtime")
            size = row.number("n_elements") * row.number("sizeof")
            yield Result(kernel, row.number(rate[0]) * unit_bytes(rate[1], source), size)
        elif row.text("avg_runtime"):  # a whole row, not a line about the device
            raise row.error(f"{row.text('function')!r} is not one of BabelStream's kernels")
