"""The probe of lines that are read in no order, for which a core waits since it cannot prefetch them."""

import numpy as np

from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import render
from roofline.hardware.cpu import cpu
from roofline.model import Ceiling
from roofline.timing import time_call
from roofline.workload import Job, WrongResult

SMALLEST, FACTOR = 256 << 10, 4  # of the working sets
LOADS = 1 << 16  # of a call, which goes on where the last one ended
ODD = 2654435761  # triangular numbers times an odd one visit each of 2^k lines in turn


def gather_job(memory: np.ndarray, size: int) -> Job:
    """One word from each line in the first `size` bytes, a power of two, of the int64 `memory`."""
    words, mask = CACHE_LINE // memory.itemsize, size // CACHE_LINE - 1
    state, total = np.zeros((2, 1), np.int64)
    source = render(__file__, "gather.py.in", odd=ODD, line=words)
    run = cpu().bind(source, "gather", memory, state, total, mask, LOADS, threads=1)

    def check() -> None:
        i = state[0] + np.arange(LOADS)
        run()
        if total[0] != memory[((i * (i + 1) >> 1) * ODD & mask) * words].sum():
            raise WrongResult("the gather probe failed validation")

    return Job(run, 0, LOADS * CACHE_LINE, size, threads=1, check=check)


def probe_gathers(most: int, seconds: float) -> tuple[Ceiling, ...]:
    """Bytes of lines a second on one thread, in up to `most` bytes. Each size is timed alone, with warm caches."""
    largest, cached = 1 << most.bit_length() - 1, 2 * sum(cpu().caches(1).values())
    memory = np.arange(largest // 8)
    sizes = [SMALLEST * FACTOR**k for k in range(20) if SMALLEST * FACTOR**k < largest] + [largest]
    ceilings = []
    for size in sizes:
        job = gather_job(memory, size)
        assert job.check
        with cpu().pinned(1):
            job.check()
            for _ in range(min(size, cached) // round(job.bytes)):
                job.run()
            timing = time_call(job.run, cpu(), seconds / len(sizes))
        ceilings.append(Ceiling("gather", "lines", job.bytes / timing.best, 1, timing.spread, size))
    return tuple(ceilings)
