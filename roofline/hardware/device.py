"""The interface that CPU and GPU share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roofline.hardware.memory import aligned_empty


class TooLarge(ValueError):
    """A job that the device's free memory cannot hold."""


class Device(ABC):
    kind: str  # "cpu" or "gpu"
    name: str
    xp: ModuleType  # NumPy or CuPy

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike, offset: int = 0, order: str = "C") -> Any:
        """An array that starts `offset` elements into a 4 KiB page."""
        return aligned_empty(shape, dtype, offset=offset, order=order, xp=self.xp)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike, offset: int = 0) -> Any:
        array = self.empty(shape, dtype, offset)
        array.fill(0)
        return array

    def require(self, size: float, what: str) -> None:
        """Refuse `what` if its `size` bytes do not fit."""
        if size > (free := self.free_memory()):
            raise TooLarge(
                f"{what} needs {size / 1e9:,.2f} GB of {self.kind.upper()} memory; {free / 1e9:,.2f} GB is free"
            )

    def time(self, call: Callable[[], object], repeats: int = 1) -> float:
        """Seconds per call, up to the end of the work that the calls start."""
        self.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        self.synchronize()
        return (time.perf_counter() - start) / repeats

    def in_any_thread(self, work: Callable[..., Any]) -> Callable[..., Any]:
        """`work`, made to use this device whichever thread calls it."""
        return work

    def staging(self, shape: Sequence[int], dtype: DTypeLike, order: Any = "C") -> NDArray[Any]:
        """An empty host array that this device copies to and from at full speed."""
        return np.empty(shape, dtype, order)

    def fetch(self, array: Any) -> Callable[[], NDArray[Any]]:
        """Queue a copy to the host, if one is needed. The call returned waits for it, but not for later work."""
        return lambda: array

    @abstractmethod
    def to_host(self, array: Any) -> NDArray[Any]: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def caches(self, threads: int | None = None) -> dict[str, int]:
        """Total bytes of each cache level, innermost first."""
