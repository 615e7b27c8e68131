"""The host processor, and kernels that run on its threads."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roofline.codegen import host
from roofline.hardware import topology
from roofline.hardware.device import Device


class Launch:
    """A kernel bound to its arrays, which must outlive their addresses in the job."""

    observer: ContextVar[Callable[["Launch"], None] | None] = ContextVar("observer", default=None)  # runs it instead

    def __init__(self, name: str, job: Any, arrays: list[NDArray[Any]], start: Callable[[Any], None]) -> None:
        self.name, self.job, self.arrays, self._start = name, job, arrays, start

    def __call__(self) -> None:
        if observer := self.observer.get():
            observer(self)
        else:
            self._start(self.job)

    def run(self, address: int) -> None:
        """Run another function on the same arguments."""
        self._start(type(self.job)(address, *self.job[1:]))


class Cpu(Device):
    kind = "cpu"
    xp = np

    def __init__(self) -> None:
        self.name = topology.cpu_name()
        self.cores = topology.cores()
        self.efficiency_cores = topology.efficiency_cores(self.cores)
        self.threads = topology.default_threads()

    @functools.cached_property
    def vector_bits(self) -> int:
        return host.vector_bits()

    def lanes(self, dtype: DTypeLike) -> int:
        return self.vector_bits // 8 // np.dtype(dtype).itemsize

    def thread_count(self, threads: int | None) -> int:
        """`threads` checked, or by default one for each core that this process may use."""
        if threads is None:
            return self.threads
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}")
        if threads > topology.MAX_THREADS:
            raise ValueError(f"threads must be at most {topology.MAX_THREADS}, not {threads}")
        return int(threads)

    def unequal(self, threads: int | None = None) -> bool:
        """Whether this many threads need efficiency cores beside the performance cores."""
        return not self.efficiency_cores.isdisjoint(self.cores[: self.thread_count(threads)])

    def pinned(self, threads: int | None = None) -> contextlib.AbstractContextManager[None]:
        """Within the block, each of the first `threads` threads keeps to a physical core of its own."""
        from roofline.hardware.thread_pool import thread_pool

        return thread_pool().pinned(self.cores[: self.thread_count(threads)])

    def bind(
        self,
        source: str,
        name: str,
        *args: Any,
        threads: int | None = None,
        independent: bool = False,
        by_address: Iterable[NDArray[Any]] = (),
    ) -> Callable[[], None]:
        """A call that runs `name(thread, threads, *args)` of the Python module `source` on each thread, and waits.

        NumPy arrays arrive as pointers and integers as themselves; pass floats in an array. The function is compiled
        by Numba on first use and cached on disk. If no thread waits for another they are `independent`, which keeps
        launches quick on a busy machine. `by_address` lists the arrays that it reaches through tables of addresses.
        """
        from roofline.hardware.kernel_cache import compiled
        from roofline.hardware.thread_pool import Job, thread_pool

        parameters = tuple(arg.dtype if isinstance(arg, np.ndarray) else None for arg in args)
        words = (arg.ctypes.data if isinstance(arg, np.ndarray) else operator.index(arg) for arg in args)
        job = Job(compiled(source, name, (None, None, *parameters)).address, self.thread_count(threads), *words)
        arrays = [arg for arg in (*args, *by_address) if isinstance(arg, np.ndarray)]
        return Launch(name, job, arrays, lambda job: thread_pool().run(job, independent))

    def to_host(self, array: Any) -> NDArray[Any]:
        return array

    def synchronize(self) -> None:
        pass

    def free_memory(self) -> int:
        return topology.free_memory()

    def caches(self, threads: int | None = None) -> dict[str, int]:
        return topology.caches(self.cores[: self.thread_count(threads)])


@functools.cache
def cpu() -> Cpu:
    return Cpu()
