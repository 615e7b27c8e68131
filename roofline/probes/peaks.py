"""Probes of arithmetic: chains of one instruction in registers, and the BLAS matrix product."""

import functools
import math
import platform
from dataclasses import replace

import numpy as np
import threadpoolctl

from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.probes.arena import fill
from roofline.probes.cublas import cublas_job
from roofline.probes.kernels import BLOCK, CPU_CHAINS, WIDE, cpu_chains, gpu_chains
from roofline.probes.rounds import bind_rounds, cut
from roofline.probes.streams import launcher
from roofline.profile import Operation, Profile
from roofline.workload import Job, WrongResult

ITERATIONS = {"cpu": 1 << 17, "gpu": 1 << 13}  # a few tenths of a millisecond, and exact in float32


def chain_job(device: Device, name: str, dtype: str, threads: int | None = None) -> Job:
    """The peak of one of the `CPU_CHAINS`: enough independent chains to keep every pipeline full."""
    iterations, rounds, formula = ITERATIONS[device.kind], 1, CPU_CHAINS[name]
    if isinstance(device, Gpu):
        chains, blocks = 8, 2 * device.resident_blocks(BLOCK)
        width = blocks * BLOCK
    else:
        sixteen_registers = platform.machine() == "x86_64" and cpu().vector_bits < 512
        # Four pipes need 14 registers, as an FMA and an add take seven cycles together.
        chains, wide = (7, 2) if name == "FMA and add" else (3, WIDE)
        lanes, threads = wide * (1 if sixteen_registers else 2) * cpu().lanes(dtype), cpu().thread_count(threads)
        width = threads * lanes
    values = np.random.default_rng(0).integers(1, 1000, width * chains).astype(dtype)
    start, end, one = device.xp.asarray(values), device.xp.zeros(values.size, dtype), np.ones(1, dtype)
    if isinstance(device, Gpu):
        run = once = launcher(
            device, gpu_chains(name, dtype, chains), "iterate", blocks, start, end, one[0], np.int32(iterations)
        )
    else:
        source, threads = cpu_chains(name, dtype, lanes, chains), cpu().thread_count(threads)
        iterations, rounds = cut(iterations, threads)
        run, once = bind_rounds(source, "iterate", start, end, one, iterations, threads=threads, rounds=rounds)

    def check() -> None:
        once()
        if not np.array_equal(device.to_host(end), values + iterations * formula.expression([0], 1)):
            raise WrongResult(f"the {dtype} {name} probe failed validation")

    flops, moved = start.size * iterations * rounds * formula.flops, 2 * start.nbytes
    profile = Profile(formula.operations(start.size * iterations * rounds, dtype))
    return Job(run, flops, moved, moved, device.kind, dtype, threads, check=check, profile=profile)


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def gemm_job(device: Device, dtype: str, threads: int | None = None) -> Job:
    """C = A B through NumPy's BLAS, on square matrices that grow with the threads, or through cuBLAS."""
    if isinstance(device, Gpu):
        return cublas_job(device, dtype)
    threads = cpu().thread_count(threads)
    n = 192 * round((6 if dtype == "float32" else 5) * min(threads, 64) ** (1 / 3))
    n = min(n, math.isqrt(device.free_memory() // 64))
    a, b, c = (device.empty((n, n), dtype) for _ in range(3))
    random = np.random.default_rng(0)
    for matrix in a, b:  # zeros would draw less power, and so run faster than real data
        fill(device, matrix.reshape(-1), random.uniform(-1, 1, 100_003).astype(dtype))

    def run() -> None:
        with _blas().limit(limits=threads):
            np.matmul(a, b, out=c)

    def check() -> None:
        """Freivalds' test, C x = A (B x), to the rounding error that sums of n terms have."""
        run()
        x = random.standard_normal((n, 1)).astype(dtype)
        with _blas().limit(limits=threads):
            found, expected = c @ x, a @ (b @ x)
        if not np.linalg.norm(found - expected) <= 8 * math.sqrt(n) * np.finfo(dtype).eps * np.linalg.norm(expected):
            raise WrongResult(f"the {dtype} GEMM probe failed validation")

    job = Job(run, 2 * n**3, 3 * a.nbytes, 3 * a.nbytes, device.kind, dtype, threads, check=check, details={"n": n})
    return replace(job, profile=Profile((Operation("matmul", dtype, job.flops),)))
