"""Counting CUDA kernels, against what they are written to do."""

import functools
import gc
from pathlib import Path

import numpy as np
import pytest

import roofline
from nife.experiments import random_problem, with_random_state
from nife.solver.simulation import Simulation
from roofline.counting import Uncountable, count

pytestmark = pytest.mark.gpu
cp = pytest.importorskip("cupy")
SOURCE = (Path(__file__).parent / "counted.cu").read_text()
N = 1 << 16
SHAPE = (N // 1024,), (1024,)


@functools.cache
def module():
    return cp.RawModule(code=SOURCE)


@pytest.fixture
def xy():
    """Two arrays, which must end as they began."""
    values = np.random.default_rng(0).uniform(1, 2, (2, N)).astype("f4")
    arrays = [cp.asarray(row) for row in values]
    yield arrays
    np.testing.assert_array_equal([array.get() for array in arrays], values)


def facts(work):
    return work.flops, work.profile.compulsory.read, work.profile.compulsory.written


@pytest.mark.parametrize(
    ("name", "flops", "read", "written"),
    [
        ("saxpy", 2 * N, 8 * N, 4 * N),
        ("strided", N // 16, N // 4, N // 4),
        ("stencil", 2 * (N - 2), 4 * N, 4 * (N - 2)),
        ("vectors", N // 4, 4 * N, 4 * N),
        ("bytes", 0, 4 * N, 4 * N),
        ("total", N, 4 * N + 32, 32),
        ("divide", 16 * N, 8 * N, 4 * N),
        ("triangle", 31 * N, 4 * N, 4 * N),
        ("predicated", N // 4, N, N),
        ("scratch", N, 4 * N, 4 * N),
        ("generic", N, 2 * N, 4 * N),
        ("exits", 3 * N // 2, 4 * N, 4 * N),
        ("pairs", 8 * N, 4 * N, 4 * N),
        ("staged", 0, 3 * N, 4 * N),
        ("bulk", 0, 4 * N, 4 * N),
        ("tiles", 2 * 16**3 * N // 256, 2 * N, 4 * N),
    ],
)
def test_raw_kernels(xy, name, flops, read, written):
    if int(cp.cuda.Device().compute_capability) < (90 if name == "bulk" else 80):
        pytest.skip("the kernel needs a newer GPU")
    work = count(module().get_function(name), *SHAPE, (*xy, np.int32(N)))
    assert facts(work) == (flops, read, written)


def test_the_profile(xy):
    work = count(module().get_function("strided"), *SHAPE, (*xy, np.int32(N)))
    assert (work.profile.lines.read, work.profile.lines.written) == (4 * N, N // 4)
    profile = count(module().get_function("stencil"), *SHAPE, (*xy, np.int32(N))).profile
    assert (profile.accessed.read, profile.launches, profile.executed) == (12 * (N - 2), 1, True)
    assert [(one.name, one.dtype) for one in profile.operations] == [("add", "float32")]
    assert 10 < profile.instructions / (N / 32) < 30


def test_lines_that_are_fetched_again():
    cache = cp.cuda.Device().attributes["L2CacheSize"]
    n = 2 * cache  # elements, in eight times the cache
    x, y, shape = cp.ones(n, "f4"), cp.zeros(n, "f4"), ((n // 1024,), (1024,))
    assert count(module().get_function("stencil"), *shape, (x, y, np.int32(n))).profile.misses(cache).total < 0.02 * n
    source = 'extern "C" __global__ void gather(float* x, int* at, float* y) { int i = blockIdx.x * 1024 + threadIdx.x;'
    gather = cp.RawKernel(source + "y[i] = x[at[i]]; }", "gather")
    profile = count(
        gather, *shape, (x, cp.asarray(np.random.default_rng(0).integers(n, size=n, dtype="i4")), y)
    ).profile
    assert profile.misses(cache).read == pytest.approx(64 * n * (15 / 16) * (7 / 8), rel=0.1)


def test_within_array_code_on_other_streams(xy):
    saxpy, stream = module().get_function("saxpy"), cp.cuda.Stream()

    def step(x, y):
        doubled = 2 * x
        with stream:
            saxpy(*SHAPE, (doubled, y, np.int32(N)))
        stream.synchronize()
        cp.RawKernel(SOURCE, "saxpy")(*SHAPE, (doubled, y, np.int32(N)))
        module().get_function("saxpy")(*SHAPE, (doubled, y, np.int32(N)))

    work = count(step, *xy)
    assert (*facts(work), work.profile.launches) == (7 * N, 8 * N, 4 * N, 4)


def test_the_variables_of_a_module_are_used_and_kept(xy):
    repeats, calls = (
        cp.ndarray(1, kind, module().get_global(name)) for name, kind in (("repeats", "i4"), ("calls", "f4"))
    )
    repeats[0] = 3
    assert count(module().get_function("stateful"), *SHAPE, (*xy, np.int32(N))).flops == 3 * N + 1
    assert (repeats.item(), calls.item()) == (3, 0)


def test_addresses_as_numbers_and_in_tables(xy):
    pointers = [array.data.ptr for array in xy]
    assert facts(count(module().get_function("saxpy"), *SHAPE, (*pointers, np.int32(N)))) == (2 * N, 8 * N, 4 * N)
    launch = functools.partial(module().get_function("indirect"), *SHAPE, (cp.array(pointers, "u8"), np.int32(N)))
    assert facts(count(lambda _: launch(), xy)) == (N, 4 * N + 16, 4 * N)
    with pytest.raises(Uncountable, match="indirect, which writes memory outside"):
        count(launch)


def test_graphs(xy):
    def captured(call):
        with cp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            call(), call()
            return stream.end_capture()

    saxpy = module().get_function("saxpy")
    graph = captured(lambda: saxpy(*SHAPE, (*xy, np.int32(N))))
    assert facts(count(graph.launch)) == (4 * N, 8 * N, 4 * N)
    assert count(lambda: (graph.launch(), graph.launch())).profile.launches == 4
    cp.add(*xy, out=(out := cp.empty(N, "f4")))
    with pytest.raises(Uncountable, match=r"cupy_add.* in a CUDA graph"):
        count(captured(lambda: cp.add(*xy, out=out)).launch)


def test_a_cubin_is_refused_and_ptx_is_not(xy, tmp_path):
    compiler = cp.cuda.compiler
    (tmp_path / "k.cubin").write_bytes(compiler.compile_using_nvrtc(SOURCE)[0])
    (tmp_path / "k.ptx").write_bytes(compiler._NVRTCProgram(SOURCE).compile(("-arch=compute_80",))[0])
    binary, text = (cp.RawModule(path=str(tmp_path / name)).get_function("saxpy") for name in ("k.cubin", "k.ptx"))
    assert count(text, *SHAPE, (*xy, np.int32(N))).flops == 2 * N
    with pytest.raises(Uncountable, match="saxpy, a cubin"):
        count(binary, *SHAPE, (*xy, np.int32(N)))


def test_templates(xy):
    source = "template <int K> __global__ void scale(float* y) { y[blockIdx.x * 1024 + threadIdx.x] *= K; }"
    scale = cp.RawModule(code=source, name_expressions=["scale<3>"]).get_function("scale<3>")
    assert facts(count(scale, *SHAPE, (xy[0],))) == (N, 4 * N, 4 * N)


def test_elementwise_reduction_and_fused_kernels(xy):
    axpy = cp.ElementwiseKernel("T x, raw float32 y", "T z", "z = 3 * x + y[i]", "axpy")
    dot = cp.ReductionKernel("T x, T y", "T z", "x * y", "a + b", "z = a", "0", "dot")
    fused = cp.fuse(kernel_name="fused")(lambda x, y: x * y + x)
    assert facts(count(axpy, *xy)) == facts(count(fused, *xy)) == (2 * N, 8 * N, 4 * N)
    assert facts(count(axpy, *xy, xy[0])) == (2 * N, 8 * N, 4 * N)
    assert facts(count(lambda x, y: dot(axpy(x, y), y), *xy)) == (pytest.approx(4 * N, rel=0.05), 8 * N, 4)
    assert not axpy._elementwise_kernel_memo
    cp.testing.assert_allclose(axpy(*xy), 3 * xy[0] + xy[1], rtol=1e-6)


def test_a_fused_kernel_whose_grid_synchronises(xy):
    assert count(cp.fuse(kernel_name="twice")(lambda x: cp.sum(x) * cp.sum(x * x)), xy[0]).flops >= 3 * N - 2


def test_threads_do_not_wait_for_a_store_that_is_withheld():
    source = 'extern "C" __global__ void wait(volatile int** flag) { **flag = 1; while (!**flag) {} }'
    flag = cp.zeros(1, "i4")
    with pytest.raises(Uncountable, match="wait, which writes memory outside"):
        count(cp.RawKernel(source, "wait"), (1,), (1,), (cp.array([flag.data.ptr], "u8"),))
    assert not flag.item()


def test_measure_needs_no_counts():
    x, y = cp.ones(N, "f4"), cp.zeros(N, "f4")
    point = roofline.measure(module().get_function("saxpy"), *SHAPE, (x, y, np.int32(N)), budget=0.02)
    assert (point.flops, point.bytes, point.dtype, point.device) == (2 * N, 12 * N, "float32", "gpu")
    assert (y == 2.5).all()


def test_marks_are_in_proportion_and_are_freed(xy):
    pool, saxpy = cp.cuda.MemoryPool(), module().get_function("saxpy")
    with cp.cuda.using_allocator(pool.malloc):
        count(saxpy, *SHAPE, (*xy, np.int32(N)))
    gc.collect()
    assert pool.total_bytes() < 3 * 8 * N
    assert not pool.used_bytes()


def test_numba_kernels(xy, monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 needs what NumPy 2.5 has dropped
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def axpy(a, x, y):
        i = cuda.grid(1)
        if i < x.size:
            y[i] += a * x[i]

    a, host = np.float32(2), [array.get() for array in xy]
    own = [cuda.to_device(array) for array in host]
    for arrays in xy, own, host:
        assert facts(count(axpy[N // 1024, 1024], a, *arrays)) == (2 * N, 8 * N, 4 * N)
    np.testing.assert_array_equal(own[1].copy_to_host(), host[1])
    assert facts(count(axpy.forall(N), a, *xy)) == (2 * N, 8 * N, 4 * N)

    def step(x, y):
        axpy[N // 256, 256](a, x + 1, y)
        cuda.synchronize()

    assert facts(count(step, *xy)) == (3 * N, 8 * N, 4 * N)


def test_kernels_of_device_arrays(tmp_path):
    (tmp_path / "k.ptx").write_bytes(cp.cuda.compiler._NVRTCProgram(SOURCE).compile(("-arch=compute_80",))[0])
    with roofline.device.open("gpu") as dev:
        for saxpy in dev.kernel(SOURCE, "saxpy", "const float*, float*, int"), dev.kernel(tmp_path / "k.ptx", "saxpy"):
            x, y = dev.full(N, 1), dev.zeros(N)
            assert facts(count(saxpy, x, y, N)) == (2 * N, 8 * N, 4 * N)
            assert facts(count(lambda x, y, k=saxpy: k(x * x, y, N), x, y)) == (3 * N, 8 * N, 4 * N)
            assert not y.get().any()
            with dev.record() as record:
                for n in N, N, N // 2:
                    saxpy(x, y, n)
            assert [(entry.flops, entry.bytes) for entry in record.kernels] == [(2 * N, 12 * N)] * 2 + [(N, 6 * N)]
            assert (y.get()[0], y.get()[-1]) == (7.5, 5)
        assert roofline.measure(saxpy, x, y, N, budget=0.02).flops == 2 * N


@pytest.mark.parametrize("variant", ["fused", "blocked"])
def test_the_solver_is_counted_and_left_as_it_was(variant):
    sim, other = (with_random_state(Simulation(random_problem((96,) * 3), "cupy", variant=variant)) for _ in range(2))
    for steps in 1, 9, 9:  # without a graph, with a new one, and with one from before
        work, useful = count(sim.advance, steps), sim.work(steps)
        assert 1 <= work.flops / useful.flops < 4
        assert 0.95 < work.unfused_bytes / useful.bytes < 1.3
        for one in sim, other:
            one.advance(steps)
    assert sim.step == other.step
    np.testing.assert_array_equal(sim.state(), other.state())


@pytest.mark.parametrize("bound", [False, True])
def test_spectral_elements(bound):
    from nife.sem import InternalForces, box_mesh

    forces = InternalForces(mesh := box_mesh((16, 16, 16), 4), 2.0, 1.0, backend="cupy")
    u, out = cp.random.rand(3, mesh.size, dtype="f4"), cp.zeros((3, mesh.size), "f4")
    work = count(forces.bind(u, out)) if bound else count(forces, u, out)
    assert work.flops == pytest.approx(forces.counts.flops * mesh.elements, rel=0.2)
    assert work.bytes == pytest.approx(forces.counts.bytes * mesh.elements, rel=0.2)
    assert not out.any()
