"""Products, transforms, reductions, scans and sorts, and what a record says of them."""

import matplotlib.figure
import numpy as np
import pytest
from numpy.testing import assert_allclose

import roofline

X = np.random.default_rng(0).normal(size=(16, 8)).astype("float32")
N = X.size


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "call",
    [
        "a @ a.T",
        "a.dot(a[0])",
        "np.fft.ifft(np.fft.fft(a, axis=0) * 1j, axis=0).imag",
        "np.fft.irfft2(np.fft.rfft2(a))",
        "(a * a).sum(axis=1, keepdims=True)",
        "a.max() - a.min() + a.mean() * a.std()",
        "a.argmax(0)",
        "np.where(a > 2, np.nan, a).max(0)",
        "(a > 0).sum()",
        "np.add.reduce(a)",
        "a.cumsum(1)",
        "np.sort(a, 0)",
        "a.argsort()",
        "np.linalg.norm(a)",
        "a[a > 0]",
        "a[..., [0, -1]]",
        "np.concatenate([a, a + 1]).reshape(4, -1)",
    ],
)
def test_functions_match_numpy(dev, call, order):
    found, expected = (eval(call, {"np": np, "a": a}) for a in (dev.put(X, order=order), X))
    assert (found.device, found.dtype, found.shape) == (dev.kind, expected.dtype, expected.shape)
    assert_allclose(found.get(), expected, rtol=1e-5, atol=1e-5)


def test_views_from_the_library_share_their_memory(dev):
    a = dev.put(X)
    flat = a.reshape(-1)
    earlier = flat + 1.0
    np.swapaxes(a, 0, 1)[...] = 0
    assert_allclose(earlier.get(), X.ravel() + 1)
    assert not flat.any()


def test_bad_calls(dev):
    a = dev.put(X)
    with pytest.raises(ValueError, match=r"(?i)mismatch"):
        a @ a
    with pytest.raises(IndexError, match="out of bounds"):
        a[..., [8]]


@pytest.mark.parametrize(
    ("call", "flops", "moved"),
    [
        ("a * a + 2", 2 * N, 8 * N),
        ("(a + 1) / (a + 1).copy() * a[0]", 4 * N, 8 * N),
        ("a.ravel()[1:] - a.ravel()[:-1]", N - 1, 8 * N - 4),
        ("(a > 0) + 1", 0, 12 * N),
        ("a * 1j", 6 * N, 12 * N),
        ("a @ a.T", 2 * 16 * 16 * 8, 4 * N + 4 * 256),
        ("np.fft.fft(a, axis=0)", 5 * N * 4, 12 * N),
        ("np.fft.rfft(a)", 2.5 * N * 3, 4 * N + 8 * 16 * 5),
        ("a.sum()", N - 1, 4 * N + 4),
        ("np.sort(a)", 0, 8 * N),
        ("np.median(a)", 0, 4 * N + 4),
        ("np.linalg.inv(a[:8])", 2 * 8**3, 8 * 64),
        ("np.kron(a[0], a[1])", 64, 4 * (16 + 64)),
        ("np.nansum(a)", None, None),
        ("np.cumsum(a, 0, out=a)", N - X.shape[1], 8 * N),
    ],
)
def test_a_record_counts_each_kernel(dev, call, flops, moved):
    a = dev.put(X)
    with dev.record() as record:
        result = eval(call, {"np": np, "a": a})
    result.get()
    (entry,) = record.entries
    assert (entry.flops, entry.bytes) == (flops, moved)
    assert entry.seconds > 0
    assert len(record.points) == bool(flops)
    assert entry.name in str(record)


def test_a_record_agrees_with_count(dev):
    def program(a):
        return (np.sqrt(abs(a)) * np.sign(a) - np.maximum(a, 0)).cumsum(0) @ a[0]

    a = dev.put(X)
    with dev.record() as record:
        program(a)
    assert sum(entry.flops for entry in record.entries) == roofline.count(program, X).flops


def test_a_record_has_transfers_and_plots(dev):
    with dev.record() as whole:
        a = dev.put(X)
        with dev.record() as inner:
            for _ in range(1100):
                a *= 1.0
        a.get()
    assert [(entry.name, entry.bytes) for entry in whole.transfers] == [("put", 4 * N), ("get", 4 * N)]
    assert (len(inner.entries), len(whole.entries)) == (1100, 1102)
    (point,) = whole
    assert (point.name, point.intensity, point.working_set, point.dtype) == ("a*#", 1 / 8, 4 * N, "float32")
    axes = matplotlib.figure.Figure().subplots()
    roofline.plot(whole, roofline.Roof({"DRAM": 1e11}, {"float32": 1e12}), ax=axes)
    assert any("a*#" in text.get_text() for text in axes.figure.findobj(matplotlib.text.Text))


@pytest.mark.parametrize(
    "use",
    [
        lambda m: m.swapaxes(0, 1).tolist(),
        lambda m: (m.diagonal().tolist(), round(m.trace()), round(m[0, 1], 1), m.itemsize),
        lambda m: m.take(1, axis=1).repeat(2).conjugate().tolist(),
        lambda m: [index.tolist() for index in m.nonzero()],
        lambda m: (m.astype("f8", copy=False) is m, m.astype("f4", copy=False) is m, m.astype("f8") is m),
    ],
)
def test_everyday_methods_are_numpys(dev, use):
    host = np.arange(9.0).reshape(3, 3) / 3
    assert use(dev.put(host)) == use(host)
