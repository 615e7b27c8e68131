"""The classes by which asv discovers workloads. They only name the cases and figures: the plugin does the measuring."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from roofline.workload import Workload

LOADED = "ROOFLINE_ASV_PLUGIN"  # the plugin sets this variable for the processes that asv starts
MARK = "roofline.asv.benchmarks"  # in the source that asv lists for a benchmark
PER_UNIT = "per unit of work"
VERSION = 1  # asv drops a benchmark's history when this changes
# The unit of each figure in asv, and its size in the table's units.
UNITS = {
    "seconds": ("seconds", 1),
    "bandwidth": ("GB/s", 1e9),
    "performance": ("GFLOP/s", 1e9),
    "intensity": ("FLOP/byte", 1),
    "rate": ("million/s", 1e6),
    "share": ("% of roof", 0.01),
}
NO_PLUGIN = (
    'asv has not loaded the plugin that measures workloads. Put "plugins": ["roofline.asv"] in asv.conf.json, and '
    'install nife where asv is installed. If roofline is only on the path, write ".roofline.asv", with a dot in front.'
)


def benchmarks(workloads: Iterable[Workload]) -> dict[str, type]:
    """An asv class for each workload. In a module of the suite, write `globals().update(benchmarks(WORKLOADS))`."""
    if "asv_runner.discovery" in sys.modules and LOADED not in os.environ:
        raise ValueError(NO_PLUGIN)
    classes = {}
    for workload in workloads:
        if not workload.name.isidentifier():
            raise ValueError(f"asv needs a workload's name to be a Python identifier, which {workload.name!r} is not")
        if unknown := [figure for figure in workload.figures if figure not in UNITS]:
            raise ValueError(f"{workload.name} has the figure {unknown[0]!r}; choose from {', '.join(UNITS)}")
        if (key := f"asv:{workload.name}") in classes:  # not the bare name, which may be that of the kernel too
            raise ValueError(f"more than one workload is called {workload.name!r}")
        axes = {"param_names": list(workload.axes), "params": [list(values) for values in workload.axes.values()]}
        trackers = {f"track_{figure}": _tracker(workload, figure) for figure in workload.figures}
        classes[key] = type(workload.name, (), {"roofline_workload": workload, "version": VERSION, **axes, **trackers})
    return classes


def _tracker(workload: Workload, figure: str) -> Callable[..., None]:
    def track(*_: object) -> None:
        raise RuntimeError(NO_PLUGIN)

    vars(track).update(unit=UNITS[figure][0], pretty_source=f"# {MARK}: the {figure} of {workload.name}")
    if figure == "seconds" and workload.per_unit:  # its own version keeps these apart from times of whole calls
        source, name = f"# {MARK}: the seconds of {workload.name} {PER_UNIT}", f"{workload.name}: time {PER_UNIT}"
        vars(track).update(pretty_source=source, pretty_name=name, version=f"{VERSION} {PER_UNIT}")
    return track


def is_ours(benchmark: Mapping[str, Any]) -> bool:
    """Whether an entry of asv's list of benchmarks is a workload's figure."""
    return MARK in benchmark.get("code", "")


def workload_and_figure(name: str) -> tuple[str, str]:
    """Of a benchmark such as "suite.stream.track_seconds"."""
    workload, method = name.split(".")[-2:]
    return workload, method.removeprefix("track_")
