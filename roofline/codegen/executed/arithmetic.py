"""The floating-point operations of LLVM's instructions: their kind, the lanes that matter, and their chains."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from roofline.codegen.executed.parsing import FLOATS, Block, Function, Instruction, Operand, element_of, lanes_of
from roofline.profile import Operation

INSTRUCTIONS = {"fadd": "add", "fsub": "add", "fmul": "multiply", "fdiv": "divide", "frem": "fmod"}
# The functions of LLVM, the C library, SVML and Numba, by their names in NumPy. Those without one cost no flops.
FUNCTIONS = (
    {name: name for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot".split()}  # noqa: SIM905
    | {name: name for name in "erf erfc gamma lgamma floor ceil trunc rint fmod ldexp frexp nextafter fma".split()}  # noqa: SIM905
    | {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}
    | dict.fromkeys(("minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum", "fmin", "fmax"), "add")
    | dict.fromkeys(("nearbyint", "round", "roundeven", "lrint", "llrint", "lround", "llround"), "rint")
    | dict.fromkeys(("pow", "powi", "cpow"), "power")
    | {"fmuladd": "fma", "tgamma": "gamma", "fixed_fmod": "fmod", "remainder": "fmod", "exp10": "exp", "sincos": "sin"}
    | {"modf": "trunc", "invsqrt": "sqrt"}
    | dict.fromkeys(("fabs", "copysign", "is", "fptosi", "fptoui", "canonicalize"), "")
)
REDUCTIONS = {"fadd": "add", "fmul": "multiply"}  # the others are minima and maxima
CHAINS = 4  # independent chains that hide the latency of an operation
PURE = {*INSTRUCTIONS, "fneg", "fcmp", "select", "fpext", "fptrunc", "freeze"}

Guard = frozenset[tuple[Operand, bool]]  # conditions, each with the value that it must have


class Arithmetic(NamedTuple):
    operation: Operation  # with the flops of one lane
    guard: Guard  # a lane counts only if this holds, since its result is otherwise thrown away
    repeats: int  # the lanes of one execution


def math_function(name: str) -> str | None:
    """NumPy's name for a function that LLVM code calls, or None if it is no mathematical function."""
    found = re.fullmatch(r"llvm\.(\w+)\..*|__svml_(\w+?)f?\d\d?(?:_\w+)?|(?:numba_|npy_|_)?(\w+)", name)
    stem = next(filter(None, found.groups())) if found else ""
    return FUNCTIONS.get(stem, FUNCTIONS.get(stem.removesuffix("f")))


def arithmetic(function: Function) -> list[list[Arithmetic]]:
    """Of each block."""
    kinds = {one: kind for one in function.instructions() if (kind := _kind(one))}
    kinds |= _extremes(function)
    if not kinds:
        return [[] for _ in function.blocks]
    cycles = _cycles(function)
    return [_of_block(function, block, kinds, cycles) for block in function.blocks]


def _kind(one: Instruction) -> tuple[str, str] | None:
    """The name of its operation, and the type that it works on."""
    if one.opcode in INSTRUCTIONS:
        return INSTRUCTIONS[one.opcode], one.operands[0].type
    if one.function.startswith("llvm.vector.reduce.f"):
        return REDUCTIONS.get(one.function.split(".")[3], "add"), one.operands[-1].type
    if one.function and (name := math_function(one.function)):
        complex_part = "float" if one.function.endswith("f") else "double"  # numba_cpow takes pointers
        return name, one.operands[0].type if element_of(one.operands[0].type) in FLOATS else complex_part
    return None


def _extremes(function: Function) -> dict[Instruction, tuple[str, str]]:
    """Minima and maxima that are written as a choice between two values that were compared."""
    compared = {
        frozenset(one.operands)
        for one in function.instructions()
        if one.opcode == "fcmp" and not re.search(r" (uno|ord|[ou]eq|[ou]ne) ", one.text)
    }
    found: dict[Any, Any] = {}
    for block in function.blocks:
        choices = {frozenset(one.operands[1:]): one for one in block.instructions if one.opcode == "select"}
        found |= {one: ("add", one.operands[1].type) for pair, one in choices.items() if pair in compared}
    return found


def _of_block(
    function: Function, block: Block, kinds: dict[Instruction, tuple[str, str]], cycles: dict[Instruction, int]
) -> list[Arithmetic]:
    found = {one: kinds[one] for one in block.instructions if one in kinds}
    if not found:
        return []
    guards, fused = _guards(function, block), _contracted(function, block)
    serial = _critical_path(block, cycles, found.keys() - fused.keys())
    result = []
    for one, (name, kind) in found.items():
        if one in fused:
            continue
        name, lanes = "fma" if one in fused.values() else name, lanes_of(kind)
        guard = guards[one] | _neutral(function, one)
        in_order = "vector.reduce" in one.function
        operation = Operation(
            name, FLOATS[element_of(kind)], 1 + (name == "fma"), 1 if in_order else lanes, one in serial
        )
        fitting = frozenset(part for part in guard if lanes_of(part[0].type) in (1, lanes) and not in_order)
        result.append(Arithmetic(operation, fitting, lanes))
    return result


def _contracted(function: Function, block: Block) -> dict[Instruction, Instruction]:
    """The products that become part of an FMA, each with its sum."""
    pairs: dict[Instruction, Instruction] = {}
    allowed = {one for one in block.instructions if {"fast", "contract"} & {*one.flags}}
    for one in block.instructions:
        users = function.users[one.result] if one in allowed and one.opcode == "fmul" else []
        if len(users) == 1 and users[0] in allowed and users[0].opcode in ("fadd", "fsub"):
            pairs.setdefault(users[0], one)
    return {product: total for total, product in pairs.items()}


def _guards(function: Function, block: Block) -> dict[Instruction, Guard]:
    """When each value is needed. LLVM turns a branch into code that computes both sides and then chooses."""
    guards: dict[Instruction, Guard] = defaultdict(frozenset)
    here = set(block.instructions)

    def needed(value: str, user: Instruction) -> Guard:
        if user not in here:
            return frozenset()
        if user.opcode == "select" and user.uses.count(value) == 1 and user.operands[0].value != value:
            return guards[user] | {(user.operands[0], user.operands[1].value == value)}
        if user.function.startswith(("llvm.masked.store", "llvm.masked.scatter")) and user.operands[0].value == value:
            return frozenset({(user.operands[-1], True)})
        return guards[user]

    for one in reversed(block.instructions):
        pure = one.opcode in PURE or (one.function and math_function(one.function) is not None)
        if pure and (users := function.users.get(one.result)):
            guards[one] = frozenset.intersection(*(needed(one.result, user) for user in users))
    return guards


def _neutral(function: Function, one: Instruction) -> Guard:
    """LLVM writes `if c: s += x` as `s += x if c else -0.0`."""
    if one.opcode == "fadd":
        for choice in map(function.definitions.get, one.uses):
            if choice and choice.opcode == "select":
                for arm in 1, 2:
                    if re.fullmatch(r"(splat \(\w+ )?-0\.0+e\+00\)?", choice.operands[arm].value):
                        return frozenset({(choice.operands[0], arm == 2)})
    return frozenset()


def _cycles(function: Function) -> dict[Instruction, int]:
    """Instructions whose result comes back to them in a later turn of a loop, each with the number of its cycle."""
    carrying = {*PURE, "phi", "call", "insertelement", "extractelement", "shufflevector", "load", "store"}
    nodes = {one: i for i, one in enumerate(one for one in function.instructions() if one.opcode in carrying)}
    edges = [
        (nodes[source], nodes[one])
        for one in nodes
        if one.opcode != "load"
        for source in map(function.definitions.get, one.uses)
        if source in nodes
    ]
    for block in function.blocks:  # a sum that is kept in memory
        if f"%{block.label}" in block.instructions[-1].uses:
            moving = {one.result for one in block.instructions}
            stores = {one.operands[1]: one for one in block.instructions if one.opcode == "store"}
            loads = (one for one in block.instructions if one.opcode == "load" and one.operands[1].value not in moving)
            edges += [(nodes[stores[one.operands[1]]], nodes[one]) for one in loads if one.operands[1] in stores]
    graph = coo_array((np.ones(len(edges)), np.array(edges, int).reshape(-1, 2).T), (len(nodes), len(nodes)))
    labels = connected_components(graph, connection="strong")[1]
    sizes = np.bincount(labels)
    return {one: int(labels[i]) for one, i in nodes.items() if sizes[labels[i]] > 1}


def _critical_path(block: Block, cycles: dict[Instruction, int], costly: set[Instruction]) -> set[Instruction]:
    """The longest chain that a loop carries through this block, unless there are enough chains to hide its latency."""
    paths: dict[str, tuple[int, tuple[Instruction, ...]]] = {}
    for one in block.instructions:
        if one in cycles and one.result:
            before = [paths[name][1] for name in one.uses if name in paths and paths[name][0] == cycles[one]]
            longest = () if one.opcode == "phi" else max(before, key=len, default=())
            paths[one.result] = cycles[one], longest + (one,) * (one in costly)
    chains = {cycle: path for cycle, path in sorted(paths.values(), key=lambda item: len(item[1])) if path}
    critical = max(chains.values(), key=len, default=())
    return set(critical) if sum(map(len, chains.values())) < CHAINS * len(critical) else set()
