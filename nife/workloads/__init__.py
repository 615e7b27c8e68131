"""The benchmark suite: each module here, and the probes, declare theirs as `WORKLOADS`."""

import importlib
import pkgutil
from collections.abc import Sequence
from fnmatch import fnmatchcase

from roofline.workload import Workload


def discover(patterns: Sequence[str] = ()) -> list[Workload]:
    """Every workload, or those whose names match a shell pattern such as "solver*"."""
    modules = [f"{__name__}.{found.name}.cases" for found in pkgutil.iter_modules(__path__) if found.ispkg]
    workloads = [
        workload
        for module in ("roofline.probes.workloads", *modules)
        for workload in getattr(importlib.import_module(module), "WORKLOADS", ())
    ]
    names = [workload.name for workload in workloads]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"no workload is called {pattern!r}; there are {', '.join(names)}")
    return [w for w in workloads if any(fnmatchcase(w.name, pattern) for pattern in patterns or ["*"])]
