"""PyTorch code against counts made by hand, and against PyTorch's own counter of products."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numba
import numpy as np
import pytest

from roofline import count
from roofline.counting import Uncountable

torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def rand(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return lambda *shape, **options: torch.rand(*shape, device=request.param, **options)


def products(work):
    return {one.dtype: one.flops for one in work.profile.operations if one.name == "matmul"}


def test_expressions_views_and_updates(rand):
    a, b = rand(2, 1000)
    work = count(lambda a, b: a + 3 * b.sin(), a, b)
    assert (work.flops, work.bytes, work.unfused_bytes) == (3000, 12_000, 28_000)
    assert (work.device == "gpu", work.profile.launches) == (a.is_cuda, 3)
    before = a.clone()
    work = count(lambda a, b: a[1:-1].add_(b[2:], alpha=2), a, b)
    assert (work.flops, work.bytes) == (2 * 998, 12 * 998)
    assert torch.equal(a, before)
    chosen = torch.arange(0, 1000, 10, device=a.device)
    assert count(lambda: b[chosen].sum()).bytes == 100 * (4 + 8) + 4


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_a_product_has_the_precision_of_its_operands(rand, dtype):
    a, b = rand(64, 32, dtype=getattr(torch, dtype)), rand(32, 16, dtype=getattr(torch, dtype))
    work = count(torch.mm, a, b)
    assert (products(work), work.dtype) == ({dtype: 2 * 64 * 32 * 16}, dtype)
    assert work.bytes == a.element_size() * (64 * 32 + 32 * 16 + 64 * 16)


def test_tf32_is_only_on_a_gpu(rand, request):
    settings = torch.backends.cuda.matmul
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    request.addfinalizer(lambda: setattr(settings, "fp32_precision", before))
    a = rand(64, 64)
    able = a.is_cuda and torch.cuda.get_device_capability() >= (8, 0)
    assert count(torch.mm, a, a).dtype == ("tf32" if able else "float32")


def test_training_counts_the_products_that_torch_does_and_changes_nothing(rand):
    from torch.utils.flop_counter import FlopCounterMode

    nn, x = torch.nn, rand(4, 3, 16, 16)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()
    model = nn.Sequential(*layers, nn.Linear(8 * 49, 10), nn.GELU(), nn.LayerNorm(10)).to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), foreach=True)

    def train():
        F.cross_entropy(model(x), torch.arange(4, device=x.device)).backward()
        optimiser.step()

    before = {name: value.clone() for name, value in model.state_dict().items()}
    work = count(train)
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert all(one.grad is None for one in model.parameters())
    with FlopCounterMode(display=False) as theirs:
        train()
    assert sum(products(work).values()) == theirs.get_total_flops()


def test_attention_transforms_and_factorisations(rand):
    q, k, v = rand(3, 2, 4, 128, 32)
    assert sum(products(count(F.scaled_dot_product_attention, q, k, v)).values()) == 4 * 8 * 128 * 128 * 32
    work = count(torch.fft.fft, rand(8, 1024, dtype=torch.complex128))
    assert (work.flops, work.dtype) == (5 * 8 * 1024 * 10, "float64")
    assert count(torch.fft.rfft, rand(1024)).flops == 2.5 * 1024 * 10
    assert count(torch.linalg.solve, rand(60, 60), rand(60, 2)).flops == 2 * 60**3 // 3 + 2 * 2 * 60**2


def test_inference_and_compiled_functions(rand):
    x = rand(2, 16, 32)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).to(x.device).eval()
    with torch.inference_mode():
        assert sum(products(count(layer, x)).values()) == 2 * 32 * 32 * (4 * 32 + 2 * 64) + 4 * 2 * 16 * 16 * 32
    compiled = torch.compile(lambda x: x * x + 1, backend="eager")
    compiled(x)
    work = count(compiled, x)
    assert (work.flops, work.bytes) == (2 * x.numel(), 8 * x.numel())


def test_what_has_no_rule_is_refused_by_name(rand):
    with pytest.raises(Uncountable, match="linalg_matrix_exp"):
        count(torch.linalg.matrix_exp, rand(4, 4))
    with pytest.raises(Uncountable, match="becomes a NumPy array"):
        count(lambda x: x.cpu().numpy() * 2, rand(100))


def test_numpy_and_numba_beside_it_are_counted():
    @numba.njit
    def increment(a):
        for i in range(len(a)):
            a[i] += 1

    x, a = torch.ones(1000), np.ones(1000)
    for kernel in lambda: (2 * x, 2 * a), lambda: (2 * x, increment(a)), torch.no_grad()(lambda: (2 * x, 2 * a)):
        work = count(kernel)
        assert (work.flops, work.bytes) == (2000, 8000 + 16000)
    assert count(lambda: torch.from_numpy(a).mul_(2)).flops == 1000
    assert count(lambda: x + torch.tensor(np.sin(np.arange(1000.0)))).flops == 2000
    assert (a == 1).all()


def test_numpy_within_a_layer_is_counted():
    class Scaled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = np.ones(1000, np.float32)

        def forward(self, x):
            return x * torch.from_numpy(2 * self.weights)

    assert count(torch.nn.Sequential(Scaled(), Scaled()), torch.ones(1000)).flops == 4000


def test_compiled_code_beside_it_is_refused():
    opaque = ctypes.CFUNCTYPE(None)(lambda: None)
    with pytest.raises(Uncountable, match="ctypes"):
        count(lambda x: (opaque(), 2 * x), torch.ones(100))


def test_numpy_that_the_kernel_imports_is_counted():
    def kernel(x):
        import numpy

        return 2 * x, 2 * numpy.ones(100)

    assert count(kernel, torch.ones(100)).flops == 200


def test_work_on_other_threads_is_refused():
    x = torch.ones(2, 100)
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        for kernel in (
            lambda: list(executor.map(torch.sin, x)),
            lambda: pool.map(torch.sin, x),
            lambda: threading.Thread(target=lambda: 2 * x).start(),
        ):
            with pytest.raises(Uncountable, match="threads"):
                count(kernel)
