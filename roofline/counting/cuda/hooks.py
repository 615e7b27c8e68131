"""Replacing attributes of other libraries while a count lasts."""

import contextlib
import ctypes
import gc
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

_lock = threading.Lock()
_users: Counter[tuple[Any, str]] = Counter()
_originals: dict[tuple[Any, str], Any] = {}


@contextlib.contextmanager
def replaced(holder: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Make `holder.name` what `wrap` returns for the original, until the last of any overlapping blocks ends.

    Every thread sees the replacement, which must therefore pass on the calls of those that are not counting.
    """
    key = holder, name
    with _lock:
        if not _users[key]:
            _originals[key] = vars(holder)[name]
            _assign(holder, name, wrap(_originals[key]))
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                _assign(holder, name, _originals.pop(key))


def _assign(holder: Any, name: str, value: Any) -> None:
    try:
        setattr(holder, name, value)
    except TypeError:  # CuPy's compiled classes refuse, but look their attributes up like any other
        (attributes,) = gc.get_referents(vars(holder))
        attributes[name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(holder))
