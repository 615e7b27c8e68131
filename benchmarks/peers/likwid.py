"""Our triad and FMA probes against likwid-bench's assembly kernels, in turn on the same cores.

    python benchmarks/peers/likwid.py [ROUNDS]

Needs `likwid-bench` (Debian's package likwid) and an x86 processor with FMA. likwid-bench reports the mean over a run.
Ours is given as a multiple of that twice: the mean over a run as long, and the best sample, which a roof keeps.
"""

import math
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator

from roofline.hardware.cpu import cpu
from roofline.probes.arena import memory_size
from roofline.probes.peaks import chain_job
from roofline.probes.streams import stream_job
from roofline.timing import time_call
from roofline.workload import Job

SECONDS = 0.15  # of each run


def pairs() -> Iterator[tuple[str, Job, str, int]]:
    """A name, our job, and likwid's kernel with its working set."""
    device = cpu()
    wide = device.vector_bits == 512
    simd, large, small = "avx512_fma" if wide else "avx_fma", memory_size(device), 24 << 10
    streaming = "stream_sp_mem_avx512" if wide else "stream_sp_mem_avx_fma"
    for name, size, bypass, kernel in (
        ("triad, DRAM", large, False, f"stream_sp_{simd}"),
        ("triad, DRAM, streaming", large, True, streaming),
        ("triad, L1", small * device.threads, False, f"stream_sp_{simd}"),
    ):
        yield name, stream_job(device, "triad", size, streaming=bypass), kernel, size
    yield "FMA, float32", chain_job(device, "FMA", "float32"), f"peakflops_sp_{simd}", small * device.threads
    yield "FMA, float64", chain_job(device, "FMA", "float64"), f"peakflops_{simd}", small * device.threads


def likwid(kernel: str, size: int, iterations: int, unit: str) -> float:
    """`-W` lets each thread touch its own part first, as ours do."""
    group = f"N:{size // 1000}kB:{cpu().threads}"
    command = ["likwid-bench", "-t", kernel, "-W", group, "-i", str(iterations)]
    done = subprocess.run(command, capture_output=True, text=True)
    if not (found := re.search(rf"^{unit}:\s+([\d.]+)", done.stdout, re.MULTILINE)):
        sys.exit(f"{' '.join(command)} failed: {done.stderr.strip()}")
    return float(found[1]) * 1e6


def main(rounds: int) -> None:
    if not shutil.which("likwid-bench"):
        sys.exit("likwid-bench is not installed")
    device = cpu()
    print(
        f"{device.name}, {device.threads} threads; medians of {rounds} rounds: likwid in GB/s or GFLOP/s, ours over it"
    )
    for name, job, kernel, size in pairs():
        assert job.check
        job.check()
        peak = name.startswith("FMA")
        with device.pinned():
            calls = math.ceil(SECONDS / device.time(job.run, 3))
        # Its peak kernels do 30 flops per element.
        iterations = math.ceil(
            calls * (job.flops / (30 * size / int(job.dtype[-2:]) * 8) if peak else job.bytes / size)
        )
        work, theirs, means, bests = job.flops if peak else job.bytes, [], [], []
        for _ in range(rounds):
            theirs.append(likwid(kernel, size, iterations, "MFlops/s" if peak else "MByte/s"))
            with device.pinned():
                timing = time_call(job.run, device, SECONDS)
            means.append(work / statistics.fmean(timing.samples) / theirs[-1])
            bests.append(work / timing.best / theirs[-1])
        mean, best = (f"{statistics.median(r):.2f} ({min(r):.2f} to {max(r):.2f})" for r in (means, bests))
        print(f"{name:23} {kernel:24} {statistics.median(theirs) / 1e9:7.1f}   mean {mean}   best {best}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
