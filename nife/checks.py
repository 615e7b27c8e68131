"""Turning what a user typed into checked numbers and names."""

import contextlib
import itertools
import math
import numbers
import operator
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
LARGEST: Any = sys.float_info.max
_USUAL = frozenset({float, int, np.float64, np.float32, np.int64})


def _plain(value: Any) -> Any:
    """A NumPy or xarray scalar as a Python one."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def real(name: str, value: Any) -> float:
    if type(value) is float and -LARGEST <= value <= LARGEST:
        return value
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
    if int(value) > sys.maxsize:
        raise ValueError(f"{name} is too large: {reprlib.repr(value)}")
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


def listed(name: str, values: Any, count: int | None = None) -> Iterable[Any]:
    """`values`, if they can be gone through in order, and are `count` if that is given."""
    values = _plain(values)
    unordered = isinstance(values, Mapping) or (isinstance(values, Set) and count is not None)
    if isinstance(values, Iterable) and not isinstance(values, str) and not unordered:
        if count is None:
            return values
        if len(items := list(itertools.islice(values, count + 1))) == count:
            return items
    raise ValueError(f"{name} must be a list{f' of {count} values' if count else ''}, not {reprlib.repr(values)}")


def several(name: str, values: Any, count: int | None, check: Callable[[str, Any], T]) -> tuple[T, ...]:
    """`count` values, or any number of them, each passed through `check`."""
    return tuple(check(f"{name}[{i}]", item) for i, item in enumerate(listed(name, values, count)))


def reals(name: str, values: Any, count: int) -> tuple[float, ...]:
    """`several` finite numbers, with a short way for the usual types."""
    items = values.tolist() if type(values) is np.ndarray and values.dtype.kind in "fiu" else values
    if type(items) in (tuple, list) and len(items) == count and _USUAL.issuperset(map(type, items)):
        with contextlib.suppress(OverflowError):
            if math.isfinite(sum(found := tuple(map(float, items)))):
                return items if type(items) is tuple and all(map(operator.is_, items, found)) else found
    return several(name, values, count, real)
