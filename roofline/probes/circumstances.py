"""What a saved roof says about the machine, and about anything that makes its figures less than they seem."""

import importlib.metadata
import math
import os
import platform
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import threadpoolctl

from roofline.codegen import host
from roofline.hardware import topology
from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.model import MEMORY, NOISY, Roof, quantity

# The kernels of OpenBLAS and BLIS on x86, by the bits of their vectors.
BLAS_KERNELS = {
    128: "katmai coppermine northwood prescott banias atom core2 penryn dunnington nehalem opteron barcelona bobcat",
    256: "sandybridge haswell zen zen2 zen3 bulldozer piledriver steamroller excavator",
    512: "skylakex cooperlake sapphirerapids skx knl zen4 zen5",
}


def hardware(device: Device) -> dict[str, Any]:
    if isinstance(device, Gpu):
        return {
            "multiprocessors": device.multiprocessors,
            "compute_capability": f"{device.properties['major']}.{device.properties['minor']}",
            "memory": device.properties["totalGlobalMem"],
            "listed_caches": device.caches(),
        }
    quota = topology.cpu_quota()
    return {
        "architecture": platform.machine(),
        "vector_bits": cpu().vector_bits,
        "logical_cpus": os.cpu_count(),
        "usable_cores": len(cpu().cores),
        "efficiency_cores": len(cpu().efficiency_cores),
        "cpu_quota": quota if quota < math.inf else None,
        "numa_nodes": len(topology.numa_nodes()),
        "listed_caches": device.caches(),
    }


def versions(device: Device) -> dict[str, str]:
    found = {"system": f"{platform.system()} {platform.release()}", "python": platform.python_version()}
    packages = "nife", "numpy", "numba"
    found |= {name: release.version for name in packages for release in importlib.metadata.distributions(name=name)}
    if isinstance(device, Gpu):
        runtime = device.xp.cuda.runtime
        cuda = {"cuda": runtime.runtimeGetVersion(), "driver": runtime.driverGetVersion()}
        return found | {"cupy": device.xp.__version__} | {k: f"{v // 1000}.{v % 1000 // 10}" for k, v in cuda.items()}
    libraries = (info for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")
    return found | {
        info["internal_api"]: f"{info['version']} {info.get('architecture', '')}".strip() for info in libraries
    }


def remarks(roof: Roof, running: float = 1.0, inferred: Sequence[str] = ()) -> Iterator[str]:
    """`running` is the share of the time for which the probe had a processor; `inferred` caches were not listed."""
    spread = statistics.median(ceiling.spread for ceiling in roof.ceilings if ceiling.threads == roof.threads)
    if noisy := spread > NOISY or (roof.device == "cpu" and running < 0.9):
        lost = f", and the probe waited for a processor {1 - running:.0%} of the time" if running < 0.9 else ""
        yield f"Something else was using this machine: times spread by {spread:.0%}{lost}. The roofs may be too low."
    top, cache = roof.best(MEMORY), max(roof.capacity.values(), default=0)
    if top and top.working_set and top.working_set < 4 * cache:
        yield f"Free memory allowed a working set of only {quantity(top.working_set, 'B')}, so DRAM may be too high."
    if roof.device == "cpu" and (given := ", ".join(host.overrides())):
        yield f"With {given}, the probes were compiled for another processor. The roofs may be far too low."
    if inferred:
        yield f"The system does not list {' or '.join(inferred)}; the size given is where the sweep shows it to end."
    if (quota := roof.hardware.get("cpu_quota")) and quota < roof.hardware["usable_cores"]:
        yield f"A quota allows {quota:g} of {roof.hardware['usable_cores']} cores; the roof is that of the quota."
    slow = roof.hardware.get("efficiency_cores", 0)
    if slow := slow and max(0, (roof.threads or 0) - roof.hardware["usable_cores"] + slow):
        yield f"{slow} of {roof.threads} threads ran on efficiency cores. Equal shares of work cannot reach this roof."
    if roof.device == "cpu":
        yield from _narrow_blas(roof)
    if noisy or not top or not roof.threads or roof.threads == 1:
        return
    full = max(c.rate for c in roof.ceilings if c.level == MEMORY and c.threads == roof.threads)
    if top.rate > 1.03 * full:
        yield f"DRAM is fastest on {top.threads} of {roof.threads} threads; all reach {full / top.rate:.0%} of that."
    fma = {c.threads: c.rate for c in roof.ceilings if (c.name, c.level) == ("FMA", "float32")}
    if (speedup := fma[roof.threads] / fma[1]) < 0.65 * (roof.threads - slow):
        yield (
            f"{roof.threads} threads compute only {speedup:.1f} times as fast as one: they probably share physical "
            "cores, which a virtual machine can hide."
        )


def _narrow_blas(roof: Roof) -> Iterator[str]:
    """By the name of its kernels, or if a library gives none, by its speed."""
    gemm, fma, bits = roof.best("float32", "GEMM"), roof.best("float32", "FMA"), roof.hardware.get("vector_bits")
    if not (gemm and fma and bits):
        return
    names = " ".join(roof.versions.get(library, "") for library in ("openblas", "blis")).split()
    known = [
        (width, name) for width, kernels in BLAS_KERNELS.items() for name in names if name.lower() in kernels.split()
    ]
    reach = f"GEMM reaches {gemm.rate / fma.rate:.0%} of the FMA peak"
    if known and min(known)[0] < bits:
        width, name = min(known)
        forced = ", as OPENBLAS_CORETYPE asks" * ("OPENBLAS_CORETYPE" in os.environ)
        yield f"BLAS runs {width}-bit vectors ({name} kernels{forced}), but the processor has {bits}-bit ones: {reach}."
    elif not known and gemm.rate < 0.55 * fma.rate:
        yield f"{reach}: BLAS may run narrower vectors than the processor's {bits} bits, or fewer threads."
