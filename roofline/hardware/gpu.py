"""The current CUDA device, through CuPy."""

import functools
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roofline.hardware.device import Device
from roofline.profile import WARP

Method = TypeVar("Method", bound=Callable[..., Any])


@functools.cache
def missing() -> str | None:
    """What stands in the way of using a GPU, or None if nothing does."""
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed; install Nife with its cuda12 or cuda13 extra"
    except (OSError, RuntimeError) as error:
        return f"CuPy cannot be loaded ({error})"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "CUDA sees no device"
    except RuntimeError as error:
        return f"CuPy finds no NVIDIA driver or device ({error})"


def launches_only(method: Method) -> Method:
    """Marks a method whose work all lies in CUDA kernels whenever its object's `device` is a GPU.

    `count` runs it as it is and counts those kernels, where it would else follow each line as array code.
    """
    method.launches_only = True  # type: ignore[attr-defined]
    return method


class Gpu(Device):
    kind = "gpu"

    def __init__(self) -> None:
        if reason := missing():
            raise ValueError(f"no GPU can be used: {reason}")
        import cupy

        self.xp = cupy
        self.properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
        self.name = self.properties["name"].decode()
        self.multiprocessors: int = self.properties["multiProcessorCount"]

    def kernel(self, source: str, name: str, *options: str) -> Any:
        """The `extern "C"` kernel `name` of CUDA `source`, called as `kernel(grid, block, args)`.

        CuPy compiles it on first use and caches it on disk.
        """
        return self.xp.RawKernel(source, name, options=("--std=c++17", *options))

    @property
    def resident_warps(self) -> int:
        """The most that run at once."""
        return self.multiprocessors * self.properties["maxThreadsPerMultiProcessor"] // WARP

    def resident_blocks(self, threads: int, registers: int = 0, shared: int = 0) -> int:
        """How many blocks run at once, if each thread has `registers` and each block `shared` bytes."""
        have, warps = self.properties, math.ceil(threads / WARP)
        fit = [have["maxBlocksPerMultiProcessor"], have["maxThreadsPerMultiProcessor"] // WARP // warps]
        if registers:  # a warp takes them in eights, from one of four schedulers
            fit.append(have["regsPerMultiprocessor"] // (4 * WARP * 8 * math.ceil(registers / 8)) * 4 // warps)
        if shared:
            fit.append(have["sharedMemPerMultiprocessor"] // (shared + have["reservedSharedMemPerBlock"]))
        return self.multiprocessors * max(1, min(fit))

    def in_any_thread(self, work: Callable[..., Any]) -> Callable[..., Any]:
        number, stream = self.xp.cuda.Device().id, self.xp.cuda.get_current_stream()

        def here(*args: Any) -> Any:
            with self.xp.cuda.Device(number), stream:
                return work(*args)

        return here

    def staging(self, shape: Sequence[int], dtype: DTypeLike, order: Any = "C") -> NDArray[Any]:
        locked = self.xp.cuda.alloc_pinned_memory(math.prod(shape) * np.dtype(dtype).itemsize or 1)
        return np.ndarray(shape, dtype, locked, order=order)

    def fetch(self, array: Any) -> Callable[[], NDArray[Any]]:
        host = self.xp.asnumpy(array, out=self.staging(array.shape, array.dtype), blocking=False)
        done = self.xp.cuda.get_current_stream().record()

        def wait() -> NDArray[Any]:
            done.synchronize()
            return host

        # CuPy would hand the memory out again, even with the copy still to come.
        weakref.finalize(wait, done.synchronize).atexit = False
        return wait

    def to_host(self, array: Any) -> NDArray[Any]:
        return self.xp.asnumpy(array, order="A")

    def synchronize(self) -> None:
        self.xp.cuda.Device().synchronize()

    def free_memory(self) -> int:
        return int(self.xp.cuda.Device().mem_info[0] + self.xp.get_default_memory_pool().free_bytes())

    def caches(self, threads: int | None = None) -> dict[str, int]:
        return {"L2": self.properties["l2CacheSize"]}


def gpu() -> Gpu:
    """The device that is current in this thread."""
    return _numbered(None if missing() else sys.modules["cupy"].cuda.runtime.getDevice())


@functools.cache
def _numbered(number: int | None) -> Gpu:
    return Gpu()
