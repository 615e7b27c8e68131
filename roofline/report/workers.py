"""Spreading calls over the cores. The workers are forked, so nothing is imported again and no argument is copied."""

import gc
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

from roofline.hardware.topology import default_threads

Result = TypeVar("Result")
_calls: list[Callable[[], Any]] = []  # in a worker


def forked(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    if len(calls) < 2:
        return [call() for call in calls]
    count, fork = min(default_threads(), len(calls)), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, fork, partial(_start, calls)) as pool:
        return list(pool.map(_call, range(len(calls))))


def _start(calls: Sequence[Callable[[], Any]]) -> None:
    gc.freeze()
    _calls[:] = calls


def _call(index: int) -> Any:
    return _calls[index]()
