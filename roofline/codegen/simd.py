"""Explicit SIMD for Numba: LLVM vectors as a value type, and the intrinsics that generated kernels call.

Memory is reached through raw pointers and element indices, without bounds or wrap-around checks. A lane count must be
a literal or a global constant; one lane gives scalar code. Arithmetic is never reordered or contracted.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

I32 = ir.IntType(32)
literal_intrinsic = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    """Call an LLVM intrinsic or a C function by name."""
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def suffix(vector: Any) -> str:
    """How LLVM names a vector type in an overloaded intrinsic."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _pick(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    chosen = list(lanes)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(chosen)), chosen))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return _pick(builder, builder.insert_element(blank, value, I32(0)), blank, [0] * lanes)


def _address(builder: Any, pointer: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index], inbounds=True), vector.as_pointer())


def _operator(function: Callable[..., Any], emit: Callable[..., Any], arity: int = 2, compares: bool = False) -> None:
    """Give vectors a Python operator; `emit(builder, is_float, *operands)` builds it."""

    class Typing(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            if isinstance(args[0], Vector) and all(arg == args[0] for arg in args):
                return signature(Vector(types.boolean, args[0].lanes) if compares else args[0], *args)

    infer_global(function)(Typing)
    lower_builtin(function, *[Vector] * arity)(
        lambda context, builder, sig, args: emit(builder, isinstance(sig.args[0].dtype, types.Float), *args)
    )


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda b, real, x, y: (b.fcmp_ordered if real else b.icmp_signed)(sign, x, y)


_operator(operator.add, lambda b, real, x, y: b.fadd(x, y) if real else b.add(x, y))
_operator(operator.sub, lambda b, real, x, y: b.fsub(x, y) if real else b.sub(x, y))
_operator(operator.mul, lambda b, real, x, y: b.fmul(x, y) if real else b.mul(x, y))
_operator(operator.truediv, lambda b, real, x, y: b.fdiv(x, y) if real else b.sdiv(x, y))
_operator(operator.and_, lambda b, real, x, y: b.and_(x, y))
_operator(operator.neg, lambda b, real, x: b.fneg(x) if real else b.sub(x.type(None), x), arity=1)
_operator(operator.gt, _comparison(">"), compares=True)
_operator(operator.lt, _comparison("<"), compares=True)


@literal_intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    count, dtype = lanes.literal_value, types.unliteral(value)
    return Vector(dtype, count)(dtype, lanes), lambda c, b, sig, args: _spread(b, args[0], count)


@literal_intrinsic
def load(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    """`pointer[index : index + lanes]`, at any alignment."""
    vector = Vector(pointer.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], context.get_value_type(vector)), align=1)

    return vector(pointer, types.intp, lanes), emit


def _writer(streaming: bool) -> Any:
    def write(_: Any, pointer: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
            align = value.lanes * value.dtype.bitwidth // 8 if streaming else 1
            written = builder.store(args[2], _address(builder, args[0], args[1], args[2].type), align=align)
            if streaming:
                written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

        return (types.void(pointer, types.intp, value), emit) if value.dtype == pointer.dtype else None

    return intrinsic(write)


store = _writer(streaming=False)
stream = _writer(streaming=True)  # past the caches, to an aligned address; the next barrier or the join fences it


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the host has it."""
    return a(a, a, a), lambda _, builder, sig, x: call(builder, f"llvm.fmuladd.{suffix(x[0].type)}", x[0].type, list(x))


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, builder, sig, args: builder.extract_element(*args)


@intrinsic
def offset(_: Any, pointer: Any, index: Any) -> Any:
    """The address of `pointer[index]`."""
    return pointer(pointer, types.intp), lambda c, builder, sig, args: builder.gep(args[0], [args[1]], inbounds=True)


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ask for the cache line of `pointer[index]`, which need not exist."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])

    return types.void(pointer, types.intp), emit
