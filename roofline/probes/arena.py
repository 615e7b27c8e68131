"""The memory that probes share, and data whose right answer is exact and quick to check."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu
from roofline.probes.kernels import BLOCK, gpu_periodic

WORD = 4  # bytes: streams are float32
PAGE = 1024  # words
PERIOD = 4099  # a prime, so that no stride of a kernel keeps meeting the same value
_arenas: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


def memory_size(device: Device, threads: int | None = None) -> int:
    """Bytes of a working set that the caches cannot help with, within a quarter of the free memory."""
    caches = device.caches(threads)
    if device.kind == "gpu":
        wanted = 64 * caches["L2"]  # long enough a launch that its start and end do not count
    else:
        wanted = max(8 * sum(caches.values()), 1 << 29 if "L3" in caches else 1 << 30)
    room = 1 << (device.free_memory() // 4).bit_length() - 1
    return min(wanted, room)


def arena(device: Device, size: int, owner: object = None) -> Any:
    """At least `size` bytes of float32, shared by all living jobs of the same `owner`."""
    words = size // WORD
    if (found := _arenas.get((device.kind, owner))) is None or found.size < words:
        device.require(size, "the probe")
        found = _arenas[device.kind, owner] = device.empty(words, np.float32)
    return found


def patterns(count: int) -> NDArray[np.float32]:
    """One period for each of `count` arrays: small random integers, none zero, that add up to zero.

    Every partial sum of such an array is exact in float32 however long it is, so sums need no tolerance.
    """
    random = np.random.default_rng(0)
    half = random.integers(1, 9, (count, PERIOD // 2 - 1))
    periods = np.hstack([half, -half, np.tile([1, 1, -2], (count, 1))])
    return random.permuted(periods, axis=1).astype(np.float32)


def fill(device: Device, array: Any, period: NDArray[Any]) -> None:
    """Write `period`, which is on the host, over and over into a flat array of the same type."""
    if isinstance(device, Gpu):
        _periodic(device, "fill", array, period)
    else:
        rows, rest = _periods(array, period)
        rows[...], rest[...] = period, period[: rest.size]


def repeats(device: Device, array: Any, period: NDArray[np.float32]) -> bool:
    """Whether `array` is `period` over and over."""
    if isinstance(device, Gpu):
        _periodic(device, "compare", array, period, differs := device.xp.zeros(1, np.int32))
        return not device.to_host(differs)[0]
    rows, rest = _periods(array, period)
    blocks = (rows[start : start + 256] == period for start in range(0, len(rows), 256))  # masks that stay in cache
    return all(block.all() for block in blocks) and bool((rest == period[: rest.size]).all())


def _periods(array: NDArray[Any], period: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    whole = array.size // period.size * period.size
    return array[:whole].reshape(-1, period.size), array[whole:]


def _periodic(device: Gpu, name: str, array: Any, period: NDArray[Any], *more: Any) -> None:
    arguments = array, np.int64(array.nbytes // WORD), device.xp.asarray(period), np.int32(period.nbytes // WORD)
    device.kernel(gpu_periodic(), name)((8 * device.multiprocessors,), (BLOCK,), (*arguments, *more))
