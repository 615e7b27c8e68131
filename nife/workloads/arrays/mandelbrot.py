"""The Mandelbrot set of the DevObject paper: one iteration, written once, as a kernel for the CPU and for the GPU.

Both kernels are `mandelbrot(counts, size, limit, left, bottom, spacing)`. They store for each point of a square the
iterations that it takes to reach |z| = 2, at most `limit`. Rows go up the imaginary axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofline.codegen import flops, symbol
from roofline.codegen.source import CUDA, SIMD, Dialect, contract, indent, render
from roofline.hardware.cpu import cpu

LEFT, BOTTOM, SIDE = -2.1, -1.6, 3.2
LIMIT = 512
ROUND = 8  # iterations between tests for escape; a point that has escaped stays out, and stops counting
CHAINS = 4  # vectors iterated together, which hides the latency of each


def iteration(x: Any, y: Any, cx: Any, cy: Any) -> tuple[Any, Any, Any]:
    """|z|², and the parts of z² + c."""
    xx, yy = x * x, y * y
    return xx + yy, xx - yy + cx, (x + x) * y + cy


_SYMBOLS = {symbol(name): name for name in ("x", "y", "cx", "cy")}
FLOPS = flops(iteration(*_SYMBOLS))


def _spelt(dialect: Dialect) -> tuple[list[str], list[str]]:
    names, outputs = dict(_SYMBOLS), contract(iteration(*_SYMBOLS))
    return dialect.statements(outputs, names), [names[output] for output in outputs]


def source(kind: str, scalar: bool = False) -> str:
    """The kernel for the "cpu" or the "gpu". A `scalar` CPU kernel takes one point at a time."""
    statements, results = _spelt(CUDA if kind == "gpu" else SIMD)
    if kind == "gpu":
        norm, x, y = results
        return render(__file__, "mandelbrot.cu", round=ROUND, statements=indent(statements, 3), norm=norm, x=x, y=y)
    lanes, length = (1, 1) if scalar else (CHAINS * cpu().lanes(np.float32), ROUND)
    return render(
        __file__,
        "mandelbrot.py.in",
        lanes=lanes,
        round=length,
        statements=indent(statements, 5),
        results=", ".join(results),
    )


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
