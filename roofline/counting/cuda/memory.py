"""The GPU arrays behind a launch's arguments, and the marks that its twin sets for them."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roofline.codegen.ptx import revisits
from roofline.codegen.ptx.marking import WIDEST
from roofline.counting.arrays import is_array, is_tensor, on_gpu, owner
from roofline.counting.cuda import driver
from roofline.counting.ledger import Ledger
from roofline.hardware.gpu import gpu
from roofline.hardware.memory import Footprint, address
from roofline.integers import ceil_div


@dataclass(frozen=True, eq=False)
class Region:
    """An array as it was allocated, since a kernel may index past the view that it is given."""

    array: Any  # of CuPy
    low: int
    high: int

    @classmethod
    def of(cls, array: Any) -> "Region":
        low, high, *_ = Footprint.of(array)
        return cls(array, address(array) + low, address(array) + high)

    def holds(self, pointer: int) -> bool:
        return self.low <= pointer < self.high


def array_at(first: int, size: int, itemsize: int, keep: Any) -> Any:
    """A flat CuPy array over memory that `keep` owns."""
    cuda = gpu().xp.cuda
    pointer = cuda.MemoryPointer(cuda.UnownedMemory(first, size, keep, cuda.Device().id), 0)
    itemsize = next(
        n for n in (itemsize, 8, 4, 2, 1) if n <= min(itemsize, 8) and not (size % n or first % n or n & n - 1)
    )
    return gpu().xp.ndarray(size // itemsize, f"u{itemsize}", pointer)


def _extent(value: Any) -> tuple[int, int, int] | None:
    """The first address, size and item size of the memory of another library's GPU array."""
    if is_tensor(value):
        if not value.is_cuda or value.layout != sys.modules["torch"].strided:
            return None
        return value.untyped_storage().data_ptr(), value.untyped_storage().nbytes(), value.element_size()
    if type(value).__module__.startswith("roofline.") or not hasattr(type(value), "__cuda_array_interface__"):
        return None
    region = Region.of(gpu().xp.asarray(value))
    return region.low, region.high - region.low, region.array.itemsize


class Memory:
    """Finds regions for one count. `reach` lists what the counted call can reach."""

    def __init__(self, ledger: Ledger, reach: Callable[[], Sequence[Any]]) -> None:
        self._ledger, self._reach = ledger, reach
        self._reached: list[Region] | None = None
        self._found: list[Region] = []  # by a search of all objects

    def outside(self, array: Any) -> Region:
        """The region of an array that outlives the call."""
        self._ledger.adopt(array)
        return Region.of(array)

    def region(self, value: Any) -> Region | None:
        if is_array(value):
            return Region.of(_whole(value)) if on_gpu(value) and value.size else None
        if (extent := _extent(value)) and extent[1]:
            if not (is_tensor(value) and sys.modules["torch"]._C._len_torch_dispatch_stack()):
                return self.outside(array_at(*extent, value))
            value.detach()  # the count of PyTorch code sees this, and knows whether the tensor is a temporary
            return Region.of(array_at(*extent, None))
        return None

    def reached(self) -> list[Region]:
        if self._reached is None:
            self._reached = [self.outside(region.array) for value in self._reach() if (region := self.region(value))]
        return self._reached

    def behind(self, arguments: Iterable[Any]) -> list[Region]:
        """The regions of arrays, and of addresses that are passed as numbers or within structures."""
        found, words = [], set()
        for value in arguments:
            if isinstance(value, tuple | list):
                found += self.behind(value)
            elif region := self.region(value):
                found.append(region)
            else:
                words.update(_words(value))
        return found + self._holding({word for word in words if driver.is_pointer(word)})

    def _holding(self, pointers: set[int]) -> list[Region]:
        def known() -> list[Region]:
            return [region for region in (*self.reached(), *self._found) if any(map(region.holds, pointers))]

        regions = known() if pointers else []
        if unknown := [pointer for pointer in pointers if not any(region.holds(pointer) for region in regions)]:
            self._found += [self.outside(region.array) for region in _arrays() if any(map(region.holds, unknown))]
            tensors = (self.region(one) for one, region in _tensors() if any(map(region.holds, unknown)))
            return [*known(), *filter(None, tensors)]
        return regions


def _arrays() -> Iterator[Region]:
    """Every array of CuPy, for those that a call knows only by their address, as a graph does."""
    kind = gpu().xp.ndarray
    return (Region.of(_whole(value)) for value in gc.get_objects() if type(value) is kind and value.size)


def _tensors() -> Iterator[tuple[Any, Region]]:
    if torch := sys.modules.get("torch"):
        for value in gc.get_objects():
            if type(value) in (torch.Tensor, torch.nn.Parameter) and (extent := _extent(value)) and extent[1]:
                yield value, Region.of(array_at(*extent, None))


def _whole(array: Any) -> Any:
    """The owner of `array`'s memory, in items of `array`'s size."""
    base, size = owner(array), array.itemsize
    if base.itemsize == size or not base.flags.c_contiguous:
        return base
    skew = (address(array) - address(base)) % size
    return base.reshape(-1).view(np.uint8)[skew : skew + (base.nbytes - skew) // size * size].view(array.dtype)


def _words(value: Any) -> list[int]:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.tobytes()
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint64, len(value) // 8).tolist()
    word = value.data_ptr() if hasattr(value, "data_ptr") else getattr(value, "ptr", value)
    return [word] if isinstance(word, int) and word < 1 << 64 else []


def distinct(regions: Iterable[Region]) -> list[Region]:
    """In rising order, without those that lie within another."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda one: (one.low, -one.high, one.array.itemsize)):
        if not kept or region.high > kept[-1].high:
            kept.append(region)
    return kept


class Marks:
    """A byte for each element that is read, one for each that is written, and the stamps of lines.

    The twin sees the region at `low`.
    """

    def __init__(self, region: Region, low: int) -> None:
        self.region, self.low = region, low
        itemsize = region.array.itemsize
        self._unit = min(itemsize & -itemsize, 16)
        self._count = ceil_div(low % WIDEST + region.high - region.low, self._unit)
        width, lines = (self._count // WIDEST + 2) * WIDEST, (region.high - region.low) // revisits.LINE + 2
        self._flags = gpu().xp.zeros(2 * width + revisits.STAMPS * lines, bool)[: 2 * width].reshape(2, width)

    def row(self) -> tuple[int, int, int, int]:
        """Of the twin's table."""
        end = self.low + self.region.high - self.region.low
        return end, address(self._flags), self._flags.shape[1], self._unit.bit_length() - 1

    def enter(self, ledger: Ledger) -> None:
        ledger.mark(self.region.array, self.region.low - self.low % WIDEST, self._unit, *self._flags[:, : self._count])
