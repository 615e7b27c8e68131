"""Stand-ins for everything that a kernel can reach, so that no array work escapes the ledger.

Python functions are rebuilt around stand-ins for their globals, closures and defaults; the originals are not touched.
That catches arrays that are not arguments, those made by `zeros` and the like, and calls into compiled code.
"""

import builtins
import contextlib
import dis
import enum
import functools
import inspect
import numbers
import sys
from collections import deque
from collections.abc import Iterator
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from roofline.counting.counters import Configured, kernel_counter
from roofline.counting.ledger import Ledger, Uncountable, as_array, is_array
from roofline.counting.traced import Traced, observe

PLAIN = (numbers.Number, str, bytes, type, slice, range, np.generic, np.dtype, np.finfo, enum.Enum, type(np.s_))
ARRAY_MODULES = ("numpy", "cupy")
NAMESPACES = [package + part for package in ARRAY_MODULES for part in ("", ".linalg", ".lib.stride_tricks")]
COMPILED = ("ctypes", "_ctypes", "scipy", "cupyx", "numba", "numexpr")  # named at the call, not followed inside


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(module or type(value).__module__).partition(".")[0]


def _countable(value: Any) -> str | None:
    """The name of a function that NumPy or CuPy itself offers. Another module's, such as `numpy.ma.sum`, has none."""
    name = str(getattr(value, "__name__", "")).removeprefix("cupy_") if _package(value) in ARRAY_MODULES else ""
    return (
        name
        if name and any(getattr(sys.modules.get(namespace), name, None) is value for namespace in NAMESPACES)
        else None
    )


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


class StandIn:
    """An object whose attributes are stand-ins in turn. What is assigned to it stays with it."""

    def __init__(self, real: Any, follower: "Follower", function: str | None = None) -> None:
        self.__real, self.__follower, self.__function = real, follower, function

    __class__ = property(lambda self: type(self.__real))  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        real, follower = self.__real, self.__follower
        if isinstance(found := inspect.getattr_static(type(real), name, None), property):
            return follower.stand_in(found.fget)(self)
        if isinstance(found, functools.cached_property) and name not in vars(real):
            return follower.stand_in(found.func)(self)
        found = getattr(real, name)
        if self.__function and callable(found):
            return functools.partial(observe, follower.ledger, self.__function, found, method=name)
        if isinstance(real, ModuleType) and real.__name__ in NAMESPACES and callable(found):
            return found if isinstance(found, type) else StandIn(found, follower, name)
        return follower.stand_in(found)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        real, follower, package = self.__real, self.__follower, _package(self.__real)
        if self.__function:
            result = observe(follower.ledger, self.__function, real, *args, **options)
            return follower.stand_in(result) if isinstance(result, ModuleType) else result
        compiled = package in (*COMPILED, *ARRAY_MODULES) or _package(type(real)) in COMPILED
        if compiled or not isinstance(call := type(real).__call__, FunctionType):
            name = getattr(real, "__name__", None) or getattr(real, "name", type(real).__name__)
            raise Uncountable(f"{name} ({package if package in ARRAY_MODULES else 'not plain array code'})")
        return follower.stand_in(call)(self, *args, **options)


class Claimed(StandIn):
    """A kernel that another module counts."""

    def __init__(self, real: Any, follower: "Follower", counter: ModuleType) -> None:
        super().__init__(real, follower)
        self._parts = real, follower, counter

    def __getitem__(self, configuration: Any) -> "Claimed":
        real, follower, counter = self._parts
        return Claimed(Configured(real, follower.real(configuration)), follower, counter)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        real, follower, counter = self._parts
        args, options = follower.real(args), follower.real(options)
        profiler = sys.getprofile()
        if getattr(profiler, "__name__", "") == "on_call":
            sys.setprofile(None)
        try:
            result = counter.run(follower.ledger, real, args, options)
        finally:
            if getattr(profiler, "__name__", "") == "on_call":
                sys.setprofile(profiler)
        return follower.made(result)


class Follower:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._made: dict[int, tuple[Any, Any]] = {}  # by id: the original, kept so that its id is not reused
        self._scopes: dict[int, dict[str, Any]] = {}
        self._builtins = vars(builtins) | {"__import__": lambda *args: self.stand_in(__import__(*args))}

    def forget(self) -> None:
        """Break the cycles that would keep arrays alive."""
        for scope in self._scopes.values():
            scope.clear()
        self._made.clear()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Refuse a function that runs as itself, as a constructor does, and reaches a global array."""
        checked: set[CodeType] = set()

        def on_call(frame: FrameType, event: str, _: Any) -> None:
            code, scope = frame.f_code, frame.f_globals
            if event != "call" or code in checked or scope.get("__builtins__") is self._builtins:
                return
            checked.add(code)
            if str(scope.get("__name__")).partition(".")[0] not in ARRAY_MODULES:
                for op in dis.get_instructions(code):
                    if op.opname == "LOAD_GLOBAL" and is_array(scope.get(op.argval)):
                        raise Uncountable(f"{code.co_qualname}, whose use of the array {op.argval} cannot be followed")

        if sys.getprofile():  # a profiler could not be put back
            yield
            return
        sys.setprofile(on_call)
        try:
            yield
        finally:
            sys.setprofile(None)

    def real(self, value: Any) -> Any:
        """The user's own object for a stand-in."""
        if type(value) is Traced:
            return value.value
        if issubclass(type(value), StandIn):
            return value._StandIn__real
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.real, value))
        if isinstance(value, list):
            return list(map(self.real, value))
        if isinstance(value, dict):
            return {key: self.real(item) for key, item in value.items()}
        return next((real for real, twin in self._made.values() if twin is value), value)

    def made(self, result: Any) -> Any:
        if type(result) in (list, tuple):
            return type(result)(self.made(item) for item in result)
        return Traced(result, self.ledger) if is_array(result) else result

    def stand_in(self, value: Any) -> Any:
        if value is None or value is ... or type(value) is Traced or isinstance(value, PLAIN):
            return value
        if id(value) not in self._made:
            self._made[id(value)] = value, self._make(value)
        return self._made[id(value)][1]

    def _make(self, value: Any) -> Any:
        package, bound = _package(value), getattr(value, "__self__", None) if inspect.isroutine(value) else None
        if is_array(value):
            self.ledger.adopt(value)
            return Traced(value, self.ledger)
        if callable(value) and (counter := kernel_counter(value)):
            return Claimed(value, self, counter)
        if type(value).__module__ == "roofline.device.array":
            raise Uncountable("device arrays, which `with dev.record()` accounts for")
        if not callable(value) and (array := as_array(value)) is not None:
            self.ledger.adopt(array)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.stand_in, value))
        if isinstance(value, list):
            return list(map(self.stand_in, value))
        if isinstance(value, deque):
            return deque(map(self.stand_in, value), value.maxlen)
        if isinstance(value, dict):
            return {key: self.stand_in(item) for key, item in value.items()}
        if isinstance(value, functools.partial):
            return functools.partial(
                self.stand_in(value.func), *self.stand_in(value.args), **self.stand_in(value.keywords)
            )
        if is_array(bound) or isinstance(bound, np.ufunc):
            return getattr(self.stand_in(bound), value.__name__)
        if package not in (*COMPILED, *ARRAY_MODULES):
            if package in sys.stdlib_module_names and not isinstance(value, SimpleNamespace):
                return value
            if isinstance(value, MethodType):
                return MethodType(self.stand_in(value.__func__), self.stand_in(bound))
            if isinstance(value, FunctionType):
                return self._function(value)
        return type(type(value).__name__, (StandIn,), {})(value, self, _countable(value))  # errors name the type

    def _function(self, fn: FunctionType) -> FunctionType:
        scope = self._scopes.setdefault(id(fn.__globals__), {"__builtins__": self._builtins})
        cells = fn.__closure__ or ()
        new = [cell for cell in cells if id(cell) not in self._made]
        self._made |= {id(cell): (cell, CellType()) for cell in new}
        twin = FunctionType(fn.__code__, scope, fn.__name__, None, tuple(self._made[id(cell)][1] for cell in cells))
        self._made[id(fn)] = fn, twin  # before its surroundings, which may lead back to it
        twin.__defaults__, twin.__kwdefaults__ = self.stand_in(fn.__defaults__), self.stand_in(fn.__kwdefaults__)
        for cell in new:
            with contextlib.suppress(ValueError):  # a variable that is not assigned yet
                self._made[id(cell)][1].cell_contents = self.stand_in(cell.cell_contents)
        for name in {"__name__", "__package__", *_global_names(fn.__code__)} & fn.__globals__.keys() - scope.keys():
            scope[name] = self.stand_in(fn.__globals__[name])
        return twin
