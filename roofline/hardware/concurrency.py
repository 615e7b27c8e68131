"""Finding how many threads work on a call, and what its page faults cost, from the CPU time that it takes."""

import contextlib
import math
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

from roofline.hardware.cpu import Cpu

SLACK = 0.25  # of a thread: helpers that wake now and then are not at work
LONGEST_FAULT = 5e-4  # seconds, to clear a huge page
TICKS = 0.04  # seconds; Linux tells its own time from the user's by sampling, which a shorter run has too little of


class WatchedCpu(Cpu):
    """Keeps the CPU time of the process for each sample that it times."""

    def __init__(self) -> None:
        super().__init__()
        self._samples: list[tuple[float, float]] = []
        self._system = self._own = self._faults = 0.0

    def time(self, call: Callable[[], object], repeats: int = 1) -> float:
        busy, running, before = _busy(), _running(), resource.getrusage(resource.RUSAGE_THREAD)
        seconds = super().time(call, repeats)
        after = resource.getrusage(resource.RUSAGE_THREAD)
        self._system += after.ru_stime - before.ru_stime
        self._own += after.ru_stime + after.ru_utime - before.ru_stime - before.ru_utime
        self._faults += after.ru_minflt - before.ru_minflt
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
        """The share of the time that went to the system, as far as there were page faults to spend it on."""
        return min(self._system, self._faults * LONGEST_FAULT) / self._own if self._own > TICKS else 0.0


def threads_at_work(concurrency: float) -> int:
    return math.ceil(concurrency - SLACK)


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
