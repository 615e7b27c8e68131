"""Probes of what one CPU thread pays for a function, for a sum that is not reordered, and for a call."""

import functools
from collections.abc import Callable

import numpy as np

from roofline.codegen.source import indent, render
from roofline.hardware.cpu import cpu
from roofline.model import PRECISIONS, Ceiling
from roofline.timing import interleave
from roofline.workload import Job, WrongResult

# Functions in compiled loops, on whole vectors and one value at a time, and in NumPy's loops.
VECTOR = ("divide", "sqrt")
SCALAR = (*VECTOR, "exp", "log", "sin", "cos", "tanh", "arctan2", "power")
LIBRARY: tuple[str, ...] = (
    *SCALAR,
    "exp2",
    "expm1",
    "log2",
    "log10",
    "log1p",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
)
LIBRARY += ("arcsinh", "arctanh", "cbrt", "hypot", "remainder")
SIZE = 96 << 10  # bytes of an array: well within L2, and enough to hide the cost of a call
SECOND = 1.3  # the second argument of a function that takes two
STRIDE = 2
Found = tuple[tuple[Ceiling, ...], dict[str, float]]
LOOPS = [(name, "vector") for name in VECTOR] + [(name, "scalar") for name in SCALAR]


def operation_jobs() -> dict[tuple[str, str], Job]:
    """By name and precision. Each result is a flop."""
    jobs = {}
    run: Callable[[], object]
    for dtype in PRECISIONS:
        x = np.random.default_rng(0).uniform(0.2, 0.8, SIZE // np.dtype(dtype).itemsize).astype(dtype)
        y = np.empty_like(x)
        for name in LIBRARY:
            run = functools.partial(getattr(np, name), *_arguments(name, x), out=y)
            jobs[name, dtype] = _job(name, run, x, y, functools.partial(_exact, name, x))
        for which, (name, form) in enumerate(LOOPS):
            used, made = (x, y) if form == "vector" else (x[::STRIDE], y[::STRIDE])
            run = cpu().bind(_source(dtype), "evaluate", x, y, which, STRIDE, used.size, threads=1)
            jobs[f"{name} ({form})", dtype] = _job(name, run, used, made, functools.partial(_exact, name, used))
        run = cpu().bind(_source(dtype), "evaluate", x, y, -1, 1, x.size, threads=1)
        total = functools.partial(np.sum, x, dtype=np.float64)
        jobs["add (serial)", dtype] = _job("serial sum", run, x, y[:1], total)
        jobs["sum", dtype] = _job("sum", functools.partial(np.add.reduce, x, out=y[:1], keepdims=True), x, y[:1], total)
    return jobs


def probe_operations(threads: int, seconds: float, before: Found = ((), {})) -> Found:
    """The `operations` and `overheads` of a roof of `threads` threads, or those from `before` where they are better."""
    jobs, few = operation_jobs(), np.ones(8)
    for job in jobs.values():
        assert job.check
        job.check()
    calls: dict[object, Callable[[], object]] = {key: job.run for key, job in jobs.items()}
    for name, count in ("bound", 1), ("threads", threads):
        calls[name] = cpu().bind(_source("float64"), "evaluate", few, few, 0, 1, 0, threads=count)
    calls |= {"launch": lambda: 2.0 * few + few, "ufunc": functools.partial(np.sqrt, few, out=few)}
    with cpu().pinned(threads):
        timings = interleave(calls, cpu(), seconds)
    ceilings = []
    for (name, dtype), job in jobs.items():
        timing, call = timings[name, dtype], timings["bound" if "(" in name else "ufunc"]
        own = max(timing.best - call.best, timing.best / 2)
        ceilings.append(Ceiling(name, dtype, job.flops / own, 1, timing.spread))
    best = {(c.name, c.level, c.working_set): c for c in sorted((*before[0], *ceilings), key=lambda c: c.rate)}
    overheads = {"launch": timings["launch"].best / 2, "threads": timings["threads"].best}
    return tuple(best.values()), {name: min(own, before[1].get(name, own)) for name, own in overheads.items()}


def _arguments(name: str, x: np.ndarray) -> tuple[np.ndarray | float, ...]:
    return (x, SECOND)[: getattr(np, name).nin]


def _exact(name: str, x: np.ndarray) -> np.ndarray:
    return getattr(np, name)(*_arguments(name, x.astype(np.float64)))


def _job(name: str, run: Callable[[], object], x: np.ndarray, y: np.ndarray, exact: Callable[[], object]) -> Job:
    def check() -> None:
        y.fill(np.nan)
        run()
        if not np.allclose(y, np.asarray(exact()), rtol=1e-4, atol=0):
            raise WrongResult(f"the {x.dtype} {name} probe failed validation")

    return Job(run, x.size, x.nbytes + y.nbytes, 2 * SIZE, dtype=x.dtype.name, threads=1, check=check)


@functools.cache
def _source(dtype: str) -> str:
    lines = []
    for which, (name, form) in enumerate(LOOPS):
        index = "i" if form == "vector" else "i * stride"
        arguments = [f"x[{index}]", f"np.{dtype}({SECOND})"][: getattr(np, name).nin]
        lines += [f"elif which == {which}:", "    for i in range(n):"]
        lines.append(f"        y[{index}] = np.{name}({', '.join(arguments)})")
    return render(__file__, "scalars.py.in", loops=indent(lines))
