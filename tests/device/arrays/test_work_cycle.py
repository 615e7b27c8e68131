import copy
import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import roofline
from roofline.hardware.gpu import missing

X = np.arange(35, dtype="float32").reshape(5, 7)


def namespace(dev):
    return pytest.importorskip("cupy") if dev.kind == "gpu" else np


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", ">f4", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (3, 1, 257)])
def test_round_trip(dev, dtype, shape):
    x = np.random.default_rng(0).uniform(0, 9, shape).astype(dtype)
    a = dev.put(x)
    assert (a.shape, a.dtype.name, a.nbytes, a.device) == (shape, x.dtype.name, x.nbytes, dev.kind)
    assert_array_equal(a.get(), x)


def test_put_and_get_copy(dev):
    x = X.copy()
    a = dev.put(x)
    x[:] = a.get()[:] = -1
    twin = copy.deepcopy(a)
    a.fill(0)
    assert twin.get(out=x) is x
    assert_array_equal(x, X)
    assert_array_equal(twin[1:, ::-2].get(), X[1:, ::-2])
    assert_array_equal(twin.get(out=np.empty_like(X, order="F")), X)


def test_large_results_are_separate_arrays_that_outlive_the_device(dev):
    x = np.random.default_rng(0).random((300, 400)).T
    with roofline.device.open(dev.kind) as other:
        a = other.put(x)
        results = [(a + float(k)).get()[1:] for k in range(3)]
    assert_array_equal(results, [x[1:] + k for k in range(3)])
    assert results[0].strides == x.strides


def test_column_major_is_kept_without_a_copy(dev):
    with dev.record() as record:
        a = dev.put(np.asfortranarray(X))
        result = a * a + 1
        assert (a.order, a.strides, result.order, a.T.order) == ("F", (4, 20), "F", "C")
        assert result.get().flags.f_contiguous
    assert len(record.kernels) == 1
    assert_array_equal(result.get(), X * X + 1)
    assert (a + dev.put(X)).order == dev.put(a, order="C").order == "C"
    assert dev.zeros((2, 3), order="F").strides == (4, 8)


def test_alignment(dev):
    assert dev.empty(1001).alignment >= 64
    assert dev.empty(1001, offset=2).alignment == 8
    assert dev.put(X)[0, 1:].alignment == 4


def test_use_after_free_or_close(dev):
    with roofline.device.open(dev.kind) as other:
        a, b = other.put(X), other.put(X)
        view, waiting, unneeded = a[1:], b + 1, b * 2
        data = weakref.ref(a._term.data)
        for array in a, a, unneeded:
            array.free()
        assert data() is None
        for use in a.get, view.sum, unneeded.get, (lambda: b + a), (lambda: a * 2.0), (lambda: a.fill(0)):
            with pytest.raises(ValueError, match="has been freed"):
                use()
    for use in b.get, waiting.get, (lambda: waiting + 1.0), (lambda: other.put(X)), b.__dlpack__:
        with pytest.raises(ValueError, match="has been closed"):
            use()
    assert "freed" in repr(b)


def test_bad_requests_name_their_cause(dev):
    a = dev.put(X)
    for cause, request in {
        r"shapes \(5, 7\) and \(7, 5\)": lambda: a + a.T,
        r"\(7, 5\) cannot be written into one of shape \(5, 7\)": lambda: a.__setitem__(..., a.T),
        "does not fit": lambda: a[0].__iadd__(a),
        "separately opened": lambda: a + roofline.device.open(dev.kind).put(X),
        r"numpy.ndarray cannot be mixed": lambda: X + a,
        r"needs 4,000,000.00 GB": lambda: dev.empty(10**15),
        "negative": lambda: dev.empty((2, -1)),
        "order must be": lambda: dev.empty(3, order="Z"),
        "not <U1": lambda: dev.put(["a"]),
        "no mask": lambda: dev.put(np.ma.masked_less(X, 3)),
        "not one value": lambda: bool(a),
        "read-only": lambda: np.broadcast_to(a[0], (5, 7)).fill(0),
        "'cpu' or 'gpu'": lambda: roofline.device.open("tpu"),
    }.items():
        with pytest.raises(ValueError, match=cause):
            request()
    column = dev.empty((10**7, 1))
    with pytest.raises(MemoryError, match="GB is free"):
        (column + column.T).get()
    assert_array_equal(a.get(), X)


@pytest.mark.gpu
def test_cpu_and_gpu_do_not_mix():
    a, b = (roofline.device.open(kind).put(X) for kind in ("cpu", "gpu"))
    with pytest.raises(ValueError, match="the CPU and the GPU"):
        a * b
    with pytest.raises(TypeError, match="get"):
        np.asarray(b)


@pytest.mark.skipif(not missing(), reason="there is a GPU")
def test_a_missing_gpu_is_explained():
    with pytest.raises(ValueError, match="no GPU can be used"):
        roofline.device.open("gpu")
    assert roofline.device.open().kind == "cpu"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["asarray", "from_dlpack", "torch"])
def test_exported_views_share_memory(dev, way):
    export = pytest.importorskip("torch").from_dlpack if way == "torch" else getattr(namespace(dev), way)
    a = dev.put(X, order="F")
    before = a + 1.0
    view = export(a)[1:]
    during = a + 1.0
    view[...] = 0
    a[4, 6] = 5
    assert float(view[3, 6]) == 5
    assert float(a.sum()) == X[0].sum() + 5
    assert_array_equal([before.get(), during.get()], [X + 1, X + 1])
    a.free()
    gc.collect()
    dev.full(X.shape, 9)
    assert float(view.sum()) == 5


def test_fusion_resumes_when_the_view_is_dropped(dev):
    a = dev.put(X)
    namespace(dev).from_dlpack(a)
    with dev.record() as record:
        (a * a + 1).get()
    assert len(record.kernels) == 1


def test_a_bare_address_stays_valid_while_the_array_lives():
    a = roofline.device.open("cpu").put(X)
    view = np.asarray(type("Consumer", (), {"__array_interface__": a.__array_interface__})())
    double = a + a
    view[0] = 1
    a.free()
    assert_array_equal(double.get(), 2 * X)
    assert_array_equal(view[1:], X[1:])


def test_wrapped_memory_is_shared(dev):
    theirs = namespace(dev).asarray(X.copy())
    a = dev.wrap(theirs)
    double = a + a
    a[1:] = dev.wrap(theirs[:-1])
    assert float(theirs[4, 0]) == X[3, 0]
    theirs[...] = 0
    assert not a.any()
    assert_array_equal(double.get(), 2 * X)


def test_importing_the_package_loads_nothing():
    code = "import sys, roofline.device; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
