"""Stand-ins for what cannot be copied: modules, the functions of libraries, compiled kernels and opaque objects."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NoReturn, Protocol

import numpy as np

from roofline.counting import compound
from roofline.counting.arrays import as_array, is_array, on_gpu
from roofline.counting.counters import Configured
from roofline.counting.libraries import Routine, is_own, module_of
from roofline.counting.observing import UFUNC_METHODS, Observer
from roofline.counting.reaching import reachable
from roofline.counting.refusal import Uncountable
from roofline.counting.rules import rule_of
from roofline.counting.traced import ARITHMETIC, FEW, TRACED, UNARY, Compound, Traced

# Functions of `RUNTIMES` that do no work on arrays.
HARMLESS = {"synchronize", "deviceSynchronize", "get_current_stream", "get_default_memory_pool", "free_all_blocks"}
HARMLESS |= {"cdiv", "next_power_of_2", "prange", "get_num_threads", "set_num_threads", "Device", "Stream", "Event"}
HARMLESS |= {"record", "use", "wait_event", "get_elapsed_time", "next_fast_len", "issparse", "get_function"}
HARMLESS |= {"butter", "bessel", "cheby1", "cheby2", "ellip", "iirfilter", "iirnotch", "firwin"}
RUNTIMES = ("cupy", "cupy_backends", "numba", "triton", "scipy", "cupyx", "roofline")
LIBRARY_NAMES = {"_ctypes": "ctypes", "_cffi_backend": "cffi"}


class Source(Protocol):
    """What `following.Follower` offers."""

    observer: Observer

    def stand_in(self, value: Any) -> Any: ...
    def real(self, value: Any) -> Any: ...
    def twin(self, fn: FunctionType) -> FunctionType: ...
    def scope(self, namespace: dict[str, Any]) -> dict[str, Any]: ...


class StandIn:
    """An object whose attributes are stand-ins in turn. Any other use of it is refused by name."""

    def __init__(self, real: Any, source: Source, label: str = "") -> None:
        vars(self).update(_real=real, _source=source, _label=label)

    __class__ = property(lambda self: type(self._real))  # type: ignore[assignment]  # for the kernel's isinstance

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__array", "__cuda_array", "__dlpack")):
            self._refuse()
        found = self._attribute(name)
        if type(found) is StandIn and not found._label and not hasattr(found._real, "__name__"):
            vars(found)["_label"] = f"{name} ({_origin(found._real)})"
        return found

    def _attribute(self, name: str) -> Any:
        return self._source.stand_in(getattr(self._real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        real, source = self._real, self._source
        if isinstance(real, type) and compound.family(real):
            return source.observer.call("asarray", real, args, options, "method")
        if type(real).__module__.startswith("numpy.polynomial") or type(real) is np.poly1d:
            return source.twin(type(real).__call__)(self, *args, **options)
        kernel = isinstance(real, type) and module_of(real).startswith("cupy") and "Kernel" in real.__name__
        if kernel or (getattr(real, "__name__", None) in HARMLESS and _origin(real) in RUNTIMES):
            return source.stand_in(real(*source.real(args), **source.real(options)))
        self._refuse()

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self._real)

    def __subclasscheck__(self, kind: Any) -> bool:
        return issubclass(self._source.real(kind), self._real)

    def __bool__(self) -> bool:
        return bool(self._real)

    def __len__(self) -> int:
        return len(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __enter__(self) -> Any:
        return self._source.stand_in(self._real.__enter__())

    def __exit__(self, *error: Any) -> Any:
        return self._real.__exit__(*error)

    def __getitem__(self, key: Any) -> Any:
        if not module_of(self._real).startswith("numba.typed"):
            self._refuse()
        return self._source.stand_in(self._real[self._source.real(key)])

    def __iter__(self) -> Iterator[Any]:
        if not module_of(self._real).startswith("numba.typed"):
            self._refuse()
        return map(self._source.stand_in, self._real)

    def __or__(self, other: Any) -> Any:
        return (self, other) if isinstance(self._real, type) else self._refuse()  # a union, for isinstance

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        real = self._real
        name = getattr(real, "__name__", None) if callable(real) else None
        raise Uncountable(self._label or f"{name or type(real).__name__} ({_origin(real)})")

    __ror__ = __or__
    __next__ = __setitem__ = __lt__ = __le__ = __gt__ = __ge__ = __float__ = __reduce_ex__ = _refuse  # type: ignore[assignment]


for _short in (*(side + short for short in ARITHMETIC.keys() - {"or"} for side in ("", "r")), *UNARY):
    setattr(StandIn, f"__{_short}__", StandIn._refuse)


def _python_code(function: Any) -> FunctionType | None:
    """The source of a function of NumPy or CuPy that may be followed."""
    written = inspect.unwrap(getattr(function, "_implementation", function))
    library, part, *_ = *module_of(written).split("."), ""
    plain = type(written) is FunctionType and library in ("numpy", "cupy") and part not in ("ma", "random", "cuda")
    return written if plain else None


def _origin(value: Any) -> str:
    """The library of an object, or the kind of compiled code that it is."""
    kind = type(value)
    names = [str(base.__module__) for base in kind.__mro__]
    if known := next((LIBRARY_NAMES[name] for name in names if name in LIBRARY_NAMES), None):
        return known
    if kind.__name__ == "fortran":
        return "f2py"
    bound = getattr(value, "__self__", None) if inspect.isroutine(value) else None
    module = getattr(value, "__module__", None) or module_of(value if bound is None else bound)
    package = str(module).partition(".")[0]
    if not is_own(str(module)):
        return LIBRARY_NAMES.get(package, package)
    return f"{package}, {'Cython' if 'cython' in kind.__name__ else 'a compiled extension'}"


class Module(StandIn):
    """It shares its variables with the twins of its functions."""

    def _attribute(self, name: str) -> Any:
        found = self._source.scope(vars(self._real))[name] if name in vars(self._real) else super()._attribute(name)
        if type(found) in (Function, Module):
            vars(self)[name] = found  # for speed; nobody assigns to these
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        self._source.scope(vars(self._real))[name] = value


class Function(StandIn):
    """A function of an array library."""

    def __init__(self, real: Any, source: Source, routine: Routine) -> None:
        super().__init__(real, source, f"{routine.name} ({routine.library})")
        ufunc = vars(np).get(routine.name) if type(real).__name__ == "ufunc" else None
        elementwise = type(ufunc) is np.ufunc and not ufunc.signature and ufunc.nout == 1
        vars(self).update(_name=routine.name, _library=routine.library, _operands=elementwise and real.nin)

    def __getattr__(self, name: str) -> Any:
        if name in UFUNC_METHODS:
            return Function(getattr(self._real, name), self._source, Routine(f"{self._name}.{name}", self._library))
        return super().__getattr__(name)

    def __getitem__(self, key: Any) -> Any:
        """`np.r_[a, b]` and the like."""
        return self._source.observer.call(self._name, functools.partial(operator.getitem, self._real), (key,), {})

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        real, source, name, library = self._real, self._source, self._name, self._library
        observer, rule = source.observer, rule_of(name)
        if self._operands and len(args) == self._operands and TRACED.intersection(map(type, args)):
            out = options["out"] if len(options) == 1 and type(options.get("out")) is Traced else None
            function = real if out is None else functools.partial(real, out=out.value)
            if (out is not None or not options) and (result := observer.elementwise(name, function, args, out)):
                return result[0]
        written = _python_code(real) if not rule or rule.composite else None
        given = [one for one in reachable(args, options) if type(one) in TRACED] if written else []
        on_host = not any(on_gpu(one.value) for one in given)
        followed = written and (not given or on_host == (library == "numpy"))
        if rule and not (followed and on_host and given and all(type(one) is not Compound for one in given)):
            result = observer.call(name, real, args, options, library)
            return source.stand_in(result) if type(result) is ModuleType else result
        if followed:
            return self._follow(written, args, options)
        idle = library == "numpy" and "random" not in str(getattr(real, "__module__", ""))
        if (idle or name.rpartition(".")[2] in HARMLESS) and not TRACED.intersection(
            map(type, reachable(args, options))
        ):
            result = real(*source.real(args), **source.real(options))
            if not any(is_array(one) and one.size > FEW for one in reachable(result)):
                return source.stand_in(result) if not is_array(result) else result
        if name.rpartition(".")[2] == "issparse":
            return real(*source.real(args))
        self._refuse()

    def _follow(self, written: Any, args: Any, options: Any) -> Any:
        """Run NumPy's own Python code on the stand-ins. If it has a rule, that gives the flops."""
        source, name = self._source, self._name
        observer, ruled = source.observer, rule_of(name) is not None
        with observer.lock:
            observer.muted += ruled
            try:
                result = source.twin(written)(*args, **options)
            except Uncountable:
                if name.startswith("_"):
                    raise
                self._refuse()
            finally:
                observer.muted -= ruled
            if ruled and not observer.muted:
                found = observer.operations(name, *source.real((result, args, options)), "numpy")
                observer.ledger.add(*found, name=name.rpartition(".")[2])
        return result


class Claimed(StandIn):
    """A kernel that another module counts."""

    def __init__(self, real: Any, source: Source, counter: ModuleType) -> None:
        super().__init__(real, source)
        vars(self)["_counter"] = counter

    def __getitem__(self, configuration: Any) -> "Claimed":
        return Claimed(Configured(self._real, self._source.real(configuration)), self._source, self._counter)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        observer = self._source.observer
        opaque = [one._real for one in reachable(args, options) if type(one) is StandIn]
        arrays = [array for one in reachable(*opaque) if not callable(one) and (array := as_array(one)) is not None]
        args, options = self._source.real((args, options))
        with observer.lock:
            observer.step()
            for array in arrays:
                observer.ledger.adopt(array)
            result = self._counter.run(observer.ledger, self._real, args, options)
            return observer.returned(result, (args, options), not hasattr(self._counter, "MARKS_RESULTS"))


class Foreign(StandIn):
    """A function of a framework, whose own counter sees what it does."""

    def __getitem__(self, key: Any) -> Any:
        return self._source.stand_in(self._real[self._source.real(key)])

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        result = self._real(*map(self._bare, args), **{key: self._bare(one) for key, one in options.items()})
        if callable(result) and not isinstance(result, type):
            return Foreign(result, self._source) if inspect.isroutine(result) else result
        return self._source.stand_in(result) if is_array(result) else result

    def _bare(self, value: Any) -> Any:
        """The user's functions and layers stay twins, so that their work is seen when they are called back."""
        followed = type(value) is FunctionType or (callable(value) and is_own(module_of(value)))
        return value if followed else self._source.real(value)


class Type(StandIn):
    """The built-in `type`, which gives the class of what a stand-in stands for."""

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if len(args) != 1:
            return type(*args, **options)
        proxy = type(args[0]) in TRACED or issubclass(type(args[0]), StandIn)
        return self._source.stand_in(args[0].__class__) if proxy else type(args[0])


class Converter(tuple[Any, ...]):
    """For `_array_converter`, with which NumPy's functions keep the subclass of their argument."""

    def __new__(cls, *arrays: Any) -> "Converter":
        return super().__new__(cls, (one if type(one) in TRACED else np.asarray(one) for one in arrays))

    def wrap(self, array: Any, **options: Any) -> Any:
        return array


def cached(wrapper: Any, source: Source) -> Callable[..., Any]:
    """For a function with a cache, whose results come from outside the call."""
    return lambda *args, **options: source.stand_in(wrapper(*source.real(args), **source.real(options)))
