"""Compiling long straight-line code quickly. Numba's front end takes milliseconds a statement, and LLVM far less."""

import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.core import types
from numba.extending import intrinsic


def _forward(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda *args: args[0].tracer.call(function, *(args[::-1] if reflected else args))


class _Value:
    """Stands for a value in the code being built."""

    def __init__(self, tracer: "_Tracer", kind: Any, llvm: Any) -> None:
        self.tracer, self.kind, self.llvm = tracer, kind, llvm

    __add__, __radd__ = _forward(operator.add), _forward(operator.add, reflected=True)
    __sub__, __mul__, __neg__ = _forward(operator.sub), _forward(operator.mul), _forward(operator.neg)
    __ge__, __lt__, __and__ = _forward(operator.ge), _forward(operator.lt), _forward(operator.and_)
    __getitem__ = _forward(operator.getitem)


class _Tracer:
    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder
        self.find = functools.cache(self._find)

    def _find(self, function: Any, *kinds: Any) -> tuple[Any, Any]:
        typing = self.context.typing_context
        kind = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(kind, kinds, {})
        return signature, self.context.get_function(kind, signature)

    def call(self, function: Any, *args: Any) -> _Value:
        values = [
            _Value(self, types.literal(arg), self.context.get_constant(types.intp, arg)) if type(arg) is int else arg
            for arg in args
        ]
        signature, emit = self.find(function, *(value.kind for value in values))
        pairs = zip(values, signature.args, strict=True)
        result = emit(self.builder, [self.context.cast(self.builder, v.llvm, v.kind, kind) for v, kind in pairs])
        return _Value(self, signature.return_type, result)


def when(condition: _Value) -> Any:
    """In a traced function, `with when(condition):` stands for `if condition:` around stores."""
    return condition.tracer.builder.if_then(condition.llvm)


def traced(function: Callable[..., Any]) -> Any:
    """`function`, for Numba code to call. It is run once, on stand-ins that write LLVM's instructions.

    It may use arithmetic, indexing and intrinsics, but no branch or loop on its arguments, and returns nothing.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        tracer, scope = _Tracer(context, builder), function.__globals__
        calls = {name: functools.partial(tracer.call, value) for name, value in scope.items() if callable(value)}
        values = (_Value(tracer, kind, builder.extract_value(args[0], k)) for k, kind in enumerate(signature.args[0]))
        FunctionType(function.__code__, scope | calls | {"when": when})(*values)

    return intrinsic(lambda _, *args: (types.void(types.StarArgTuple.from_types(args)), emit))
