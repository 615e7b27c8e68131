"""Turning what a user typed into checked numbers and names."""

import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if real(name, value) <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def several(name: str, values: Any, count: int | None, check: Callable[[str, Any], T]) -> tuple[T, ...]:
    """`count` values, or any number of them, each passed through `check`."""
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else None
    if items is None or count not in (None, len(items)):
        raise ValueError(f"{name} must be a list{f' of {count} values' if count else ''}, not {values!r}")
    return tuple(check(f"{name}[{i}]", item) for i, item in enumerate(items))
