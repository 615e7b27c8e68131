"""Choosing among ways to do the same work by timing them, once for each machine."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from roofline.hardware.device import Device
from roofline.timing import interleave
from roofline.writing import replacing

MARGIN = 0.015  # the gain for which the first candidate is given up; less may be noise


def fastest(
    key: object, candidates: Mapping[str, Callable[[], Callable[[], Any]]], device: Device, seconds: float = 0.3
) -> str:
    """The name of the fastest candidate. Each prepares a call, and the calls share about `seconds`.

    The answer is kept on disk, under the device's name, the candidates' names and the `repr` of `key`. While it is
    there, nothing is prepared or timed. Candidates are judged by their best samples, which other work disturbs least.
    """
    first, path = next(iter(candidates)), _entry(device.name, list(candidates), key)
    if len(candidates) == 1:
        return first
    with contextlib.suppress(OSError):
        if (known := path.read_text(encoding="utf-8", errors="replace")) in candidates:
            return known
    timings = interleave({name: prepare() for name, prepare in candidates.items()}, device, seconds)
    best = min(timings, key=lambda name: timings[name].best * (1 - MARGIN * (name == first)))
    with contextlib.suppress(OSError):  # the cache is read-only or full
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(best, encoding="utf-8")
    return best


def _entry(*key: object) -> Path:
    return platformdirs.user_cache_path("roofline") / "choices" / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
