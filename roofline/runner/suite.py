"""Running declared workloads into a journal, for asv and for the commands alike."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roofline import probes
from roofline.hardware.cpu import cpu
from roofline.hardware.device import TooLarge
from roofline.hardware.discovery import find, present
from roofline.hardware.gpu import missing
from roofline.model import MEMORY, Point, Roof
from roofline.roof_files import from_dict, to_dict
from roofline.runner import journal
from roofline.runner.origin import origin_of
from roofline.timing import Timing, interleave
from roofline.workload import FOUND, Job, Skip, Workload, device_of

Record = dict[str, Any]
DRIFT = 1.05
REPROBED = "A case beat the first probe, so the device was probed again. This roof is the better of the probes."
LARGE = 10**8  # a working set, in bytes, after which garbage is collected


def begin(
    workloads: Sequence[Workload], folder: Path, origin: journal.Origin, devices: Sequence[str] | None, quick: bool
) -> Path:
    """Start the journal of a run on `devices`, by default all that are present.

    A quick run leaves out the workloads that have no quick cases, unless that would be all of them.
    """
    kinds = [find(kind).kind for kind in devices] if devices else present()
    chosen = [workload for workload in workloads if quick and workload.quick is not None] or workloads
    planned = {workload.name: sum(map(len, _groups(workload, quick))) for workload in chosen}
    if not any(planned.values()):
        raise ValueError("there is nothing to measure: give at least one workload, with a value on each axis")
    packages = [package for workload in workloads for package in workload.packages]
    return journal.start(folder, origin, planned, packages, devices=kinds, quick=quick)


def _groups(workload: Workload, quick: bool) -> list[list[dict[str, Any]]]:
    return workload.groups(quick and workload.quick is not None)


def measure_roofs(path: Path) -> None:
    """A GPU that cannot be probed is left out of the run, unless it is the only device."""
    header = journal.read(path).header
    for kind in header["devices"]:
        try:
            journal.append(path, {"device": kind, "roof": to_dict(probes.probe(kind, quick=header["quick"]))})
        except Exception as error:
            if kind == "cpu" or "cpu" not in header["devices"]:
                raise
            journal.append(path, {"device": kind, "unusable": _unmeasured(error)["reason"]})


def measure_workload(workload: Workload, path: Path) -> Iterator[tuple[Record, Timing | None]]:
    """Run each case as the journal's header asks, and append its record there."""
    run = journal.read(path)
    roofs = {kind: from_dict(stored) for kind, stored in run.roofs.items()}
    if run.header["quick"]:  # a quick run probes each device again at most once
        roofs = {kind: roof for kind, roof in roofs.items() if REPROBED not in roof.remarks}
    devices = [kind for kind in run.header["devices"] if kind not in run.unusable]
    for group in _groups(workload, run.header["quick"]):
        outcomes = _measure_rivals(workload, group, devices)
        for record, _ in outcomes:
            if reason := run.unusable.get(record["device"]):
                record["reason"] = f"the {record['device'].upper()} cannot be used: {reason}"
            journal.append(path, record)
        if any(record.get("working_set", 0) > LARGE for record, _ in outcomes):
            gc.collect()
        for kind in [kind for kind, roof in roofs.items() if any(_beats_roof(record, roof) for record, _ in outcomes)]:
            with suppress(
                RuntimeError, MemoryError, TooLarge
            ):  # if CUDA fails or memory is short, the first roof stays
                journal.append(path, {"device": kind, "roof": to_dict(_probed_again(roofs.pop(kind), kind))})
        yield from outcomes


def _beats_roof(record: Record, roof: Roof) -> bool:
    """Whether a case far too large for the caches beat the memory roof, as it can when a shared machine drifts."""
    if record["status"] != "ok" or record["device"] != roof.device or "limited_by" in record:
        return False
    uncached = record["working_set"] > 4 * max(roof.capacity.values(), default=0)
    return uncached and record["bytes"] / record["seconds"] > DRIFT * roof.bandwidth[MEMORY]


def _probed_again(roof: Roof, kind: str) -> Roof:
    """The better of `roof` and a new probe, for each kernel. A case that is still above it is reported as a fault."""
    both = sorted(roof.ceilings + probes.probe(kind, quick=True).ceilings, key=lambda ceiling: ceiling.rate)
    top = Roof.over({(ceiling.name, ceiling.level, ceiling.threads): ceiling for ceiling in both}.values())
    remarks = tuple(dict.fromkeys((*roof.remarks, REPROBED)))
    return replace(roof, bandwidth=top.bandwidth, peak=top.peak, ceilings=top.ceilings, remarks=remarks)


def _measure_rivals(
    workload: Workload, group: list[dict[str, Any]], devices: Sequence[str]
) -> list[tuple[Record, Timing | None]]:
    records: list[Record] = [{"workload": workload.name, "axes": case, "device": device_of(case)} for case in group]
    ready: dict[tuple[str, bool], dict[int, Job]] = {}
    for index, case in enumerate(group):
        try:
            job = _checked(workload, case, devices)
            ready.setdefault((job.device, job.self_timed), {})[index] = job
        except Exception as error:
            records[index] |= _unmeasured(error)
    timings: dict[int, Timing] = {}
    for (kind, self_timed), jobs in ready.items():
        try:
            timed = _time(workload, jobs, kind, self_timed)
            figures = {index: _figures(workload.name, job, timed[index]) for index, job in jobs.items()}
            timings |= timed
        except Exception as error:
            figures = dict.fromkeys(jobs, _unmeasured(error))
        for index, found in figures.items():
            records[index] |= found
    return [(record, timings.get(index)) for index, record in enumerate(records)]


def _time(workload: Workload, jobs: dict[int, Job], kind: str, self_timed: bool) -> dict[int, Timing]:
    calls = {index: job.run for index, job in jobs.items()}
    pin = kind == "cpu" and not self_timed  # a job that times itself may start processes, which inherit a pin
    with cpu().pinned(max(job.threads or cpu().threads for job in jobs.values())) if pin else nullcontext():
        budget = workload.budget * len(jobs)
        return interleave(calls, find(kind), budget, workload.samples, self_timed, shuffled=workload.shuffled)


def _checked(workload: Workload, case: dict[str, Any], devices: Sequence[str]) -> Job:
    if (kind := device_of(case)) not in devices:
        raise Skip((kind == "gpu" and missing()) or f"the {kind.upper()} was not selected")
    job = workload.prepare(**case)
    if job.check:
        job.check()
    return job


def _unmeasured(error: Exception) -> Record:
    reason = journal.publishable(str(error))
    if isinstance(error, Skip | TooLarge):
        return {"status": "skipped", "reason": reason}
    return {"status": "failed", "reason": f"{type(error).__name__}: {reason}"}


def _figures(name: str, job: Job, timing: Timing) -> Record:
    Point(name, job.flops, job.bytes, timing.median)  # refuses impossible figures
    low, high = np.quantile(timing.samples, [0.25, 0.75])
    times = {"seconds": timing.median, "best": timing.best, "q25": low, "q75": high, "spread": timing.spread}
    counts = ("flops", "bytes", "working_set", "device", "dtype", "threads", "items", "unit")
    return {
        "status": "ok",
        **{key: float(f"{value:.6g}") for key, value in times.items()},
        "samples": len(timing.samples),
        **{key: getattr(job, key) for key in counts},
        "details": dict(job.details),
        **({"profile": job.profile.to_json()} if job.profile else {}),
        **{key: value for key in (*FOUND, "limited_by") if (value := getattr(job, key))},
    }


def run_suite(
    workloads: Sequence[Workload],
    folder: str | Path,
    devices: Sequence[str] | None = None,
    quick: bool = False,
    roofs: bool = True,
) -> Path:
    """Measure the roofs and then every case, with a progress bar. Returns the new journal, which is under `folder`.

    The run is stored under the commit of the code that calls this.
    """
    # Imported here, since every process of asv and of the gate loads this module.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    path = begin(workloads, Path(folder), origin_of(sys._getframe(1).f_globals), devices, quick)
    planned = journal.read(path).header["planned"]
    columns = TextColumn("{task.description:16}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    # A thread that redraws the bar would disturb the timings.
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False) as progress:
        task = progress.add_task("roofs", total=sum(planned.values()))
        if roofs:
            measure_roofs(path)
        for workload in [workload for workload in workloads if workload.name in planned]:
            progress.update(task, description=workload.name, refresh=True)
            for _, timing in measure_workload(workload, path):
                progress.update(task, advance=1, refresh=timing is not None)
        progress.update(task, description="measured")
    for line in journal.omissions(journal.read(path), [workload.name for workload in workloads]):
        print(line, file=sys.stderr)
    return path
