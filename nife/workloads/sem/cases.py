"""The spectral-element study: order, access, vector width, threads, ordering and NUMA placement, in float32."""

import dataclasses
import functools
import itertools
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from nife import sem
from roofline.counting import count
from roofline.hardware import topology
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu
from roofline.workload import Job, Skip, Workload

ORDERS, ACCESSES, WIDTHS, CORES = (2, 4, 8), ("direct", "indirect"), ("scalar", "256", "512"), ("one", "all")
# Elements along a side, for meshes far larger than the caches: 4 million nodes on a CPU, 7 to 24 million on a GPU.
CPU_SIDE, GPU_SIDE = {2: 52, 4: 32, 8: 18}, {2: 64, 4: 48, 8: 32}
PEAK_BYTES = 2**20  # per thread, for the application peak


class Case:
    """A warped mesh, with a random field and moduli that differ at every node."""

    def __init__(self, mesh: "sem.Mesh") -> None:
        from nife.sem.checking import SpotCheck

        random = np.random.default_rng(0)
        self.mesh, self.u = mesh, random.random((3, mesh.size), np.float32) - np.float32(0.5)
        self.lam, self.mu = 1 + random.random((2, *mesh.connectivity.shape))
        self.expected = SpotCheck(mesh, self.lam, self.mu, self.u)

    def job(self, access: str, backend: str = "numba", **options: Any) -> Job:
        from nife.sem.on_numba import first_touched

        mesh, threads = self.mesh, options.get("threads", 1)
        forces = sem.InternalForces(mesh, self.lam, self.mu, access, backend, **options)
        device, counts, paper = forces.device, forces.counts, sem.paper_counts(mesh.order, access)
        u, out = (first_touched(self.u.shape, np.float32, threads) for _ in range(2))
        u[:], out[:] = self.u, np.nan
        u, out = device.xp.asarray(u), device.xp.asarray(out)
        run = forces.bind(u, out)

        def check() -> None:
            run()
            self.expected.verify(device.to_host(out))

        size = round(counts.bytes * mesh.elements)
        details: dict[str, float | str] = {
            "element_flops": counts.flops,
            "element_bytes": counts.bytes,
            "element_points": (mesh.order + 1) ** 3,
        }
        if forces.tuning:
            details["tuning"] = forces.tuning.to_json()
        return Job(
            run,
            flops=counts.flops * mesh.elements,
            bytes=size,
            working_set=size,
            device=device.kind,
            threads=threads if device.kind == "cpu" else None,
            items=mesh.elements,
            unit="elements",
            check=check,
            details={"paper_flops": paper.flops, "paper_bytes": paper.bytes, **details},
        )

    def placed(self, access: str, cpus: Sequence[int], width: str | None = None) -> Job:
        """A job whose memory is first touched from `cpus`."""
        from roofline.hardware.thread_pool import thread_pool

        with thread_pool().pinned(cpus):
            return self.job(access, width=width, threads=len(cpus))


@functools.lru_cache(maxsize=1)
def _cube(order: int, side: int) -> Case:
    return Case(sem.box_mesh((side,) * 3, order, warp=0.1))


@functools.lru_cache(maxsize=1)
def _shuffled(mesh: "sem.Mesh") -> "sem.Mesh":
    return sem.shuffle(mesh).mesh


def _cpus(cores: str) -> list[int]:
    return cpu().cores[: 1 if cores == "one" else cpu().threads]


def _has(width: str) -> bool:
    return width == "scalar" or int(width) <= cpu().vector_bits


def compile_kernel(order: str, access: str, width: str) -> None:
    mesh = sem.box_mesh((1, 1, 1), int(order))
    sem.InternalForces(mesh, 1, 1, access, width=width)(mesh.points)


@functools.cache
def _compile_all() -> None:
    """Fill the kernel cache on all cores, as compiling one kernel after another takes longer than timing them."""
    script = f"import sys, {__name__} as study; study.compile_kernel(*sys.argv[1:])"
    variants = itertools.product(map(str, reversed(ORDERS)), ACCESSES, filter(_has, WIDTHS))
    # A kernel that fails to compile here fails again in its own case, where the error is recorded.
    with ThreadPoolExecutor(cpu().threads + 2) as pool:
        pool.map(
            lambda variant: subprocess.run([sys.executable, "-Pc", script, *variant], capture_output=True), variants
        )


def kernel(order: int, access: str, width: str, cores: str) -> Job:
    if not _has(width):
        raise Skip(f"this processor has no {width}-bit vectors")
    case = _cube(order, CPU_SIDE[order])
    if width == "scalar" and cpu().threads >= 4:  # the first case of a full run, and none of a quick one
        _compile_all()
    job = case.placed(access, _cpus(cores), width)
    if (order, width, cores) == (4, str(cpu().vector_bits), "all"):  # only these get causes: counting compiles again
        return dataclasses.replace(job, profile=count(job.run).profile)
    return job


def peak(order: int, cores: str) -> Job:
    """The kernel on a rod that stays in cache, of which each thread has a length."""
    cpus, lanes = _cpus(cores), cpu().lanes("float32")
    layers = 2 * max(1, int(PEAK_BYTES / (2 * lanes * sem.kernel_counts(order, "direct").bytes)))
    return Case(sem.box_mesh((lanes, 1, layers * len(cpus)), order, warp=0.1)).placed("direct", cpus)


def scaling(order: int, access: str, threads: int) -> Job:
    if threads > cpu().threads:
        raise Skip(f"only {cpu().threads} cores can be used")
    return _cube(order, CPU_SIDE[order]).placed(access, cpu().cores[:threads])


def renumbering(ordering: str) -> Job:
    case = _cube(4, CPU_SIDE[4])
    if ordering != "natural":
        mesh = _shuffled(case.mesh)
        case = Case(sem.reverse_cuthill_mckee(mesh).mesh if ordering == "rcm" else mesh)
    return case.placed("indirect", _cpus("all"))


def numa(placement: str) -> Job:
    """The cores of one node, working on memory of their own or of the last node."""
    from roofline.hardware.thread_pool import thread_pool

    nodes = list(topology.numa_nodes().values())
    if len(nodes) < 2:
        raise Skip("there is only one NUMA node")
    threads = min(len(nodes[0]), len(nodes[-1]), cpu().threads)
    job = _cube(4, CPU_SIDE[4]).placed("indirect", nodes[0 if placement == "local" else -1][:threads])

    def run() -> float:
        with thread_pool().pinned(nodes[0][:threads]):
            return cpu().time(job.run)

    return dataclasses.replace(job, run=run, self_timed=True)


def on_gpu(device: str, order: int, access: str) -> Job:
    side = GPU_SIDE[order]
    if sem.kernel_counts(order, access).bytes * side**3 > gpu().free_memory() / 2:
        side //= 2
    return _cube(order, side).job(access, "cupy")


def on_numpy(order: int) -> Job:
    return _cube(order, CPU_SIDE[order] // 2).job("indirect", "numpy")


_workload = functools.partial(Workload, budget=0.12, per_unit=True)
_KERNELS: dict[str, tuple[str | int, ...]] = {"order": ORDERS, "access": ACCESSES}
WORKLOADS = [
    _workload(
        "sem",
        kernel,
        {**_KERNELS, "width": WIDTHS, "cores": CORES},
        quick={"order": (4,), "width": ("256",)},
        rivals=("access",),
    ),
    _workload("sem_peak", peak, {"order": ORDERS, "cores": CORES}, quick={"order": (4,)}),
    _workload(
        "sem_scaling",
        scaling,
        {**_KERNELS, "access": ("indirect",), "threads": (1, 2, 4, 8, 16, 32, 64)},
        figures=("seconds",),
    ),
    _workload("sem_ordering", renumbering, {"ordering": ("natural", "shuffled", "rcm")}),
    _workload("sem_numa", numa, {"placement": ("local", "remote")}),
    _workload("sem_gpu", on_gpu, {"device": ("gpu",), **_KERNELS}, quick={"order": (4,), "access": ("indirect",)}),
    _workload("sem_numpy", on_numpy, {"order": (4,)}),
]
