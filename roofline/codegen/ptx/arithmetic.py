"""The flops of PTX instructions, as they are once ptxas has turned them into machine code."""

import math
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from roofline.codegen.ptx.parsing import NAME, Function, Instruction, UnsupportedPtx


class Kind(NamedTuple):
    """`name` and `dtype` are those of a profile's operation; `label` is what the flops are listed under."""

    name: str
    dtype: str
    label: str


Flops = Counter[Kind]
DTYPES = {"f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16", "tf32": "tf32"}
BASIC = {"add": "add", "sub": "add", "mul": "multiply", "fma": "fma", "mad": "fma"}
EXTREMES = {"min": "minimum", "max": "maximum"}
FUNCTIONS = {"div": "divide", "rcp": "divide", "sqrt": "sqrt", "rsqrt": "sqrt", "ex2": "exp2", "lg2": "log2"} | {
    name: name for name in ("sin", "cos", "tanh")
}
# The FMAs, products and sums with which ptxas refines the special function unit's estimate, for ordinary numbers.
REFINEMENTS = {
    "div.f32": (5, 0, 0),
    "rcp.f32": (2, 0, 1),
    "sqrt.f32": (2, 2, 0),
    "div.f64": (7, 1, 0),
    "rcp.f64": (5, 0, 0),
    "sqrt.f64": (5, 3, 0),
    "rsqrt.f64": (3, 2, 0),
}
ROUNDINGS = {"rn", "rz", "rm", "rp"}


def flops(function: Function) -> dict[Instruction, Flops]:
    """What one thread does in each instruction that has flops."""
    found = {one: done for one in function.instructions if (done := _flops(one))}
    for product, sums in _contractions(function):
        ((kind, lanes),) = found.pop(product).items()
        found |= {one: Counter({Kind("fma", kind.dtype, "fma"): 2 * lanes}) for one in sums}
    return found


def _flops(one: Instruction) -> Flops:
    name, modifiers = one.name, one.modifiers
    if name == "mma" or (name in ("wmma", "wgmma") and modifiers[0].startswith("mma")):
        return _product(one)
    if not (scalars := [word for word in modifiers if word.removesuffix("x2") in DTYPES]):
        return Counter()
    scalar = scalars[0].removesuffix("x2")
    dtype, lanes = DTYPES[scalar], 1 + scalars[0].endswith("x2")
    if one.opcode == "cvt.ftz.f64.f32":  # a product by 1 flushes denormals
        return Counter({Kind("multiply", "float32", "multiply"): 1})
    if name in BASIC:
        return Counter({Kind(BASIC[name], dtype, BASIC[name]): lanes * (1 + (BASIC[name] == "fma"))})
    if name in EXTREMES:
        return Counter({Kind("add", dtype, EXTREMES[name]): lanes * (len(one.operands) - 2)})
    if name in ("atom", "red") and {"add", *EXTREMES}.intersection(modifiers):
        return Counter({Kind("add", dtype, "atomic"): lanes * vector_length(one)})
    if name not in FUNCTIONS:
        return Counter()
    function = Kind(FUNCTIONS[name], dtype, FUNCTIONS[name])
    if not (ROUNDINGS.intersection(modifiers) or one.opcode == "rsqrt.approx.f64"):
        by_constant = name == "div" and one.operands[2][0].isdigit()
        return Counter({Kind("multiply", dtype, "multiply") if by_constant else function: lanes})
    fmas, products, sums = REFINEMENTS[f"{name}.{scalar}"]
    steps = {"fma": 2 * fmas, "multiply": products, "add": sums}
    done = Counter({Kind(step, dtype, function.label): count for step, count in steps.items()})
    done.update({function: 1, Kind("fma", dtype, function.label): -1})  # one of the flops stands for the function
    done[Kind("fma", "float32", function.label)] += 2 * ((name, scalar) == ("div", "f64"))  # a test of the range
    return +done


def vector_length(one: Instruction) -> int:
    return next((int(word[1:]) for word in one.modifiers if re.fullmatch(r"v\d+", word)), 1)


def tile(one: Instruction) -> dict[str, int]:
    """The m, n and k of a tensor-core instruction."""
    if not (found := re.search(r"\.m(?P<m>\d+)n(?P<n>\d+)k(?P<k>\d+)", one.opcode)):
        raise UnsupportedPtx(f"the instruction {one.opcode}")
    return {axis: int(extent) for axis, extent in found.groupdict().items()}


def _product(one: Instruction) -> Flops:
    """A thread's share of a product on the tensor cores, in the precision of its factors."""
    types = [word for word in one.modifiers if re.fullmatch(r"(?:[fsub]|bf|tf)\d+|e\dm\d", word)]
    factors = "f16" if len(types) == 2 else types[1]  # wmma names only the accumulators for these
    if re.fullmatch(r"[sub]\d+", factors):
        return Counter()
    if factors not in DTYPES:
        raise UnsupportedPtx(f"the instruction {one.opcode}, for whose precision there is no roof")
    threads = 128 if one.name == "wgmma" else 8 if "m8n8k4" in one.modifiers and factors == "f16" else 32
    sparse = any(word.partition("::")[0] == "sp" for word in one.modifiers)
    return Counter({Kind("matmul", DTYPES[factors], "matmul"): (2 - sparse) * math.prod(tile(one).values()) // threads})


def _contractions(function: Function) -> list[tuple[Instruction, list[Instruction]]]:
    """Products that only feed sums, each of which ptxas turns into an FMA unless a rounding mode forbids it."""
    uses: dict[str, list[Instruction]] = defaultdict(list)
    for one in function.instructions:
        for register in re.findall(NAME, " ".join(one.operands)):
            uses[register].append(one)
    found = []
    fused: set[Instruction] = set()
    for product in function.instructions:
        if product.name != "mul" or product.guard or not _flops(product) or {*product.modifiers} - {"ftz", *_TYPES}:
            continue
        first, *sums = uses[result := product.operands[0]]
        free = (
            one.name in ("add", "sub") and one.modifiers == product.modifiers and one.operands[0] != result
            for one in sums
        )
        if first is product and sums and all(free) and len({*sums} - fused) == len(sums):
            found.append((product, sums))
            fused.update(sums)
    return found


_TYPES = [scalar + pair for scalar in DTYPES for pair in ("", "x2")]
