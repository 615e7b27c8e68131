"""The Triton kernels of `nsight.py`."""

# mypy: disable-error-code=no-untyped-def
import triton
import triton.language as tl


@triton.autotune([triton.Config({}, num_warps=warps) for warps in (4, 8)], key=[])
@triton.jit
def softmax(x, y, WIDTH: tl.constexpr):
    i = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + i)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + i, weights / tl.sum(weights))


@triton.jit
def product(a, b, c, SIZE: tl.constexpr, TILE: tl.constexpr):
    i, j = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    left, right = a + i[:, None] * SIZE + tl.arange(0, 64), b + tl.arange(0, 64)[:, None] * SIZE + j
    sums = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, SIZE, 64):
        sums = tl.dot(tl.load(left + k), tl.load(right + k * SIZE), sums)
    tl.store(c + i[:, None] * SIZE + j, sums)
