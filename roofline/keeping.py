"""Keeping the user's data as it was, however often a kernel is called on it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from roofline.counting.ledger import is_array, on_gpu
from roofline.counting.reaching import reachable
from roofline.device.lazy import Lazy, data_of
from roofline.hardware.discovery import find


@contextlib.contextmanager
def as_one_call(call: Callable[[], Any], restore: bool = True) -> Iterator[None]:
    """However often the block makes the call, its arrays end as after one; after an error, as they were."""
    reached = (data_of(item) if isinstance(item, Lazy) else item for item in (reachable(call) if restore else ()))
    arrays = [array for array in reached if is_array(array) and (on_gpu(array) or array.flags.writeable)]
    for kind in {"gpu" if on_gpu(array) else "cpu" for array in arrays}:
        size = sum(array.nbytes for array in arrays if on_gpu(array) == (kind == "gpu"))
        find(kind).require(size, "a copy of the arguments, which restore=False does without,")
    saved = [array.copy() for array in arrays]
    try:
        yield
    finally:
        changed = [(array, old) for array, old in zip(arrays, saved, strict=True) if not np.all(array == old)]
        for array, old in changed:
            array[...] = old
    if changed:
        call()
