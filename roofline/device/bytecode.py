"""Expressions on small CPU arrays as postfix code, which grows as they are written and runs with no plan or compiler.

An instruction is two words. `ARRAY + KINDS * stride` and an address, or `SCALAR` and a value, push an operand.
`CALL + KINDS * number` and the address of that loop's description replace its inputs by its output.
"""

import ctypes
import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from roofline.codegen.source import render
from roofline.device.rules import FUSED, Rule, cast
from roofline.hardware.memory import aligned_empty

SMALL = 64 << 10  # bytes of a result; beyond them, threads and a compiled kernel repay looking the graph up
MOST_BYTES = 512 << 10  # of an array that has code; beyond them, threads repay planning a new graph
MOST_NODES = 64  # operations in a kernel
BLOCK = 1024  # elements that go through all instructions at a time
SLOT = 16 * BLOCK + 256  # bytes for a block of any type; the rest keeps slots apart in the cache
DEPTH = 2 * MOST_NODES + 1  # operands on the stack
ARRAY, SCALAR, CALL, KINDS = 0, 1, 2, 4
instruction, _header = struct.Struct("2q").pack, struct.Struct("5q").pack
SCALARS = {dtype: struct.Struct(f"q{dtype.char}0q").pack for dtype in FUSED if dtype.kind != "c"}
_calls: dict[Rule, bytes] = {}
_kept: list[Any] = []  # what compiled code reaches by address


def call(rule: Rule) -> bytes:
    """Empty if the rule's loop is yet to be compiled. That is left to a launch, since many terms never have one."""
    if rule not in _calls:
        from roofline.device.cpu_steps import ready_loop

        if not (loop := ready_loop(rule)):
            return b""
        _kept.append(words := (ctypes.c_int64 * 4)(*loop, len(rule.inputs), rule.output.itemsize))
        _calls[rule] = instruction(CALL + KINDS * len(_calls), ctypes.addressof(words))
    return _calls[rule]


def of(rule: Rule, args: Sequence[Any], shape: tuple[int, ...]) -> bytes:
    """The code of a term; empty if an operand has none, or is broadcast along some axes only."""
    code = b""
    for arg, dtype in zip(args, rule.inputs, strict=False):
        if isinstance(arg, np.generic):
            if dtype not in SCALARS:
                return b""
            code += SCALARS[dtype](SCALAR, arg)
            continue
        form = arg.form
        if not arg.code or (form.shape != shape and form.shape):
            return b""
        code += arg.code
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
    kinds = {"scalar": SCALAR, "call": CALL, "kinds": KINDS}
    source = render(__file__, "bytecode.py.in", block=BLOCK, slot=SLOT, depth=DEPTH, **kinds)
    function = compiled(source, "interpret", (np.dtype(np.int64),))
    return ctypes.PYFUNCTYPE(None)(function.address), scratch.ctypes.data  # argument types would double the cost


def run(code: bytes, target: int, stride: int, size: int) -> None:
    """Write the `size` values of a term's `code` from the address `target` on."""
    interpret, scratch = _interpreter()
    interpret(_header(target, stride, size, scratch, len(code)) + code)
