"""Keeping the user's data as it was, however often a kernel is called on it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from roofline.counting.snapshot import Snapshot


@contextlib.contextmanager
def as_one_call(call: Callable[[], Any], restore: bool = True) -> Iterator[Snapshot | None]:
    """However often the block makes the call, all that it reaches ends as after one; after an error, as it was."""
    if not restore:
        yield None
        return
    snapshot = Snapshot(call)
    try:
        yield snapshot
        snapshot.restore()
        call()  # also if nothing differed: an even number of calls may have cancelled out
    except BaseException:
        snapshot.restore()
        raise
