"""Measuring one commit for asv: a process for each workload, in place of asv's process for each case and figure."""

import contextlib
import itertools
import json
import os
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import runner, util
from asv.console import log

from roofline.asv.classes import workload_and_figure
from roofline.asv.process import Crashed, Installation, Process
from roofline.asv.storing import Record, store
from roofline.hardware.machine import this_hardware
from roofline.runner import journal


class Run:
    """`benchmarks` are asv's entries for workloads, and `storing` its options for `add_result`."""

    def __init__(
        self, benchmarks: Any, installation: Installation, results: Any, verbose: bool, **storing: bool
    ) -> None:
        self.benchmarks, self.installation, self.results = benchmarks, installation, results
        self.verbose, self.storing = verbose, storing
        self.names: dict[str, list[str]] = {}  # asv's, by workload
        for name in sorted(benchmarks):
            self.names.setdefault(workload_and_figure(name)[0], []).append(name)

    def measure(self, folder: Path, quick: bool, profile: bool) -> None:
        """Write a journal under `folder`, and add its figures to the results."""
        try:
            path = self._begin(folder, quick)
        except Crashed as crash:
            log.error(f"No workload can be measured: {crash}")
            for name in self.benchmarks:
                self._add(name, [], str(crash))
            return
        planned = journal.read(path).header["planned"] if path else {}
        measured = {}
        for workload, names in self.names.items():
            records, failure, start = [], "", time.monotonic()
            if workload in planned:
                log.info(f"Measuring {workload}")
                try:
                    with self._worker() as worker:
                        for record in worker.stream("measure", workload, str(path)):
                            records.append(record)
                except Crashed as crash:
                    failure = str(crash)
            measured[workload], duration = (records, failure), (time.monotonic() - start) / len(names)
            for name in [name for name in names if not name.endswith(".track_share")]:
                data = self._profile(name) if profile and records and name.endswith(".track_seconds") else None
                self._add(name, records, failure, duration=duration, profile=data)
        # A later case may have the roof probed again, so shares come last.
        if late := [name for name in sorted(self.benchmarks) if name.endswith(".track_share")]:
            self._judge(path, [record for records, _ in measured.values() for record in records])
            for name in late:
                self._add(name, *measured[workload_and_figure(name)[0]])
        absent = ["This commit has none of the chosen workloads"]
        for line in journal.omissions(journal.read(path), self.names if quick else ()) if path else absent:
            log.warning(line)
        counts = Counter(record["status"] for records, _ in measured.values() for record in records)
        if path and counts:
            tally = f"Cases: {counts['ok']:,} measured, {counts['failed']:,} failed, {counts['skipped']:,} skipped"
            log.info(f"{tally}. For the roofs and the verdicts: roofline report {shlex.quote(os.path.relpath(folder))}")

    def _begin(self, folder: Path, quick: bool) -> Path | None:
        commit = self.results.commit_hash
        origin = [self.results.params["machine"], commit or "unknown", commit and self.results.date / 1000]
        log.info("Measuring the roofs")
        with self._worker() as worker:
            if not (name := worker.call("begin", list(self.names), str(folder), origin, quick)):
                return None
            path = Path(name)  # an older commit does not describe the hardware, so that is added here
            path.write_text(json.dumps(json.loads(path.read_text()) | {"hardware": vars(this_hardware())}) + "\n")
            try:
                worker.call("measure_roofs", name)
            except Crashed as crash:
                if "cpu" not in journal.read(path).roofs:
                    raise
                journal.append(path, {"device": "gpu", "unusable": journal.publishable(str(crash))})
        return path

    def _judge(self, path: Path | None, records: list[Record]) -> None:
        if path and records:
            with self._worker() as worker, contextlib.suppress(Crashed):
                shares = zip(journal.read(path).cases, worker.call("shares", str(path)), strict=True)
                by_case = {(case["workload"], str(case["axes"])): share for case, share in shares}
                for record in records:
                    record["share"] = by_case[record["workload"], str(record["axes"])]

    def profile(self) -> None:
        """Add profiles to the results, and no figures."""
        for name in self.benchmarks:
            store(self.results, self.benchmarks, name, [], profile=self._profile(name))

    def _profile(self, name: str) -> bytes:
        listed, chosen = self.benchmarks[name], self.benchmarks.benchmark_selection[name] or [0]
        cases = [dict(zip(listed["param_names"], case, strict=True)) for case in itertools.product(*listed["params"])]
        with tempfile.NamedTemporaryFile() as output, self._worker() as worker:
            try:
                reasons = worker.call("profile", workload_and_figure(name)[0], [cases[i] for i in chosen], output.name)
            except Crashed as crash:
                reasons = [str(crash)]
            if not (data := output.read()) and not self.results.params:  # `asv profile` has nothing else to show
                raise util.UserError("; ".join([f"no case of {name} could be profiled", *reasons[:1]]))
        return data

    @contextlib.contextmanager
    def _worker(self) -> Iterator[Process]:
        with Process(self.installation) as worker:
            try:
                yield worker
            finally:
                if self.verbose and worker.output:
                    log.error(worker.output)

    def _add(self, name: str, records: list[Record], crash: str, **options: Any) -> None:
        store(self.results, self.benchmarks, name, records, crash, **self.storing, **options)
        log.step()
        log.info(name, reserve_space=True)
        stored = self.benchmarks[name] | {"params": self.results.get_result_params(name)}
        runner.log_benchmark_result(self.results, stored, show_stderr=not stored["params"])
