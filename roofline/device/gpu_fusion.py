"""A fused kernel on the GPU: each thread loads 16 bytes of each array, as one pack where the layouts allow."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.codegen import ordered
from roofline.codegen.source import indent, render
from roofline.codegen.typed import type_of
from roofline.device.cuda_functions import DIALECT
from roofline.device.rules import Rule
from roofline.device.storage import PACK, Stored
from roofline.device.terms import Program, nest
from roofline.hardware.gpu import gpu
from roofline.integers import ceil_div

BLOCK = 256


def fuses(rule: Rule) -> bool:
    return len(set(rule.inputs[rule.op == "where" :])) == 1 and DIALECT.knows(rule.op, rule.inputs[-1])


def _source(program: Program, strides: Sequence[tuple[int, ...]], width: int, turns: int, offset: str) -> str:
    """Arrays with the same strides share their index arithmetic. One that is not dense is read an element at a time."""
    patterns, dense = list(dict.fromkeys(strides)), [row[-1] == width for row in strides]
    names = {leaf: f"x{k}" for k, leaf in enumerate(program.leaves, 1)}
    values = [f"{DIALECT.name(leaf)} {name}" for leaf, name in names.items()]
    statements = [*DIALECT.statements([program.output], names), f"return {names[program.output]};"]
    result = DIALECT.name(program.output)
    parameters, registers, loads, loaded, direct = [f"{result}* x0"], [], [], [], []
    for k, leaf in enumerate(program.leaves, 1):
        kind = DIALECT.name(leaf)
        if leaf.varies:
            held = f"Pack<{kind}>" if dense[k] else kind
            registers.append(f"{held} r{k}[TURNS];")
            loads.append(f"r{k}[turn] = *(const {held}*)AT(x{k}, {patterns.index(strides[k])});")
        parameters.append(f"const {kind}{'*' * leaf.varies} x{k}")
        loaded.append(f"r{k}[turn]{'.at[i]' * dense[k]}" if leaf.varies else f"x{k}")
        direct.append(f"x{k}[{'i' if dense[k] else 0}]" if leaf.varies else f"x{k}")
    has_complex = any(type_of(node).kind == "c" for node in ordered([program.output]))
    return render(
        __file__,
        "fused.cu",
        functions=render(__file__, "functions.cuh") + render(__file__, "complex_functions.cuh") * has_complex,
        rank=len(strides[0]),
        width=width,
        turns=turns,
        offset=offset,
        block=BLOCK,
        patterns=len(patterns),
        result=result,
        values=", ".join(values),
        statements=indent(statements),
        parameters=", ".join(parameters),
        registers=indent(registers),
        loads=indent(loads, 2),
        loaded=", ".join(loaded),
        direct=", ".join(direct),
    )


@functools.cache
def _compiled(source: str) -> Any:
    kernel = gpu().kernel(source, "fused", "--fmad=false")  # NumPy rounds every product
    kernel.compile()
    return kernel


def lower(program: Program) -> tuple[str, int, NDArray[Any]]:
    """The kernel's source, the blocks of its grid, and its first argument."""
    extents, byte_strides = nest(program.layouts)
    sizes = [layout.dtype.itemsize if layout else 1 for layout in program.layouts]
    strides = [[stride // size for stride in row] for row, size in zip(byte_strides, sizes, strict=True)]
    full = PACK // max(sizes)
    packed = (len(extents) == 1 or extents[-1] % full == 0) and all(
        row[-1] == 0 or (row[-1] == 1 and layout and layout.packed and not any(step % full for step in row[:-1]))
        for row, layout in zip(strides, program.layouts, strict=True)
    )
    width, turns = (full, 1) if packed else (1, min(full, 4))
    extents[-1], left = divmod(extents[-1], width)
    rows = [(*row[:-1], row[-1] * width) for row in strides]
    packs = math.prod(extents)
    reach = max((one.high - one.low) // one.dtype.itemsize for one in program.layouts if one)
    source = _source(program, rows, width, turns, "int" if reach < 1 << 31 else "long long")
    words = np.array([packs, left, *extents, *(stride for row in dict.fromkeys(rows) for stride in row)], np.int64)
    return source, max(1, ceil_div(packs, BLOCK * turns)), words.view([("words", np.int64, words.shape)])


class Fused:
    """Call it with the target and the program's leaves."""

    threads = None

    def __init__(self, program: Program, threads: int | None) -> None:
        source, blocks, self._nest = lower(program)
        self._kernel, self._grid = _compiled(source), (blocks,)

    def __call__(self, target: Stored, leaves: Sequence[Any]) -> None:
        args = [leaf.data if type(leaf) is Stored else leaf for leaf in leaves]
        self._kernel(self._grid, (BLOCK,), (self._nest, target.data, *args))
