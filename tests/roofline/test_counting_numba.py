"""Numba's functions against counts made by hand."""

import ctypes
import importlib.util
import math
import subprocess
import sys

import numba
import numpy as np
import pytest
import scipy.sparse
from numba import njit, prange

import roofline.device
from nife import Simulation, sem
from nife.experiments import random_problem, with_random_state
from roofline import count
from roofline.counting import Uncountable
from roofline.hardware.cpu import cpu

pytestmark = pytest.mark.slow
N = 40_000


@pytest.fixture
def x():
    return np.random.default_rng(0).uniform(-1, 1, N)


def check(work, flops, size):
    assert (work.flops, work.bytes) == pytest.approx((flops, size), rel=0.005)
    assert work.profile.executed
    return work.profile


def jacobi(a, b):
    for i in prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def total(x):
    s = 0.0
    for i in prange(len(x)):
        s += x[i] * x[i]
    return s


@pytest.mark.parametrize("parallel", [False, True])
def test_a_stencil_is_counted_and_its_arrays_and_dispatcher_are_left_alone(x, parallel):
    kernel, a, b = njit(parallel=parallel)(jacobi), x.reshape(200, 200), np.zeros((200, 200))
    profile = check(count(kernel, a, b), 4 * 198**2, 8 * (200**2 - 4 + 198**2))
    assert profile.compulsory.written == 8 * 198**2
    assert profile.accessed.read == pytest.approx(4 * 8 * 198**2, rel=0.3)
    assert 198**2 < profile.instructions < 30 * 198**2
    assert not b.any()
    kernel(a, b)
    assert len(kernel.signatures) == 1
    assert b[1, 1] == 0.25 * (a[0, 1] + a[2, 1] + a[1, 0] + a[1, 2])


def test_a_sum_is_serial_and_scalar_until_it_may_be_reordered(x):
    plain = check(count(njit(total), x), 2 * N, 8 * N).operations
    assert sum(one.flops for one in plain if one.serial and one.lanes == 1 and one.name == "add") == N
    fast = check(count(njit(fastmath=True)(total), x), 2 * N, 8 * N).operations[0]
    assert (fast.name, fast.serial) == ("fma", False)
    assert fast.lanes > 1


def test_a_sparse_product_reads_what_it_gathers():
    @njit
    def spmv(start, column, value, x, y):
        for i in range(len(y)):
            s = 0.0
            for k in range(start[i], start[i + 1]):
                s += value[k] * x[column[k]]
            y[i] = s

    m = scipy.sparse.random(500, 20_000, 0.001, "csr", random_state=0)
    work = count(spmv, m.indptr, m.indices, m.data, np.ones(20_000), np.ones(500))
    check(work, 2 * m.nnz, 12 * m.nnz + 4 * 501 + 8 * 500 + 8 * len(set(m.indices)))


def test_only_the_side_of_a_branch_that_is_taken_counts(x):
    @njit
    def curve(v):
        return math.sqrt(v) * 3 + 2 if v > 0.5 else v * v

    @njit
    def apply(x, y, shift, scale=1.5):
        for i in range(len(x)):
            if x[i] > 0:
                y[i] = curve(x[i]) * scale + shift[1]

    high, positive = (x > 0.5).sum(), (x > 0).sum()
    work = count(apply, x, np.zeros(N), kwargs={"shift": (0.0, 1.0)})
    check(work, 3 * positive + 2 * high, 8 * (N + positive))


def test_strides_move_whole_lines_and_columns_come_back_to_them():
    @njit
    def pick(a, b):
        for i in range(len(b)):
            b[i] = 3 * a[2 * i]

    profile = check(count(pick, np.ones(2 * N), np.ones(N)), N, 16 * N)
    assert profile.lines.read == pytest.approx(16 * N, rel=0.01)
    summed = njit(lambda a: sum([a[i, j] for j in range(a.shape[1]) for i in range(a.shape[0])]))
    a = np.ones((4000, 64))
    assert count(summed, a).profile.misses(64 << 10).read == pytest.approx(7 * a.nbytes, rel=0.15)


def test_temporaries_are_free_but_noted(x):
    @njit
    def spread(x):
        t = np.sin(x) * 2.5
        return t - t.sum()

    work = count(spread, x)
    profile = check(work, 4 * N, 16 * N)
    assert work.operations["sin"] == N
    assert (profile.temporaries, profile.unfused.total) == pytest.approx((8 * N, 32 * N), rel=0.01)


def test_blas_and_complex_numbers(x):
    a = x.reshape(400, 100)
    check(count(njit(lambda a, b: a @ b), a, a.T.copy()), 2 * 400 * 400 * 100, 8 * (2 * N + 400**2))
    check(count(njit(lambda a, v: np.dot(a, v)), a, np.ones(100)), 2 * N, 8 * (N + 500))
    z = (x + 1j).astype(np.complex64)
    work = count(njit(lambda a, b: a * b + a), z, z.copy())
    check(work, 8 * N, 24 * N)
    assert work.dtype == "float32"


def test_array_code_around_it_shares_its_account(x):
    kernel = njit(lambda x: x + 1)
    check(count(lambda x: 3 * kernel(x * x) + x, x), 4 * N, 16 * N)


def test_global_arrays_and_typed_lists(x):
    table = np.ones(N)

    @njit
    def add(rows, numbers):
        for row in rows:
            row += table
        for i in range(len(numbers)):
            numbers[i] *= 3
        numbers.append(1.0)

    rows, numbers = numba.typed.List([x, x.copy()]), numba.typed.List(x[:5000])
    before = x.copy()
    check(count(add, rows, numbers), 2 * N + 5000, 8 * (5 * N + 10_000))
    assert (x == before).all() and list(numbers) == list(x[:5000])


def test_a_returned_list_is_an_output(x):
    check(count(njit(lambda x: [3 * v for v in x]), x), N, 16 * N)


def test_code_from_the_cache(tmp_path, x):
    path = tmp_path / "cached_kernel.py"
    path.write_text("import numba\n@numba.njit(cache=True)\ndef f(x):\n    return x * x + 1\n")
    for hits in 0, 1:
        spec = importlib.util.spec_from_file_location("cached_kernel", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(importlib.sys.modules, "cached_kernel", module)
            check(count(module.f, x), 2 * N, 16 * N)
        assert module.f.stats.cache_hits.total() == hits


def test_ufuncs_and_stencils(x):
    for options in {}, {"ftylist_or_function": ["f8(f8, f8)"], "target": "parallel"}:
        check(count(numba.vectorize(**options)(lambda a, b: a * b + 1), x, x.astype("f4")), 2 * N, 20 * N)

    @numba.guvectorize(["f8[:], f8[:]"], "(n)->()")
    def squares(row, out):
        out[0] = 0
        for v in row:
            out[0] += v * v

    check(count(squares, x.reshape(400, 100)), 2 * N, 8 * (N + 400))
    check(count(numba.stencil(lambda a: 0.3 * (a[-1] + a[1])), x), 2 * N, 16 * N)


def test_foreign_code_is_refused_by_name(x):
    cosine = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("cos", ctypes.CDLL("libm.so.6")))

    @njit
    def foreign(x):
        x[0] = cosine(x[1])

    @njit
    def interpreted(x):
        with numba.objmode(y="float64"):
            y = x.sum()
        return y

    first = x[0]
    with pytest.raises(Uncountable, match="ctypes or cffi function cosine in foreign"):
        count(foreign, x)
    with pytest.raises(Uncountable, match="objmode block in interpreted"):
        count(interpreted, x)
    assert x[0] == first


def test_a_bound_kernel(x):
    source = "def triple(thread, threads, a, n):\n    for i in range(thread, n, threads):\n        a[i] *= 3\n"
    before = x.copy()
    check(count(cpu().bind(source, "triple", x, N, threads=2)), N, 16 * N)
    assert (x == before).all()


def test_the_solver_executes_a_little_more_than_its_useful_work_and_stays_usable():
    problem = random_problem((48, 48, 64))
    sim, other = (with_random_state(Simulation(problem, "numba", variant="blocked", threads=2)) for _ in range(2))
    work, useful = count(sim.advance, 2), sim.work(2)
    assert useful.flops <= work.flops < 1.5 * useful.flops
    assert useful.bytes <= work.bytes < 1.3 * useful.bytes
    assert {one.lanes for one in work.profile.operations} == {cpu().lanes("float32")}
    for one in sim, other:
        one.advance(4)
    assert sim.step == 4 and np.array_equal(sim.state(), other.state())


def test_a_kernel_on_device_arrays(x):
    dev = roofline.device.open("cpu")
    source = "def triple(thread, threads, a, n):\n    for i in range(thread, n, threads):\n        a[i] *= 3\n"
    a = dev.put(x)
    check(count(triple := dev.kernel(source), a, N), N, 16 * N)
    check(count(lambda: (triple(a, N), x + 1)), 2 * N, 32 * N)
    assert (a.get() == x).all()


def test_classes_recursion_and_functions_as_arguments(x):
    @numba.experimental.jitclass([("u", numba.float64[:]), ("time", numba.float64)])
    class State:
        def __init__(self, u):
            self.u, self.time = u, 0

    @numba.cfunc("f8(f8)")
    def cube(v):
        return v * v * v

    @njit
    def advance(state, fn, low, high):
        if high - low > 1000:
            advance(state, fn, low, (low + high) // 2)
            advance(state, fn, (low + high) // 2, high)
        else:
            state.time += 1
            for i in range(low, high):
                state.u[i] = fn(state.u[i])

    state = State(x.copy())
    check(count(advance, state, cube, 0, N), 2 * N, 16 * N)
    assert state.time == 0 and (state.u == x).all()


@pytest.mark.parametrize("tile", [1 << 20, 1 << 10])
def test_passes_come_back_to_their_data_unless_they_are_tiled(tile):
    @njit(fastmath=True)
    def passes(a, tile):
        total = 0.0
        for start in range(0, len(a), tile):
            for _ in range(4):
                for value in a[start : start + tile]:
                    total += value
        return total

    a = np.ones(1 << 20)
    profile = count(passes, a, tile).profile
    far = sum(traffic.total for distance, traffic in profile.repeats if distance > a.nbytes / 2)
    assert far == pytest.approx(3 * a.nbytes * (tile == a.size), abs=0.1 * a.nbytes)
    assert profile.compulsory.read == a.nbytes and not profile.revisits


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_any_elements_are_told_apart(dtype):
    @njit
    def move(a, sources, targets):
        for i, j in zip(sources, targets):  # noqa: B905
            a[j] = a[i]

    random, a = np.random.default_rng(0), np.ones(200_003, dtype)[3:]
    sources = np.union1d(np.arange(777, 70_000), random.integers(100_000, size=3000))
    targets = np.r_[100_001:150_000, random.integers(100_000, 200_000, size=len(sources) - 49_999)]
    used = count(move, a, sources, targets).profile.compulsory
    assert (used.read, used.written) == ((a.itemsize + 16) * len(sources), a.itemsize * len(set(targets)))


def test_spectral_elements_are_counted():
    mesh = sem.box_mesh((4, 4, 4), 2)
    forces, u = sem.InternalForces(mesh, 2, 1, backend="numba"), mesh.points.astype("float32")
    assert 1 <= count(forces.bind(u, np.empty_like(u))).flops / (forces.counts.flops * mesh.elements) < 1.3


@pytest.mark.slow
def test_a_cached_kernel_is_counted_in_a_process_that_has_not_started_numba():
    script = """
import nife, roofline
from nife.experiments import random_problem
print(roofline.count(nife.Simulation(random_problem((9, 9, 17)), "numba", variant="fused").advance, 1).flops)
"""
    first, cached = (int(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2))
    assert first == cached > 148 * 9 * 9 * 17
