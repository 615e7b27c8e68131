"""The file that a benchmark run fills as it goes: JSON Lines, with a header, then roofs and cases.

A line is appended as soon as it is known, so an interrupted run keeps what it finished.
"""

import contextlib
import json
import platform
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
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
ROOF, UNUSABLE = {"roof": dict, "device": str}, {"unusable": str, "device": str}
CASE_START, WHOLE = b'{"workload":', (b"}\n", b"}\r\n")  # how `append` starts a case's line, and ends any
Case = dict[str, Any]
Upgrade = Callable[[Mapping[str, Any]], Mapping[str, Any]]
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


@dataclass(eq=False)
class Journal:
    """A stored run. Its cases stay on disk and its roofs unparsed, so that a thousand runs take little memory."""

    path: Path
    header: dict[str, Any]
    upgrades: Mapping[str, Upgrade] = field(default_factory=dict)  # by workload; see `Study`
    faults: list[str] = field(default_factory=list)  # a line that is damaged within is found when `cases` is read
    _devices: list[bytes] = field(default_factory=list)  # the lines that are no case

    @property
    def roofs(self) -> dict[str, dict[str, Any]]:
        """By device, as stored."""
        return {record["device"]: record["roof"] for record in _parsed(self._devices) if _holds(record, ROOF)}

    @property
    def unusable(self) -> dict[str, str]:
        """By device, why its roof could not be measured."""
        return {record["device"]: record["unusable"] for record in _parsed(self._devices) if _holds(record, UNUSABLE)}

    @property
    def cases(self) -> list[Case]:
        """All that can be read. This also finds the `faults`."""
        lines = {number: line for number, line in enumerate(_lines(self.path), 1) if line.strip()}
        del lines[min(lines)]
        records = dict(zip(lines, _parsed(list(lines.values())), strict=True))
        cases, self.faults = self._usable(records.values()), []
        if damaged := [n for n, one in records.items() if not (_is_case(one) or _is_of_device(one))]:
            self.faults.append(f"{len(damaged)} cut or damaged line(s) left out, the first being line {damaged[0]}")
        done, planned = Counter(case["workload"] for case in cases), self.header["planned"]
        if short := [f"{name} ({done[name]} of {n} cases)" for name, n in planned.items() if done[name] != n]:
            self.faults.append(f"the run was interrupted or the file cut short: {', '.join(short)}")
        return cases

    def measured(self, workload: str, wanted: Callable[[Case], bool], known: dict[bytes, bool]) -> list[Case]:
        """The measured cases of one workload that are `wanted`, for their axes and device.

        `known` keeps the answers from one run for the next, in which the other cases are then not parsed.
        """
        text, name = self.path.read_bytes(), json.dumps(workload).encode()
        first, last = text.find(name, text.find(b"\n")), text.rfind(name)  # splitting all into lines would be slow
        span = text[text.rfind(b"\n", 0, first) + 1 : text.find(b"\n", last) + 1 or None] if first > 0 else b""
        lines = [line for line in span.splitlines() if name in line and known.get(_start(line), True)]
        found = []
        for line, case in zip(lines, _parsed(lines), strict=True):
            if _is_case(case):
                known[_start(line)] = (case["workload"], case["status"]) == (workload, "ok") and wanted(case)
                found += [case] * known[_start(line)]
        return self._usable(found)

    def unseen(self, seen: set[bytes]) -> list[Case]:
        """The cases, less those that an earlier call with this set gave with the same status. Those are not parsed."""
        fresh = [line for line in _lines(self.path) if _start(line) not in seen]
        seen.update(map(_start, fresh))
        return self._usable(_parsed(fresh))

    def _usable(self, records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        cases = list(filter(_is_case, records))
        for case in cases:
            if (upgrade := self.upgrades.get(case["workload"])) and case["status"] == "ok":
                case.update(upgrade(case.get("details", {}) | case["axes"]))
        return cases


def read(path: Path, upgrades: Mapping[str, Upgrade] | None = None) -> Journal:
    """Raises ValueError if the file is not one of ours. Its cases are counted, and parsed only if some seem lost."""
    lines = _lines(path)
    rest = [line for line in lines if not (line.startswith(CASE_START) and line.endswith(WHOLE))]
    first, *others = [line for line in rest if line.strip()] or [b""]
    [header] = _parsed([first])
    if header.get("format") != FORMAT:
        raise ValueError("it is empty, cut short in its first line, or not a table of roofline results")
    if header.get("version") != VERSION:
        raise ValueError(f"it has version {header.get('version')!r} of {FORMAT}, and this release reads {VERSION}")
    if not _holds(header, HEADER) or not all(isinstance(count, int) for count in header["planned"].values()):
        raise ValueError("its header is damaged")
    devices = [line for line in others if b'"axes"' not in line]
    journal = Journal(path, header, upgrades or {}, [], devices)
    if len(lines) - len(rest) != sum(header["planned"].values()) or not all(line.endswith(WHOLE) for line in others):
        journal.cases  # noqa: B018
    return journal


def _start(line: bytes) -> bytes:
    """Of a measured case's line as `append` writes it, the part before its figures. Of any other line, all."""
    start, found, _ = line.partition(b'"status":"ok"')
    return start if found and b'"axes":' in start and b'"device":' in start and b"}" in start else line


def _lines(path: Path) -> list[bytes]:
    with path.open("rb", buffering=2**18) as file:
        return file.readlines()


def omissions(run: Journal, workloads: Iterable[str]) -> Iterator[str]:
    """What whoever asked for a run of `workloads` might take to have been measured, though it was not."""
    if left_out := [name for name in workloads if name not in run.header["planned"]]:
        yield f"Left out, for want of quick cases: {', '.join(left_out)}"
    for device, reason in run.unusable.items():
        yield f"The {device.upper()} cannot be used, so its cases were skipped: {reason}"
    cases = run.cases
    if not any(case["status"] == "ok" for case in cases):
        yield "; ".join(["Nothing was measured", *list(dict.fromkeys(case["reason"] for case in cases))[:3]])


def _parsed(lines: list[bytes]) -> list[dict[str, Any]]:
    """A record for each line, empty if the line is damaged. Parsing many at once is twice as fast."""
    with contextlib.suppress(ValueError):
        if len(records := json.loads(f"[{b','.join(lines).decode('utf-8-sig', 'replace')}]")) == len(lines):
            return [record if isinstance(record, dict) else {} for record in records]
    return [{}] if len(lines) == 1 else _parsed(lines[: len(lines) // 2]) + _parsed(lines[len(lines) // 2 :])


def _is_case(record: Mapping[str, Any]) -> bool:
    return _holds(record, CASE) and isinstance(record.get("details", {}), dict)


def _is_of_device(record: Mapping[str, Any]) -> bool:
    return _holds(record, ROOF) or _holds(record, UNUSABLE)


def _holds(record: Mapping[str, Any], types: Mapping[str, type]) -> bool:
    return all(map(isinstance, map(record.get, types), types.values()))
