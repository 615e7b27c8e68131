"""NumPy's and CuPy's arrays, and views of other libraries' arrays as those."""

import functools
import importlib
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from roofline.hardware.memory import Footprint


def on_gpu(array: Any) -> bool:
    return type(array) is not np.ndarray and type(array).__module__.partition(".")[0] == "cupy"


def is_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap) or (type(value).__name__ == "ndarray" and on_gpu(value))


def is_writable(array: Any) -> bool:
    return on_gpu(array) or array.flags.writeable


def library_of(array: Any) -> ModuleType:
    return sys.modules["cupy"] if on_gpu(array) else np


def owner(array: Any) -> Any:
    """The array whose memory `array` is a view of."""
    link = array
    while (link := getattr(link, "base", None)) is not None:
        array = link if isinstance(link, np.ndarray) or is_array(link) else array
    return array


def allocation(array: Any) -> Any:
    """An object that all views of one block of memory share, and that lives as long as they do."""
    return array.data.mem if on_gpu(array) else owner(array)


def as_array(value: Any) -> Any:
    """A NumPy or CuPy array over the memory of any library's array, or None if `value` is no array."""
    if is_array(value):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if type(value).__module__ == "roofline.device.array":  # its public interfaces would lend the memory
        return value._stored().data
    if is_tensor(value):
        value = value.detach()
        value = value.view(sys.modules["torch"].int16) if str(value.dtype) == "torch.bfloat16" else value
        if value.device.type == "cpu":
            return value.numpy()
    if hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "__cuda_array_interface__"):
        return importlib.import_module("cupy").asarray(value)
    return None


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def span(array: Any) -> Any:
    """A flat view of all memory from the lowest element of a NumPy or CuPy array to its highest."""
    low, high, *_ = Footprint.of(array)
    lowest = array[(*(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides), ...)]
    tricks = importlib.import_module("cupy.lib.stride_tricks") if on_gpu(array) else np.lib.stride_tricks
    return tricks.as_strided(lowest, ((high - low) // array.itemsize if array.size else 0,), (array.itemsize,))


def count_set(flags: Any) -> int:
    """How many flags are not zero. CuPy's own reductions would take seconds to compile."""
    if not on_gpu(flags):
        return int(np.count_nonzero(flags))
    total = library_of(flags).zeros(1, np.uint64)
    _counting_kernel()(flags.ravel(), flags.size, total, size=min(flags.size, 1 << 17))
    return int(total.item())


@functools.cache
def _counting_kernel() -> Any:
    body = """
        unsigned long long found = 0;
        for (long long k = i; k < n; k += _ind.size()) found += flags[k] != 0;
        if (found) atomicAdd(&total[0], found)"""
    return sys.modules["cupy"].ElementwiseKernel("raw T flags, int64 n", "raw uint64 total", body, "count_set")


def on_host(array: Any) -> Any:
    return array.get() if on_gpu(array) else array


def await_gpu(arrays: Iterable[Any]) -> None:
    """If any is on a GPU, wait for all streams, since a kernel may have used its own."""
    if any(map(on_gpu, arrays)):
        sys.modules["cupy"].cuda.runtime.deviceSynchronize()
