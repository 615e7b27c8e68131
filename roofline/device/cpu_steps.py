"""The steps of a fused CPU kernel. Each is a C function with the signature of NumPy's inner loops.

A run of plain arithmetic becomes one generated SIMD loop. Any other ufunc is NumPy's own loop, so it gives NumPy's very
bits at NumPy's speed; what it reads and writes stays in the first cache level.
"""

import ctypes
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roofline.codegen import Expr, ordered, typed
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import SIMD, indent, render
from roofline.codegen.typed import SIGNS, TypedDialect, type_of
from roofline.device.rules import Rule, conversion, rule_for
from roofline.hardware.cpu import cpu
from roofline.hardware.kernel_cache import compiled

AHEAD = 1024  # bytes by which an array is prefetched; with three or more streams the hardware alone falls behind
_PLAIN = {op: SIMD.operations[op] for op in ("add", "subtract", "multiply", "negative")}
VECTOR = TypedDialect.of(
    {
        "biuf": {op: f'compare({{}}, "{sign}", {{}})' for op, sign in SIGNS.items()}
        | {
            "cast": "convert({}, {type})",
            "nonzero": 'compare({0}, "!=", zero({0}))',
            "where": "choose({}, {}, {})",
            "maximum": 'choose(bit_or(compare({0}, ">", {1}), compare({0}, "!=", {0})), {0}, {1})',
            "minimum": 'choose(bit_or(compare({0}, "<", {1}), compare({0}, "!=", {0})), {0}, {1})',
            "isnan": 'compare({0}, "!=", {0})',
        },
        "biu": {"bitwise_and": "{} & {}", "bitwise_or": "bit_or({}, {})", "bitwise_xor": "bit_xor({}, {})"},
        "b": {"invert": 'compare({0}, "==", zero({0}))'},
        "iuf": _PLAIN | {"square": "{0} * {0}"},
        "f": {op: op + "({})" for op in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")}
        | {"divide": "{} / {}", "absolute": "fabs({})"},
    },
    "{} = {}",
    {"bool": "uint8"},
)
# Converting and choosing, for which NumPy has no inner loops, one element at a time.
SINGLE = TypedDialect.of(
    {"biufc": {"cast": "{type}({})", "nonzero": "{} != 0", "where": "{1} if {0} else {2}"}}, "{} = {}", VECTOR.types
)
_own_loops: dict[Rule, tuple[int, int]] = {}


class Step(NamedTuple):
    """`function(addresses, count, gaps, data)` reads and then writes `operands`."""

    function: int
    data: int
    operands: list[Expr]


class _Ufunc(ctypes.Structure):
    """The start of PyUFuncObject, from NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("ntypes", ctypes.c_int),
    )


def _loop_table(ufunc: np.ufunc) -> _Ufunc | None:
    """The ufunc's struct, or None if this NumPy lays it out otherwise, and so none of its loops can be fused.

    The counts before and after the two pointers must be those that Python reports, before either pointer is followed.
    NumPy's `_get_strided_loop` is no safer: it is private, and its answer is another struct to copy by hand.
    """
    if type(ufunc) is not np.ufunc or np.ufunc.__basicsize__ < ctypes.sizeof(_Ufunc):
        return None
    table = _Ufunc.from_address(id(ufunc))
    same = (*table.counts[:3], table.ntypes) == (ufunc.nin, ufunc.nout, ufunc.nargs, ufunc.ntypes)
    return table if same and table.functions else None


@functools.cache
def numpy_loop(op: str, *dtypes: np.dtype) -> tuple[int, int] | None:
    """The address and the data of NumPy's inner loop for these input and output types."""
    ufunc = getattr(np, op)
    if (table := _loop_table(ufunc)) is None:
        return None
    for index, codes in enumerate(ufunc.types):
        if tuple(map(np.dtype, codes.replace("->", ""))) == dtypes and table.functions[index]:
            return table.functions[index], (table.data[index] if table.data else None) or 0
    return None


def in_vectors(node: Expr) -> bool:
    dtypes = {type_of(arg) for arg in node.args[node.op == "where" :]}
    return len(dtypes) == 1 and VECTOR.knows(node.op, *dtypes) and type_of(node).kind != "c"


def _compile(lines: list[str], operands: list[Expr], data: int = 0) -> Step:
    pointers = [f"p{k} = pointer(args[{k}], {VECTOR.name(node)})" for k, node in enumerate(operands)]
    words = np.dtype(np.int64)
    function = compiled(
        render(__file__, "step.py.in", body=indent(pointers + lines)), "step", (words, words, words, None)
    )
    return Step(function.address, data, operands)


def ready_loop(rule: Rule) -> tuple[int, int] | None:
    """`loop`, unless that would compile."""
    if rule is conversion(dtype := rule.output):
        bits = dtype if dtype.kind == "c" else np.dtype(f"u{dtype.itemsize}")
        if copy := numpy_loop("positive", bits, bits):
            return copy
    own = rule.op in ("cast", "nonzero", "where")
    return _own_loops.get(rule) if own else numpy_loop(rule.op, *rule.inputs, rule.output)


def loop(rule: Rule) -> tuple[int, int]:
    """The address and the data of a function for this rule alone, at any strides."""
    if ready := ready_loop(rule):
        return ready
    args = [typed.leaf("symbol", k, dtype) for k, dtype in enumerate(rule.inputs)]
    operands = [*args, node := typed.operation(rule.op, args, rule.output)]
    values = [f"x{k}" for k in range(len(args))]
    if rule.op == "cast" and rule.output.kind != "c":
        values[0] += ".real"

    def body(*strides: object) -> list[str]:
        lines = [f"x{k} = p{k}[i * {stride}]" for k, stride in enumerate(strides[:-1])]
        lines.append(f"p{len(args)}[i * {strides[-1]}] = {SINGLE.spell(node, values)}")
        return ["    for i in range(size):", *("        " + line for line in lines)]

    names = [f"s{k}" for k in range(len(operands))]
    lines = [f"{name} = gaps[{k}] // {type_of(operands[k]).itemsize}" for k, name in enumerate(names)]
    for choices in itertools.product((1, 0), repeat=len(args) - 1):  # LLVM vectorises a loop of known strides
        lines += [f"if ({', '.join(names)}) == {(1, *choices, 1)}:", *body(1, *choices, 1), "    return"]
    _own_loops[rule] = _compile([*lines, *(line[4:] for line in body(*names))], operands)[:2]
    return _own_loops[rule]


def lone_step(node: Expr) -> Step:
    """The step for a node that is not computed in vectors."""
    return Step(*loop(rule_for(node.op, tuple(map(type_of, node.args)), type_of(node))), [*node.args, node])


def vector_step(inputs: Sequence[Expr], outputs: Sequence[Expr], gaps: Mapping[Expr, int], streaming: bool) -> Step:
    """One loop from `inputs` to `outputs`. If `streaming`, the last output passes the caches wherever it is aligned."""
    operands = [*inputs, *outputs]
    widest = max(type_of(node).itemsize for node in (*inputs, *ordered(outputs, inputs)))
    lanes = min(CACHE_LINE, cpu().vector_bits // 4) // widest
    lines = [f"s{k} = p{k}[0]" for k, node in enumerate(inputs) if not gaps[node]]
    lines.append(f"whole = size - size % {lanes}")
    lines.append(f"passing = streaming != 0 and args[{len(operands) - 1}] % {CACHE_LINE} == 0")
    for width, span in (lanes, f"0, whole, {lanes}"), (1, "whole, size"):
        names = {node: f"x{k}" for k, node in enumerate(inputs)}
        body = []
        for k, node in enumerate(inputs):
            dense = gaps[node] == type_of(node).itemsize
            read = f"load(p{k}, i" if dense else f"load_strided(p{k}, i, gaps[{k}]" if gaps[node] else f"splat(s{k}"
            body.append(f"x{k} = {read}, {width})")
            if dense and width > 1 and node.op == "symbol":
                body.append(f"prefetch(p{k}, i + {AHEAD // gaps[node]})")
        body += VECTOR.statements(outputs, names)
        for k, node in enumerate(outputs, len(inputs)):
            if gaps[node] != type_of(node).itemsize:
                body.append(f"store_strided(p{k}, i, gaps[{k}], {names[node]})")
            elif width > 1 and node is outputs[-1]:
                body += [
                    "if passing:",
                    f"    stream(p{k}, i, {names[node]})",
                    "else:",
                    f"    store(p{k}, i, {names[node]})",
                ]
            else:
                body.append(f"store(p{k}, i, {names[node]})")
        lines += [f"for i in range({span}):", *("    " + line for line in body)]
    return _compile(lines, operands, int(streaming))
