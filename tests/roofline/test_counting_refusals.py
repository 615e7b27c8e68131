"""What cannot be counted is refused by its name, and never counted as nothing."""

import ctypes
import ctypes.util
import hashlib
import itertools
import math
import queue

import markupsafe._speedups
import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.linalg.blas
import scipy.sparse.linalg
import scipy.spatial
import yaml._yaml

import roofline

N = 1000
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
COSINE = LIBM.cos
FLOATS = [1.0] * N
RANDOM = np.random.default_rng(0)
TREE = scipy.spatial.cKDTree(np.eye(3))
SPLINE = scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4])
CYCLE = itertools.cycle([np.ones(N)])
QUEUE = queue.Queue()
LISTED = scipy.sparse.lil_array(np.eye(N))


def with_fallback(a):
    try:
        return np.random.permutation(a)
    except ValueError:
        return a + 1


@pytest.mark.parametrize(
    ("kernel", "named"),
    [
        (lambda a: LIBM.cos(0), r"cos \(ctypes\)"),
        (COSINE, r"cos \(ctypes\)"),
        (lambda a: LIBM.frexp(ctypes.c_double(1), a.ctypes.data_as(ctypes.c_void_p)), r"frexp \(ctypes\)"),
        (lambda a: ctypes.memset(a.ctypes.data, 0, 8), r"memset \(ctypes\)"),
        (lambda a: a.ctypes.data, "ctypes"),
        (lambda a: scipy.linalg.blas.dscal(2.0, a), r"dscal \(f2py\)"),
        (lambda a: yaml._yaml.get_version(), r"get_version \(yaml, Cython\)"),
        (lambda a: markupsafe._speedups._escape_inner("a"), r"_escape_inner \(markupsafe, a compiled extension\)"),
        (lambda a: TREE.query([0, 0, 0]), r"query \(scipy\)"),
        (lambda a: SPLINE(a), r"CubicSpline \(scipy\)"),
        (lambda a: scipy.linalg.expm(a.reshape(10, -1)[:, :10]), r"expm \(scipy\)"),
        (lambda a: scipy.sparse.linalg.cg(scipy.sparse.eye_array(N), a), r"cg \(scipy\)"),
        (lambda a: a + np.random.rand(N), r"rand \(numpy\)"),
        (lambda a: a + RANDOM.normal(size=N), r"normal \(numpy\)"),
        (lambda a: np.random.default_rng(0).random(N), r"default_rng \(numpy\)"),
        (lambda a: np.vectorize(math.erf)(a), "vectorize"),
        (lambda a: np.frompyfunc(math.erf, 1, 1)(a), "erf"),
        (lambda a: np.pad(a, 2, "mean"), "pad in mode 'mean'"),
        (lambda a: pd.Series(a).rolling(3).mean(), r"rolling \(pandas\)"),
        (lambda a: pd.Series(a).apply(math.sin), r"apply \(pandas\)"),
        (lambda a: LISTED @ a, "LIL"),
        (lambda a: next(CYCLE) + 1, "cycle"),
        (lambda a: QUEUE.get_nowait(), "queue"),
        (lambda a: hashlib.md5(a), "md5.*runs as it is"),
        (with_fallback, "permutation"),
        (lambda a: np.sin(FLOATS), "Python list"),
        (lambda a: sum(x * x for x in FLOATS), "Python list"),
        (math.fsum, "Python numbers"),
        (lambda a: [x.item() ** 2 for x in a], "Python numbers"),
        (lambda a: [x**2 for x in a.tolist()], "Python numbers"),
        (lambda a: a + np.ones(3), "raised ValueError.*broadcast"),
    ],
)
def test_the_refusal_names_the_cause(kernel, named):
    a = np.arange(N, dtype=float)
    with pytest.raises(ValueError, match=f"cannot count .*{named}.*flops= and bytes="):
        roofline.count(kernel, a)
    assert (a == np.arange(N)).all()


def test_a_generator_function_is_refused():
    with pytest.raises(ValueError, match="generator"):
        roofline.count(lambda a: (yield a + 1), np.ones(N))


def test_writes_before_a_refusal_are_taken_back():
    def kernel(a):
        a[::2] = 0
        a[[1, 2]] = 5
        a[3] = 7
        a *= 2
        np.random.shuffle(a)

    a = np.arange(N, dtype=float)
    with pytest.raises(ValueError, match="shuffle"):
        roofline.count(kernel, a)
    assert (a == np.arange(N)).all()


def test_a_long_loop_is_refused(monkeypatch):
    monkeypatch.setattr("roofline.counting.observing.MOST_OPERATIONS", 100)
    assert roofline.count(sum, np.ones(200)).flops == 200
    with pytest.raises(ValueError, match="more than 100 array operations"):
        roofline.count(sum, np.ones((200, 2)))


def test_numexpr_is_refused():
    numexpr = pytest.importorskip("numexpr")
    with pytest.raises(ValueError, match=r"evaluate \(numexpr\)"):
        roofline.count(lambda a: numexpr.evaluate("a + 1"), np.ones(N))
