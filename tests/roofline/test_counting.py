import contextlib
import copy
import dataclasses
import functools
import math
import subprocess
import sys
import weakref
from collections import UserDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline

N = 1000
GLOBAL = np.arange(N, dtype=np.float32)


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return pytest.importorskip(request.param)


def random(xp, *shape, dtype="float32"):
    return xp.asarray(np.random.default_rng(math.prod(shape)).uniform(1, 2, shape).astype(dtype))


def triad(xp, a, b):
    a[:] = b + 3 * b


def axpy(xp, a, b):
    a += 2 * b


def interior(xp, a, b):
    a[1:-1] += b[2:] - b[:-2]


def into_zeros(xp, a, b):
    out = xp.zeros(a.shape, a.dtype)
    out[1:] = a[1:] * b[:-1]
    return out


def written_then_read(xp, a, b):
    xp.multiply(b, b, out=a)
    xp.add(a, b, a)


def elements(xp, a, b):
    total = a[0] * b[0]
    for i in range(1, 5):
        a[i] += 1
        total += a[i]
    return total


def ten_steps(xp, a, b):
    for _ in range(10):
        a += b


# The kernel, then flops and words, both worked out by hand.
VECTORS = {
    "arithmetic": (lambda xp, a, b: 3.14 * a * (b + a) / a, 4 * N, 3 * N),
    "unused argument": (lambda xp, a, b: -a, 0, 2 * N),
    "ufuncs": (lambda xp, a, b: xp.sqrt(a**2 + xp.exp(b)), 4 * N, 3 * N),
    "where": (lambda xp, a, b: xp.where(a > b, a, b * np.float32(2)), N, 3 * N),
    "overlapping slices": (lambda xp, a, b: a[2:] - 2 * a[1:-1] + a[:-2], 3 * (N - 2), 2 * N - 2),
    "strides": (lambda xp, a, b: a[::-2] + b[::2], N // 2, 3 * N // 2),
    "broadcast": (lambda xp, a, b: a[:, None] * b[:10], 10 * N, 11 * N + 10),
    "sum": (lambda xp, a, b: (a * b).sum(), 2 * N - 1, 2 * N + 1),
    "mean": (lambda xp, a, b: xp.mean(a.reshape(10, -1), axis=1), N, N + 10),
    "dot": (lambda xp, a, b: float(xp.dot(a, b)), 2 * N, 2 * N),
    "norm": (lambda xp, a, b: a / xp.linalg.norm(a), 3 * N, 2 * N),
    "cumsum": (lambda xp, a, b: a.reshape(10, -1).cumsum(1), N - 10, 2 * N),
    "diff": (lambda xp, a, b: xp.diff(a, 2), 2 * N - 3, 2 * N - 2),
    "clip": (lambda xp, a, b: xp.clip(a, 1.2, 1.5), 2 * N, 2 * N),
    "roll": (lambda xp, a, b: xp.roll(a, 1) - a, N, 2 * N),
    "two results": (lambda xp, a, b: (a + b, {"x": a - b}), 2 * N, 4 * N),
    "matmul": (lambda xp, a, b: a.reshape(20, 50) @ b.reshape(20, 50).T, 2 * 20 * 20 * 50, 2 * N + 400),
    "batched": (lambda xp, a, b: xp.matmul(a.reshape(10, 10, 10), b[:10]), 2 * N, N + 110),
    "einsum": (lambda xp, a, b: xp.einsum("...j,kj", a.reshape(20, 50), b.reshape(20, 50)), 40 * N, 2 * N + 400),
    "tensordot": (lambda xp, a, b: xp.tensordot(a.reshape(20, 50), b.reshape(50, 20), 1), 40 * N, 2 * N + 400),
    "gather": (lambda xp, a, b: a[xp.arange(100) // 2] + 1, 100, 150),
    "assignment": (triad, 2 * N, 2 * N),
    "in place": (axpy, 2 * N, 3 * N),
    "slice in place": (interior, 2 * (N - 2), 3 * N - 4),
    "own output": (into_zeros, N - 1, 3 * N - 2),
    "out": (written_then_read, 2 * N, 2 * N),
    "elements": (elements, 9, 11),
    "loop": (ten_steps, 10 * N, 3 * N),
}


@pytest.mark.parametrize("case", VECTORS)
def test_counts_match_those_by_hand_and_arrays_are_left_alone(xp, case):
    kernel, flops, words = VECTORS[case]
    a, b = random(xp, N), random(xp, N) + 1
    work = roofline.count(kernel, xp, a, b)
    assert (work.flops, work.bytes) == (flops, 4 * words)
    assert work.device == ("cpu" if xp is np else "gpu")
    assert (a == random(xp, N)).all() and (b == random(xp, N) + 1).all()


def test_the_breakdown():
    work = roofline.count(lambda a, b: a + 3 * b * b, random(np, N, dtype="float64"), random(np, N, dtype="float64"))
    assert work.operations == {"multiply": 2 * N, "add": N}
    assert (work.dtype, work.working_set, work.unfused_bytes) == ("float64", 24 * N, 64 * N)


@given(st.lists(st.slices(50), min_size=1, max_size=4), st.booleans())
def test_each_element_counts_once_however_views_overlap(slices, as_arguments):
    a = roofline.aligned_empty(50, "float64", offset=3)
    a[:] = 1
    if as_arguments:
        work = roofline.count(lambda *views: [float(view.sum()) for view in views], *(a[s] for s in slices))
    else:
        work = roofline.count(lambda x: [float(x[s].sum()) for s in slices], a)
    assert work.bytes == 8 * len({i for s in slices for i in range(50)[s]})


def test_integers_are_no_flops_and_complex_numbers_several():
    z = np.ones(N, np.complex64)
    assert roofline.count(lambda i: i * i + 1, np.arange(N)).flops == 0
    work = roofline.count(lambda z: 2 * z * z + z, z)
    assert (work.flops, work.dtype) == (10 * N, "float32")


def helper(x):
    import numpy

    return numpy.sqrt(GLOBAL) * x


@dataclass
class Solver:
    u: np.ndarray

    @property
    def doubled(self):
        return 2 * self.u

    def step(self):
        self.u = self.u + self.doubled


def test_arrays_that_are_not_arguments_are_found():
    a = random(np, N)
    solver, state = Solver(a), SimpleNamespace(fields={"u": a})
    for kernel, words in (
        (lambda: helper(a), 3),
        (functools.partial(helper, x=a), 3),
        (solver.step, 2),
        (lambda: state.fields["u"] * 2 + 1, 2),
    ):
        work = roofline.count(kernel)
        assert (work.flops, work.bytes) == (2 * N, 4 * words * N)
    assert solver.u is a
    assert roofline.count(np.linalg.norm, a).flops == 2 * roofline.count(np.sqrt, a).flops == 2 * N
    assert roofline.count(a.sum).flops == roofline.count(np.add.reduce, a).flops == N - 1


def test_branches_follow_the_data():
    def halve(a):
        while isinstance(a, np.ndarray) and a[0] > 1:
            a = a / 2
        return a

    assert roofline.count(halve, np.full(N, 8.0)).flops == 3 * N


def test_keyword_arguments_are_watched():
    work = roofline.count(lambda a, *, b: a * b, GLOBAL, kwargs={"b": GLOBAL + 1})
    assert (work.flops, work.bytes) == (N, 12 * N)


def test_the_copy_module_is_watched():
    work = roofline.count(lambda a: copy.deepcopy(a) + copy.copy(a), GLOBAL)
    assert (work.flops, work.bytes) == (N, 8 * N)


def test_a_few_python_numbers_do_no_harm():
    assert roofline.count(lambda a: a / math.sqrt(a @ a), GLOBAL).flops == 3 * N


class Base:
    TABLE = GLOBAL

    def __init__(self, a):
        self.u = a + np.ones(N, a.dtype)

    def __mul__(self, factor):
        return type(self)(self.u * factor)

    @staticmethod
    def square():
        return GLOBAL * GLOBAL

    @classmethod
    def halved(cls):
        return cls.TABLE / 2

    @functools.cached_property
    def twice(self):
        return 2 * self.u


class Derived(Base):
    def __init__(self, a):
        super().__init__(a * GLOBAL)


@dataclass(frozen=True, slots=True)
class Frozen:
    u: np.ndarray


class Pair(NamedTuple):
    u: np.ndarray
    v: np.ndarray

    def total(self):
        return self.u + self.v + GLOBAL


@functools.singledispatch
def dispatched(a):
    raise TypeError


dispatched.register(np.ndarray, lambda a: a * GLOBAL)


@functools.cache
def weights(n):
    return np.ones(n, np.float32) / 3


@contextlib.contextmanager
def scaled(a):
    yield a * GLOBAL


def in_context(a):
    with scaled(a) as b:
        return b


def in_threads(a):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda part: part * 2, np.split(a, 50)))


def matched(a):
    match Frozen(a):
        case Frozen(u=u):
            return u + 1


# ruff: noqa: B008
A = GLOBAL + 1
PROGRAMS = {
    "constructor": (lambda: Base(A), 1, 2),
    "super": (lambda: Derived(A), 2, 3),
    "operator": (lambda base=Base(A): base * 2, 2, 2),
    "static method": (lambda: Base.square(), 1, 2),
    "class method": (Derived.halved, 1, 2),
    "cached property": (lambda base=Base(A): base.twice, 1, 2),
    "replace": (lambda state=Frozen(A): dataclasses.replace(state, u=state.u + 1), 1, 2),
    "match": (lambda: matched(A), 1, 2),
    "named tuple": (Pair(A, A + 1).total, 2, 4),
    "UserDict": (lambda held=UserDict(u=A): held["u"] * 2, 1, 2),
    "defaultdict": (lambda held=defaultdict(lambda: A): held[0] * 2, 1, 2),
    "mapping proxy": (lambda held=MappingProxyType({"u": A}): held["u"] * 2, 1, 2),
    "bound get": (lambda get={"u": A}.get: get("u") * 2, 1, 2),
    "weak reference": (lambda held=weakref.ref(A): held() * 2, 1, 2),
    "singledispatch": (lambda: dispatched(A), 1, 3),
    "cache": (lambda: A * weights(N), 1, 3),
    "context manager": (lambda: in_context(A), 1, 3),
    "threads": (lambda: in_threads(A), 1, 2),
    "errstate": (np.errstate(all="ignore")(lambda: A / GLOBAL), 1, 3),
    "exact type": (lambda: A + 1 if type(A) is np.ndarray else None, 1, 2),
}


@pytest.mark.parametrize("case", PROGRAMS)
def test_python_is_followed_wherever_it_leads(case):
    kernel, flops, words = PROGRAMS[case]
    work = roofline.count(kernel)
    assert (work.flops, work.bytes) == (flops * N, 4 * words * N)


def test_a_class_without_a_module_is_followed():
    exec("class Holder:\n def step(self): return self.u + 1", scope := {})
    (holder := scope["Holder"]()).u = A
    assert roofline.count(holder.step).flops == N


def test_counting_imports_no_library_that_the_kernel_does_not_use():
    script = "import sys, numpy, roofline; roofline.count(numpy.fft.fft, numpy.ones(8)); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "pandas", "xarray", "numba", "torch", "jax", "cupy", "matplotlib"}.intersection(loaded)
