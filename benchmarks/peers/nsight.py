"""What `roofline.count` finds in CUDA kernels of each kind, beside Nsight Compute's counters.

`python benchmarks/peers/nsight.py` needs `ncu`. It leaves out Numba's and Triton's kernels if those are not installed.
"""

import contextlib
import functools
import importlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import cupy as cp
import cupyx.profiler
import numpy as np
import typer

import roofline
from nife.experiments import random_problem, with_random_state
from nife.sem import InternalForces, box_mesh
from nife.solver.simulation import Simulation
from roofline.hardware.gpu import gpu
from roofline.point_files import nsight

Cases = Iterator[tuple[str, Callable[[], Any]]]
N, SIDE = 1 << 27, 4096
SOURCE = Path(__file__).with_suffix(".cu").read_text(encoding="utf-8")
ISSUED = "smsp__inst_executed.sum"
METRICS = [
    *map(nsight.INSTRUCTION.format, nsight.INSTRUCTIONS),
    *map(nsight.TENSOR.format, ("fp16", "bf16_dst_fp32", "tf32_dst_fp32", "fp64")),
    *(nsight.READ, nsight.WRITTEN, nsight.DURATION, ISSUED),
]
UNSEEN = {"minimum", "maximum", "atomic", "exp2", "log2", "sin", "cos", "tanh"}  # Nsight's flop counters omit these


def of_cupy() -> Cases:
    x, y, module = cp.random.rand(N, dtype="f4") + 1, cp.random.rand(N, dtype="f4"), cp.RawModule(code=SOURCE)
    for name, threads in (
        ("gather", N // 2),
        ("jacobi", N),
        ("strided", N // 16),
        ("roots", N // 2),
        ("halves", N),
        ("mandelbrot", N // 8),
    ):
        yield f"Raw: {name}", functools.partial(module.get_function(name), (threads // 256,), (256,), (x, y))
    wave = cp.ElementwiseKernel("T x", "T y", "y = sin(x) / x", "wave")
    yield "Elementwise: sin(x) / x", functools.partial(wave, x, y)
    dot = cp.ReductionKernel("T x, T y", "T z", "x * y", "a + b", "z = a", "0", "dot")
    yield "Reduction: dot products of rows", functools.partial(dot, x.reshape(-1, SIDE), y.reshape(-1, SIDE), axis=1)
    yield "`cupy.fuse`: x * y + x", functools.partial(cp.fuse(kernel_name="fused")(lambda x, y: x * y + x), x, y)
    with roofline.device.open("gpu") as dev:
        yield "`dev.kernel`: jacobi", functools.partial(dev.kernel(SOURCE, "jacobi"), dev.wrap(x), dev.wrap(y), over=N)


def of_numba() -> Cases:
    cuda = importlib.import_module("numba.cuda")
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs what NumPy 2.5 has dropped

    @cuda.jit
    def heat(old: Any, new: Any) -> None:
        j, i = cuda.grid(2)
        if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
            new[i, j] = old[i, j] + 0.1 * (
                old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1] - 4 * old[i, j]
            )

    old, new = cp.random.rand(8192, 8192), cp.zeros((8192, 8192))
    yield "`numba.cuda`: heat, float64", functools.partial(heat[(64, 4096), (128, 2)], old, new)


def of_triton() -> Cases:
    import torch
    from nsight_triton import product, softmax

    x, y = torch.rand(N // SIDE, SIDE, device="cuda"), torch.zeros(N // SIDE, SIDE, device="cuda")
    yield "Triton: softmax, autotuned", functools.partial(softmax[(len(x),)], x, y, SIDE)
    for dtype, tile in (torch.bfloat16, 128), (torch.float32, 32):
        a, b, c = (torch.rand(SIDE, SIDE, device="cuda", dtype=dtype) for _ in range(3))
        name = "bfloat16 product (wgmma)" if tile == 128 else "TF32 product (mma)"
        yield f"Triton: {name}", functools.partial(product[SIDE // tile, SIDE // tile], a, b, c, SIDE, tile)


def of_solver() -> Cases:
    for variant, steps in ("fused", 2), ("blocked", 4):  # a graph of two launches
        sim = with_random_state(Simulation(random_problem((512,) * 3), "cupy", variant=variant))
        yield f"Solver: `{variant}`, 512³", functools.partial(sim.advance, steps)


def of_elements() -> Cases:
    forces = InternalForces(mesh := box_mesh((40, 40, 40), 4), 2.0, 1.0, backend="cupy")
    yield (
        "Spectral elements: order 4",
        forces.bind(cp.random.rand(3, mesh.size, dtype="f4"), cp.zeros((3, mesh.size), "f4")),
    )


GROUPS = {"cupy": of_cupy, "numba": of_numba, "triton": of_triton, "solver": of_solver, "elements": of_elements}


def cases(groups: list[str]) -> Cases:
    """Each has been called once."""
    for group in groups:
        with contextlib.suppress(ImportError):
            for name, call in GROUPS[group]():
                call()
                cp.cuda.Device().synchronize()
                yield name, call


def profile(groups: list[str]) -> list[list[nsight.Launch]]:
    """The launches of each case."""
    profiler = ["ncu", "--clock-control", "none", "--csv", "--print-units", "base", "--profile-from-start", "off"]
    command = [*profiler, "--metrics", ",".join(METRICS), sys.executable, __file__, "--profiled", *groups]
    found: list[list[nsight.Launch]] = []
    for launch in nsight.launches(subprocess.check_output(command, text=True), "the output of ncu"):
        found.append([]) if launch.name == "next_case" else found[-1].append(launch)
    return found


def main(
    groups: Annotated[list[str] | None, typer.Argument(help=", ".join(GROUPS))] = None,
    profiled: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    groups = groups or list(GROUPS)
    if profiled:
        for _, call in cases(groups):
            with cupyx.profiler.profile():
                cp.RawKernel(SOURCE, "next_case")((1,), (1,), ())
                call()
                cp.cuda.Device().synchronize()
        return
    print("| Kernel | GFLOP | Of Nsight's | GB | Of DRAM's | Without revisits | Instructions | ms | Counting, s |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for launches, (name, call) in zip(profile(groups), cases(groups), strict=True):
        begin = time.perf_counter()
        work = roofline.count(call)
        seconds = time.perf_counter() - begin
        flops = sum(count for label, count in work.operations.items() if label not in UNSEEN)
        ours = (
            flops,
            work.profile.unfused.total + work.profile.misses(gpu().caches()["L2"]).total,
            work.profile.instructions or 0,
        )
        rows = [(one.flops.total(), one.bytes, one.total(ISSUED), one.seconds) for one in launches]
        *theirs, duration = np.sum(np.array(rows, float), axis=0)
        ratios = np.divide(ours, theirs)
        name += f" ({(work.flops - flops) / 1e9:.3g} GFLOP more)" * (work.flops > flops)
        print(
            f"| {name} | {flops / 1e9:.3g} | {ratios[0]:.3f} | {ours[1] / 1e9:.3g} | {ratios[1]:.2f}"
            f" | {work.profile.unfused.total / theirs[1]:.2f} | {ratios[2]:.2f}"
            f" | {duration * 1e3:.3g} | {seconds:.1f} |"
        )


if __name__ == "__main__":
    typer.run(main)
