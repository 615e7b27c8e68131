"""The process in which a commit's workloads are measured: `python -P worker.py SUITE REPLIES`.

It reads calls of `Worker` as lines of JSON from standard input, and writes each reply to the file descriptor REPLIES.
It is run by its path, in an environment whose `roofline` may be as old as release 0.1.0, and uses only what that has.
"""

import cProfile
import gc
import importlib
import importlib.util
import json
import math
import os
import pkgutil
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from roofline.workload import Job, Skip, Workload, device_of

try:
    from roofline.runner import suite
except ImportError:  # in release 0.1.0, the runner is one module
    suite = importlib.import_module("roofline.runner")  # type: ignore[assignment]
    vars(suite)["find"] = vars(suite)["hardware"].find

Case = dict[str, Any]


def find_workloads(folder: Path) -> dict[str, Workload]:
    """Those of the classes in asv's benchmark folder."""
    sys.modules["roofline"].__path__.append(str(Path(__file__).parents[1]))  # an old one has no `roofline.asv`
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[folder.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    inner = pkgutil.walk_packages(package.__path__, f"{folder.name}.")
    found: dict[str, Workload] = {}
    for module in package, *(importlib.import_module(one.name) for one in inner):
        for value in vars(module).values():
            workload = vars(value).get("roofline_workload") if isinstance(value, type) else None
            if workload and found.setdefault(workload.name, workload) is not workload:
                raise ValueError(f"more than one workload is called {workload.name!r}")
    return found


class Worker:
    def __init__(self, folder: Path) -> None:
        self.workloads = find_workloads(folder)
        self.devices = os.environ.get("ROOFLINE_DEVICES", "").replace(",", " ").split()
        self.jobs: dict[int, Job] = {}
        self.repeats: dict[tuple[int, float], int] = {}

    def begin(self, names: list[str], folder: str, origin: list[Any], quick: bool) -> str | None:
        """Start a journal for those of the workloads that this commit has."""
        if not (chosen := [self.workloads[name] for name in names if name in self.workloads]):
            return None
        return str(suite.begin(chosen, Path(folder), suite.journal.Origin(*origin), self.devices, quick))

    def measure_roofs(self, path: str) -> None:
        suite.measure_roofs(Path(path))

    def measure(self, name: str, path: str) -> Iterator[Case]:
        """Each record together with its samples, which the journal leaves out."""
        for record, timing in suite.measure_workload(self.workloads[name], Path(path)):
            yield record | ({"times": timing.samples, "repeats": timing.repeats} if timing else {})

    def shares(self, path: str) -> list[float]:
        """Each case's share of the roof, as the table has it."""
        table = sys.modules["roofline"].load(path)
        return list(table.get("share", [math.nan] * len(table)))

    def groups(self) -> dict[str, dict[str, Any]]:
        """By workload, its budget, and its full and quick cases in groups of rivals."""
        return {
            name: {"budget": workload.budget, "full": workload.groups(), "quick": workload.groups(True)}
            for name, workload in self.workloads.items()
        }

    def files(self) -> list[str]:
        """Those of the modules that have been imported."""
        return [
            file for module in list(sys.modules.values()) if (file := getattr(module, "__dict__", {}).get("__file__"))
        ]

    def prepare(self, name: str, cases: list[Case]) -> list[Case]:
        """Set up and check the cases that `sample` will time, in place of the last ones."""
        self.jobs, self.repeats = {}, {}
        gc.collect()
        outcomes: list[Case] = []
        for index, case in enumerate(cases):
            try:
                if device_of(case) == "gpu" and (reason := suite.missing()):
                    raise Skip(reason)
                job = suite._checked(self.workloads[name], case, self.devices or ("cpu", "gpu"))
                job.run()
                self.jobs[index] = job
                outcomes.append({"status": "ok", "items": job.items, "unit": job.unit, "bytes": job.bytes})
            except Exception as error:
                status = "skipped" if isinstance(error, Skip | suite.TooLarge) else "failed"
                outcomes.append({"status": status, "reason": f"{type(error).__name__}: {error}"})
        return outcomes

    def sample(self, index: int, length: float) -> tuple[float, bool]:
        """Seconds a call, over about `length` seconds, and whether another process took a processor meanwhile."""
        job = self.jobs[index]
        device = suite.find(job.device)
        with _pinned(job) if job.device == "cpu" and not job.self_timed else nullcontext():
            while True:
                repeats = self.repeats.get((index, length), 1)
                if repeats > 1:
                    job.run()  # the other commit has just had the caches
                preempted, start = _preemptions(), time.perf_counter()
                if job.self_timed:
                    seconds = statistics.fmean(job.run() for _ in range(repeats))  # type: ignore[misc]
                else:
                    seconds = device.time(job.run, repeats)
                if (took := time.perf_counter() - start) > length / 2:
                    return seconds, _preemptions() > preempted
                self.repeats[index, length] = math.ceil(repeats * min(length / took, 10))

    def profile(self, name: str, spelt: list[dict[str, str]], output: str) -> list[str]:
        """Profile the calls of cases as asv spells them, without their set-up. Returns why some did not run."""
        cases = [case for case in self.workloads[name].cases() if {k: repr(v) for k, v in case.items()} in spelt]
        profiler, reasons = cProfile.Profile(), []
        for case in cases:
            if (outcome := self.prepare(name, [case])[0])["status"] != "ok":
                reasons.append(outcome["reason"])
                continue
            device, end = suite.find(self.jobs[0].device), time.perf_counter() + self.workloads[name].budget
            while time.perf_counter() < end:
                profiler.runcall(device.time, self.jobs[0].run)
        if len(reasons) < len(cases):
            profiler.dump_stats(output)
        return reasons


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw


@contextmanager
def _pinned(job: Job) -> Iterator[None]:
    """As in a full run. A job that has not started the thread pool is spared that, since it would load Numba."""
    if "roofline.hardware.thread_pool" in sys.modules or "numba" in sys.modules:
        with suite.cpu().pinned(job.threads or suite.cpu().threads):
            yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, suite.cpu().cores[:1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def serve(folder: str, replies: str) -> None:
    os.set_inheritable(int(replies), False)
    with open(int(replies), "w", buffering=1) as pipe, open(os.dup(0)) as calls:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a workload's own processes, such as mpiexec, must not read them
        worker = Worker(Path(folder))
        for line in calls:
            method, *arguments = json.loads(line)
            reply = getattr(worker, method)(*arguments)
            if isinstance(reply, Iterator):
                pipe.writelines(_line({"part": part}) for part in reply)
                reply = None
            pipe.write(_line({"reply": reply}))


def _line(message: dict[str, Any]) -> str:
    return json.dumps(message, default=lambda number: number.item()) + "\n"


if __name__ == "__main__":
    serve(*sys.argv[1:])
