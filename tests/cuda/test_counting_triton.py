"""Counting Triton kernels, and raw kernels on PyTorch's tensors."""

import pytest

from roofline.counting import count

pytestmark = pytest.mark.gpu
torch, triton, tl = map(pytest.importorskip, ("torch", "triton", "triton.language"))
N = 100_000


@triton.jit
def axpy(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 3 * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def product(a, b, c, SIZE: tl.constexpr, TILE: tl.constexpr):
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, SIZE, 32):
        k = first + tl.arange(0, 32)
        total = tl.dot(tl.load(a + rows[:, None] * SIZE + k), tl.load(b + k[:, None] * SIZE + columns), total)
    tl.store(c + rows[:, None] * SIZE + columns, total)


@pytest.fixture
def xy():
    x, y = torch.ones(N, device="cuda"), torch.ones(N, device="cuda")
    yield x, y
    assert (x == 1).all()
    assert (y == 1).all()


def test_masked_lanes_compute_but_move_nothing(xy):
    blocks = triton.cdiv(N, 1024)
    for work in (
        count(axpy[(blocks,)], *xy, N, kwargs={"BLOCK": 1024}),
        count(lambda x, y: axpy[(triton.cdiv(x.numel(), 1024),)](x, y, N, BLOCK=1024), *xy),
    ):
        assert (work.flops, work.bytes, work.device) == (2 * 1024 * blocks, 12 * N, "gpu")


def test_the_trials_of_an_autotuner_do_not_count(xy):
    tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=["n"])(axpy)
    work = count(lambda x, y: tuned[lambda meta: (triton.cdiv(N, meta["BLOCK"]),)](x, y, N), *xy)
    assert (work.flops, work.bytes, work.profile.launches) == (pytest.approx(2 * N, rel=0.01), 12 * N, 1)


def test_among_pytorch_operations(xy):
    def step(x, y):
        doubled = 2 * x
        axpy[(N // 32,)](doubled, y, N, BLOCK=32, num_warps=1)

    work = count(step, *xy)
    assert (work.flops, work.bytes) == (3 * N, 12 * N)


def test_a_result_that_the_call_allocates(xy):
    def step(x):
        out = torch.empty_like(x)
        axpy[(N // 32,)](x, out, N, BLOCK=32, num_warps=1)
        return out

    work = count(step, xy[0])
    assert (work.flops, work.bytes) == (2 * N, 8 * N)


@pytest.mark.parametrize(("dtype", "name"), [("float16", "float16"), ("bfloat16", "bfloat16"), ("float32", "tf32")])
@pytest.mark.parametrize("tile", [32, 128])  # mma, and on Hopper wgmma
def test_tensor_cores(dtype, name, tile):
    a, b, c = (torch.ones(512, 512, device="cuda", dtype=getattr(torch, dtype)) for _ in range(3))
    work = count(product[512 // tile, 512 // tile], a, b, c, 512, tile)
    assert [(one.name, one.dtype, one.flops) for one in work.profile.operations] == [("matmul", name, 2 * 512**3)]
    assert work.bytes == 3 * a.nbytes
    assert (c == 1).all()


def test_a_raw_kernel_on_tensors(xy):
    import cupy

    twice = cupy.RawKernel('extern "C" __global__ void twice(float* y) { y[blockIdx.x] *= 3; }', "twice")
    work = count(lambda y: twice((N,), (1,), (y.data_ptr(),)), xy[1])
    assert (work.flops, work.bytes) == (N, 8 * N)
    assert count(twice, (N,), (1,), (xy[1].data_ptr(),)).bytes == 8 * N
