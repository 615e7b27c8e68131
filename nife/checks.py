"""Turning what a user typed into checked numbers and names."""

import numbers
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any, TypeVar

T = TypeVar("T")
LARGEST: Any = sys.float_info.max


def _plain(value: Any) -> Any:
    """A NumPy or xarray scalar as a Python one."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def real(name: str, value: Any) -> float:
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not -LARGEST <= value <= LARGEST:
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def printable(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError(f"{name} must be one line of text, not {value!r}")
    return str(value)


def instance(kind: type, name: str, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be a {kind.__name__}, not {reprlib.repr(value)}")
    return value


def several(name: str, values: Any, count: int | None, check: Callable[[str, Any], T]) -> tuple[T, ...]:
    """`count` values, or any number of them, each passed through `check`."""
    values = _plain(values)
    unordered = isinstance(values, Mapping) or (isinstance(values, Set) and count is not None)
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) and not unordered else None
    if items is None or count not in (None, len(items)):
        raise ValueError(f"{name} must be a list{f' of {count} values' if count else ''}, not {values!r}")
    return tuple(check(f"{name}[{i}]", item) for i, item in enumerate(items))
