"""How a package adds its workloads and their figures to the benchmarks and the report.

Studies are loaded to list workloads as well as to draw them, so this module imports nothing heavy.
"""

import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import metadata
from typing import Any

from roofline.workload import Workload, matching

GROUP = "roofline.studies"  # each entry point names a list of studies
VARIABLE = "ROOFLINE_STUDIES"  # more such lists, separated by commas, for code that is not installed
BUILT_IN = "roofline.report.probe_study:STUDIES"
Function = Callable[..., Any] | str


@dataclass(frozen=True, eq=False)
class Study:
    """Workloads, and what the report shows of them.

    The workloads and each function may be given as "module:name", which is imported only when it is used.
    """

    heading: str  # of its section
    workloads: Sequence[Workload] | str = ()
    _: KW_ONLY
    # The axes and details that the functions read, by workload. They are given only the rows that have them all.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Functions from a `View` to charts and tables, each with the workloads of which one must have rows.
    exhibits: Mapping[Function, Sequence[str]] = field(default_factory=dict)
    # Likewise, functions from a `View` to the `Overlay` that they add to the device's roofline.
    overlays: Mapping[Function, Sequence[str]] = field(default_factory=dict)
    # By workload, a function that picks the rows to lead the summary, or None to leave the workload out of it.
    highlights: Mapping[str, Function | None] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)  # how figures spell the values in `columns`
    glossary: Mapping[str, str] = field(default_factory=dict)  # what such values mean, for the report
    rank: int = 100  # sections of lower rank come first
    # By workload, a function from a stored case's axes and details to fields of its job that older runs lack.
    upgrades: Mapping[str, Callable[[Mapping[str, Any]], Mapping[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        drawn = {name for names in (*self.exhibits.values(), *self.overlays.values()) for name in names}
        drawn |= {name for name, pick in self.highlights.items() if pick}
        if undeclared := sorted(drawn - self.columns.keys()):
            raise ValueError(f"the study {self.heading!r} draws {', '.join(undeclared)}, but `columns` has no entry")


def resolve(value: Any) -> Any:
    """The object that "module:name" refers to. Anything else is returned as it is."""
    return pkgutil.resolve_name(value) if isinstance(value, str) else value


def registered(also: Iterable[Study] = ()) -> list[Study]:
    """The probes' study, then `also`, then those of the installed packages and of the environment, each once."""
    found = [*resolve(BUILT_IN), *also]
    installed = sorted(f"{entry.module}:{entry.attr}" for entry in metadata.entry_points(group=GROUP))
    for reference in *installed, *os.environ.get(VARIABLE, "").replace(",", " ").split():
        try:
            studies = resolve(reference)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"the studies registered as {reference} cannot be loaded: {error}") from error
        if not isinstance(studies, Sequence) or not all(isinstance(study, Study) for study in studies):
            raise ValueError(f"{reference} must be a list of roofline.Study")
        found += studies
    return list(dict.fromkeys(found))


def workloads(studies: Iterable[Study], patterns: Sequence[str] = ()) -> list[Workload]:
    """Every workload of `studies`, or those whose names match a shell pattern such as "stream*"."""
    found = [workload for study in studies for workload in resolve(study.workloads)]
    names = [workload.name for workload in found]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"more than one workload is called {repeated[0]!r}")
    return [found[names.index(name)] for name in matching(names, patterns)]
