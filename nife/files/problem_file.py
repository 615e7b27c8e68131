"""Reading a problem from a TOML file. Its keys are the fields of `Problem`, `Material` and `Source`, and a few more."""

import dataclasses
import difflib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomli

from nife.checks import positive, whole
from nife.files.layer_table import LENGTHS, check_length_units, read_layers
from nife.files.problem_text import VERSION, problem_text
from nife.physics.checkpoints import Every, checkpoint_steps
from nife.physics.point_source import Source
from nife.physics.problem import AXES, PROPERTIES, Material, Problem
from nife.physics.stability import survey
from roofline.tables import read_table, read_text

MOST_STEPS = 10**7
KEYS = {
    "": [field.name for field in dataclasses.fields(Problem)] + ["duration", "checkpoints", "every", "version"],
    "[material]": [*PROPERTIES, "layers"],
    "[[sources]]": [field.name for field in dataclasses.fields(Source)],
}


class Plan(NamedTuple):
    problem: Problem
    checkpoints: Sequence[int]
    volumes: dict[str, str]  # the file names of the properties that have one
    inputs: list[Path]  # every file that it was read from

    @property
    def text(self) -> str:
        """The same as a problem file, with nothing left to defaults or to tables."""
        return problem_text(self.problem, self.checkpoints, self.volumes)


def read_plan(
    path: str | os.PathLike[str],
    stable_dt: Callable[[Problem], float] = lambda p: survey(p).dt,
    check_mesh: Callable[[Sequence[int]], None] = lambda shape: None,
) -> Plan:
    """`stable_dt` chooses a time step if the file has none, and `check_mesh` may refuse its shape.

    File names count from the folder of `path`.
    """
    text, inputs = read_text(path), [Path(path)]

    def find(name: str) -> Path:
        inputs.append(inputs[0].parent / os.path.expanduser(name))
        if not inputs[-1].is_file():
            raise ValueError(f"there is no file {inputs[-1]}")
        return inputs[-1]

    with _about(str(path)):
        table = _parsed(text)
        del text
        if (version := whole("version", table.pop("version", VERSION), least=1)) > VERSION:
            raise ValueError(f"it has version {version}, but this Nife reads up to {VERSION}; upgrade it")
        _check_keys(table, "", ("shape", "spacing", "material"))
        _check_keys(material := table.pop("material"), "[material]", ())
        duration, every, checkpoints = (table.pop(key, None) for key in ("duration", "every", "checkpoints"))
        if ("steps" in table) == (duration is not None):
            raise ValueError("give either steps or a duration in seconds")
        if every is not None and checkpoints is not None:
            raise ValueError("give either checkpoints or every, not both")
        table = _lowered(table, "boundary_low", "boundary_high")
        points: dict[str, Any] = {
            key: table.pop(key) for key in ("sources", "receivers", "receiver_names") if key in table
        }

        # The mesh is checked first, as the material is laid out on it and the time step follows from both.
        problem = Problem(**{"dt": 1.0, "steps": 0, **table}, material=Material(1, 1, 0))
        check_mesh(problem.shape)
        problem = dataclasses.replace(problem, material=_material(material, problem, find))
        dt = problem.dt if "dt" in table else stable_dt(problem)
        steps = problem.steps if duration is None else round(positive("duration", duration) / dt, 6)
        if steps > MOST_STEPS:
            raise ValueError(f"{steps:,.0f} steps are more than the limit of {MOST_STEPS:,}")
        points["sources"] = _sources(points.get("sources", []))
        if isinstance(points.get("receivers"), str):
            points = _receivers(find(points.pop("receivers"))) | points
        problem = dataclasses.replace(problem, dt=dt, steps=math.ceil(steps), **points)
        if every is not None:
            checkpoints = Every(whole("every", every, least=1), problem.steps)
        checkpoints = checkpoint_steps(problem.steps, checkpoints)
    volumes = {name: value for name, value in material.items() if isinstance(value, str)}
    return Plan(problem, checkpoints, volumes, inputs)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {error}") from error


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)  # its compiled wheels take half of tomllib's time
    except tomli.TOMLDecodeError as error:
        start = text.rfind("\n", 0, error.pos) + 1
        line = text[max(start, error.pos - 60) : error.pos + 60].partition("\n")[0]
        raise ValueError(f"not TOML in line {error.lineno}, column {error.colno}: {error.msg}: {line!r}") from None
    except RecursionError as error:
        raise ValueError(str(error)) from None


def _check_keys(table: Any, section: str, required: Sequence[str]) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"expected a {section} section, not {table!r}")
    known, where = KEYS[section], f" in {section}" if section else ""
    for key in (key for key in table if key not in known):
        home = next((other for other, keys in KEYS.items() if key in keys), None)
        near = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.5)
        if home is not None:
            hint = f"it belongs {f'in {home}' if home else 'at the top, above every section'}"
        else:
            hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
        raise ValueError(f"unknown key {key!r}{where}; {hint}")
    if missing := [key for key in required if key not in table]:
        raise ValueError(f"missing {', '.join(missing)}{where}")


def _lowered(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    """`table`, with the names that `keys` hold in lower case."""

    def lower(value: Any) -> Any:
        return [*map(lower, value)] if isinstance(value, list) else value.lower() if isinstance(value, str) else value

    return {key: lower(value) if key in keys else value for key, value in table.items()}


def _receivers(path: Path) -> dict[str, Any]:
    aliases = dict.fromkeys(("station", "station_name", "station_code", "sta", "receiver", "code", "id"), "name")
    rows = read_table(path, tuple(AXES), ("name",), aliases, dict.fromkeys(AXES, LENGTHS))
    check_length_units(rows[0], tuple(AXES))
    names = [" ".join("".join(c if c.isprintable() else " " for c in row.text("name")).split()) for row in rows]
    return {"receivers": [[row.number(axis) for axis in AXES] for row in rows], "receiver_names": names * any(names)}


def _sources(entries: Any) -> list[Source]:
    if not isinstance(entries, list):
        raise ValueError("each source needs a heading [[sources]], with double brackets")
    sources = []
    for index, entry in enumerate(entries):
        with _about(f"source {index}"):
            _check_keys(entry, "[[sources]]", ("kind", "position", "amplitude", "period"))
            sources.append(Source(**_lowered(entry, "kind", "time_function")))
    return sources


def _material(table: dict[str, Any], mesh: Problem, find: Callable[[str], Path]) -> Material:
    values: dict[str, Any] = {}
    if "layers" in table:
        if not isinstance(table["layers"], str):
            raise ValueError(f"layers must be the name of a CSV file, not {table['layers']!r}")
        values = read_layers(find(table["layers"]), mesh.cells[2], mesh.spacing[2])
    for name in (name for name in PROPERTIES if name in table):
        if name in values:
            raise ValueError(f"material {name} is given both in [material] and in {table['layers']}")
        with _about(f"material {name}"):
            values[name] = _volume(find(table[name])) if isinstance(table[name], str) else np.asarray(table[name])
    _check_keys(values, "[material]", ("rho", "vp", "vs"))
    return Material(**values)


def _volume(path: Path) -> Any:
    with _about(f"{path} is not a whole .npy array"):
        return np.lib.format.open_memmap(path, mode="r")
