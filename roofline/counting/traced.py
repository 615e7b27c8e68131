"""Stand-ins for arrays and NumPy's scalars. Each does the real work, and tells an observer of every operation."""

import functools
import inspect
import operator
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from roofline.counting import compound
from roofline.counting.arrays import is_array, library_of, on_gpu
from roofline.counting.libraries import is_part, place, routine, within
from roofline.counting.refusal import Uncountable
from roofline.counting.regions import READ, WRITTEN
from roofline.counting.rules import rule_of

FEW = 64  # numbers that may go unwatched, such as coefficients
FACTS = frozenset({"ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags", "device"})
VIEWS = frozenset({"T", "mT", "real", "imag"})
DESCRIPTIONS = frozenset({"name", "attrs", "encoding", "columns", "index", "shape"})
INDEXERS = frozenset({"iloc", "loc", "at", "iat"})
NUMBERS: frozenset[Any] = frozenset({int, float, complex, bool, *np.sctypeDict.values()} - {np.void, np.object_})
INTEGERS = frozenset(kind for kind in NUMBERS if kind is int or np.dtype(kind).kind in "iu")
OPERANDS = (list, tuple, str, type(None), np.ndarray, np.generic, int, float, complex)
ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}


class Watcher(Protocol):
    """What `observing.Observer` offers."""

    ledger: Any
    escaped: int
    framework: tuple[str, ...]
    stand_in: Callable[[Any], Any]

    def call(
        self, name: str, function: Any, args: Any, options: Any, library: str = "", out: int | None = None
    ) -> Any: ...
    def operator(self, name: str, function: Any, args: tuple[Any, ...], in_place: bool = False) -> Any: ...
    def scalars(self, name: str, function: Any, x: Any, y: Any) -> Any: ...
    def element(self, array: Any, index: Any, access: int) -> None: ...
    def get_item(self, source: "Traced", index: Any, indexer: str = "") -> Any: ...
    def set_item(self, target: "Traced", index: Any, values: Any, indexer: str = "") -> None: ...
    def derived(self, source: "Traced", result: Any) -> Any: ...


def _conversion(convert: Callable[[Any], Any], escapes: bool = False) -> Callable[["Traced"], Any]:
    def method(self: "Traced") -> Any:
        if type(self) is not Scalar:
            for array in compound.parts(self.value):
                self.observer.ledger.read(array)
        self.observer.escaped += escapes
        return convert(self.value)

    return method


class Traced:
    """For a NumPy or CuPy array."""

    __slots__ = ("__weakref__", "observer", "value")
    __array_priority__ = 10_000

    def __init__(self, value: Any, observer: Watcher) -> None:
        self.value, self.observer = value, observer

    __class__ = property(lambda self: type(self.value))  # type: ignore[assignment]  # for the kernel's isinstance
    __bool__, __int__, __index__ = map(_conversion, (bool, int, operator.index))
    __float__, __complex__ = _conversion(float, True), _conversion(complex, True)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool((self == item).any())  # type: ignore[attr-defined]

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __repr__(self) -> str:
        return repr(self.value)

    def __str__(self) -> str:
        return str(self.value)

    def __copy__(self, _: Any = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise Uncountable("an array that is pickled")

    def __array__(self, *args: Any, **options: Any) -> Any:
        """A few numbers may leave, as in `np.float32(x)`."""
        if is_part(str(sys._getframe(1).f_globals.get("__name__")), self.observer.framework):
            return np.asarray(self.value, *args[:1])
        if getattr(self.value, "size", FEW + 1) > FEW:
            raise Uncountable(f"{place(traceback.walk_stack(sys._getframe(1)))}, which hands an array to compiled code")
        return np.array(_conversion(lambda value: value, True)(self), *args[:1])

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        bare = functools.partial(sys.modules["torch.utils._pytree"].tree_map_only, Traced, operator.attrgetter("value"))
        return function(*bare(args), **bare(options or {}))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method == "__call__" and not options and type(args[0]) in NUMBERS and ufunc.__name__ in _REFLECTED:
            return getattr(self, _REFLECTED[ufunc.__name__])(args[0])  # a NumPy scalar's operator comes here
        if not (known := routine(ufunc)):
            raise Uncountable(f"{ufunc.__name__} (a ufunc with no rule)")
        name = known.name if method == "__call__" else f"{known.name}.{method}"
        return self.observer.call(name, getattr(ufunc, method), args, options, known.library)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return self.observer.stand_in(function)(*args, **options)

    def __array_namespace__(self, **options: Any) -> Any:
        return self.observer.stand_in(library_of(self.value))

    def __array_wrap__(self, array: Any, *args: Any) -> Any:
        return array

    def __getattr__(self, name: str) -> Any:
        value, observer = self.value, self.observer
        if name in FACTS:
            return getattr(value, name)
        if name.startswith("_") or not hasattr(type(value), name):
            raise AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")
        if name in VIEWS:
            return observer.derived(self, getattr(value, name))
        if name == "base":
            return value.base if value.base is None else observer.derived(self, value.base)
        if name == "flat" and value.flags.c_contiguous:
            return Traced(value.reshape(-1), observer)
        if name in ("ctypes", "data"):
            Uncountable(f"code that takes the address of an array by `.{name}`")  # raised later, if nothing else is
            return getattr(value, name)
        if name in ("item", "tolist", "get"):
            return functools.partial(self._leave, name)
        if name == "trace":
            return lambda offset=0, axis1=0, axis2=1, **options: self.diagonal(offset, axis1, axis2).sum(-1, **options)
        rule = {"sort": "sort_in_place", "partition": "sort_in_place", "conj": "conjugate"}.get(name, name)
        if not rule_of(rule) or name in ("compress", "resize"):
            raise Uncountable(f"the method {name} of an array")
        method = getattr(type(value), name)
        return lambda *args, **options: observer.call(rule, method, (self, *args), options)

    def _reshape(self, shape: Any) -> None:
        view = self.value.view()
        view.shape = shape
        self.value = view

    shape = property(lambda self: self.value.shape, _reshape)

    def _assign(self, name: str, values: Any) -> None:
        getattr(self, name)[...] = values

    real = property(lambda self: self.__getattr__("real"), lambda self, values: self._assign("real", values))
    imag = property(lambda self: self.__getattr__("imag"), lambda self, values: self._assign("imag", values))

    def _leave(self, name: str, *args: Any, **options: Any) -> Any:
        """Values that go to Python, or to the host, where work on them is not seen."""
        if name == "item" and args:
            return (self.flat[args[0]] if len(args) == 1 and type(args[0]) is not tuple else self[args]).item()
        if name == "get":
            if self.size > FEW:
                raise Uncountable("a copy from the GPU to the host")
        else:
            self.observer.escaped += self.size * (self.dtype.kind in "fc")
        return _conversion(lambda value: getattr(value, name)(*args, **options))(self)

    def __getitem__(self, index: Any) -> Any:
        value = self.value
        if _is_element(value, index):
            item = value[index]
            self.observer.element(value, index, READ)
            return Scalar(item, self.observer)
        return self.observer.get_item(self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        value = self.value
        if (type(values) is Scalar or type(values) in NUMBERS) and _is_element(value, index):
            value[index]  # raises if it is out of bounds
            self.observer.element(value, index, WRITTEN)
            value[index] = values.value if type(values) is Scalar else values
        else:
            self.observer.set_item(self, index, values)


def _is_element(array: Any, index: Any) -> bool:
    if type(index) is tuple:
        fits = len(index) == array.ndim > 0 and INTEGERS.issuperset(map(type, index))
    else:
        fits = type(index) in INTEGERS and array.ndim == 1
    return fits and type(array) is np.ndarray and array.dtype.kind in "fciub"


class Scalar(Traced):
    """For a NumPy scalar, such as an element or a sum."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(self.value)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.value) if digits is None else Scalar(round(self.value, digits), self.observer)

    def __trunc__(self) -> int:
        return int(self.value)


class Compound(Traced):
    """For an object that is made of arrays."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        if compound.family(type(self.value)) == "pandas" and not compound.data(self.value):
            return iter(self.value)
        if hasattr(type(self.value), "iloc") and self.value.ndim == 1:
            return iter(self.to_numpy())
        return iter(self.value) if hasattr(type(self.value), "keys") else super().__iter__()

    def __contains__(self, item: Any) -> bool:
        return item in self.value

    def __getitem__(self, index: Any) -> Any:
        return self.observer.get_item(self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.observer.set_item(self, index, values)

    def __delitem__(self, key: Any) -> None:
        del self.value[key]

    def __setattr__(self, name: str, values: Any) -> None:
        if name in Traced.__slots__:
            object.__setattr__(self, name, values)
        elif name in compound.members(self.value):
            self[name] = values
        elif name in DESCRIPTIONS and type(values) not in TRACED:
            setattr(self.value, name, values)
        else:
            self.observer.call("copy", lambda target, new: setattr(target, name, new), (self, values), {}, out=0)

    def __getattr__(self, name: str) -> Any:
        value, observer = self.value, self.observer
        family = compound.family(type(value))
        if name.startswith("_"):
            raise AttributeError(name)
        if family == "numpy" and name == "I":
            return observer.call("linalg.inv", operator.attrgetter(name), (self,), {}, "numpy")
        if family != "numpy" and name in INDEXERS:
            return Indexer(self, name)
        if not inspect.isroutine(found := getattr(value, name)):
            if isinstance(found, Mapping):
                return {key: observer.derived(self, item) for key, item in found.items()}
            if name in ("ctypes", "flat") or hasattr(found, "_parent") or "Accessor" in type(found).__name__:
                raise Uncountable(f"{name} of {type(value).__name__}")
            return observer.derived(self, found)
        if family == "numpy":
            return super().__getattr__(name)
        if name not in compound.METHODS:
            raise Uncountable(f"{name} ({'scipy.sparse' if family == 'sparse' else family})")

        def method(*args: Any, **options: Any) -> Any:
            if options.get("inplace") or any(map(inspect.isfunction, (*args, *options.values()))):
                raise Uncountable(f"{name} ({family}) with a function or inplace=")
            if name in ("item", "tolist", "to_list"):
                observer.escaped += sum(array.size for array in compound.data(value) if array.dtype.kind in "fc")
            if name in ("items", "values"):
                return [(key, self[key]) if name == "items" else self[key] for key in value.keys()]  # noqa: SIM118
            return observer.call(compound.METHODS[name], getattr(type(value), name), (self, *args), options, "method")

        return method


class Indexer:
    """For `loc`, `iloc` and the like."""

    def __init__(self, target: Compound, name: str) -> None:
        self._target, self._name = target, name

    def __getitem__(self, index: Any) -> Any:
        return self._target.observer.get_item(self._target, index, self._name)

    def __setitem__(self, index: Any, values: Any) -> None:
        self._target.observer.set_item(self._target, index, values, self._name)


TRACED = frozenset({Traced, Scalar, Compound})
_REFLECTED = {name: f"__r{short}__" for short, name in ARITHMETIC.items()}


def traced(value: Any, observer: Watcher) -> Any:
    """A stand-in, if `value` is an array, a NumPy scalar or a compound."""
    if is_array(value):
        return Traced(value, observer)
    if isinstance(value, np.number | np.bool_):
        return Scalar(value, observer)
    return Compound(value, observer) if compound.family(type(value)) else value


def _binary(name: str, function: Any, reflected: bool = False, in_place: bool = False) -> Callable[..., Any]:
    def method(self: Traced, other: Any) -> Any:
        kind = type(other)
        if type(self) is Scalar and (kind is Scalar or kind in NUMBERS) and name != "power":
            other = other.value if kind is Scalar else other
            x, y = (other, self.value) if reflected else (self.value, other)
            return self.observer.scalars(name, function, x, y)
        if self.observer.framework and within(other, self.observer.framework):
            return function(other, self.value) if reflected else function(self.value, other)
        if not (kind in TRACED or issubclass(kind, OPERANDS) or on_gpu(other) or compound.family(kind)):
            return NotImplemented
        return self.observer.operator(name, function, (other, self) if reflected else (self, other), in_place)

    return method


def _unary(name: str, function: Any) -> Callable[..., Any]:
    return lambda self: self.observer.operator(name, function, (self,))


for _short, _name in (ARITHMETIC | COMPARISONS).items():
    _function = getattr(operator, f"__{_short}__")
    setattr(Traced, f"__{_short}__", _binary(_name, _function))
    if _short in ARITHMETIC:
        setattr(Traced, f"__r{_short}__", _binary(_name, _function, reflected=True))
        setattr(Traced, f"__i{_short}__", _binary(_name, getattr(operator, f"__i{_short}__"), in_place=True))
        setattr(Scalar, f"__i{_short}__", _binary(_name, _function))  # a scalar never changes
for _short, _name in UNARY.items():
    setattr(Traced, f"__{_short}__", _unary(_name, getattr(operator, _short)))
