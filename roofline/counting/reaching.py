"""Everything that a call can reach: through containers, attributes, closures, globals and bound objects."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any


def reachable(*roots: Any) -> list[Any]:
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        if id(value := waiting.pop()) not in found:
            found[id(value)] = value
            waiting.extend(_held(value))
    return list(found.values())


def _held(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | dict):
        yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif inspect.isfunction(value):
        named = inspect.getclosurevars(value)
        yield from (value.__defaults__, *named.nonlocals.values())
        yield from (item for item in named.globals.values() if not callable(item))
    elif not inspect.ismodule(value) and not callable(value):
        yield from getattr(value, "__dict__", {}).values()
