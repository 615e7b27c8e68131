"""Sorting stored runs into machines by the hardware that they recorded, so that one name is one kind of hardware.

Release 0.1.0 named a machine after its processor's name, CPU count and GPU alone. The roofs of its runs have the rest.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from roofline.hardware.machine import Hardware, slug
from roofline.runner.journal import Journal

SHORT_NAME = re.compile(r"(.+?)-(\d+)cpu(?:-(?!\d+bit)(.+))?")


@dataclass(frozen=True)
class Record:
    """What a run says of its machine."""

    hardware: Hardware
    given_name: str = ""  # if the name was not made from the hardware


def record(run: Journal) -> Record:
    name = run.header["machine"]
    try:
        found = _from_header(name, run.header["hardware"]) if "hardware" in run.header else _from_roof(name, run)
        if card := run.roofs.get("gpu", {}).get("name"):  # the one that CUDA chose, which may be a part of a card
            found = replace(found, hardware=replace(found.hardware, gpu=slug(card)))
        hash((found, found.hardware.name))
        return found
    except (TypeError, AttributeError):  # a damaged description
        return Record(Hardware(), name)


def _from_header(name: str, stored: dict[str, Any]) -> Record:
    known: dict[str, Any] = {field: stored.get(field) for field in vars(Hardware())}
    hardware = replace(Hardware(**known), caches=tuple(stored.get("caches", ())))
    return Record(hardware, "" if name == hardware.name else name)


def _from_roof(name: str, run: Journal) -> Record:
    roof = run.roofs.get("cpu", {})
    described, hardware = roof.get("hardware", {}), Hardware(slug(roof.get("name", "")) or None)
    if "listed_caches" in described:
        caches = _one_cores_caches(roof.get("capacity_one_thread", {}), described["listed_caches"])
        hardware = replace(hardware, vector_bits=described.get("vector_bits"), caches=caches)
    parts = SHORT_NAME.fullmatch(name)
    automatic = parts and hardware.processor in (None, parts[1]) and int(parts[2]) >= described.get("usable_cores", 0)
    if parts and automatic:
        hardware = replace(hardware, processor=parts[1], cpus=int(parts[2]), gpu=slug(parts[3] or ""))
    if hardware.processor == "aarch64":  # neither the core nor the width of SVE was recorded
        hardware = replace(hardware, processor=None, vector_bits=None)
    return Record(hardware, "" if automatic else name)


def _one_cores_caches(capacity: dict[str, int], listed: dict[str, int]) -> tuple[int, ...] | None:
    """A roof's capacity includes the level inside, unless a level is at least four times that. This undoes the sum."""
    if listed.keys() - capacity.keys():
        return None
    sizes, inner = [], 0
    for level, total in listed.items():
        summed = capacity[level] < 4 * inner or (capacity[level] < 5 * inner and total % capacity[level])
        sizes.append(capacity[level] - inner if summed else capacity[level])
        inner = capacity[level]
    return tuple(sizes)


def names(runs: Sequence[Journal]) -> list[str]:
    """The machine of each run."""
    records = [record(run) for run in runs]
    named = name_records(records[index] for index in sorted(range(len(runs)), key=lambda i: runs[i].header["started"]))
    return [named[one] for one in records]


def name_records(oldest_first: Iterable[Record]) -> dict[Record, str]:
    """Where kinds of hardware share a name, the first keeps it, and the others add what sets them apart."""
    records = list(dict.fromkeys(oldest_first))
    automatic = [one.hardware for one in records if not one.given_name]
    kinds: dict[str, list[tuple[dict[str, object], str]]] = {}
    named = {}
    for one in records:
        name, known = one.given_name or _fullest_name(one.hardware, automatic), one.hardware.known
        sharers = kinds.setdefault(name, [])
        kind = next((kind for kind in sharers if kind[0] | known == known | kind[0]), None)
        if kind is None:
            kind = {}, name
            for detail in one.hardware.name, one.hardware.model, len(sharers):
                if kind[1] in (taken for _, taken in sharers) and detail and detail != name:
                    kind = {}, f"{kind[1]}-{detail}"
            sharers.append(kind)
        kind[0].update(known)
        named[one] = kind[1]
    return named


def _fullest_name(hardware: Hardware, others: Sequence[Hardware]) -> str:
    """A run that recorded less, such as one without a CPU roof, joins the only machine that it can be."""
    fitting = [other for other in others if hardware.known.items() <= other.known.items()]
    fullest = {one.name for one in fitting if not any(one.known.items() < other.known.items() for other in fitting)}
    return fullest.pop() if len(fullest) == 1 else hardware.name
