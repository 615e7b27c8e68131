"""The probes as benchmarks: STREAM, GEMM, the FMA peak, offsets and 4K aliasing."""

from roofline.hardware.discovery import find
from roofline.model import PRECISIONS
from roofline.probes.arena import memory_size
from roofline.probes.copies import VARIANTS
from roofline.probes.offsets import ACCESSES, LARGEST_OFFSET, MEMORIES, aliasing_job, offset_job
from roofline.probes.peaks import chain_job, gemm_job
from roofline.probes.streams import stream_job
from roofline.workload import Job, Skip, Workload

DEVICES = ("cpu", "gpu")


def _stream(device: str, kernel: str, stores: str) -> Job:
    found = find(device)
    return stream_job(found, kernel, memory_size(found), streaming=stores == "streaming")


def _gemm(device: str, dtype: str, cores: str) -> Job:
    if device == "gpu" and cores == "one":
        raise Skip("a GPU runs on all its cores")
    return gemm_job(find(device), dtype, 1 if cores == "one" else None)


def _fma(device: str, dtype: str) -> Job:
    return chain_job(find(device), "FMA", dtype)


def _offset(device: str, memory: str, access: str, variant: str, offset: int, dtype: str = "float32") -> Job:
    return offset_job(find(device), memory, access, variant, offset, dtype)


STREAM = Workload(
    "stream",
    _stream,
    {"device": DEVICES, "kernel": ("copy", "scale", "add", "triad"), "stores": ("plain", "streaming")},
    quick={"stores": ("streaming",)},
    rivals=("kernel", "stores"),
    budget=0.15,
    per_unit=True,
)
GEMM = Workload(
    "gemm", _gemm, {"device": DEVICES, "dtype": PRECISIONS, "cores": ("one", "all")}, {"cores": ("all",)}, per_unit=True
)
FMA = Workload("fma", _fma, {"device": DEVICES, "dtype": PRECISIONS}, quick={}, budget=0.1, per_unit=True)
OFFSETS = Workload(
    "offsets",
    _offset,
    {
        "device": DEVICES,
        "dtype": PRECISIONS,
        "memory": MEMORIES,
        "access": ACCESSES,
        "variant": VARIANTS,
        "offset": tuple(range(LARGEST_OFFSET + 1)),
    },
    quick={"dtype": ("float32",), "variant": ("plain",)},
    rivals=("access", "variant", "offset"),
    budget=0.01,
    samples=9,
    figures=("seconds",),
    per_unit=True,
    shuffled=True,
)
ALIASING = Workload(
    "aliasing",
    aliasing_job,
    {
        "memory": MEMORIES,
        "kernel": ("copy", "sum of 15"),
        "distance": (0, 64, 128, 192, 256, 384, 512, 768, 1024, 2048, 3072, 4032),
    },
    quick={"memory": ("cache",)},
    rivals=("distance",),
    budget=0.03,
    samples=7,
    figures=("seconds",),
    per_unit=True,
)
WORKLOADS = [STREAM, GEMM, FMA, OFFSETS, ALIASING]
