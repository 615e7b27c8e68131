"""One asv class for each declared workload.

asv runs every case and figure in a process of its own. The first of them has the whole workload measured, and the
rest look their figure up, so that the figures of a case come from one measurement.
"""

import json
import math
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nife.workloads import discover
from roofline.runner import journal
from roofline.workload import Parameter, Workload

HOUR = 3600
# The unit of each figure in asv, and its size in the table's units.
UNITS = {
    "seconds": ("seconds", 1),
    "bandwidth": ("GB/s", 1e9),
    "performance": ("GFLOP/s", 1e9),
    "intensity": ("FLOP/byte", 1),
    "rate": ("million/s", 1e6),
}


def setup_cache() -> str:
    """Start the journal and measure the roofs, once for the whole run. The plugin says what is being run."""
    from roofline.runner import suite

    run = json.loads(os.environ.get("NIFE_ASV_RUN", "{}"))
    origin = journal.Origin(**run["origin"]) if run else suite.this_origin()
    devices = os.environ.get("NIFE_DEVICES", "").replace(",", " ").split()
    workloads = discover(run.get("workloads", ()))
    path = suite.begin(workloads, Path(run.get("folder") or Path.cwd()), origin, devices, run.get("quick", False))
    suite.measure_roofs(path)
    return str(path)


setup_cache.timeout = HOUR  # type: ignore[attr-defined]


def _measured(workload: Workload, path: str, values: tuple[Parameter, ...]) -> dict[str, Any]:
    """The record of one case. The working folder is the one that asv keeps for `setup_cache`."""
    copy, crash = Path(f"{workload.name}.jsonl"), Path(f"{workload.name}.crash")
    if not copy.exists():
        copy.touch()
        command = [sys.executable, "-m", "nife.workloads", path, workload.name, str(copy)]
        imports = {"PYTHONPATH": os.pathsep.join(sys.path)}  # asv has added ASV_PYTHONPATH to it
        if status := subprocess.run(command, env=os.environ | imports).returncode:
            crash.write_text(f"the process that measured {workload.name} ended with status {status}")
    case = json.dumps(dict(zip(workload.axes, values, strict=True)), separators=(",", ":"))
    found = next((line for line in copy.read_text().splitlines() if f'"axes":{case}' in line), None)
    if found:
        return json.loads(found)
    if crash.exists():
        return {"status": "failed", "reason": crash.read_text()}
    return {"status": "skipped", "reason": "not part of a quick run"}


def _benchmark(workload: Workload) -> type:
    def setup(self: Any, path: str, *values: Parameter) -> None:
        self.case = _measured(workload, path, values)
        if self.case["status"] != "ok":
            raise (NotImplementedError if self.case["status"] == "skipped" else RuntimeError)(self.case["reason"])

    def tracker(figure: str) -> Callable[..., object]:
        def track(self: Any, *_: object) -> object:
            if figure == "seconds":
                return self.case["timing"]  # from the samples, asv finds the median and its error
            above, below = (self.case[count] for count in journal.RATIOS[figure])
            return float(f"{above / below / UNITS[figure][1]:.6g}") if below else math.nan

        track.unit = UNITS[figure][0]  # type: ignore[attr-defined]
        return track

    axes = {"param_names": list(workload.axes), "params": [list(values) for values in workload.axes.values()]}
    trackers = {f"track_{figure}": tracker(figure) for figure in workload.figures}
    return type(workload.name, (), {"setup": setup, "timeout": HOUR, "version": journal.VERSION, **axes, **trackers})


globals().update({workload.name: _benchmark(workload) for workload in discover()})
