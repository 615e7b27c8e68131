"""A problem written out as a problem file, so that a result says what made it."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nife.physics.checkpoints import Every
from nife.physics.point_source import AMPLITUDES, FUNCTIONS, KINDS, columns
from nife.physics.problem import PROPERTIES, Problem

VERSION = 1
BATCH = 4096  # sources that are written out at a time


def problem_text(problem: Problem, checkpoints: Sequence[int], volumes: Mapping[str, str] | None = None) -> str:
    """TOML that `nife run` accepts. A material volume appears as its file name in `volumes`, or else as its shape."""
    settings = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem)}
    del settings["material"], settings["sources"]
    material = {name: (volumes or {}).get(name) or _inline(getattr(problem.material, name)) for name in PROPERTIES}
    settings |= {"every": checkpoints.interval} if isinstance(checkpoints, Every) else {"checkpoints": [*checkpoints]}
    text = _table("", {"version": VERSION, **settings}) + _table("\n[material]\n", material)
    for first in range(0, len(problem.sources), BATCH):
        text += "".join(itertools.starmap(_source, columns(problem.sources[first : first + BATCH]).tolist()))
    return text


def _source(position: Any, amplitude: Any, period: float, delay: float, kind: int, function: int) -> str:
    return (
        f'\n[[sources]]\nkind = "{KINDS[kind]}"\nposition = {position.tolist()}\n'
        f"amplitude = {amplitude.tolist()[: AMPLITUDES[KINDS[kind]]]}\n"
        f'time_function = "{FUNCTIONS[function]}"\nperiod = {period}\ndelay = {delay}\n'
    )


def _inline(values: Any) -> Any:
    """Numbers and profiles along one axis are short enough to spell out."""
    shape = np.shape(values)
    return np.asarray(values).tolist() if sum(n > 1 for n in shape) < 2 else f"<array of shape {shape}>"


def _table(heading: str, entries: Mapping[str, Any]) -> str:
    # JSON's numbers, strings and lists are also TOML's.
    return heading + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries.items())
