"""The one table of probe expressions, and their source for both devices.

An expression runs on symbols to give its code and its counts, and on NumPy arrays to give the answer to check against.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from roofline.codegen import Expr, flops, ordered, scalar, symbol
from roofline.codegen.source import CUDA, SIMD, contract, indent, with_real

S = 3.0  # the value of the scalar s
BLOCK = 256  # GPU threads


@dataclass(frozen=True)
class Kernel:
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

    def lines(self, cuda: bool, operand: str) -> tuple[list[str], str]:
        """Statements and the name of their result, where `operand` spells array k as `operand.format(k)`."""
        names = {scalar("s"): "s"} | {symbol(k): operand.format(k) for k in self.reads}
        [result] = contract([self.graph])
        return (CUDA if cuda else SIMD).statements([result], names), names[result]


KERNELS = {
    "read": Kernel(2, lambda x, s: x[0] + x[1], reduces=True),
    "copy": Kernel(2, lambda x, s: x[1]),
    "scale": Kernel(2, lambda x, s: s * x[1]),
    "add": Kernel(3, lambda x, s: x[1] + x[2]),
    "triad": Kernel(3, lambda x, s: x[1] + s * x[2]),
    "update": Kernel(1, lambda x, s: x[0] + s),
    "sum of 3": Kernel(4, lambda x, s: sum(x[1:])),
    "sum of 15": Kernel(16, lambda x, s: sum(x[1:])),  # more arrays than a cache set has ways
}
# Iterated in registers. With s = 1 each adds one, so the result counts the iterations that really ran.
CHAINS = {"FMA": Kernel(1, lambda x, s: x[0] * s + s), "add": KERNELS["update"]}

_PYTHON_HEAD = """from numpy import {dtype} as real

from roofline.codegen.simd import fma, load, offset, prefetch, splat, store, stream

LANES = {lanes}
"""
WIDE = 4  # registers that a step of a loop fills; LLVM splits a vector that is wider than one
LINE, AHEAD = 16, 256  # words of a cache line, and how many ahead it is prefetched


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
    # LLVM unrolls the inner loops; unrolled source would take Numba twice as long to compile.
    return f"""{_PYTHON_HEAD.format(dtype="float32", lanes=step if kernel.reduces else lanes)}

def sweep(thread, threads, data, sums, number, slab, pitch, n, passes):
    s = total = splat(number[0], LANES)
{indent(f"x{k} = offset(data, thread * slab + {k} * pitch)" for k in range(kernel.arrays))}
    part = n // {sections}
    for _ in range(passes):
        for i in range(0, part, {step}):
            for section in range({sections}):
                first = i + section * part
{indent((f"prefetch(x{k}, first + {AHEAD + line})" for k in fetched for line in range(0, step, LINE)), 4)}
                for vector in range({step} // LANES):
                    at = first + vector * LANES
{indent([*lines, write], 5)}
    {"store(sums, thread * LANES, total - s)" if kernel.reduces else ""}
"""


@functools.cache
def gpu_stream(name: str, streaming: bool) -> str:
    """As on the CPU, with sizes in float4. Loads go past L1, so that repeated passes measure L2."""
    kernel, body = KERNELS[name], []
    for part in "xyzw":
        lines, result = kernel.lines(True, f"x{{}}.{part}")
        body.append(f"{{ {' '.join(lines)} y.{part} {'+=' if kernel.reduces else '='} {result}; }}")
    loads = [f"const float4 x{k} = __ldcg(data + {k} * pitch + i);" for k in kernel.reads]
    write = [] if kernel.reduces else [f"{'__stcs' if streaming else '__stcg'}(data + i, y);"]
    return f"""
extern "C" __global__ void sweep(float4* data, float4* sums, float s, long long pitch, long long n, int passes) {{
    const long long first = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    const long long stride = gridDim.x * (long long)blockDim.x;
    float4 y = {{0, 0, 0, 0}};
    #pragma unroll 1
    for (int pass = 0; pass < passes; ++pass)
        #pragma unroll 1
        for (long long i = first; i < n; i += stride) {{
{indent(loads + body + write, 3)}
        }}
    {"sums[first] = y;" if kernel.reduces else ""}
}}
"""


# Validation has kernels of its own, since CuPy's general ones would take longer to compile than the probe to run.
GPU_PERIODIC = """
#define EACH for (long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

extern "C" __global__ void fill(int* array, long long n, const int* period, int length) {
    EACH array[i] = period[i % length];
}

extern "C" __global__ void compare(const float* array, long long n, const float* period, int length, int* differs) {
    EACH if (array[i] != period[i % length]) *differs = 1;
}
"""


def cpu_chains(name: str, dtype: str, lanes: int, chains: int) -> str:
    """Each thread iterates the expression on `chains` independent vectors."""
    body = []
    for u in range(chains):
        lines, result = CHAINS[name].lines(False, f"x{u}")
        body += [*lines, f"x{u} = {result}"]
    return f"""{_PYTHON_HEAD.format(dtype=dtype, lanes=lanes)}

def iterate(thread, threads, start, end, number, iterations):
    s = splat(number[0], LANES)
{indent(f"x{u} = load(start, (thread * {chains} + {u}) * LANES, LANES)" for u in range(chains))}
    for _ in range(iterations):
{indent(body, 2)}
{indent(f"store(end, (thread * {chains} + {u}) * LANES, x{u})" for u in range(chains))}
"""


def gpu_chains(name: str, dtype: str, chains: int) -> str:
    lines, result = CHAINS[name].lines(True, "x[u]")
    source = f"""
extern "C" __global__ void iterate(const real* start, real* end, real s, int iterations) {{
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) * {chains};
    real x[{chains}];
    for (int u = 0; u < {chains}; ++u) x[u] = start[first + u];
    #pragma unroll 32
    for (int i = 0; i < iterations; ++i)
        for (int u = 0; u < {chains}; ++u) {{ {" ".join(lines)} x[u] = {result}; }}
    for (int u = 0; u < {chains}; ++u) end[first + u] = x[u];
}}
"""
    return with_real(dtype, source)
