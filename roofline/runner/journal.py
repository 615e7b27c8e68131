"""The file that a benchmark run fills as it goes: JSON Lines, with a header, then roofs and cases.

A line is appended as soon as it is known, so an interrupted run keeps what it finished.
"""

import contextlib
import json
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from roofline.hardware.machine import Hardware

FORMAT, VERSION, SUFFIX = "roofline-results", 1, ".jsonl"
DISTRIBUTION = "nife"  # the one that ships this package
PACKAGES = (DISTRIBUTION, "numpy", "numba", "cupy")  # what the probes run on
HEADER = {"machine": str, "commit": str, "committed": str, "started": str, "planned": dict, "versions": dict}
CASE = {"workload": str, "axes": dict, "status": str, "device": str}
# Figures that are not stored, being one stored number over another.
RATIOS = {
    "bandwidth": ("bytes", "seconds"),
    "performance": ("flops", "seconds"),
    "intensity": ("flops", "bytes"),
    "rate": ("items", "seconds"),
}
FOLDERS = re.compile(r"(?<![\w.])/(?:[^/\s'\"]+/)+")


@dataclass(frozen=True)
class Origin:
    """The machine and the code that a run measures."""

    machine: str
    commit: str
    committed: float | None = None  # seconds since 1970
    hardware: Hardware | None = None


def start(
    folder: Path, origin: Origin, planned: Mapping[str, int], packages: Iterable[str] = (), **options: Any
) -> Path:
    """Begin a new file under `folder`, for a run of `planned` cases of each workload.

    The header holds the versions of `packages`, beside those of `PACKAGES`.
    """
    now = datetime.now(UTC)
    committed = datetime.fromtimestamp(origin.committed, UTC) if origin.committed else now
    path = folder / origin.machine / f"{origin.commit[:8]}-{now:%Y%m%d-%H%M%S-%f}{SUFFIX}"
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"format": FORMAT, "version": VERSION, "machine": origin.machine, "commit": origin.commit}
    header |= {"hardware": vars(origin.hardware)} if origin.hardware else {}
    dates = {"committed": committed.isoformat(timespec="seconds"), "started": now.isoformat(timespec="milliseconds")}
    append(
        path,
        header
        | dates
        | {"planned": dict(planned), "versions": _versions({*PACKAGES, *map(str.lower, packages)})}
        | options,
    )
    return path


def _versions(wanted: set[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in metadata.distributions():
        if (name := (package.name or "").lower()).partition("-cuda")[0] in wanted:
            found[name] = package.version
    return dict(sorted(found.items()))


def publishable(reason: str) -> str:
    """One short line without folders, since results get published."""
    return FOLDERS.sub("", " ".join(reason.split()))[:400]


def append(path: Path, record: Mapping[str, Any]) -> None:
    line = json.dumps(record, separators=(",", ":"), default=lambda number: number.item())
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


@dataclass(frozen=True)
class Journal:
    path: Path
    header: dict[str, Any]
    roofs: dict[str, dict[str, Any]]  # by device, as stored
    cases: list[dict[str, Any]]
    faults: list[str]
    unusable: dict[str, str] = field(default_factory=dict)  # by device, why its roof could not be measured


def read(path: Path, cases: bool = True) -> Journal:
    """What can be read of a file, and what is wrong with the rest. Raises ValueError if it is not one of ours.

    Without `cases` it is much quicker, and reads the header and the roofs.
    """
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    filled = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    if not cases:
        filled = {number: line for number, line in filled.items() if not line.startswith('{"workload"')}
    records = dict(zip(filled, _parsed(list(filled.values())), strict=True))
    header = records.pop(min(records)) if records else {}
    if header.get("format") != FORMAT:
        raise ValueError("it is empty, cut short in its first line, or not a table of roofline results")
    if header.get("version") != VERSION:
        raise ValueError(f"it has version {header.get('version')!r} of {FORMAT}, and this release reads {VERSION}")
    if not _holds(header, HEADER):
        raise ValueError("its header is damaged")
    journal, damaged = Journal(path, header, {}, [], []), []
    for number, record in records.items():
        if _holds(record, CASE) and isinstance(record.get("details", {}), dict):
            journal.cases.append(record)
        elif _holds(record, {"roof": dict, "device": str}):
            journal.roofs[record["device"]] = record["roof"]
        elif _holds(record, {"unusable": str, "device": str}):
            journal.unusable[record["device"]] = record["unusable"]
        else:
            damaged.append(number)
    if damaged:
        journal.faults.append(f"{len(damaged)} cut or damaged line(s) left out, the first being line {damaged[0]}")
    done = Counter(case["workload"] for case in journal.cases)
    if short := [f"{name} ({done[name]} of {n} cases)" for name, n in header["planned"].items() if done[name] != n]:
        journal.faults.append(f"the run was interrupted or the file cut short: {', '.join(short)}")
    return journal


def omissions(run: Journal, workloads: Iterable[str]) -> Iterator[str]:
    """What whoever asked for a run of `workloads` might take to have been measured, though it was not."""
    if left_out := [name for name in workloads if name not in run.header["planned"]]:
        yield f"Left out, for want of quick cases: {', '.join(left_out)}"
    for device, reason in run.unusable.items():
        yield f"The {device.upper()} cannot be used, so its cases were skipped: {reason}"
    if not any(case["status"] == "ok" for case in run.cases):
        yield "; ".join(["Nothing was measured", *list(dict.fromkeys(case["reason"] for case in run.cases))[:3]])


def _parsed(lines: list[str]) -> list[dict[str, Any]]:
    """A record for each line, empty if the line is damaged. Parsing many at once is twice as fast."""
    with contextlib.suppress(ValueError):
        if len(records := json.loads(f"[{','.join(lines)}]")) == len(lines):
            return [record if isinstance(record, dict) else {} for record in records]
    return [{}] if len(lines) == 1 else _parsed(lines[: len(lines) // 2]) + _parsed(lines[len(lines) // 2 :])


def _holds(record: Mapping[str, Any], types: Mapping[str, type]) -> bool:
    return all(map(isinstance, map(record.get, types), types.values()))
