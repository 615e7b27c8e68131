"""The Mandelbrot set of the DevObject paper: one iteration, written once, as a kernel for the CPU and for the GPU.

Both kernels are `mandelbrot(counts, size, limit, left, bottom, spacing)`. They store for each point of a square the
iterations that it takes to reach |z| = 2, at most `limit`. Rows go up the imaginary axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.codegen import flops, symbol
from roofline.codegen.source import CUDA, SIMD, Dialect, contract, indent
from roofline.hardware.cpu import cpu

LEFT, BOTTOM, SIDE = -2.1, -1.6, 3.2
LIMIT = 512
ROUND = 8  # iterations between looks at whether to go on; a point that has escaped stays out, and stops counting
CHAINS = 4  # vectors iterated together, which hides the latency of each


def iteration(x: Any, y: Any, cx: Any, cy: Any) -> tuple[Any, Any, Any]:
    """|z|², and the parts of z² + c."""
    xx, yy = x * x, y * y
    return xx + yy, xx - yy + cx, (x + x) * y + cy


_SYMBOLS = {symbol(name): name for name in ("x", "y", "cx", "cy")}
FLOPS = flops(iteration(*_SYMBOLS))

_CPU = """from numpy import float32, int32

from roofline.codegen.lanes import compare, convert, pointer, some, stack
from roofline.codegen.simd import fma, lane, load, splat, store

LANES, ROUND = {lanes}, {round}


def mandelbrot(thread, threads, counts, size, limit, left, bottom, spacing):
    ramp = pointer(stack({lanes} * 4), float32)
    for k in range(LANES):
        ramp[k] = k
    zero, four, most = splat(float32(0), LANES), splat(float32(4), LANES), splat(int32(limit), LANES)
    for row in range(thread, size, threads):
        cy = fma(splat(float32(row), LANES), splat(spacing[0], LANES), splat(bottom[0], LANES))
        for column in range(0, size, LANES):
            columns = splat(float32(column), LANES) + load(ramp, 0, LANES)
            cx = fma(columns, splat(spacing[0], LANES), splat(left[0], LANES))
            x, y, norm, count = zero, zero, zero, splat(int32(0), LANES)
            for _ in range(0, limit, ROUND):
                for _ in range(ROUND):
{statements}
                    norm, x, y = {results}
                    count = count + convert(compare(norm, "<", four), int32)
                if not some(norm < four):
                    break
            if column + LANES <= size and not some(count > most):
                store(counts, row * size + column, count)
            else:
                for k in range(min(LANES, size - column)):
                    counts[row * size + column + k] = min(lane(count, k), limit)
"""

_GPU = """extern "C" __global__
void mandelbrot(int* counts, int size, int limit, float left, float bottom, float spacing) {{
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= size || row >= size) return;
    const float cx = fma(float(column), spacing, left), cy = fma(float(row), spacing, bottom);
    float x = 0, y = 0, norm = 0, count = 0;
    for (int done = 0; done < limit && norm < 4; done += {round}) {{
#pragma unroll
        for (int k = 0; k < {round}; ++k) {{
{statements}
            norm = {results[0]}, x = {results[1]}, y = {results[2]};
            if (norm < 4) count += 1;
        }}
    }}
    counts[(long long)row * size + column] = min(int(count), limit);
}}
"""


def _spelt(dialect: Dialect) -> tuple[list[str], list[str]]:
    names, outputs = dict(_SYMBOLS), contract(iteration(*_SYMBOLS))
    return dialect.statements(outputs, names), [names[output] for output in outputs]


def source(kind: str, scalar: bool = False) -> str:
    """The kernel for the "cpu" or the "gpu". A `scalar` CPU kernel takes one point at a time."""
    statements, results = _spelt(CUDA if kind == "gpu" else SIMD)
    if kind == "gpu":
        return _GPU.format(round=ROUND, statements=indent(statements, 3), results=results)
    lanes, length = (1, 1) if scalar else (CHAINS * cpu().lanes(np.float32), ROUND)
    return _CPU.format(lanes=lanes, round=length, statements=indent(statements, 5), results=", ".join(results))


def arguments(size: int, limit: int = LIMIT) -> tuple[np.generic, ...]:
    """Those that follow `counts`, for the paper's domain."""
    return np.int32(size), np.int32(limit), np.float32(LEFT), np.float32(BOTTOM), np.float32(SIDE / size)


def reference(size: int, every: int = 1, limit: int = LIMIT) -> NDArray[np.int32]:
    """The counts of every so many rows and columns, from complex arithmetic in double precision."""
    steps = np.arange(0, size, every) * (SIDE / size)
    c = ((LEFT + steps) + 1j * (BOTTOM + steps[:, None])).ravel()
    counts, z, inside = np.zeros(c.size, np.int32), np.zeros_like(c), np.arange(c.size)
    for _ in range(limit):
        counts[inside] += 1
        z = z * z + c[inside]
        z, inside = z[near := abs(z) < 2], inside[near]
    return counts.reshape(len(steps), -1)
