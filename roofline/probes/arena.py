"""The memory that probes share, and data whose right answer is exact and quick to check."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.device.base import Device

WORD = 4  # bytes: streams are float32
PAGE = 1024  # words
PERIOD = 4099  # a prime, so that no stride of a kernel keeps meeting the same value
_arenas: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


class WrongResult(ValueError):
    """A probe computed something else than it should, so its speed means nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the {name} probe failed validation")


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


def _periods(array: Any) -> tuple[Any, Any]:
    whole = array.size // PERIOD * PERIOD
    return array[:whole].reshape(-1, PERIOD), array[whole:]


def fill(array: Any, period: Any) -> None:
    rows, rest = _periods(array)
    rows[...], rest[...] = period, period[: rest.size]


def repeats(array: Any, period: Any) -> bool:
    """Whether `array` is `period` over and over."""
    rows, rest = _periods(array)
    step = 64 if isinstance(array, np.ndarray) else 1 << 16  # rows at a time; NumPy's mask then stays in the cache
    blocks = (rows[start : start + step] == period for start in range(0, len(rows), step))
    return all(block.all() for block in blocks) and bool((rest == period[: rest.size]).all())
