"""Trading buffers with other ranks, from the memory of a CPU or of a GPU."""

import ctypes
import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from nife.checks import one_of
from nife.mpi.group import Group
from roofline.device.gpu import gpu

AWARE = "NIFE_CUDA_AWARE"


class Parcel(NamedTuple):
    """Two contiguous arrays: one for `rank`, and one for what it sends back. Parcels for one rank pair up in order."""

    rank: int
    out: Any
    back: Any


def start(group: Group, parcels: Sequence[Parcel]) -> list[MPI.Request]:
    receives = [group.comm.Irecv([parcel.back, MPI.BYTE], parcel.rank) for parcel in parcels]
    return receives + [group.comm.Isend([parcel.out, MPI.BYTE], parcel.rank) for parcel in parcels]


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


class GpuPost:
    """Trades the pieces of `out` for those of `back`, while kernels launched between `send` and `receive` run."""

    def __init__(self, group: Group, sizes: dict[int, int], dtype: np.dtype) -> None:
        xp, total = gpu().xp, sum(sizes.values())
        self._group, self._cuda, self.aware = group, xp.cuda, cuda_aware()
        self.out, self.back = xp.zeros(total, dtype), xp.zeros(total, dtype)
        self._side = xp.cuda.Stream(non_blocking=True)
        self._packed, self._landed = (xp.cuda.Event(disable_timing=True) for _ in range(2))
        if self.aware:
            self._out, self._back = self.out, self.back
        else:
            pinned = (xp.cuda.alloc_pinned_memory(total * dtype.itemsize) for _ in range(2))
            self._out, self._back = (np.frombuffer(memory, dtype, total) for memory in pinned)
        ends = np.cumsum(list(sizes.values())).tolist()
        self._parcels = [
            Parcel(rank, self._out[end - size : end], self._back[end - size : end])
            for (rank, size), end in zip(sizes.items(), ends, strict=True)
        ]

    def send(self) -> None:
        """`out` is ready once the kernels launched so far have run. Does not wait for them."""
        self._packed.record()
        self._side.wait_event(self._packed)
        if not self.aware:
            self.out.get(self._side, out=self._out, blocking=False)

    def receive(self) -> None:
        """Kernels launched from now on see `back` filled."""
        self._side.synchronize()
        self._group.wait(start(self._group, self._parcels))
        if not self.aware:
            self.back.set(self._back, self._side)
            self._landed.record(self._side)
            self._cuda.get_current_stream().wait_event(self._landed)
