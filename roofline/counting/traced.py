"""An array that does the real work, and enters each operation in a ledger."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from roofline.counting.ledger import FEW, Ledger, Uncountable, is_array, owner
from roofline.counting.rules import flops, rule_for
from roofline.hardware.memory import address, stored_bytes
from roofline.profile import Operation

FACTS = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags", "device"})
PRODUCTS = {"matmul", "dot", "vdot", "inner", "tensordot", "einsum"}
SUMS = {"subtract", "sum", "maximum", "minimum", "max", "min", "mean", "cumsum", "diff"}
VIEWS = frozenset({"T", "mT", "real", "imag"})


def _conversion(convert: Callable[[Any], Any]) -> Callable[["Traced"], Any]:
    def method(self: "Traced") -> Any:
        self.ledger.read(self.value)
        self.ledger.escaped += convert is float
        return convert(self.value)

    return method


class Traced(NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "ledger", "value")

    def __init__(self, value: Any, ledger: Ledger) -> None:
        self.value, self.ledger = value, ledger
        ledger.living[id(self)] = self

    __class__ = property(lambda self: type(self.value))  # type: ignore[assignment]  # for the kernel's isinstance
    __bool__, __float__, __int__, __index__ = map(_conversion, (bool, float, int, operator.index))

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __copy__(self, _: Any = None) -> "Traced":
        return self.copy()

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise Uncountable("an array that is pickled")

    def __getattr__(self, name: str) -> Any:
        if name in FACTS:
            return getattr(self.value, name)
        if name in VIEWS:
            return Traced(getattr(self.value, name), self.ledger)
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(name)
        rule_for(name)
        return functools.partial(observe, self.ledger, name, getattr(type(self.value), name), self)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise Uncountable("an array that is handed to compiled code")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if isinstance(self.value, np.generic) and options.get("out", [None])[0] is self:
            del options["out"]  # `total += x` makes a new scalar
        return observe(self.ledger, ufunc.__name__, getattr(ufunc, method), *args, method=method, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return observe(self.ledger, function.__name__, function, *args, **options)

    def __getitem__(self, index: Any) -> "Traced":
        index = self._index(index)
        part = self.value[index]
        if owner(part) is not owner(self.value):
            self.ledger.read(self.value, index, 2 * part.nbytes)
        return Traced(part, self.ledger)

    def __setitem__(self, index: Any, values: Any) -> None:
        index = self._index(index)
        arrays: list[Any] = []
        values, part = _bare(values, arrays), self.value[index]
        if owner(part) is not owner(self.value):
            target = self.value, index, part.nbytes
        elif is_array(values) and _layout(values) == _layout(part):
            return  # the end of `a[i:j] += b`, which has already happened
        else:
            target = part, ..., part.nbytes
        for array in arrays:
            self.ledger.read(array)
        self.ledger.write(*target)
        self.value[index] = values

    def _index(self, index: Any) -> Any:
        self.ledger.step()
        arrays: list[Any] = []
        index = _bare(index, arrays)
        for array in arrays:
            self.ledger.read(array)
        return index


def observe(ledger: Ledger, name: str, function: Any, /, *args: Any, method: str = "__call__", **options: Any) -> Any:
    """Call `function`, which is NumPy's or CuPy's `name`, on traced arrays."""
    ledger.step()
    rule = rule_for(name, method)
    if options.get("where", True) is not True or (name == "where" and len(args) == 1):
        raise Uncountable(f"{name} with where=" if options else "where with one argument")
    inputs: list[Any] = []
    outputs: list[Any] = []
    bare = [_bare(arg, outputs if position == rule.out else inputs) for position, arg in enumerate(args)]
    named = {key: _bare(arg, outputs if key in ("out", "dst") else inputs) for key, arg in options.items()}
    if outputs:
        for array in inputs:
            ledger.read(array)
        for array in outputs:
            ledger.write(array)
    result = function(*bare, **named)
    results = [item for item in (result if isinstance(result, list | tuple) else [result]) if _is_data(item)]
    made = [item for item in results if not any(owner(item) is owner(array) for array in inputs + outputs)]
    if not outputs and (made or not results):
        for array in inputs if rule.reads else ():
            ledger.read(array)
        ledger.unfused += 0 if name.startswith("empty") else sum(map(stored_bytes, made))
    if results and inputs:
        dtype = results[0].dtype
        if done := flops(name, rule.operations(results[0], *bare, **named), dtype, [array.dtype for array in inputs]):
            kind = "matmul" if name in PRODUCTS else "add" if name in SUMS else name
            ledger.add(Operation(kind, np.finfo(dtype).dtype.name, done), name=name)
    ledger.launch(bool(outputs or made))
    ledger.escaped += name == "item" and isinstance(result, float | complex)
    return _traced(result, ledger) if inputs or any(map(is_array, results)) else result


def _is_data(value: Any) -> bool:
    return is_array(value) or isinstance(value, np.generic)


def _layout(array: Any) -> tuple[Any, ...]:
    return address(array), array.shape, array.strides, array.dtype


def _traced(result: Any, ledger: Ledger) -> Any:
    if type(result) in (list, tuple):
        return type(result)(_traced(item, ledger) for item in result)
    return Traced(result, ledger) if _is_data(result) else result


def _bare(value: Any, found: list[Any]) -> Any:
    """`value` with real arrays in place of the traced ones, which are added to `found`."""
    if type(value) is Traced:
        found.append(value.value)
        return value.value
    if type(value) in (list, tuple):
        if len(value) > FEW and type(value[0]) in (float, complex):
            raise Uncountable("data in a Python list, which is no array")
        return type(value)(_bare(item, found) for item in value)
    if is_array(value):
        raise Uncountable("an array that was made by code that cannot be followed")
    return value
