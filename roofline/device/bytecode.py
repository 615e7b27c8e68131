"""Expressions on small CPU arrays as postfix code, which grows as they are written and runs with no plan or compiler.

An instruction is two words. `ARRAY + KINDS * stride` and an address, or `SCALAR` and a value, push an operand.
`CALL + KINDS * number` and the address of that loop's description replace its inputs by its output.
`ROWS + KINDS * itemsize` and an address push a copy of an array that is not evenly spaced. The call that copies, and an
extent and a stride for each of three axes, follow it.
"""

import ctypes
import functools
import itertools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from roofline.codegen.source import render
from roofline.device.rules import FUSED, Rule, cast, conversion
from roofline.hardware.memory import aligned_empty

SMALL = 64 << 10  # bytes of a result; beyond them, threads and a compiled kernel repay looking the graph up
MOST_BYTES = 512 << 10  # of an array that has code; beyond them, threads repay planning a new graph
MOST_NODES = 64  # operations in a kernel
BLOCK = 1024  # elements that go through all instructions at a time
SLOT = 16 * BLOCK + 256  # bytes for a block of any type; the rest keeps slots apart in the cache
DEPTH = 2 * MOST_NODES + 1  # operands on the stack
ARRAY, SCALAR, CALL, ROWS, KINDS = range(5)
VECTOR = 128  # bytes
_OWN = {"add": 1, "subtract": 2, "multiply": 3}  # on reals, in wider vectors than NumPy's
instruction, _header = struct.Struct("2q").pack, struct.Struct("3q").pack
SCALARS = {dtype: struct.Struct(f"q{dtype.char}0q").pack for dtype in FUSED if dtype.kind != "c"}
_calls: dict[Rule, bytes] = {}
_kept: list[Any] = []  # what compiled code reaches by address


def call(rule: Rule) -> bytes:
    """Empty if the rule's loop is yet to be compiled. That is left to a launch, since many terms never have one."""
    if rule not in _calls:
        from roofline.device.cpu_steps import ready_loop

        if not (loop := ready_loop(rule)):
            return b""
        own = _OWN.get(rule.op, 0) * (rule.output.kind == "f")
        _kept.append(words := (ctypes.c_int64 * 5)(*loop, len(rule.inputs), rule.output.itemsize, own))
        _calls[rule] = instruction(CALL + KINDS * len(_calls), ctypes.addressof(words))
    return _calls[rule]


@functools.lru_cache(4096)
def _access(layout: Any, shape: tuple[int, ...], column_major: bool) -> tuple[int, bytes] | None:
    """What comes before and after the address of an array that is read as one of `shape`, in that order."""
    dtype = layout.dtype
    if dtype not in FUSED or not 0 < math.prod(shape) * dtype.itemsize <= MOST_BYTES:
        return None
    own = [stride * (extent > 1) for extent, stride in zip(layout.shape, layout.strides, strict=True)]
    axes = [*zip(shape, [0] * (len(shape) - len(own)) + own, strict=True)]
    loops: list[tuple[int, int]] = []
    for extent, stride in reversed(axes) if column_major else axes:
        if extent > 1:
            joins = loops and loops[-1][1] == extent * stride
            loops.append((extent * loops.pop()[0] if joins else extent, stride))
    if len(loops) < 2:
        return ARRAY + KINDS * (loops[0][1] if loops else 0), b""
    if len(loops) > 3 or not (copy := call(conversion(dtype))):
        return None
    return ROWS + KINDS * dtype.itemsize, copy + b"".join(itertools.starmap(instruction, [(1, 0), *loops][-3:]))


def operand(layout: Any, address: int, shape: tuple[int, ...], column_major: bool) -> bytes:
    """The code of an array, broadcast to `shape`. Empty if that is large, or needs more than three loops."""
    access = _access(layout, shape, column_major)
    return instruction(access[0], address) + access[1] if access else b""


def of(rule: Rule, args: Sequence[Any], shape: tuple[int, ...], column_major: bool | None) -> bytes:
    """The code of a term; empty if an operand has none. Only arrays in memory are broadcast, and in a known order."""
    code = b""
    for arg, dtype in zip(args, rule.inputs, strict=False):
        if isinstance(arg, np.generic):
            if dtype not in SCALARS:
                return b""
            code += SCALARS[dtype](SCALAR, arg)
            continue
        form, more = arg.form, arg.code
        if more and form.shape != shape and form.shape:
            more = b"" if arg.args or column_major is None else operand(arg.key, arg.address, shape, column_major)
        if not more:
            return b""
        code += more
        if form.dtype != dtype:
            if not (convert := call(cast(form.dtype, dtype))):
                return b""
            if rule.op == "cast":
                return code + convert
            code += convert
    last = call(rule)
    return last and code + last


def suits(term: Any) -> bool:
    """Whether to run a term's code: if the term is small, or long and unlike those before, as after many branches."""
    if not term.code or term.form.small:
        return bool(term.code)
    if term.nodes <= MOST_NODES // 4:
        return False
    return not next(_sightings(term.form, term.code[::16]))  # the kind of each instruction, and the number of its loop


_sightings = functools.lru_cache(256)(lambda form, outline: itertools.count())


@functools.cache
def _interpreter() -> tuple[Callable[..., None], int]:
    """The function, which keeps the GIL, and the address of the scratch that all threads can therefore share."""
    from roofline.hardware.kernel_cache import compiled

    _kept.append(scratch := aligned_empty(2 * DEPTH * SLOT, np.uint8))
    kinds = {"array": ARRAY, "scalar": SCALAR, "call": CALL, "kinds": KINDS, **_OWN}
    source = render(__file__, "bytecode.py.in", block=BLOCK, slot=SLOT, depth=DEPTH, vector=VECTOR, **kinds)
    function = compiled(source, "interpret", (np.dtype(np.int64),))
    return ctypes.PYFUNCTYPE(None)(function.address), scratch.ctypes.data  # argument types would double the cost


def run(code: bytes, target: bytes, size: int) -> None:
    """Write the `size` values of a term's `code` to the array whose code is `target`."""
    interpret, scratch = _interpreter()
    interpret(_header(size, scratch, len(code)) + code + target)
