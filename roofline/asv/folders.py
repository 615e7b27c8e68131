"""Keeping one kind of hardware in each machine's folder, since asv knows a machine by its folder alone."""

import contextlib
from datetime import datetime
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.machine import Machine
from asv.results import Results

from roofline.hardware.machine import Hardware
from roofline.runner import journal, machines
from roofline.runner.journal import Journal


def _runs(results: Path) -> list[Journal]:
    runs = []
    for path in results.glob(f"*/*{journal.SUFFIX}"):
        with contextlib.suppress(ValueError, OSError):  # a foreign file stays where it is, and the report names it
            runs.append(journal.read(path))
    return sorted(runs, key=lambda run: run.header["started"])


def name_for(results: Path, hardware: Hardware, given: str | None = None) -> str:
    """The machine that a new run belongs to."""
    new = machines.Record(hardware, "" if given in (None, hardware.name) else str(given))
    return machines.name_records([*map(machines.record, _runs(results)), new])[new]


def sort_runs(results: Path) -> None:
    """Move each run whose hardware belongs under another name there, with its figures in asv's files."""
    runs = _runs(results)
    named = list(zip(runs, machines.names(runs), strict=True))
    for folder in {run.path.parent for run, name in named if name != run.header["machine"] == run.path.parent.name}:
        own = [(run, name) for run, name in named if run.path.parent == folder]
        for file in sorted(folder.glob("*-*.json")):
            with contextlib.suppress(util.UserError, KeyError):  # not one of asv's
                _move_figures(file, own)
        for run, name in own:
            if not (target := results / name / run.path.name).exists():
                target.parent.mkdir(exist_ok=True)
                run.path.rename(target)
                log.info(f"Moved {folder.name}/{run.path.name} to {name}, the hardware that it ran on")
        if [file.name for file in folder.iterdir()] == ["machine.json"]:
            (folder / "machine.json").unlink()
        with contextlib.suppress(OSError):  # it still holds something
            folder.rmdir()


def _move_figures(file: Path, runs: list[tuple[Journal, str]]) -> None:
    """Each benchmark goes with the last run of its commit that began before it did."""
    stored = util.load_json(str(file), Results.api_version)
    starts = [
        (datetime.fromisoformat(run.header["started"]).timestamp() * 1000, name)
        for run, name in runs
        if run.header["commit"] == stored["commit_hash"]
    ]
    if not starts:
        return
    column, rows = stored["result_columns"].index("started_at"), dict[str, dict[str, Any]]()
    for benchmark, row in stored["results"].items():
        earlier = [name for start, name in starts if start <= row[column]]
        rows.setdefault(earlier[-1] if earlier else starts[0][1], {})[benchmark] = row
    for name in sorted(rows, key=file.parent.name.__eq__):  # the file itself is changed last
        target, params = file.parents[1] / name / file.name, stored["params"] | {"machine": name}
        if target != file and target.exists():
            for benchmark, row in util.load_json(str(target), Results.api_version)["results"].items():
                rows[name][benchmark] = max(row, rows[name].get(benchmark, row), key=lambda one: one[column])
        if not (description := target.with_name("machine.json")).exists():
            fields = {field: params[field] for field, _ in Machine.fields if field in params}
            util.write_json(str(description), fields, Machine.api_version)
        moved = stored | {"params": params, "results": rows[name]}
        util.write_json(str(target), moved, Results.api_version, compact=True)
    if file.parent.name not in rows:
        file.unlink()
