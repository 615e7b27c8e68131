"""The times of `measure` beside Triton's own: `python benchmarks/peers/triton_timers.py`. Needs PyTorch and Triton."""

from collections.abc import Callable, Iterator

import torch
import triton
import triton.language as tl
from triton.testing import do_bench, do_bench_cudagraph

import roofline

BLOCK = 1024


@triton.jit
def add(x, y, out, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i))


def adding(n: int) -> Callable[[], object]:
    x, y, out = (torch.rand(n, device="cuda") for _ in range(3))
    return lambda: add[(n // BLOCK,)](x, y, out, BLOCK)


def calls() -> Iterator[tuple[str, Callable[[], object]]]:
    for power in 10, 14, 17, 20, 22, 24, 26:
        yield f"Triton add, 2^{power}", adding(2**power)
    x, m = torch.rand(1024, 1024, device="cuda"), torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16)
    yield "torch.softmax, 1024²", lambda: torch.softmax(x, 1)
    yield "three operations, 1024²", lambda: (2 * x + 1).sin()
    yield "bfloat16 product, 2048²", lambda: m @ m


def main() -> None:
    columns = "call", "device", "graph", "ratio", "cold", "do_bench", "ratio"
    print(f"{'In µs':24}" + "".join(f"{name:>10}" for name in columns))
    for name, call in calls():
        warm, cold = (roofline.measure(call, flops=1, bytes=1, budget=0.2, cold=cold) for cold in (False, True))
        pairs = (
            (1e6 * (warm.device_seconds or 0), 1e3 * do_bench_cudagraph(call, return_mode="median")),
            (1e6 * cold.seconds, 1e3 * do_bench(call, return_mode="median")),
        )
        figures = [1e6 * warm.seconds, *(figure for ours, theirs in pairs for figure in (ours, theirs, ours / theirs))]
        print(f"{name:24}" + "".join(f"{figure:10.2f}" for figure in figures))


if __name__ == "__main__":
    main()
