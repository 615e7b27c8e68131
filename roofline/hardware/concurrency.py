"""Finding how many threads work on a call, and what its page faults cost, from the CPU time that it takes."""

import contextlib
import math
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from roofline.hardware.cpu import Cpu

SLACK = 0.25  # of a thread: helpers that wake now and then are not at work
LONGEST_FAULT = 5e-4  # seconds, to clear a huge page
TICKS = 0.04  # seconds; Linux tells its own time from the user's by sampling, which a shorter run has too little of


class WatchedCpu(Cpu):
    """Keeps the CPU time of the process for each sample that it times."""

    def __init__(self) -> None:
        super().__init__()
        self._samples: list[tuple[float, float]] = []
        self._usage = np.zeros((2, 3))

    def time(self, call: Callable[[], object], repeats: int = 1) -> float:
        busy, running, before = _busy(), _running(), _usage()
        seconds = super().time(call, repeats)
        self._usage += _usage() - before
        self._samples.append((_busy() - busy, _running() - running))
        return seconds

    @property
    def concurrency(self) -> float | None:
        """The mean number of threads at work, or None if this process mostly waits, as it does for other processes.

        Only the later samples count, since a library's threads spin for a while after earlier work.
        """
        busy, running = map(sum, zip(*self._samples[len(self._samples) // 2 :], strict=True))
        return min(max(busy / running, 1), len(os.sched_getaffinity(0))) if 0 < running < 2 * busy else None

    @property
    def paging(self) -> float:
        """The share of the time that went to the system, as far as there were page faults to spend it on.

        It is that of the calling thread, since others may spin in the system, unless the caller only waits for them.
        """
        thread, process = self._usage
        total, system, faults = thread if thread[0] > SLACK * process[0] / len(os.sched_getaffinity(0)) else process
        return float(min(system, faults * LONGEST_FAULT) / total) if total > TICKS else 0.0


def threads_at_work(concurrency: float) -> int:
    return math.ceil(concurrency - SLACK)


def _usage() -> np.ndarray:
    """CPU time, the system's part of it, and page faults: of this thread and of the process."""
    used = map(resource.getrusage, (resource.RUSAGE_THREAD, resource.RUSAGE_SELF))
    return np.array([(one.ru_utime + one.ru_stime, one.ru_stime, one.ru_minflt) for one in used])


def _busy() -> float:
    """The CPU time of the process. Linux updates that of a running thread only at a tick, or if its clock is read."""
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):  # it has ended
            time.clock_gettime(~int(thread) << 3 | 6)  # the clock that pthread_getcpuclockid gives
    return time.process_time()


def _running() -> float:
    """A clock that stands still while this thread waits for a processor."""
    statistics = Path("/proc/thread-self/schedstat")
    return time.perf_counter() - (int(statistics.read_bytes().split()[1]) / 1e9 if statistics.exists() else 0)
