"""Declaring a benchmark once, for asv and for `run_suite` alike."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from roofline.profile import Profile

Parameter = str | int
FOUND = ("device_seconds", "concurrency", "paging")  # the fields of a job that a journal holds only if they are set
ON_GPU = ("gpu", "cupy")  # the values of an axis that mean a GPU
OVERHEAD = "call overhead"  # a job that is limited by this has the call as its unit of work


class WrongResult(ValueError):
    """A kernel failed its check, so its speed means nothing."""


class Skip(Exception):
    """This case does not apply here; the message says why."""


@dataclass(frozen=True)
class Job:
    """One case, set up and ready to time. The counts are those of one call of `run`."""

    run: Callable[[], object]
    flops: float
    bytes: float
    working_set: int
    device: str = "cpu"
    dtype: str = "float32"
    threads: int | None = None
    items: float = 0
    unit: str = ""  # what `items` counts, such as "node updates"
    check: Callable[[], object] | None = None  # raises if the kernel is wrong; no figure is recorded then
    self_timed: bool = False  # `run` returns its own seconds
    details: Mapping[str, float | str] = field(default_factory=dict)
    profile: Profile | None = None  # from `count`; with it, the case's verdict has causes
    # As in a `Point`, for a job that has found them with `measure`.
    device_seconds: float | None = None
    concurrency: float | None = None
    paging: float = 0
    limited_by: str = ""  # what sets its speed if no roof does, such as "MPI link". Then it gets no verdict


@dataclass(frozen=True)
class Workload:
    """A family of cases: `prepare` takes one value of each axis by keyword, and returns a job or raises `Skip`.

    The axes are the same on every machine, as asv keeps one list of benchmarks for all of them. A case is taken to
    need a GPU if one of its values is "gpu" or "cupy".
    """

    name: str
    prepare: Callable[..., Job]
    axes: Mapping[str, tuple[Parameter, ...]]
    quick: Mapping[str, tuple[Parameter, ...]] | None = None  # narrower axes for a quick run; None leaves it out
    rivals: tuple[str, ...] = ()  # cases that differ only along these axes are set up together and timed in turn
    budget: float = 0.25  # seconds of timing per case, exceeded only to take `samples` samples
    samples: int = 3
    figures: tuple[str, ...] = ("seconds", "bandwidth", "intensity", "share")  # the columns that asv tracks
    packages: tuple[str, ...] = ()  # distributions that it runs on, whose versions are stored with the results
    shuffled: bool = False  # whether rivals take their turns in a new order each round; for many that differ little
    per_unit: bool = False  # asv tracks the time of a unit of work, not of a call; for calls whose length varies

    def cases(self, quick: bool = False) -> Iterator[dict[str, Any]]:
        if quick and self.quick is None:
            return
        axes = {**self.axes, **(self.quick or {})} if quick else self.axes
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))

    def groups(self, quick: bool = False) -> list[list[dict[str, Any]]]:
        """The cases, in groups of rivals."""
        groups: dict[tuple[Parameter, ...], list[dict[str, Any]]] = {}
        for case in self.cases(quick):
            groups.setdefault(tuple(case[axis] for axis in case if axis not in self.rivals), []).append(case)
        return list(groups.values())


def unit_of_work(case: Mapping[str, Any]) -> tuple[str, float]:
    """What a measured case gets done, and how much of it in a call.

    It is the call itself in a test of overhead, else the job's items, else flops or bytes, whichever are more.
    """
    if case.get("limited_by") == OVERHEAD:
        return "calls", 1
    if case["items"] > 0:
        return unit if isinstance(unit := case.get("unit"), str) and unit else "items", case["items"]
    return ("flops", case["flops"]) if case["flops"] > case["bytes"] else ("bytes", case["bytes"])


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names of workloads that match a shell pattern such as "stream*", or all if there is no pattern."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"no workload is called {pattern!r}; there are {', '.join(names)}")
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])]


def device_of(case: Mapping[str, Parameter]) -> str:
    return "gpu" if any(value in ON_GPU for value in case.values()) else "cpu"
