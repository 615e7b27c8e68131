"""A twin of everything that a kernel can reach, so that no array work escapes the ledger and no original is touched.

Functions, classes, objects and containers are rebuilt around stand-ins for the arrays in them. That catches arrays that
are not arguments, those made by `zeros` and the like, and calls into compiled code.
"""

import abc
import array
import builtins
import contextlib
import copy
import ctypes
import enum
import functools
import inspect
import numbers
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from roofline.counting import compound
from roofline.counting.arrays import is_array
from roofline.counting.counters import kernel_counter
from roofline.counting.formulas import phantom
from roofline.counting.ledger import Ledger
from roofline.counting.libraries import Routine, is_own, is_part, is_standard, module_of, package_of, routine
from roofline.counting.observing import UFUNC_METHODS, Observer
from roofline.counting.reaching import ATOMS, RECORDS, attributes, reachable, slots
from roofline.counting.refusal import Uncountable, deferred
from roofline.counting.standins import Claimed, Converter, Foreign, Function, Module, StandIn, Type, cached
from roofline.counting.traced import FEW, TRACED, Compound, Scalar, Traced

PLAIN = (numbers.Number, str, bytes, slice, range, np.generic, np.dtype, np.finfo, np.iinfo, enum.Enum, BaseException)
CONTAINERS = (OrderedDict, defaultdict, dict, list, set, deque, types.SimpleNamespace)
# Objects of Python's own that may hide arrays or compiled code.
OPAQUE_MODULES = ("queue", "_queue", "weakref", "mmap", "itertools")
OPAQUE_TYPES = (ctypes.CDLL, ctypes.LibraryLoader, ctypes._CFuncPtr, memoryview, types.GeneratorType)  # type: ignore[attr-defined]
COMPILED_MEMBERS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
UNCOPIED = {"__dict__", "__weakref__", "__del__", "__init_subclass__", "__slots__", "_abc_impl"}
DEVICE_ARRAYS = "device arrays, which `with dev.record()` accounts for"


class Scope(dict[str, Any]):
    """The globals of a module's twins. Each is made when it is first used."""

    def __init__(self, namespace: dict[str, Any], follower: "Follower") -> None:
        super().__init__(
            {name: namespace[name] for name in ("__name__", "__package__", "__spec__") if name in namespace}
        )
        self["__builtins__"] = follower.builtins
        self._namespace, self._follower = namespace, follower

    def __missing__(self, name: str) -> Any:
        real = self._namespace
        self[name] = self._follower.stand_in(real[name]) if name in real else self._follower.builtins[name]
        return self[name]


class Follower:
    def __init__(self, ledger: Ledger, framework: tuple[str, ...] = ()) -> None:
        """`framework` names the packages whose work another counter sees."""
        self.ledger, self._framework = ledger, framework
        self.observer = Observer(ledger, self.stand_in, self.real, framework)
        self.outputs: list[Any] = []  # the arrays and scalars that are alive after the call
        self.builtins = vars(builtins) | {"type": Type(type, self), "__import__": self._import}
        self._twins: dict[int, Any] = {}  # by the id of the original
        self._originals: dict[int, Any] = {}  # by the id of the twin
        self._met: list[Any] = []  # the originals, kept so that no id is used again
        self._scopes: dict[int, Scope] = {}
        self._lists = 0  # the most floats in a list that was met

    def call(self, fn: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call the twin of `fn`. Returns all that is alive afterwards, in its result or anywhere else."""
        watched, stand_ins, named = self.stand_in((fn, args, kwargs))
        result = watched(*stand_ins, **named)
        self.observer.finish()
        if self._lists > FEW and self.observer.is_idle and not self._framework:
            raise Uncountable("data in a Python list, which is no array")
        variables = [value for scope in self._scopes.values() for value in scope.values()]
        assigned = [vars(twin) for twin in self._twins.values() if type(twin) is StandIn]
        alive = reachable(result, *self._twins.values(), *variables, *(v for one in assigned for v in one.values()))
        self.outputs = [
            array
            for one in alive
            if type(one) in TRACED
            for array in ([one.value] if type(one) is Scalar else compound.parts(one.value))
        ]
        return alive

    def forget(self) -> None:
        """Break the cycles that would keep arrays alive."""
        for scope in self._scopes.values():
            scope.clear()
        self._twins, self._originals, self._met, self.outputs = {}, {}, [], []
        self.observer.ledger = self.ledger = None  # type: ignore[assignment]

    def scope(self, namespace: dict[str, Any]) -> Scope:
        if id(namespace) not in self._scopes:
            self._met.append(namespace)
            self._scopes[id(namespace)] = Scope(namespace, self)
        return self._scopes[id(namespace)]

    def real(self, value: Any) -> Any:
        """The user's own object for a stand-in."""
        kind = type(value)
        if kind in TRACED:
            return value.value
        if issubclass(kind, StandIn):
            return value._real
        if issubclass(kind, tuple):
            items = list(map(self.real, value))
            same = all(a is b for a, b in zip(items, value, strict=True)) and id(kind) not in self._originals
            return value if same else tuple.__new__(self._originals.get(id(kind), kind), items)
        if kind is list:
            return list(map(self.real, value))
        if kind is dict:
            return {key: self.real(item) for key, item in value.items()}
        return self._originals.get(id(value), value)

    def stand_in(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or kind in TRACED or value is ... or id(value) in self._originals:
            return value
        if id(value) not in self._twins:
            if issubclass(kind, PLAIN) or issubclass(kind, StandIn):
                return value
            with self.observer.lock:
                self._enter(value, self._make(value))
        return self._twins[id(value)]

    def twin(self, fn: FunctionType) -> FunctionType:
        """A copy of a function, whose globals, closure and defaults are stand-ins."""
        if type(fn.__globals__) is Scope:
            return fn
        cells = fn.__closure__ or ()
        new = [cell for cell in cells if id(cell) not in self._twins]
        for cell in new:
            self._enter(cell, CellType())
        as_is = is_standard(module_of(fn)) or _decorates(fn) or is_part(module_of(fn), self._framework)
        scope = fn.__globals__ if as_is else self.scope(fn.__globals__)
        twin = FunctionType(fn.__code__, scope, fn.__name__, None, tuple(self._twins[id(cell)] for cell in cells))
        twin.__qualname__ = fn.__qualname__
        if id(fn) not in self._twins:
            self._enter(fn, twin)  # before its surroundings, which may lead back to it
        twin.__defaults__, twin.__kwdefaults__ = self.stand_in(fn.__defaults__), self.stand_in(fn.__kwdefaults__)
        vars(twin).update({name: self.stand_in(value) for name, value in vars(fn).items()})
        for cell in new:
            try:
                content = cell.cell_contents
            except ValueError:  # a variable that is not assigned yet
                continue
            self._twins[id(cell)].cell_contents = self.stand_in(content)
        return twin

    def _enter(self, value: Any, twin: Any) -> Any:
        self._met.append(value)
        self._twins[id(value)] = twin
        if twin is not value:
            self._originals[id(twin)] = value
        return twin

    def _import(self, *args: Any, **options: Any) -> Any:
        return self.stand_in(__import__(*args, **options))

    def _make(self, value: Any) -> Any:
        if (kind := type(value)) in (list, tuple, dict):
            return self._object(value)
        module = module_of(value)
        if is_array(value) or compound.family(kind):
            return self._array(value)
        if issubclass(kind, ModuleType):
            return value if is_standard(module) and module != "ctypes" else Module(value, self)
        if is_part(module, self._framework):
            return self._of_framework(value)
        if issubclass(kind, type):
            return self._class(value)
        if known := routine(value) if callable(value) or module.startswith(("numpy", "cupy")) else None:
            return Function(value, self, known)
        if (callable(value) or module.startswith("triton.")) and (counter := kernel_counter(value)):
            return Claimed(value, self, counter)
        if (made := self._callable(value)) is not None:
            return made
        if module == "roofline.device.array":
            return StandIn(value, self, DEVICE_ARRAYS)
        if issubclass(kind, OPAQUE_TYPES):
            return StandIn(value, self)
        if kind in (bytearray, array.array):
            self._lists = max(self._lists, len(value) * (getattr(value, "typecode", "B") in "fd"))
            return copy.copy(value)
        if kind is types.MappingProxyType:
            return kind(self.stand_in(dict(value)))
        if is_own(module) or module in RECORDS or issubclass(kind, (*CONTAINERS, tuple)):
            with contextlib.suppress(TypeError):  # its class is compiled
                return self._object(value)
        elif is_standard(module):
            iterator = module == "builtins" and isinstance(value, Iterator) and "range" not in kind.__name__
            hides = iterator or (module in OPAQUE_MODULES and kind.__name__ != "count") or kind.__name__ == "_local"
            if not hides and (module != "builtins" or not callable(value)):
                return value
        elif kind in (type(np.s_), np.errstate) or kind.__name__ in ("MaskedConstant", "_NoValueType"):
            return value
        return StandIn(value, self)

    def _of_framework(self, value: Any) -> Any:
        """Its arrays and classes stay as they are. Its wrappers and layers are followed to the user's code in them."""
        if type(value) is FunctionType and _decorates(value, package_of(value)):
            compiled = hasattr(value, "_torchdynamo_orig_callable")
            return self.stand_in(value.__wrapped__) if compiled else self.twin(value)  # type: ignore[attr-defined]
        if "_modules" in (attributes(value) or ()):
            return self.stand_in(value._orig_mod) if "_orig_mod" in value._modules else self._object(value)
        return Foreign(value, self) if callable(value) and not isinstance(value, type) else value

    def _array(self, value: Any) -> Any:
        if is_array(value) and value.dtype == object:
            return StandIn(value, self, "an array of Python objects")
        if is_array(value):
            self.ledger.adopt(value)
            return Traced(value, self.observer)
        with deferred() as reasons:
            twin = compound.shallow_copy(value)
            for part in (*compound.parts(twin), *compound.labels(twin)):
                self.ledger.adopt(part)
                if compound.may_tidy(twin):
                    self.ledger.protect(part)
            return Compound(twin, self.observer)
        return StandIn(value, self, reasons[0])

    def _callable(self, value: Any) -> Any:
        """The stand-in of a function, a method or one of Python's wrappers around them; otherwise None."""
        kind, module = type(value), module_of(value)
        if kind is FunctionType:
            if is_standard(module):
                if hasattr(value, "registry") and hasattr(value, "dispatch"):  # from singledispatch
                    return lambda first, *args, **options: self.stand_in(value.dispatch(self.real(first).__class__))(
                        first, *args, **options
                    )
                return self.twin(value) if hasattr(value, "__wrapped__") else value
            if hasattr(value, "launches_only"):
                return self._counted_whole(value)
            if is_own(module) or _decorates(value):
                return self.twin(value)
        if package_of(value) in ("numpy", "cupy") and (kind is FunctionType or hasattr(kind, "_implementation")):
            return Function(value, self, Routine(value.__name__, package_of(value)))
        if kind in (MethodType, types.BuiltinMethodType, types.MethodWrapperType):
            return self._method(value)
        if kind is functools.partial:
            return kind(self.stand_in(value.func), *self.stand_in(value.args), **self.stand_in(value.keywords))
        if kind in (staticmethod, classmethod):
            return kind(self.stand_in(value.__func__))
        if kind is property:
            return property(*self.stand_in((value.fget, value.fset, value.fdel)))
        if kind is functools.cached_property:
            twin = copy.copy(value)
            twin.func = self.stand_in(value.func)
            return twin
        if kind is weakref.ref or kind.__name__ == "_lru_cache_wrapper":
            return cached(value, self)
        if kind in COMPILED_MEMBERS:
            return value if is_standard(value.__objclass__.__module__) else None
        return None

    def _counted_whole(self, fn: FunctionType) -> FunctionType:
        """For a method that a counter may claim once it is bound to the user's own object."""

        def method(twin: Any, /, *args: Any, **options: Any) -> Any:
            if counter := kernel_counter(bound := MethodType(fn, self.real(twin))):
                return Claimed(bound, self, counter)(*args, **options)
            return self.twin(fn)(twin, *args, **options)

        return method  # type: ignore[return-value]

    def _method(self, method: Any) -> Any:
        bound, name = method.__self__, method.__name__
        if bound is None or type(bound) is ModuleType or type(bound).__name__ == "PyCapsule":  # a compiled function
            module = method.__module__ or getattr(bound, "__name__", "")
            if is_part(module, self._framework):
                return Foreign(method, self)
            if module.partition(".")[0] == "numpy":
                return Function(method, self, Routine(name, "numpy"))
            return method if is_standard(module) else StandIn(method, self)
        twin = self.stand_in(bound)
        if type(twin) is Function and name not in UFUNC_METHODS:
            return StandIn(method, self)
        if type(twin) is Function or type(twin) in TRACED:
            return getattr(twin, name)
        if type(twin) is Foreign or (twin is bound and is_part(module_of(bound), self._framework)):
            return Foreign(method, self)
        if issubclass(type(twin), StandIn):
            return StandIn(method, self)
        if twin is bound:
            return method
        return MethodType(self.stand_in(method.__func__), twin) if type(method) is MethodType else getattr(twin, name)

    def _class(self, kind: type) -> Any:
        module = module_of(kind)
        if issubclass(kind, enum.Enum | BaseException | np.generic) or kind.__name__ == "ndarray":
            return kind
        if kind.__name__ == "_array_converter":
            return Converter
        if kind is np.broadcast:  # only for its shape
            return lambda *arrays: kind(*(phantom(*np.shape(one)) for one in self.real(arrays)))
        if is_standard(module) or package_of(kind) == "numpy":
            watched = (
                compound.family(kind)
                or issubclass(kind, ctypes.CDLL | np.vectorize)
                or "random" in module.split(".")[1:]
            )
            return StandIn(kind, self) if watched else kind
        compiled = any(type(one) in COMPILED_MEMBERS and one.__objclass__ is kind for one in vars(kind).values())
        bases = self.stand_in(kind.__bases__) if is_own(module) and not compiled else None
        if bases is None or compound.family(kind) or any(type(base) is StandIn for base in bases):
            return StandIn(kind, self)
        if id(kind) in self._twins:  # a base led back to it
            return self._twins[id(kind)]
        early = {name: vars(kind)[name] for name in ("__module__", "__slots__", "__orig_bases__") if name in vars(kind)}
        maker: Any = abc.ABCMeta if isinstance(kind, abc.ABCMeta) else type
        twin = self._enter(kind, maker.__new__(type(kind), kind.__name__, bases, early))
        for name, member in list(vars(kind).items()):
            if name not in UNCOPIED and type(member) is not types.MemberDescriptorType:
                as_is = name.startswith("__") and type(member) in (dict, tuple)  # annotations and the like
                type.__setattr__(twin, name, member if as_is else self.stand_in(member))
        return twin

    def _object(self, value: Any) -> Any:
        kind = type(value)
        twin_kind = self.stand_in(kind) if is_own(module_of(kind)) else kind
        if id(value) in self._twins:  # its class led back to it
            return self._twins[id(value)]
        base: Any = next((one for one in (*CONTAINERS, tuple) if issubclass(kind, one)), object)
        items = list(base.__iter__(value)) if base in (list, tuple, set, deque) else []
        if items and type(items[0]) is float:
            self._lists = max(self._lists, len(items))
        plain = ATOMS.issuperset(map(type, items))
        if base is tuple:
            if plain and twin_kind is kind:
                return value
            twin = tuple.__new__(twin_kind, map(self.stand_in, items))
        else:
            twin = base.__new__(twin_kind)
        self._enter(value, twin)
        if base in (list, set, deque):
            base.__init__(
                twin, items if plain else map(self.stand_in, items), *([value.maxlen] if base is deque else [])
            )
        elif issubclass(base, dict):
            if base is defaultdict:
                twin.default_factory = self.stand_in(value.default_factory)
            for key, item in list(base.items(value)):
                base.__setitem__(twin, self.stand_in(key), self.stand_in(item))
        for name, item in list((attributes(value) or {}).items()):
            attributes(twin)[name] = self.stand_in(item)  # type: ignore[index]
        if kind is base:
            return twin
        mine = {(one.__objclass__.__name__, one.__name__): one for one in slots(twin_kind)}
        for slot in slots(kind):
            with contextlib.suppress(AttributeError):  # not assigned yet
                mine[slot.__objclass__.__name__, slot.__name__].__set__(twin, self.stand_in(slot.__get__(value)))
        return twin


def _decorates(fn: FunctionType, package: str = "numpy") -> bool:
    """Whether it is the package's wrapper around a function of the user's, as `@np.errstate(...)` makes."""
    return package_of(fn) == package and is_own(module_of(inspect.unwrap(fn)))
