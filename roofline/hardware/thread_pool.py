"""The threads that run CPU kernels.

Workers live in compiled code and never take the GIL. After a job they poll for a moment, so that a launch in a loop
costs about a microsecond, and then sleep on a lock. All threads of a launch run at once, so kernels may use barriers.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from roofline.hardware.kernel_cache import compiled
from roofline.hardware.memory import aligned_empty
from roofline.hardware.topology import MAX_THREADS, cores

MAX_ARGUMENTS = 30
SEATS, SEAT = 48, 16  # int64 words before the first worker's seat, and per seat, so that none shares a cache line
ACQUIRE, RELEASE, LOCK, ASLEEP = 0, 1, 1, 2
_LIBC = ctypes.CDLL(None)
_ARGUMENTS = ", ".join(f"board[ARGUMENTS + {i}]" for i in range(MAX_ARGUMENTS))

# The board starts with the lock functions and the current job. A job without a kernel ends the workers.
_SOURCE = f"""
from numpy import int64

from roofline.codegen.native import exchange, fence, fetch_add, invoke, peek, relax

KERNEL, THREADS, ARGUMENTS = 2, 3, 4
IDLE, BUSY, ASLEEP = 0, 1, {ASLEEP}  # bits of a seat's first word
POLLS = 1000


def serve(board, thread):
    seat = {SEATS} + thread * {SEAT}
    while True:
        polls = 0
        while peek(board, seat) == IDLE and polls < POLLS:
            relax(polls)
            polls += 1
        if polls == POLLS and fetch_add(board, seat, ASLEEP) == IDLE:
            invoke(board[{ACQUIRE}], (board[seat + {LOCK}], int64(1)))
        if board[KERNEL] == 0:
            return
        invoke(board[KERNEL], (thread, board[THREADS], {_ARGUMENTS}))
        fence()
        exchange(board, seat, IDLE)


def launch(board, job):
    for i in range({MAX_ARGUMENTS + 2}):
        board[KERNEL + i] = job[i]
    last = {SEATS} + board[THREADS] * {SEAT}
    for seat in range({SEATS + SEAT}, last, {SEAT}):
        if fetch_add(board, seat, BUSY) == ASLEEP:
            invoke(board[{RELEASE}], (board[seat + {LOCK}],))
    if board[KERNEL] == 0:
        return
    invoke(board[KERNEL], (int64(0), board[THREADS], {_ARGUMENTS}))
    fence()
    for seat in range({SEATS + SEAT}, last, {SEAT}):
        polls = 0
        while peek(board, seat) & BUSY:
            relax(polls)
            polls += 1
"""

Job = ctypes.c_int64 * (MAX_ARGUMENTS + 2)  # the kernel's address, the thread count and the arguments


def _address(function: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0


class ThreadPool:
    """The caller is thread 0; workers start when first needed. One launch runs at a time."""

    def __init__(self) -> None:
        words = np.dtype(np.int64)
        self._board = aligned_empty(SEATS + MAX_THREADS * SEAT, words)
        self._board[:] = 0
        self._board[[ACQUIRE, RELEASE]] = _address("PyThread_acquire_lock"), _address("PyThread_release_lock")
        self._at = self._board.ctypes.data
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
        self._launch = entry(compiled(_SOURCE, "launch", (words, words)).address)
        self._serve = entry(compiled(_SOURCE, "serve", (words, None)).address)
        self._words = self._board.data  # quicker to index than the array
        self._cores, self._pins = cores(), 0
        self._workers: list[threading.Thread] = []
        self._turn = threading.Lock()
        self._process = os.getpid()
        atexit.register(self._dismiss)

    def run(self, job: ctypes.Array[ctypes.c_int64]) -> None:
        with self._turn:
            if job[1] > len(self._workers) + 1:
                self._hire(job[1])
            if self._words[SEATS + (job[1] - 1) * SEAT] == ASLEEP and not self._pins:
                self._wake(job)
            else:
                self._launch(self._at, job)

    def _wake(self, job: ctypes.Array[ctypes.c_int64]) -> None:
        """Launch with each worker held to a core of its own, since Linux may wake them all on the caller's."""
        allowed, here = os.sched_getaffinity(0), _LIBC.sched_getcpu()
        others = [cpu for cpu in self._cores if cpu != here and cpu in allowed]
        homes = list(zip((worker.native_id or 0 for worker in self._workers[: job[1] - 1]), others, strict=False))
        try:
            for worker, cpu in homes:
                os.sched_setaffinity(worker, {cpu})
            self._launch(self._at, job)
        finally:
            for worker, _ in homes:
                os.sched_setaffinity(worker, allowed)

    @contextlib.contextmanager
    def pinned(self, cpus: Sequence[int]) -> Iterator[None]:
        """Within the block, thread i stays on logical CPU `cpus[i]`."""
        with self._turn:
            self._hire(len(cpus))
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

    def _hire(self, threads: int) -> None:
        for thread in range(len(self._workers) + 1, threads):
            lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(_address("PyThread_allocate_lock"))()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
            self._board[SEATS + thread * SEAT + LOCK] = lock
            worker = threading.Thread(target=self._serve, args=(self._at, thread), daemon=True)
            worker.start()
            self._workers.append(worker)

    def _dismiss(self) -> None:
        """Workers must leave compiled code before the interpreter frees it."""
        if self._process == os.getpid():
            self._turn.acquire()
            self._launch(self._at, Job(0, len(self._workers) + 1))
            for worker in self._workers:
                worker.join()


@functools.cache
def thread_pool() -> ThreadPool:
    return ThreadPool()


os.register_at_fork(after_in_child=thread_pool.cache_clear)
