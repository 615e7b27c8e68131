"""Nife's benchmarks. Each module or package here declares `STUDIES`, or just `WORKLOADS` if it has no figures."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence

from roofline.runner.study import Study, registered, workloads
from roofline.workload import Workload

LIBRARIES = {"numpy": "NumPy", "numba": "Numba", "cupy": "CuPy"}


def studies() -> list[Study]:
    """All that are registered. Nife's own are among them even if it runs from a source tree, with no entry point."""
    return registered(also=STUDIES)


def discover(patterns: Sequence[str] = ()) -> list[Workload]:
    """Every workload, or those whose names match a shell pattern such as "solver*"."""
    return workloads(studies(), patterns)


def _declared() -> Iterator[Study]:
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        yield from getattr(module, "STUDIES", ())
        if hasattr(module, "WORKLOADS") and not hasattr(module, "STUDIES"):
            yield Study(found.name, module.WORKLOADS)


STUDIES = list(_declared())
