"""Ending a run in good order on Ctrl-C or SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Stopped(Exception):
    """A signal ended the run early."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.status = 128 + number

    def __reduce__(self) -> tuple[Any, ...]:  # so that it can be passed on to other ranks
        return Stopped, (str(self), self.status - 128)


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Note Ctrl-C or a scheduler's SIGTERM in a list, to act on between pieces. A second one acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, before[number])

    before: dict[int, signal._HANDLER] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
