"""The solver's step with its stores, its loads or both 0 to 32 words off an aligned base."""

import math
import weakref

from nife.backends import VARIANTS
from nife.backends.tuning import CpuTuning, GpuTuning, cpu_tuning, mesh_bytes
from nife.solver.simulation import Simulation
from nife.verify import check
from nife.workloads.solver_offsets.shifting import ShiftedStep
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu
from roofline.probes.offsets import ACCESSES, BOUNDARIES, LARGEST_OFFSET, MEMORIES, shifts
from roofline.workload import Job, Skip, Workload

NODE_BYTES = {"numpy": 124, "numba": 64, "cupy": 64}  # of the volumes, of which NumPy's operators have more
ROW = 32  # rows along z are a multiple of this many words, so that each is as aligned as the first
GPU_STEPS = {"cache": 48, "DRAM": 12}  # a call, replayed from graphs so that launching takes no time
SLOW_NODES = 10**6  # NumPy steps a larger mesh at these offsets alone:
FEW_OFFSETS = (0, 1, 4, 8, 16, 17, 32)

_steps: weakref.WeakValueDictionary[tuple[str, str], ShiftedStep] = weakref.WeakValueDictionary()


def mesh(backend: str, memory: str) -> tuple[int, int, int]:
    """Nearly a cube, whose volumes stay well within the last cache or are several times the size of all caches."""
    if backend == "cupy":
        size = gpu().caches()["L2"] * (1 / 4 if memory == "cache" else 16)
    else:
        threads, beyond = (1, 2) if backend == "numpy" else (cpu().threads, 4)  # NumPy's steps are long
        tuning = cpu_tuning(threads)
        size = beyond * max(sum(cpu().caches(threads).values()), tuning.streaming_bytes)
        if memory == "cache":  # for Numba on a Xeon that means L2, as L3 is hardly faster than DRAM
            size = min(tuning.streaming_bytes / 2, threads * tuning.tile_bytes if backend == "numba" else math.inf)
    nodes = size / NODE_BYTES[backend]
    nz = ROW * max(round(nodes ** (1 / 3) / ROW), 1)
    side = max(math.ceil(math.sqrt(nodes / nz)), 4)
    return side, side, nz


def _alignment(sim: Simulation) -> tuple[int, int]:
    """The multiples of words at which the stores and the loads of `sim` must start."""
    tuning = sim.tuning
    if isinstance(tuning, GpuTuning):
        return tuning.float32.fused.lanes, tuning.float32.fused.lanes
    if isinstance(tuning, CpuTuning) and mesh_bytes(sim.problem.shape, sim.dtype) > tuning.streaming_bytes:
        return tuning.pack(sim.dtype), 1
    return 1, 1


def solver_offsets(backend: str, memory: str, access: str, form: str, offset: int) -> Job:
    """The "unaligned" form runs at any offset. The "aligned" one is the solver's usual kernel, where that cannot."""
    shape, (stores, loads) = mesh(backend, memory), shifts(access, offset)
    if backend == "numpy" and math.prod(shape) > SLOW_NODES and offset not in FEW_OFFSETS:
        raise Skip("numpy takes too long at every offset on a mesh beyond these caches")
    if (step := _steps.get((backend, memory))) is None:
        step = _steps[backend, memory] = ShiftedStep(backend, shape)
    needed = _alignment(step.usual)
    if form == "aligned" and needed == (1, 1):
        raise Skip("the kernel needs no alignment here, so it has one form")
    if form == "aligned" and (stores % needed[0] or loads % needed[1]):
        raise Skip("the aligned form cannot run at this offset")
    sim = step.usual if form == "aligned" or needed == (1, 1) else step.unaligned
    kind, steps = sim.device.kind, GPU_STEPS[memory] if backend == "cupy" else 1
    run, (flops, moved) = sim.repeater(step.volumes(stores, loads), steps), sim.work(1)

    def verify() -> None:
        check(backend, sim.variant)
        step.check(run, stores, loads)

    return Job(
        run,
        flops * steps,
        moved * steps,
        working_set=sum(array.nbytes for volume in sim.volumes.values() for array in volume.arrays),
        device=kind,
        threads=sim.threads if kind == "cpu" else None,
        items=math.prod(shape) * steps,
        unit="node updates",
        check=verify,
        details={"mesh": "×".join(map(str, shape)), "steps": steps, "word": sim.dtype.itemsize, **BOUNDARIES[kind]},
    )


WORKLOADS = [
    Workload(
        "solver_offsets",
        solver_offsets,
        {
            "backend": tuple(VARIANTS),
            "memory": MEMORIES,
            "access": ACCESSES,
            "form": ("unaligned", "aligned"),
            "offset": tuple(range(LARGEST_OFFSET + 1)),
        },
        quick={"memory": ("cache",), "access": ("store",), "offset": FEW_OFFSETS},
        rivals=("access", "form", "offset"),
        budget=0.05,
        shuffled=True,
        per_unit=True,
    )
]
