"""A problem written out as a problem file, so that a result says what made it."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nife.physics.problem import PROPERTIES, Problem

VERSION = 1


def problem_text(problem: Problem, checkpoints: Sequence[int], volumes: Mapping[str, str] | None = None) -> str:
    """TOML that `nife run` accepts. A material volume appears as its file name in `volumes`, or else as its shape."""
    settings = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem)}
    del settings["material"], settings["sources"]
    material = {name: (volumes or {}).get(name) or _inline(getattr(problem.material, name)) for name in PROPERTIES}
    tables = [
        _table("", {"version": VERSION, **settings, "checkpoints": checkpoints}),
        _table("[material]\n", material),
        *(_table("[[sources]]\n", vars(source)) for source in problem.sources),
    ]
    return "\n".join(tables)


def _inline(values: Any) -> Any:
    """Numbers and profiles along one axis are short enough to spell out."""
    shape = np.shape(values)
    return np.asarray(values).tolist() if sum(n > 1 for n in shape) < 2 else f"<array of shape {shape}>"


def _table(heading: str, entries: Mapping[str, Any]) -> str:
    # JSON's numbers, strings and lists are also TOML's.
    return heading + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries.items())
