"""Memory that the ranks of one host share.

It is an anonymous file and not an MPI window: the size of /dev/shm does not limit it, nothing is left behind when a
rank dies, and each rank lets go of it in its own time.
"""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.mpi.group import Group
from roofline.hardware.memory import address

HUGE = 2 << 20  # bytes in a huge page
MFD_CLOEXEC, MAP_FIXED, MADV_COLLAPSE = 1, 0x10, 25
_LIBC = ctypes.CDLL(None)  # Python lacks the last two, and some of its builds lack memfd_create
_LIBC.mmap.restype = _WORD = ctypes.c_ssize_t


def host_memory(group: Group, near: Sequence[int], size: int) -> NDArray[Any] | None:
    """The same `size` bytes on each of the ranks `near`. None for a rank alone, and for all if any is refused.

    Every rank of the group calls this. Pages take memory once they are touched.
    """
    offer = memory = None
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, ValueError):
            if len(near) > 1 and group.rank == near[0]:
                file = stack.enter_context(open(_LIBC.memfd_create(b"nife", MFD_CLOEXEC), "rb")).fileno()
                os.ftruncate(file, size)
                offer = f"/proc/{os.getpid()}/fd/{file}", os.fstat(file)
        offer = group.gathered(offer)[near[0]]
        with contextlib.suppress(OSError):
            if offer and os.path.samestat(os.stat(offer[0]), offer[1]):  # in another container, it names another file
                memory = _mapped(offer[0], size)
        return None if any(group.gathered(memory is None and len(near) > 1)) else memory


def _mapped(path: str, size: int) -> NDArray[Any] | None:
    """From the start of a huge page, over a mapping of Python's, which unmaps both."""
    room = np.frombuffer(mmap.mmap(-1, size + HUGE), np.uint8)
    memory, access = room[-address(room) % HUGE :][:size], mmap.PROT_READ | mmap.PROT_WRITE
    with open(path, "r+b") as file:
        at = _LIBC.mmap(
            _WORD(address(memory)), _WORD(size), access, mmap.MAP_SHARED | MAP_FIXED, file.fileno(), _WORD()
        )
    return memory if at == address(memory) else None


def claim(array: NDArray[Any], threads: int) -> None:
    """Put a part of host memory on this rank's NUMA nodes, and from Linux 6.1 on, in huge pages as NumPy would."""

    def collapse(page: int) -> None:
        ctypes.string_at(page, 1)  # it must not be empty
        _LIBC.madvise(_WORD(page), _WORD(HUGE), MADV_COLLAPSE)

    start = address(array)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(collapse, range(start + -start % HUGE, start + array.nbytes - HUGE, HUGE)))
