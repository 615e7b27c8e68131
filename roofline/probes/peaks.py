"""Probes of arithmetic: chains of one instruction in registers, and the BLAS matrix product."""

import functools
import math
import platform

import numpy as np
import threadpoolctl

from roofline.device.base import Device
from roofline.device.cpu import cpu
from roofline.device.gpu import Gpu
from roofline.probes.arena import WrongResult
from roofline.probes.kernels import CHAINS, cpu_chains, gpu_chains
from roofline.probes.streams import BLOCK, launcher, resident_blocks
from roofline.workload import Job

ITERATIONS = {"cpu": 1 << 17, "gpu": 1 << 13}  # a few tenths of a millisecond, and exact in float32


def chain_job(device: Device, name: str, dtype: str, threads: int | None = None) -> Job:
    """The peak of "FMA" or of "add": enough independent chains to keep every pipeline full."""
    iterations = ITERATIONS[device.kind]
    if isinstance(device, Gpu):
        chains, blocks = 8, 2 * resident_blocks(device)
        width = blocks * BLOCK
    else:
        sixteen_registers = platform.machine() == "x86_64" and cpu().vector_bits < 512
        chains, lanes, threads = 12 if sixteen_registers else 24, cpu().lanes(dtype), cpu().thread_count(threads)
        width = threads * lanes
    start = device.xp.asarray(np.random.default_rng(0).integers(1, 1000, width * chains).astype(dtype))
    end, one = device.zeros(start.size, dtype), np.ones(1, dtype)
    if isinstance(device, Gpu):
        run = launcher(
            device, gpu_chains(name, dtype, chains), "iterate", blocks, start, end, one[0], np.int32(iterations)
        )
    else:
        run = cpu().bind(
            cpu_chains(name, dtype, lanes, chains), "iterate", start, end, one, iterations, threads=threads
        )

    def check() -> None:
        end.fill(0)
        run()
        if not (end == start + iterations).all():
            raise WrongResult(f"{dtype} {name}")

    flops, moved = start.size * iterations * CHAINS[name].flops, 2 * start.nbytes
    return Job(run, flops, moved, moved, device.kind, dtype, threads, check=check)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def gemm_job(device: Device, dtype: str, threads: int | None = None) -> Job:
    """C = A B through NumPy's or CuPy's BLAS, on square matrices that grow with the threads."""
    if device.kind == "gpu":
        n = 8192 if dtype == "float32" else 4096
    else:
        threads = cpu().thread_count(threads)
        n = 384 * round((4 if dtype == "float32" else 3) * min(threads, 64) ** (1 / 3))
    n = min(n, math.isqrt(device.free_memory() // 64))
    xp = device.xp
    a, b = xp.random.default_rng(0).random((2, n, n), dtype=np.dtype(dtype).type) - 0.5
    c = xp.zeros_like(a)

    def run() -> None:
        with _blas().limit(limits=threads):
            xp.matmul(a, b, out=c)

    def check() -> None:
        """Freivalds' test, C x = A (B x), to the rounding error that sums of n terms have."""
        run()
        x = xp.asarray(np.random.default_rng(1).standard_normal(n))
        exact = a @ (b @ x)
        if not xp.linalg.norm(c @ x - exact) <= 8 * math.sqrt(n) * np.finfo(dtype).eps * xp.linalg.norm(exact):
            raise WrongResult(f"{dtype} GEMM")

    return Job(run, 2 * n**3, 3 * a.nbytes, 3 * a.nbytes, device.kind, dtype, threads, check=check, details={"n": n})
