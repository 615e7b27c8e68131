"""The one table of probe expressions, and their source for both devices.

An expression runs on symbols to give its code and its counts, and on NumPy arrays to give the answer to check against.
"""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from roofline.codegen import Expr, flops, ordered, scalar, symbol
from roofline.codegen.host import CACHE_LINE
from roofline.codegen.source import CUDA, SIMD, contract, indent, render, with_real
from roofline.profile import Operation

S = 3.0  # the value of the scalar s
BLOCK = 256  # GPU threads


@dataclass(frozen=True)
class Formula:
    """`x[0] = expression(x, s)` at each element of the arrays `x`, or if it `reduces`, the sum of the expression."""

    arrays: int
    expression: Callable[[Any, Any], Any]
    reduces: bool = False

    @functools.cached_property
    def graph(self) -> Expr:
        return self.expression([symbol(k) for k in range(self.arrays)], scalar("s"))

    @property
    def reads(self) -> list[int]:
        return [node.attr for node in ordered([self.graph]) if node.op == "symbol"]

    @property
    def words(self) -> int:
        """Read and written, per element."""
        return len(self.reads) + (not self.reduces)

    @property
    def flops(self) -> int:
        return flops([self.graph]) + self.reduces

    def operations(self, elements: int, dtype: str) -> tuple[Operation, ...]:
        names = Counter(node.op for node in ordered(contract([self.graph])) if node.op in ("add", "multiply", "fma"))
        names["add"] += self.reduces
        return tuple(Operation(name, dtype, elements * n * (1 + (name == "fma"))) for name, n in (+names).items())

    def lines(self, cuda: bool, operand: str) -> tuple[list[str], str]:
        """Statements and the name of their result, where `operand` spells array k as `operand.format(k)`."""
        names = {scalar("s"): "s"} | {symbol(k): operand.format(k) for k in self.reads}
        [result] = contract([self.graph])
        return (CUDA if cuda else SIMD).statements([result], names), names[result]


KERNELS = {
    "read": Formula(2, lambda x, s: x[0] + x[1], reduces=True),
    "copy": Formula(2, lambda x, s: x[1]),
    "scale": Formula(2, lambda x, s: s * x[1]),
    "add": Formula(3, lambda x, s: x[1] + x[2]),
    "triad": Formula(3, lambda x, s: x[1] + s * x[2]),
    "update": Formula(1, lambda x, s: x[0] + s),
    "sum of 3": Formula(4, lambda x, s: sum(x[1:])),
    "sum of 15": Formula(16, lambda x, s: sum(x[1:])),  # more arrays than a cache set has ways
}
# Iterated in registers. With s = 1 each adds one, so the result counts the iterations that really ran.
CHAINS = {"FMA": Formula(1, lambda x, s: x[0] * s + s), "add": KERNELS["update"]}
# This one adds two. It is for CPUs, some of which add in pipes of their own, beside those that multiply.
CPU_CHAINS = CHAINS | {"FMA and add": Formula(1, lambda x, s: x[0] * s + s + s)}

WIDE = 4  # registers that a step of a loop fills; LLVM splits a vector that is wider than one
LINE, AHEAD = CACHE_LINE // 4, 256  # words of a cache line, and how many ahead it is prefetched


@functools.cache
def cpu_stream(name: str, streaming: bool, lanes: int, sectioned: bool) -> str:
    """Each thread goes `passes` times through its own arrays of `n` words, which lie `pitch` apart.

    `sectioned` code goes through four parts of them at once, and prefetches. One core then has more of its loads
    under way than the hardware would start by itself, which is what limits it in DRAM.
    """
    kernel = KERNELS[name]
    sections, step = (4, max(2 * lanes, LINE)) if sectioned else (1, WIDE * lanes)
    fetched = (kernel.reads if streaming else range(kernel.arrays)) if sectioned else ()
    lines, result = kernel.lines(False, "load(x{}, at, LANES)")
    write = f"total = total + {result}" if kernel.reduces else f"{'stream' if streaming else 'store'}(x0, at, {result})"
    prefetches = (f"prefetch(x{k}, first + {AHEAD + line})" for k in fetched for line in range(0, step, LINE))
    return render(
        __file__,
        "stream.py.in",
        dtype="float32",
        lanes=step if kernel.reduces else lanes,
        arrays=indent(f"x{k} = offset(data, thread * slab + {k} * pitch)" for k in range(kernel.arrays)),
        sections=sections,
        step=step,
        prefetches=indent(prefetches, 4),
        body=indent([*lines, write], 5),
        finish="store(sums, thread * LANES, total - s)" if kernel.reduces else "",
    )


@functools.cache
def gpu_stream(name: str, streaming: bool) -> str:
    """As on the CPU, with sizes in float4. Loads go past L1, so that repeated passes measure L2."""
    kernel, body = KERNELS[name], []
    for part in "xyzw":
        lines, result = kernel.lines(True, f"x{{}}.{part}")
        body.append(f"{{ {' '.join(lines)} y.{part} {'+=' if kernel.reduces else '='} {result}; }}")
    loads = [f"const float4 x{k} = __ldcg(data + {k} * pitch + i);" for k in kernel.reads]
    write = [] if kernel.reduces else [f"{'__stcs' if streaming else '__stcg'}(data + i, y);"]
    finish = "sums[first] = y;" if kernel.reduces else ""
    return render(__file__, "stream.cu", body=indent(loads + body + write, 3), finish=finish)


def gpu_periodic() -> str:
    """The kernels `fill` and `compare`, for arrays that repeat a period."""
    return render(__file__, "periodic.cu")


def cpu_chains(name: str, dtype: str, lanes: int, chains: int) -> str:
    """Each thread iterates the expression on `chains` independent vectors."""
    body = []
    for u in range(chains):
        lines, result = CPU_CHAINS[name].lines(False, f"x{u}")
        body += [*lines, f"x{u} = {result}"]
    loads = indent(f"x{u} = load(start, (thread * {chains} + {u}) * LANES, LANES)" for u in range(chains))
    stores = indent(f"store(end, (thread * {chains} + {u}) * LANES, x{u})" for u in range(chains))
    return render(__file__, "chains.py.in", dtype=dtype, lanes=lanes, loads=loads, body=indent(body, 2), stores=stores)


def gpu_chains(name: str, dtype: str, chains: int) -> str:
    lines, result = CHAINS[name].lines(True, "x[u]")
    return with_real(dtype, render(__file__, "chains.cu", chains=chains, body=" ".join(lines), result=result))
