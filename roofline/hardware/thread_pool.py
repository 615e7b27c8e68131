"""The threads that run CPU kernels.

Workers live in compiled code and never take the GIL. After a job they poll for a moment, so that a launch in a loop
costs about a microsecond, and then sleep on a lock. All threads of a launch run at once, so kernels may use barriers.
If their shares are `independent`, the caller takes over those that no worker has started by the time it has done its
own. A launch then never waits for a worker that is asleep, or whose core another process holds.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from roofline.codegen.host import SPINS
from roofline.codegen.source import render
from roofline.hardware.kernel_cache import compiled
from roofline.hardware.memory import aligned_empty
from roofline.hardware.topology import MAX_THREADS, cores

MAX_ARGUMENTS = 30
SLOTS, SLOT = 48, 16  # int64 words before the threads' slots, and per slot, so that none shares a cache line
ACQUIRE, RELEASE, LOCK, ASLEEP = 0, 1, 1, 3
_LIBC = ctypes.CDLL(None)
_SOURCE = render(
    __file__,
    "thread_pool.py.in",
    slots=SLOTS,
    slot=SLOT,
    polls=SPINS,
    acquire=ACQUIRE,
    release=RELEASE,
    lock=LOCK,
    asleep=ASLEEP,
    job_words=MAX_ARGUMENTS + 2,
    arguments=", ".join(f"shared[ARGUMENTS + {i}]" for i in range(MAX_ARGUMENTS)),
)

Job = ctypes.c_int64 * (MAX_ARGUMENTS + 2)  # the kernel's address, the thread count and the arguments


def _address(function: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0


class ThreadPool:
    """The caller is thread 0; workers start when first needed. One launch runs at a time."""

    def __init__(self) -> None:
        words = np.dtype(np.int64)
        self._shared = aligned_empty(SLOTS + MAX_THREADS * SLOT, words)
        self._shared[:] = 0
        self._shared[[ACQUIRE, RELEASE]] = _address("PyThread_acquire_lock"), _address("PyThread_release_lock")
        self._at = self._shared.ctypes.data
        self._launch = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(
            compiled(_SOURCE, "launch", (words, words, None)).address
        )
        self._server = compiled(_SOURCE, "serve", (words, None))
        self._serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._server.address)
        self._words = self._shared.data  # quicker to index than the array
        self._cores, self._pins = cores(), 0
        self._workers: list[threading.Thread] = []
        self._lock = threading.Lock()
        # Workers run until the process ends, also through `atexit`, so their code and memory must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def run(self, job: ctypes.Array[ctypes.c_int64], independent: bool = False) -> None:
        with self._lock:
            if job[1] > len(self._workers) + 1:
                try:
                    self._start_workers(job[1])
                except RuntimeError:  # as during `atexit` in Python 3.12; the caller can do all independent shares
                    if not independent or self._pins:
                        raise
            if self._words[SLOTS + (job[1] - 1) * SLOT] == ASLEEP and not self._pins:
                self._wake(job, independent)
            else:
                self._launch(self._at, job, independent and not self._pins)

    def _wake(self, job: ctypes.Array[ctypes.c_int64], independent: bool) -> None:
        """Launch with each worker held to a core of its own, since Linux may wake them all on the caller's."""
        allowed, here = os.sched_getaffinity(0), _LIBC.sched_getcpu()
        others = [cpu for cpu in self._cores if cpu != here and cpu in allowed]
        pins = list(zip((worker.native_id or 0 for worker in self._workers[: job[1] - 1]), others, strict=False))
        try:
            for worker, cpu in pins:
                os.sched_setaffinity(worker, {cpu})
            self._launch(self._at, job, independent)
        finally:
            for worker, _ in pins:
                os.sched_setaffinity(worker, allowed)

    @contextlib.contextmanager
    def pinned(self, cpus: Sequence[int]) -> Iterator[None]:
        """Within the block, thread i stays on logical CPU `cpus[i]`."""
        with self._lock:
            self._start_workers(len(cpus))
        ids = [threading.get_native_id(), *(worker.native_id or 0 for worker in self._workers)]
        before = [os.sched_getaffinity(thread) for thread in ids]
        self._pins += 1
        try:
            for thread, cpu in zip(ids, cpus, strict=False):
                os.sched_setaffinity(thread, {cpu})
            yield
        finally:
            self._pins -= 1
            for thread, allowed in zip(ids, before, strict=True):
                os.sched_setaffinity(thread, allowed)

    def _start_workers(self, threads: int) -> None:
        for thread in range(len(self._workers) + 1, threads):
            lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(_address("PyThread_allocate_lock"))()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            self._shared[SLOTS + thread * SLOT + LOCK] = lock
            worker = threading.Thread(target=self._serve, args=(self._at, thread), daemon=True)
            worker.start()
            self._workers.append(worker)


@functools.cache
def thread_pool() -> ThreadPool:
    return ThreadPool()


os.register_at_fork(after_in_child=thread_pool.cache_clear)
