"""Ranks that fail together.

`agree` is a collective that passes an error on to all ranks. A rank that meets one leaves the `together` block and
calls `agree` with it; the others raise it in their next `agree`. Every exchange therefore starts with `agree`. The
exchange itself is `committed`: the others are waiting for data and cannot be told, so an error there aborts the job.
"""

import contextlib
import math
import os
import pickle
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, NDArray

TIMEOUT = "NIFE_MPI_TIMEOUT"
DEFAULT_TIMEOUT = 600.0  # seconds
EAGER = 0.005  # seconds of polling, before a rank that is merely idle starts to sleep
LONGEST_SLEEP = 0.01


class Group:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm, self.rank, self.size = comm, comm.rank, comm.size
        self.timeout = DEFAULT_TIMEOUT
        self.crowded = False  # whether ranks share cores
        self._failed = False

    def wait(self, requests: list[MPI.Request], idle: bool = False, timeout: float | None = None) -> None:
        """Unlike MPI's own wait, this lets signals in, gives the core to any rank that shares it, and gives up."""
        start = time.monotonic()
        while not MPI.Request.Testall(requests):
            waited = time.monotonic() - start
            if waited > (timeout or self.timeout):
                self.abort(f"no answer from another rank for {waited:.0f} s; {TIMEOUT} sets this limit")
            if self.crowded or (idle and waited > EAGER):
                time.sleep(min(waited / 20, LONGEST_SLEEP))
            else:
                os.sched_yield()

    def agree(self, error: Exception | None = None) -> None:
        """Wait for all ranks, and raise the error of the first that has one."""
        first = np.array([self.size if error is None else self.rank])
        with self.committed():
            self.wait([self.comm.Iallreduce(MPI.IN_PLACE, first, MPI.MIN)], idle=True)
            if first[0] == self.size:
                return
            shared = self.comm.bcast(_portable(error), int(first[0]))
        self._failed = True
        raise error if error is not None and first[0] == self.rank else shared

    def maximum(self, values: ArrayLike) -> NDArray[Any]:
        result = np.array(values)
        self.agree()
        with self.committed():
            self.wait([self.comm.Iallreduce(MPI.IN_PLACE, result, MPI.MAX)])
        return result

    def gathered(self, value: Any) -> list[Any]:
        """Every rank's `value`, which must be small."""
        own = np.frombuffer(pickle.dumps(value), np.uint8)
        table = np.zeros((self.size, int(self.maximum([len(own)])[0])), np.uint8)
        table[self.rank, : len(own)] = own
        with self.committed():
            self.wait([self.comm.Iallgather(MPI.IN_PLACE, table)])
        return [pickle.loads(row.data) for row in table]

    @contextlib.contextmanager
    def committed(self, *shared: type[Exception]) -> Iterator[None]:
        """The `shared` errors may pass: they are those that every rank meets at the same point."""
        try:
            yield
        except shared:
            raise
        except BaseException as error:
            self._crash(error)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        try:
            self.timeout = _timeout()
            yield
        except Exception as error:
            if self._failed:
                raise
            self.agree(error)
        except BaseException as error:
            self._crash(error)
        self.agree()

    def _crash(self, error: BaseException) -> NoReturn:
        if self.size == 1:  # nobody is left waiting
            raise error
        if isinstance(error, KeyboardInterrupt):
            self.abort("interrupted", 130)
        self.abort("".join(traceback.format_exception(error)).strip())

    def abort(self, reason: str, status: int = 1) -> NoReturn:
        print(f"nife: rank {self.rank}: {reason}", file=sys.stderr, flush=True)
        time.sleep(0.1)  # for the launcher to pass the message on
        MPI.COMM_WORLD.Abort(status)
        os._exit(status)


@contextlib.contextmanager
def joined(comm: Any) -> Iterator[Group]:
    """A group on a copy of `comm`, so that its messages never meet the caller's."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise ValueError(f"comm must be an MPI intracommunicator that this rank belongs to, not {comm!r}")
    copy, request = comm.Idup()
    Group(comm).wait([request], idle=True, timeout=math.inf)  # the caller may keep a rank busy for any time
    try:
        with (group := Group(copy)).together():
            yield group
    finally:
        copy.Free()


def _timeout() -> float:
    text = os.environ.get(TIMEOUT, DEFAULT_TIMEOUT)
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ValueError(f"{TIMEOUT} must be a positive number of seconds, not {text!r}")


def _portable(error: Exception | None) -> Any:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
