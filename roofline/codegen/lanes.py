"""Intrinsics that typed expressions need beside those of `simd`: conversions, masks and strided access.

A truth value is a uint8 of 0 or 1, as NumPy stores it.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from roofline.codegen.simd import I32, Vector, call, literal_intrinsic, suffix


def _is_real(vector: Vector) -> bool:
    return isinstance(vector.dtype, types.Float)


@intrinsic
def pointer(_: Any, at: Any, dtype: Any) -> Any:
    """An integer address as a pointer to `dtype`."""
    typed = types.CPointer(dtype.instance_type)
    return typed(types.int64, dtype), lambda context, b, sig, args: b.inttoptr(args[0], context.get_value_type(typed))


@intrinsic
def address(_: Any, start: Any) -> Any:
    """A pointer as an integer."""
    return types.int64(start), lambda context, builder, sig, args: builder.ptrtoint(args[0], cgutils.intp_t)


def _elements(builder: Any, start: Any, index: Any, gap: Any, lanes: int) -> list[Any]:
    return [
        cgutils.pointer_add(builder, start, builder.mul(builder.add(index, gap.type(i)), gap)) for i in range(lanes)
    ]


@literal_intrinsic
def load_strided(_: Any, start: Any, index: Any, gap: Any, lanes: Any) -> Any:
    """`lanes` elements from `index` on, of an array whose elements lie `gap` bytes apart."""
    vector = Vector(start.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        value = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for i, element in enumerate(_elements(builder, args[0], args[1], args[2], vector.lanes)):
            value = builder.insert_element(value, builder.load(element), I32(i))
        return value

    return vector(start, types.intp, types.intp, lanes), emit


@intrinsic
def store_strided(_: Any, start: Any, index: Any, gap: Any, value: Any) -> Any:
    """The store that matches `load_strided`."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        for i, element in enumerate(_elements(builder, args[0], args[1], args[2], value.lanes)):
            builder.store(builder.extract_element(args[3], I32(i)), element)

    return types.void(start, types.intp, types.intp, value), emit


@intrinsic
def convert(_: Any, value: Any, dtype: Any) -> Any:
    """C's conversion of each lane to `dtype`."""
    result = Vector(dtype.instance_type, value.lanes)
    old, new = value.dtype, dtype.instance_type
    if _is_real(value) and _is_real(result):
        instruction = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    elif _is_real(value):
        instruction = "fptosi" if new.signed else "fptoui"
    elif _is_real(result):
        instruction = "sitofp" if old.signed else "uitofp"
    else:
        instruction = "trunc" if new.bitwidth <= old.bitwidth else "sext" if old.signed else "zext"
    return result(value, dtype), lambda c, b, sig, args: getattr(b, instruction)(args[0], c.get_value_type(result))


@literal_intrinsic
def compare(_: Any, a: Any, sign: Any, b: Any) -> Any:
    """`a sign b`, such as `a <= b`. Of the comparisons with NaN, only != holds."""
    result, text = Vector(types.uint8, a.lanes), sign.literal_value
    if _is_real(a):
        instruction = "fcmp_unordered" if text == "!=" else "fcmp_ordered"
    else:
        instruction = "icmp_signed" if a.dtype.signed else "icmp_unsigned"

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.zext(getattr(builder, instruction)(text, args[0], args[2]), context.get_value_type(result))

    return result(a, sign, a), emit


@intrinsic
def choose(_: Any, truth: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.select(builder.icmp_unsigned("!=", args[0], args[0].type(None)), args[1], args[2])

    return a(truth, a, a), emit


@intrinsic
def some(_: Any, mask: Any) -> Any:
    """Whether a comparison made with < or > holds in any lane."""
    bits = ir.IntType(mask.lanes)
    return types.boolean(mask), lambda c, b, sig, args: b.icmp_unsigned("!=", b.bitcast(args[0], bits), bits(0))


@intrinsic
def zero(_: Any, like: Any) -> Any:
    return like(like), lambda context, builder, sig, args: args[0].type(None)


def _instruction(name: str) -> Any:
    return intrinsic(lambda _, a, b: (a(a, a), lambda context, builder, sig, args: getattr(builder, name)(*args)))


def _function(name: str) -> Any:
    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return call(builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, list(args))

    return intrinsic(lambda _, a: (a(a), emit))


bit_or, bit_xor = map(_instruction, ("or_", "xor"))
sqrt, fabs, floor, ceil, trunc, rint = map(_function, ("sqrt", "fabs", "floor", "ceil", "trunc", "rint"))
