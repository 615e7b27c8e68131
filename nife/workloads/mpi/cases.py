"""Ranks against threads in strong and weak scaling, and the link between two ranks. The ranks time themselves."""

import functools
import math

from nife.experiments import random_problem, with_random_state
from nife.physics.stencils import STATE
from nife.solver.simulation import Simulation
from nife.verify import check
from nife.workloads.mpi.starting import Pool
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu
from roofline.scaling import weak_shape
from roofline.workload import Job, Skip, Workload, WrongResult

# Nodes a side: of the whole mesh in strong scaling, and of each rank's share in weak.
SIDES = {"cpu": {"strong": 256, "weak": 128}, "gpu": {"strong": 512, "weak": 256}}
BACKENDS = {"cpu": "numba", "gpu": "cupy"}
SAMPLE = {"cpu": 5e6, "gpu": 1e9}  # node updates of each rank in a sample
TOLERANCE = 2e-5
_pools: dict[int, Pool] = {}


def _pool(ranks: int) -> Pool:
    """Starting ranks takes seconds, so the last pool serves the next case too."""
    if ranks not in _pools or not _pools[ranks].running:
        _pools.clear()
        _pools[ranks] = Pool(ranks)
    return _pools[ranks]


def _require(device: str, ranks: int) -> None:
    count = cpu().threads if device == "cpu" else gpu().xp.cuda.runtime.getDeviceCount()
    if ranks > count:
        raise Skip(f"this host has {count} {'core' if device == 'cpu' else 'GPU'}{'s' * (count > 1)}")


def scaling(device: str, ranks: int, mode: str, workers: str) -> Job:
    """The workers are "threads", "ranks" as they run by default, or ranks that trade only "messages", as hosts do."""
    _require(device, ranks)
    if device == "gpu" and workers != "ranks":
        raise Skip("GPUs are timed only as ranks run by default")
    if workers == "messages" and ranks == 1:
        raise Skip("one rank sends no messages")
    side = SIDES[device][mode]
    shape = (side,) * 3 if mode == "strong" else weak_shape(side, ranks)
    steps = 2 * math.ceil(SAMPLE[device] * ranks / math.prod(shape) / 2)  # even, for the blocked variant
    job = functools.partial(
        Job, device=device, threads=ranks, items=math.prod(shape) * steps, unit="node updates", self_timed=True
    )
    details: dict[str, float | str] = {"side": side, "steps": steps, "halo_bytes": STATE * 4}
    if workers == "threads":
        sim = with_random_state(Simulation(random_problem(shape), "numba", threads=ranks))

        def run() -> float:
            with cpu().pinned(ranks):
                return cpu().time(lambda: sim.advance(steps))

        details |= {"variant": sim.variant}
        return job(run, *sim.work(steps), sim.memory, check=lambda: check("numba", sim.variant), details=details)

    pool, share = _pool(ranks), workers == "ranks"
    made = pool.ask("prepare", shape=shape, backend=BACKENDS[device], steps=steps, share=share)

    def compare() -> None:
        if not (misfit := pool.ask("misfit", share=share)) < TOLERANCE:
            raise WrongResult(f"{ranks} ranks differ from float64 NumPy by {misfit:.2g} where they meet")

    details |= {"variant": made["variant"], "grid": made["grid"]}
    advance = functools.partial(pool.ask, "advance", steps=steps, share=share)
    return job(advance, made["flops"], made["bytes"], made["memory"], check=compare, details=details)


def link(device: str, message: int) -> Job:
    """Two ranks swap `message` bytes, by the calls that a halo takes as a message. With one GPU, they share it."""
    _require("cpu", 2)
    pool = _pool(2)
    made = pool.ask("connect", size=message, device=device)

    def compare() -> None:
        if not made["intact"]:
            raise WrongResult("a message arrived changed")

    swap = functools.partial(pool.ask, "swap", count=max(2, min(200, (32 << 20) // message)))
    details = {"route": made["route"], "library": made["library"]}
    return Job(
        swap,
        0,
        message,
        made["memory"],
        device,
        threads=2,
        items=1,
        unit="messages",
        check=compare,
        self_timed=True,
        details=details,
        limited_by="MPI link",
    )


WORKLOADS = [
    Workload(
        "mpi_scaling",
        scaling,
        # Threads come first, which leaves the kernel compiled for the ranks.
        {
            "device": ("cpu", "gpu"),
            "ranks": (1, 2, 4, 8, 16),
            "mode": ("strong", "weak"),
            "workers": ("threads", "ranks", "messages"),
        },
        quick={"device": ("cpu",), "ranks": (2,), "mode": ("weak",)},
        rivals=("workers",),
        budget=0.4,
        figures=("seconds", "rate"),
        per_unit=True,
        packages=("mpi4py",),
    ),
    Workload(
        "mpi_link",
        link,
        {"device": ("cpu", "gpu"), "message": (8, 1 << 10, 1 << 15, 1 << 18, 1 << 21, 1 << 24)},
        quick={"device": ("cpu",), "message": (8, 1 << 21)},
        budget=0.1,
        figures=("seconds", "bandwidth"),
        packages=("mpi4py",),
    ),
]
