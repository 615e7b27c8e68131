"""How long `roofline.count` takes for kernels that run for 0.1 s: `python -m benchmarks.counting`."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import roofline

SECONDS, MOST_TIMES = 0.1, 200_000  # `count` refuses much longer loops


def repeat(step: Callable[[], Any], times: int) -> None:
    for _ in range(times):
        step()


def steps() -> Iterator[tuple[str, Callable[[], Any]]]:
    import pandas as pd
    import scipy.sparse

    rng = np.random.default_rng(0)
    large, small, rows = np.ones(1 << 25), np.ones(50), np.ones((5000, 16))
    cube, series = large[: 200**3].reshape(200, 200, 200), pd.Series(small)
    far, near = rng.integers(large.size, size=1 << 22), rng.integers(small.size, size=50)
    matrix = scipy.sparse.diags([1.0] * 5, [-1500, -1, 0, 1, 1500], (1 << 21, 1 << 21), format="csr")

    def by_rows() -> None:
        for i in range(1, len(rows)):
            rows[i] += rows[i - 1] * 0

    def by_elements() -> None:
        for i in range(10_000):
            large[i] = large[i] * 0 + large[-i]

    yield "in place, 268 MB", lambda: np.multiply(large, 1, out=large)
    yield "stride, 268 MB", lambda: large[::8].sum()
    yield "stencil, 200 cubed", lambda: cube[2:, 1:-1, 1:-1] + cube[1:-1, 2:, 1:-1] + cube[1:-1, 1:-1, 2:]
    yield "random gather, 268 MB", lambda: large[far]
    yield "sparse product, 10 million entries", lambda: matrix @ large[: 1 << 21]
    yield "stencil, 50 elements", lambda: (small[2:] + small[:-2]) / 2
    yield "gather, 50 elements", lambda: small[near]
    yield "Series, 50 elements", lambda: series * 2 + series
    yield "loop over rows of 16", by_rows
    yield "loop over elements", by_elements
    yield from compiled(large, far)


def compiled(large: Any, far: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    import numba

    @numba.njit
    def triad(a: Any, b: Any, c: Any) -> None:
        for i in range(len(a)):
            a[i] = b[i] + 3 * c[i]

    @numba.njit
    def gather(table: Any, index: Any) -> Any:
        total = 0.0
        for i in index:
            total += table[i]
        return total

    yield "Numba triad, 201 MB", lambda: triad(*large.reshape(4, -1)[:3])
    yield "Numba gather, 268 MB", lambda: gather(large, far)


def seconds(call: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def main() -> None:
    for name, step in steps():
        step()
        times = 1
        while (taken := seconds(repeat, step, times)) < SECONDS / 4:
            times *= 2
        times = min(max(1, round(times * SECONDS / taken)), MOST_TIMES)
        run, counted = seconds(repeat, step, times), seconds(roofline.count, repeat, step, times)
        print(f"{name:36} runs in {run:.2f} s and is counted in {counted:.2f} s")


if __name__ == "__main__":
    main()
