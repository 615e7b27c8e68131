"""Intrinsics that CPU kernels need around their arithmetic: atomics, barriers and the denormal mode."""

import platform
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from roofline.codegen.host import SPINS
from roofline.codegen.simd import I32, call

I64 = ir.IntType(64)
X86 = platform.machine() == "x86_64"
FLUSH_BITS = 0x8040 if X86 else 1 << 24  # MXCSR's FTZ and DAZ, or FPCR's FZ


def _atomic(operation: str) -> Any:
    def change(_: Any, words: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, builder.gep(args[0], [args[1]]), args[2], "seq_cst")

        return types.int64(words, types.intp, types.int64), emit

    return intrinsic(change)


fetch_add = _atomic("add")  # (words, index, value): both return the old int64
exchange = _atomic("xchg")


@intrinsic
def compare_exchange(_: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    """Replace an int64 by `new` if it is `old`, and say whether it was."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(builder.gep(args[0], [args[1]]), *args[2:], "seq_cst"), 1)

    return types.boolean(words, types.intp, types.int64, types.int64), emit


@intrinsic
def peek(_: Any, words: Any, index: Any) -> Any:
    """Read an int64 that another thread writes."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)

    return types.int64(words, types.intp), emit


@intrinsic
def fence(_: Any) -> Any:
    """Make this thread's stores visible, streaming ones too."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        if X86:
            call(builder, "llvm.x86.sse.sfence", ir.VoidType(), [])
        else:
            builder.fence("seq_cst")

    return types.void(), emit


@intrinsic
def relax(_: Any, polls: Any) -> Any:
    """Pass a moment in a wait loop that has gone round `polls` times."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        if X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])
        with builder.if_then(builder.icmp_signed(">", args[0], I64(SPINS))):
            call(builder, "usleep", I32, [I32(1)])

    return types.void(types.int64), emit


@intrinsic
def invoke(_: Any, address: Any, words: Any) -> Any:
    """Call the C function at `address` with a tuple of pointer-sized integers."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[1])
        prototype = ir.FunctionType(ir.VoidType(), [I64] * len(values))
        builder.call(builder.inttoptr(args[0], prototype.as_pointer()), values)

    return types.void(types.int64, words), emit


@register_jitable
def barrier(gate: Any, threads: int) -> None:
    """Wait for all `threads`. `gate` points to an int64 that was zero before the first launch on this many threads."""
    fence()  # type: ignore[call-arg]  # Numba supplies an intrinsic's first argument
    target = (fetch_add(gate, 0, 1) // threads + 1) * threads
    polls = 0
    while peek(gate, 0) < target:
        relax(polls)
        polls += 1


def _set_mode(builder: Any, mode: Any) -> None:
    if X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [builder.bitcast(slot, cgutils.voidptr_t)])
    else:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), [mode])


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Treat denormals as zero in this thread, and return the mode to give to `restore_denormals`."""

    def emit(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if X86:
            slot = cgutils.alloca_once(builder, I32)
            call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [builder.bitcast(slot, cgutils.voidptr_t)])
            mode = builder.zext(builder.load(slot), I64)
        else:
            mode = call(builder, "llvm.aarch64.get.fpcr", I64, [])
        _set_mode(builder, builder.or_(mode, I64(FLUSH_BITS)))
        return mode

    return types.int64(), emit


@intrinsic
def restore_denormals(_: Any, mode: Any) -> Any:
    return types.void(types.int64), lambda context, builder, sig, args: _set_mode(builder, args[0])
