"""Our own roof file: the fields of a `Roof` as JSON, with a format name and a version."""

import dataclasses
import json
import os
from typing import Any

from roofline.model import Ceiling, Roof
from roofline.writing import replacing

FORMAT, VERSION = "roofline-roof", 2  # 2 added operations, overheads and the tensor precisions


def to_dict(roof: Roof) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **dataclasses.asdict(roof)}


def from_dict(stored: dict[str, Any]) -> Roof:
    if stored["version"] > VERSION:
        raise ValueError(f"its format has version {stored['version']}, and this release reads up to {VERSION}")
    values = {field.name: stored[field.name] for field in dataclasses.fields(Roof) if field.name in stored}
    for key in "ceilings", "sweep", "operations":
        values[key] = tuple(Ceiling(**ceiling) for ceiling in values.get(key, ()))
    values["remarks"] = tuple(values.get("remarks", ()))
    return Roof(**values)


def save_roof(roof: Roof, path: str | os.PathLike[str]) -> None:
    """Write `roof` as JSON. A failed write leaves an earlier file as it was."""
    with replacing(path) as draft:
        draft.write_text(json.dumps(to_dict(roof), indent=1) + "\n", encoding="utf-8")
