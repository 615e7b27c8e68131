"""Intrinsics for kernels that sweep a stencil, where LLVM's own choices cost speed."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from roofline.codegen.host import CACHE_LINE
from roofline.codegen.simd import Vector, _pick, literal_intrinsic

llvm.initialize_native_asmparser()


@literal_intrinsic
def slide(_: Any, low: Any, high: Any, by: Any) -> Any:
    """One vector's worth of `low` followed by `high`, starting at lane `by`."""
    count, size = by.literal_value, low.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        a, b = args[:2]
        if low.lanes * size == 64 and "+avx512f" in context.codegen().magic_tuple()[2]:
            # LLVM's permutation takes a register for its indices, and overwrites an argument.
            prototype = ir.FunctionType(a.type, [a.type] * 2)
            return builder.asm(prototype, f"valignd $${count * size // 4}, $2, $1, $0", "=v,v,v", [b, a], False)
        if low.lanes * size != 32 or count * size % 16 == 0 or "+avx2" not in context.codegen().magic_tuple()[2]:
            return _pick(builder, a, b, range(count, count + low.lanes))
        # LLVM takes three shuffles for this on AVX2, where two do.
        middle = _pick(builder, a, b, range(low.lanes // 2, low.lanes * 3 // 2))
        pair = [middle, a] if count * size < 16 else [b, middle]
        prototype = ir.FunctionType(a.type, [a.type] * 2)
        return builder.asm(prototype, f"vpalignr $${count * size % 16}, $2, $1, $0", "=x,x,x", pair, False)

    return low(low, low, by), emit


@literal_intrinsic
def on_stack(_: Any, like: Any, count: Any) -> Any:
    """A pointer to room on the caller's stack for `count` vectors or numbers `like` this one, aligned to a cache line.

    Busy values belong beside the spilled registers: AMD's L1 cannot hold two lines whose pages hash alike, which one
    pair of pages in 256 do.
    """
    dtype, lanes = (like.dtype, like.lanes) if isinstance(like, Vector) else (types.unliteral(like), 1)

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        builder.function.attributes.alignstack = CACHE_LINE
        builder.function.attributes.add("noinline")
        room = cgutils.alloca_once(builder, context.get_value_type(dtype), lanes * count.literal_value)
        room.align = CACHE_LINE
        return room

    return types.CPointer(dtype)(like, count), emit


@intrinsic
def load_invariant(_: Any, table: Any, index: Any) -> Any:
    """`table[index]`, of a table that no store changes, so that the load can leave a loop."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        value = builder.load(builder.gep(args[0], [args[1]]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    return table.dtype(table, types.intp), emit


@intrinsic
def touch(_: Any, pointer: Any, index: Any) -> Any:
    """Bring `pointer[index]`, which must exist, into the cache. A core would drop most of a burst of prefetches."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.load_atomic(builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t), "monotonic", 1)

    return types.void(pointer, types.intp), emit
