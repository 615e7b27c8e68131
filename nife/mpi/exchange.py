"""Exchanging buffers with other ranks, from the memory of a CPU or of a GPU."""

import contextlib
import ctypes
import functools
import itertools
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from nife.checks import one_of
from nife.mpi.group import Group
from nife.mpi.host_memory import host_memory
from roofline.hardware.gpu import gpu
from roofline.hardware.memory import address

AWARE = "NIFE_CUDA_AWARE"


class Message(NamedTuple):
    """Two contiguous arrays: one for `rank`, and one for what it sends back. Messages for one rank pair up in order."""

    rank: int
    out: Any
    back: Any


def signal(rank: int) -> Message:
    """An empty message, which says that data in shared memory is ready."""
    return Message(rank, b"", bytearray())


def start(group: Group, messages: Sequence[Message]) -> list[MPI.Request]:
    receives = [group.comm.Irecv([message.back, MPI.BYTE], message.rank) for message in messages]
    return receives + [group.comm.Isend([message.out, MPI.BYTE], message.rank) for message in messages]


def cuda_aware() -> bool:
    """Whether MPI takes addresses in GPU memory: as the user says, or else as the library does."""
    if AWARE in os.environ:
        return one_of(AWARE, os.environ[AWARE], ("0", "1")) == "1"
    return _library_is_aware()


@functools.cache
def _library_is_aware() -> bool:
    """Open MPI 4 answers the query by how it was built, even if a setting has since switched its support off."""
    library = ctypes.CDLL(MPI.__file__)
    switched_off = hasattr(library, "opal_cuda_support") and not ctypes.c_bool.in_dll(library, "opal_cuda_support")
    return hasattr(library, "MPIX_Query_cuda_support") and library.MPIX_Query_cuda_support() == 1 and not switched_off


def _pin(memory: NDArray[Any], owner: object) -> None:
    """Until `owner` is dropped. If the driver refuses, copies still work, but more slowly."""
    runtime = gpu().xp.cuda.runtime
    with contextlib.suppress(runtime.CUDARuntimeError):
        runtime.hostRegister(address(memory), memory.nbytes, 0)
        weakref.finalize(owner, lambda: runtime.hostUnregister(address(memory))).atexit = False


def _pieces(array: Any, sizes: dict[int, int]) -> dict[int, Any]:
    ends = itertools.accumulate(sizes.values())
    return {rank: array[end - size : end] for (rank, size), end in zip(sizes.items(), ends, strict=True)}


class GpuExchange:
    """Sends the pieces of `out` and receives those of `back`, while kernels launched between the two calls run.

    Without CUDA-aware MPI, the ranks `near` share pinned host buffers: each GPU writes its own and reads its
    neighbours'. No message says that a neighbour has finished reading, so sending new values twice in a row through
    one exchange would be a race. Alternate between two: a neighbour sends its message for the second only after its
    reads of the first are done.
    """

    def __init__(self, group: Group, sizes: dict[int, int], dtype: np.dtype, near: Sequence[int]) -> None:
        xp, total = gpu().xp, sum(sizes.values())
        self._group, self._cuda, self.aware = group, xp.cuda, cuda_aware()
        self.out, self.back = xp.zeros(total, dtype), xp.zeros(total, dtype)
        self._side = xp.cuda.Stream(non_blocking=True)
        self._packed, self._landed = (xp.cuda.Event(disable_timing=True) for _ in range(2))

        def buffer(on_gpu: Any) -> Any:
            return on_gpu if self.aware else np.frombuffer(xp.cuda.alloc_pinned_memory(on_gpu.nbytes), dtype, total)

        staged = group.gathered({} if self.aware else sizes)
        totals = {rank: sum(staged[rank].values()) for rank in near if staged[rank] and not self.aware}
        memory = host_memory(group, list(totals) or [group.rank], sum(totals.values()) * dtype.itemsize)
        self.shared, shared = memory is not None, {}
        if memory is not None:
            _pin(memory, self)
            shared = _pieces(memory.view(dtype), totals)
        self._out = shared[group.rank] if shared else buffer(self.out)
        out, back, landing = (_pieces(array, sizes) for array in (self._out, buffer(self.back), self.back))
        self._messages = [signal(rank) if rank in shared else Message(rank, out[rank], back[rank]) for rank in sizes]
        back |= {rank: _pieces(shared[rank], staged[rank])[group.rank] for rank in sizes if rank in shared}
        self._fetches = [(landing[rank], back[rank]) for rank in sizes]

    def send(self) -> None:
        """`out` is ready once the kernels launched so far have run. Does not wait for them."""
        self._packed.record()
        self._side.wait_event(self._packed)
        if not self.aware:
            self.out.get(self._side, out=self._out, blocking=False)

    def receive(self) -> None:
        """Kernels launched from now on see `back` filled."""
        self._side.synchronize()
        self._group.wait(start(self._group, self._messages))
        if not self.aware:
            for piece, source in self._fetches:
                piece.set(source, self._side)
            self._landed.record(self._side)
            self._cuda.get_current_stream().wait_event(self._landed)
