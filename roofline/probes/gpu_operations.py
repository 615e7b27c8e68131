"""Probes of what a GPU pays for a function, and for a launch."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from roofline.codegen.source import render, with_real
from roofline.hardware.gpu import Gpu
from roofline.model import PRECISIONS, Ceiling
from roofline.probes.kernels import BLOCK
from roofline.timing import interleave
from roofline.workload import Job, WrongResult

# By their names in NumPy. The divisor is x, since a constant one would be inverted only once.
FUNCTIONS = {name: f"{name}(x)" for name in ("sqrt", "cbrt", "exp", "exp2", "log", "sin", "tanh")}
FUNCTIONS |= {"arctan": "atan(x)", "divide": "s / x", "arctan2": "atan2(s, x)", "power": "pow(x, s)"}
S, CHAINS, ITERATIONS, STEP = 1.25, 4, 64, 2.0**-8
GRAPH = 1000  # launches
SHORTEST = 1e-3  # seconds of a sample


def functions_source(dtype: str) -> str:
    kernels = (render(__file__, "functions.cu", name=name, expression=code) for name, code in FUNCTIONS.items())
    return with_real(dtype, "".join(kernels))


def tally_source() -> str:
    return render(__file__, "tally.cu")


def function_jobs(device: Gpu, dtype: str) -> dict[str, Job]:
    """Each result is a flop."""
    module = device.xp.RawModule(code=functions_source(dtype))
    blocks, real = 2 * device.resident_blocks(BLOCK), np.dtype(dtype).type
    starts = (np.random.default_rng(0).integers(200, 700, (BLOCK, CHAINS, 1)) / 1024).astype(dtype)
    x = starts + STEP * np.arange(ITERATIONS)  # exact in float32, and within (0, 1)
    sums = device.xp.empty((blocks, BLOCK), dtype)
    arguments = device.xp.asarray(starts), sums, real(S), real(STEP), np.int32(ITERATIONS)

    def job(name: str) -> Job:
        run = functools.partial(module.get_function(f"evaluate_{name}"), (blocks,), (BLOCK,), arguments)

        def check() -> None:
            function = getattr(np, name)
            exact = function(*((x, S) if name == "power" else (S, x)[-function.nin :])).sum(axis=(1, 2))
            run()
            found = device.to_host(sums)
            if not ((found == found[0]).all() and np.allclose(found[0], exact, 100 * np.finfo(dtype).eps, 0)):
                raise WrongResult(f"the {dtype} {name} probe failed validation")

        return Job(run, blocks * x.size, sums.nbytes, sums.nbytes, "gpu", dtype, check=check)

    return {name: job(name) for name in FUNCTIONS}


def probe_functions(device: Gpu, adds: Mapping[str, float], seconds: float) -> tuple[Ceiling, ...]:
    """Results a second, without the two additions that go with each, of which the GPU does `adds` a second."""
    jobs = {(name, dtype): job for dtype in PRECISIONS for name, job in function_jobs(device, dtype).items()}
    for job in jobs.values():
        assert job.check
        job.check()
    timings = interleave({key: job.run for key, job in jobs.items()}, device, seconds, shortest=SHORTEST)
    return tuple(
        Ceiling(name, dtype, 1 / (timing.best / jobs[name, dtype].flops - 2 / adds[dtype]), spread=timing.spread)
        for (name, dtype), timing in timings.items()
    )


def brief_launches(device: Gpu, blocks: int = 1, threads: int = 1) -> dict[str, Callable[[], object]]:
    """A kernel that does next to nothing: "launch" starts it from Python, and "graph" replays it `GRAPH` times."""
    kernel, tally = device.kernel(tally_source(), "tally"), device.xp.zeros(blocks * threads, np.uint32)
    launch = functools.partial(kernel, (blocks,), (threads,), (tally,))
    launch()
    device.synchronize()
    with device.xp.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        for _ in range(GRAPH):
            launch()
        graph = stream.end_capture()
    graph.launch()
    if (device.to_host(tally) != 1 + GRAPH).any():
        raise WrongResult("the launch probe failed validation")
    return {"launch": launch, "graph": graph.launch}


def probe_launches(device: Gpu, seconds: float) -> dict[str, float]:
    """The `overheads` of a roof."""
    timings = interleave(brief_launches(device), device, seconds, shortest=SHORTEST)
    return {"launch": timings["launch"].best, "kernel": timings["graph"].best / GRAPH}
