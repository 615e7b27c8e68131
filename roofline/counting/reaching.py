"""Everything that a call can reach: through containers, attributes, closures, globals and bound objects."""

import functools
import gc
import sys
import types
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from roofline.counting.arrays import is_tensor
from roofline.counting.compound import family, stored_arrays
from roofline.counting.libraries import is_machinery, is_own, is_standard, module_of

ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None), np.float64, np.float32, np.int64})
RECORDS = ("collections", "types", "argparse")  # the standard modules whose objects are plain data
HOLDERS = (
    *(dict, list, tuple, set, frozenset, deque, functools.partial, property, staticmethod, classmethod),
    *(types.MethodType, types.CellType, types.MappingProxyType, functools.cached_property),
)


class Variables(NamedTuple):
    """The globals of a module that some code names."""

    namespace: dict[str, Any]
    names: frozenset[str]


def reachable(*roots: Any) -> list[Any]:
    return [value for value, _ in graph(*roots).values()]


def graph(*roots: Any) -> dict[int, tuple[Any, list[int]]]:
    """By id, each object but numbers and strings, with the ids of those that it holds."""
    found: dict[int, tuple[Any, list[int]]] = {}
    waiting = [root for root in roots if type(root) not in ATOMS]
    while waiting:
        if id(value := waiting.pop()) not in found:
            held = [item for item in _held(value) if type(item) not in ATOMS]
            found[id(value)] = value, list(map(id, held))
            waiting += held
    return found


def with_modules(reached: Sequence[Any]) -> list[Any]:
    """What `reachable` found, and the modules that the code names or imports."""
    scopes = (one for one in reached if type(one) is Variables)
    named = (one.namespace.get(name, sys.modules.get(name)) for one in scopes for name in one.names)
    return [*reached, *(value for value in named if issubclass(type(value), types.ModuleType))]


def is_namespace(value: Any) -> bool:
    """Whether it is all the globals of a module, or the table of modules. Only what code names in those is followed."""
    return type(value) is dict and (value is sys.modules or "__builtins__" in value)


def attributes(value: Any) -> dict[str, Any] | None:
    """The `__dict__` of an instance, without running any of its code."""
    try:
        return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else None
    except AttributeError:
        return None


def slots(kind: type) -> list[Any]:
    """The descriptors of the `__slots__` of a class and its bases."""
    classes = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    return [one for base in classes for one in vars(base).values() if type(one) is types.MemberDescriptorType]


def _held(value: Any) -> Iterable[Any]:
    kind = type(value)  # a stand-in's `__class__` is not its own
    if kind in (list, tuple, dict):
        return () if is_namespace(value) else gc.get_referents(value)
    if kind is Variables:
        return _named(value)
    if kind is types.FunctionType:
        cells = value.__closure__ or ()
        if not is_own(module_of(value)):  # a decorator's state is its own, but what it wraps may be the user's
            return [getattr(value, "__wrapped__", None)]
        names = _names(value.__code__)
        near = [*(_content(cell) for cell in cells), *(value.__defaults__ or ())]
        modules = [_variables_of(one, names) for one in near if type(one) is types.ModuleType and is_own(one.__name__)]
        return [
            Variables(value.__globals__, names),
            *modules,
            *cells,
            vars(value),
            value.__defaults__,
            value.__kwdefaults__,
        ]
    if issubclass(kind, type):
        members = [item for name, item in vars(value).items() if callable(item) or not name.startswith("__")]
        return [*members, *value.__bases__] if is_own(module_of(value)) else ()
    if issubclass(kind, types.ModuleType):
        return ()
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        return [value.__self__]
    if kind is weakref.ref:
        return [value()]
    if issubclass(kind, np.ndarray):
        return [attributes(value), *(np.asarray(value).flat if value.dtype == object else ())]
    if family(kind) == "pandas":
        return stored_arrays(value)
    if is_tensor(value):
        return [value.grad if value.is_leaf else None]
    if hasattr(kind, "_numba_type_") and module_of(value).startswith("numba.experimental"):
        return [getattr(value, name) for name in value._numba_type_.struct]
    if (module := module_of(value)) in ("numba.typed.typedlist", "numba.typed.typeddict"):
        items = value.values() if hasattr(value, "values") else value
        return list(items) if len(value) and type(next(iter(items))) not in ATOMS else ()
    if module.startswith(("ctypes", "numpy.ctypeslib")):
        return [(attributes(value) or {}).get("_arr")]  # the array behind a pointer from NumPy
    if is_machinery(module) or (is_standard(module) and module not in RECORDS and not issubclass(kind, HOLDERS)):
        return ()
    return [attributes(value), *gc.get_referents(value)]


def _named(variables: Variables) -> Iterator[Any]:
    for name in variables.names & variables.namespace.keys():
        value = variables.namespace[name]
        if not issubclass(type(value), types.ModuleType):
            yield value
        elif is_own(value.__name__):
            yield _variables_of(value, variables.names)


@functools.lru_cache(1024)
def _variables_of(module: types.ModuleType, names: frozenset[str]) -> Variables:
    """The same object each time, so that modules that import each other are visited once."""
    return Variables(vars(module), names)


def _names(code: types.CodeType) -> frozenset[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return frozenset(code.co_names).union(*inner)


def _content(cell: types.CellType) -> Any:
    return next(iter(gc.get_referents(cell)), None)  # it may be empty
