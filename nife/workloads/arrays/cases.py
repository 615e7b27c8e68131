"""Device arrays: the DevObject paper's Figure 7 expression beside its rivals, and its Mandelbrot set."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import roofline
from nife.workloads.arrays import mandelbrot
from roofline.codegen import flops, symbol
from roofline.hardware.cpu import cpu
from roofline.hardware.discovery import find
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div
from roofline.probes.streams import stream_job
from roofline.workload import OVERHEAD, Job, Skip, Workload, WrongResult

SMALL, LARGE = 1024, 2**26
PERIOD = 65521  # random values repeat after this many, which is quicker than drawing them all
# Table 1 of the paper, for 1024², 2048² and 4096²: a 2.4 GHz Core 2, a GeForce 8800 GTX, and NVIDIA's sample on it.
PAPER_SECONDS = {
    ("scalar", "kernel"): (2.78125, 11.14062, 44.5),
    ("gpu", "kernel"): (0.01054, 0.03125, 0.11232),
    ("gpu", "total"): (0.01562, 0.07812, 0.28125),
    ("cupy", "kernel"): (0.01652, 0.03315, 0.09985),
}
SIDES = (1024, 2048, 4096)


def figure7(a: Any, b: Any, c: Any, divide: Callable[[Any, Any], Any] = operator.truediv) -> Any:
    return divide(3.14159 * a * (b + a) * (a - (0.553 + c)) * b + (-0.244), a)


def expression(device: str, size: int, method: str) -> Job:
    """The expression written into an existing array. All methods are given its compulsory flops and bytes."""
    where = find(device)
    if method == "triad":
        if size == SMALL:
            raise Skip("a call this small measures overhead, not bandwidth")
        return stream_job(where, "triad", 3 * 4 * size, streaming=device == "cpu")
    if method == "numexpr" and device == "gpu":
        raise Skip("numexpr runs only on the CPU")
    if 28 * size > where.free_memory():
        raise Skip(f"it needs {28 * size / 1e9:.1f} GB of memory")
    periods = 1 + np.random.default_rng(7).random((3, PERIOD), np.float32)
    xp, threads = where.xp, cpu().threads if device == "cpu" else None
    workspace = roofline.device.open(device)
    empty, put = (workspace.empty, workspace.put) if method == "fused" else (xp.empty, xp.asarray)

    def repeated(period: Any) -> Any:
        rows = empty((size // PERIOD + 1, PERIOD), np.float32)
        rows[...] = put(period)
        return rows.ravel()[:size]

    (a, b, c), out = map(repeated, periods), empty(size, np.float32)
    run: Callable[[], object]
    if method == "fused":
        run = lambda: out.__setitem__(..., figure7(a, b, c))  # noqa: E731
    elif method == "eager":
        threads = threads and 1
        run = functools.partial(figure7, a, b, c, functools.partial(xp.divide, out=out))
    else:
        run = _numexpr(a, b, c, out)

    def check() -> None:
        out.fill(np.nan)
        run()
        found = out.get() if method == "fused" else where.to_host(out)
        np.testing.assert_allclose(found[:PERIOD], figure7(*periods.astype(float))[:size], rtol=1e-5, atol=1e-4)
        if not np.array_equal(found[PERIOD:], found[: max(0, size - PERIOD)]):
            raise WrongResult("equal inputs gave different results")

    work = flops([figure7(symbol("a"), symbol("b"), symbol("c"))]) * size
    job = Job(run, work, 16 * size, 16 * size, device, threads=threads, items=size, unit="values", check=check)
    return dataclasses.replace(job, limited_by=OVERHEAD) if size == SMALL else job


def _numexpr(a: Any, b: Any, c: Any, out: Any) -> Callable[[], object]:
    try:
        import numexpr
    except ImportError:
        raise Skip("numexpr is not installed") from None
    numexpr.set_num_threads(cpu().threads)
    # Constants in the text would make it compute in float64.
    names = {"a": a, "b": b, "c": c, "p": np.float32(3.14159), "q": np.float32(0.553), "r": np.float32(-0.244)}
    return functools.partial(numexpr.evaluate, "(p * a * (b + a) * (a - (q + c)) * b + r) / a", names, out=out)


def _renderer(method: str, size: int) -> tuple[Callable[[], Any], Callable[[Any], None], int | None]:
    """A call that allocates the counts, one that fills them, and its threads."""
    device = "gpu" if method in ("gpu", "cupy") else "cpu"
    source, numbers = mandelbrot.source(device, method == "scalar"), mandelbrot.arguments(size)
    if method == "cupy":
        bare, grid = gpu().kernel(source, "mandelbrot"), (ceil_div(size, 16),) * 2
        allocate = functools.partial(gpu().xp.empty, (size, size), np.int32)
        return allocate, lambda counts: bare(grid, (16, 16), (counts, *numbers)), None
    workspace = roofline.device.open(device, threads=1 if method == "scalar" else None)
    kernel = workspace.kernel(source)
    allocate = functools.partial(workspace.empty, (size, size), np.int32)
    return allocate, lambda counts: kernel(counts, *numbers), workspace.threads


def _rendered(allocate: Callable[[], Any], fill: Callable[[Any], None], *_: object) -> Any:
    fill(counts := allocate())
    return counts.get()


def mandelbrot_set(method: str, size: int, scope: str) -> Job:
    """The kernel alone, or in "total" with the allocation of its result and the copy of that to the host."""
    serial = method == "scalar"
    if serial and scope == "total":
        raise Skip("the serial code has no transfer")
    # The serial kernel takes seconds. It rounds as the SIMD one does, which therefore counts its iterations.
    found = _rendered(*_renderer("simd" if serial else method, size))
    done = int(found.sum(dtype=np.int64))

    def check() -> None:
        every = size // 128  # rounding changes the count of a few points on the set's edge
        if (agreement := np.mean(found[::every, ::every] == mandelbrot.reference(size, every))) < 0.99:
            raise WrongResult(f"only {agreement:.1%} of the counts are right")
        if serial:
            np.testing.assert_array_equal(_rendered(*_renderer(method, size // every)), found[::every, ::every])

    allocate, fill, threads = _renderer(method, size)
    run = functools.partial(fill, allocate()) if scope == "kernel" else lambda: _rendered(allocate, fill)
    paper = PAPER_SECONDS.get((method, scope))
    details = {"paper_seconds": paper[SIDES.index(size)]} if paper else {}
    counts, device = (mandelbrot.FLOPS * done, found.nbytes, found.nbytes), "cpu" if threads else "gpu"
    job = Job(run, *counts, device, threads=threads, items=done, unit="iterations", check=check, details=details)
    if device == "gpu" and scope == "total":
        return dataclasses.replace(job, limited_by="host transfer")
    # Timed apart, the serial kernel does not use up its rivals' budget.
    return dataclasses.replace(job, run=lambda: cpu().time(run), self_timed=True) if serial else job


WORKLOADS = [
    Workload(
        "expression",
        expression,
        {"device": ("cpu", "gpu"), "size": (SMALL, LARGE), "method": ("fused", "eager", "numexpr", "triad")},
        quick={"size": (LARGE,), "method": ("fused",)},
        rivals=("method",),
        budget=0.5,
        samples=5,
        packages=("numexpr",),
    ),
    Workload(
        "mandelbrot",
        mandelbrot_set,
        {"method": ("scalar", "simd", "gpu", "cupy"), "size": SIDES, "scope": ("kernel", "total")},
        quick={"method": ("simd", "gpu"), "size": (1024,), "scope": ("kernel",)},
        rivals=("method",),
        samples=2,
        figures=("seconds", "performance", "intensity"),
    ),
]
