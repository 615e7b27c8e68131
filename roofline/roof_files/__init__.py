"""Roofs on disk: our own JSON, and the output of the Empirical Roofline Toolkit (ERT) and of BabelStream."""

import dataclasses
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roofline.model import Ceiling, Roof
from roofline.roof_files import babelstream
from roofline.tables import read_text

FORMAT, VERSION = "roofline-roof", 1


def to_dict(roof: Roof) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **dataclasses.asdict(roof)}


def from_dict(stored: dict[str, Any]) -> Roof:
    if stored["version"] > VERSION:
        raise ValueError(f"its format has version {stored['version']}, and this release reads up to {VERSION}")
    values = {field.name: stored[field.name] for field in dataclasses.fields(Roof) if field.name in stored}
    for key in "ceilings", "sweep":
        values[key] = tuple(Ceiling(**ceiling) for ceiling in values.get(key, ()))
    values["remarks"] = tuple(values.get("remarks", ()))
    return Roof(**values)


def save_roof(roof: Roof, path: str | os.PathLike[str]) -> None:
    """Write `roof` as JSON. A failed write leaves an earlier file as it was."""
    draft = Path(f"{path}.{os.getpid()}.part")
    try:
        draft.write_text(json.dumps(to_dict(roof), indent=1) + "\n", encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_roof(path: str | os.PathLike[str]) -> Roof:
    """The roof in a file of `roofline probe`, in ERT's roofline.json, or in BabelStream's text or CSV output."""
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")) or babelstream.HEADER.search(text):
        return babelstream.parse(text, str(path))
    try:
        stored = json.loads(text)
        if "empirical" in stored:
            return _from_ert(stored["empirical"])
        if "format" in stored and stored["format"] == FORMAT:
            return from_dict(stored)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is truncated or not valid JSON: {error}") from error
    except KeyError as error:
        raise ValueError(f"{path} is not a whole roof: it lacks {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as a roof: {error}") from error
    raise ValueError(f"{path} is JSON, but not a roof from `roofline probe` or from ERT")


def _from_ert(measured: dict[str, Any]) -> Roof:
    """ERT's giga is decimal, and a peak that names no precision is float64."""
    ceilings = [Ceiling("ERT", level.strip().upper(), float(rate) * 1e9) for level, rate in measured["gbytes"]["data"]]
    remarks = ["ERT records no cache sizes, so points are judged against DRAM"]
    for label, rate in measured["gflops"]["data"]:
        bits = found[1] if (found := re.search(r"FP(\d+)", label, re.IGNORECASE)) else "64"
        if bits in ("32", "64"):
            ceilings.append(Ceiling("ERT", f"float{bits}", float(rate) * 1e9))
        else:
            remarks.append(f"the peak {label!r} is left out")
    metadata = measured.get("metadata", {})
    details = measured["gbytes"].get("metadata", {}) | metadata
    host, stamp = details.get("HOSTNAME", ""), details.get("TIMESTAMP_DB")
    on_gpu = str(metadata.get("CONFIG", {}).get("ERT_GPU", "")).lower()
    return Roof.over(
        ceilings,
        name=str(host[0] if isinstance(host, list) else host),
        device="gpu" if "true" in on_gpu else "cpu" if "false" in on_gpu else None,
        source=f"ERT {metadata.get('ERT_VERSION', '')}".strip(),
        date=datetime.fromtimestamp(float(stamp), UTC).isoformat(timespec="seconds") if stamp else "",
        remarks=tuple(remarks),
    )
