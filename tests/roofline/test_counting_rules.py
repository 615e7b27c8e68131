"""The functions of NumPy, SciPy, pandas and xarray, against counts by hand."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.spatial
import scipy.special
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline.counting import rules
from roofline.counting.formulas import phantom

N, M = 1024, 32  # the length of a vector, and the side of a matrix
FFT = 5 * N * 10


def names(xp=np):
    """Vectors a and b, a complex one z, a permutation i, matrices A and B, and a positive definite one S."""
    rng = np.random.default_rng(0)
    A, B = rng.uniform(1, 2, (M, M)), rng.uniform(1, 2, (M, M))
    arrays = {"a": A.flatten(), "b": B.flatten(), "A": A, "B": B, "S": A @ A.T + np.eye(M), "i": rng.permutation(N)}
    arrays |= {"z": (A + 1j * B).flatten(), "half": np.arange(N) % 2 == 0, "x": np.linspace(1, 2, N)}
    return {"xp": xp, "np": np, "scipy": scipy, "N": N, "M": M} | {k: xp.asarray(v) for k, v in arrays.items()}


def count(code, scope):
    before = {key: value.copy() for key, value in scope.items() if hasattr(value, "__dlpack__")}
    *statements, last = code.split("; ")
    exec(f"def kernel():\n {'; '.join([*statements, f'return {last}'])}", scope)
    work = roofline.count(scope["kernel"])
    assert all((scope[key] == value).all() for key, value in before.items())
    return work


# The code, then its flops and its words of 8 bytes.
ARRAYS = [
    ("xp.gradient(a)", 2 * N, 2 * N),
    ("xp.gradient(A, 0.1, 0.2)", 4 * N, 3 * N),
    ("xp.cross(a[:300].reshape(-1, 3), b[:300].reshape(-1, 3))", 900, 900),
    ("xp.polyval(b[:4], a)", 6 * N, 2 * N + 4),
    ("xp.einsum('ij,jk,k->i', A, B, a[:M], optimize=True)", 4 * N, 2 * N + 2 * M),
    ("xp.einsum(A, [0, 1], B, [1, 2])", 2 * M**3, 3 * N),
    ("xp.trapezoid(a, dx=0.1)", 4 * N - 5, N + 1),
    ("xp.interp(a, x, b)", 3 * N, 4 * N),
    ("xp.sort(a)", 0, 2 * N),
    ("a.sort()", 0, 2 * N),
    ("a[xp.argsort(b)]", 0, 3 * N),
    ("xp.searchsorted(x, a)", 0, 3 * N),
    ("xp.take(a, i[:100]) * 2", 100, 300),
    ("A.take(i[:0], axis=1)", 0, 0),
    ("xp.bincount(i, a)", N, 3 * N),
    ("xp.histogram(a, 16, (1, 2))[0]", 2 * N, N + 16),
    ("xp.add.at(a, i[:100], b[:100])", 100, 400),
    ("a[half] * 2", N // 2, N + N / 8),
    ("a[half] = 0; None", 0, N / 2 + N / 8),
    ("xp.copyto(a, b, where=half)", 0, N + N / 8),
    ("xp.linspace(0, 1, N)", 2 * N, N),
    ("xp.kron(A[:4, :4], B[:2, :2])", 64, 84),
    ("abs(z)", 4 * N, 3 * N),
    ("z / z.conj()", 9 * N, 4 * N),
    ("z / a", 2 * N, 5 * N),
    ("xp.exp(1j * a)", 4 * N, 3 * N),
    ("xp.angle(z)", N, 3 * N),
    ("z.real * z.imag", N, 3 * N),
    ("z.reshape(M, M) @ z.reshape(M, M)", 8 * M**3, 4 * N),
    ("xp.fft.fft(z)", FFT, 4 * N),
    ("xp.fft.irfft(xp.fft.rfft(a))", FFT, 2 * N),
    ("xp.fft.fft2(z.reshape(M, M))", FFT, 4 * N),
    ("xp.fft.ifft(z.reshape(M, M), axis=0)", FFT / 2, 4 * N),
    ("xp.fft.rfft(a, 2 * N)", 5 * N * 11, 3 * N + 2),
    ("xp.fft.fftshift(a)", 0, 2 * N),
    ("xp.linalg.solve(A, B)", 2 * M**3 / 3 + 2 * M**3, 3 * N),
    ("xp.linalg.solve(a.reshape(16, 8, 8) + xp.eye(8), b.reshape(16, 8, 8))", N + 16 * 8**3 * 8 / 3, 3 * N),
    ("xp.linalg.inv(A)", 2 * M**3, 2 * N),
    ("xp.linalg.det(A)", 2 * M**3 / 3, N + 1),
    ("xp.linalg.cholesky(S)", M**3 / 3, 2 * N),
    ("xp.linalg.qr(A)", 8 * M**3 / 3, 3 * N),
    ("xp.linalg.qr(A, 'r')", 4 * M**3 / 3, 2 * N),
    ("xp.linalg.svd(A, compute_uv=False)", 8 * M**3 / 3, N + M),
    ("xp.linalg.eigvalsh(S)", 4 * M**3 / 3, N + M),
    ("xp.linalg.eigh(S)", 9 * M**3, 2 * N + M),
    ("xp.linalg.norm(A, axis=1)", 2 * N, N + M),
]
HOST = [
    ("np.convolve(a, b[:5], 'valid')", 10 * (N - 4), 2 * N + 1),
    ("np.correlate(a, b[:5], 'same')", 10 * N - 12, 2 * N + 5),
    ("np.add(a, b, out=a, where=half)", N // 2, 1.5 * N + N / 8),
    ("np.sum(a, where=half)", N // 2, N / 2 + 1 + N / 8),
    ("np.einsum('ij,jk,k->i', A, B, a[:M])", 3 * M**3, 2 * N + 2 * M),
    ("A @ A.T", N * (M + 1), 2 * N),
    ("np.polynomial.polynomial.polyval(a, b[:4])", 6 * N, 2 * N + 4),
    ("np.trace(A)", M - 1, M + 1),
    ("np.average(a, weights=b)", 3 * N - 1, 2 * N + 1),
    ("np.nansum(a)", N - 1, N + 1),
    ("np.ptp(a)", 2 * N - 1, N + 1),
    ("np.linalg.matrix_power(A, 4)", 4 * M**3, 2 * N),
    ("np.linalg.multi_dot([A, B, a[:M]])", 4 * N, 2 * N + 2 * M),
    ("np.take_along_axis(A, (i[:M] % M)[:, None], 1)", 0, 3 * M),
    ("np.put(a, i[:10], 0)", 0, 20),
    ("np.fill_diagonal(A, 0)", 0, M),
    ("np.median(a, overwrite_input=True)", 0, N + 1),
    ("np.r_[a, b]", 0, 4 * N),
    ("np.modf(a)", N, 3 * N),
    ("a * np.float32(a[0])", N, 2 * N),
    ("np.lib.stride_tricks.sliding_window_view(a, 5).mean(-1)", 5 * (N - 4), 2 * N - 4),
    ("np.linalg.eigvals(S)", 10 * M**3, N + M),
    ("scipy.fft.fftn(z, workers=2, overwrite_x=True); None", FFT, 4 * N),
    ("scipy.fft.dct(A, 2, None, 0)", FFT / 4, 2 * N),
    ("scipy.linalg.solve(S, a[:M], assume_a='pos')", M**3 / 3 + 2 * N, N + 2 * M),
    ("scipy.linalg.lu_solve(scipy.linalg.lu_factor(A), a[:M])", 2 * M**3 / 3 + 2 * N, N + 2 * M),
    ("scipy.linalg.cho_solve(scipy.linalg.cho_factor(S.T, False, True), B)", M**3 / 3 + 2 * M**3, 4 * N),
    ("scipy.linalg.solve_triangular(S, a[:M])", N, N + 2 * M),
    ("scipy.linalg.solve_banded((1, 1), A[:3], b[:M])", 8 * M, 5 * M),
    ("scipy.linalg.norm(a)", 2 * N, N),
    ("scipy.special.erf(a)", N, 2 * N),
    ("scipy.special.erf(a, b)", N, 2 * N),
    ("scipy.ndimage.convolve(A, np.eye(3), B)", 6 * N, 2 * N),
    ("scipy.ndimage.gaussian_filter(A, 1)", 36 * N, 2 * N),
    ("scipy.signal.convolve2d(A, B[:3, :3], 'valid')", 18 * 30**2, N + 9 + 30**2),
    ("scipy.signal.fftconvolve(a[:513], b[:512])", 1.5 * FFT + 3 * N, 2 * N + 1),
    ("scipy.signal.lfilter([1, 2, 1], [1, 0.5, 0.1], a)", 9 * N, 2 * N),
    ("scipy.signal.sosfiltfilt(scipy.signal.butter(4, 0.1, output='sos'), a)", 36 * N, 2 * N),
    ("scipy.signal.hilbert(a)", 2 * FFT, 3 * N),
    ("scipy.signal.detrend(a) * scipy.signal.windows.tukey(N, 0.1)", 8 * N, 2 * N),
    ("scipy.signal.detrend(A, type='constant')", 2 * N, 2 * N),
    ("scipy.signal.welch(a, nperseg=256)[1]", 7 * (3 * 256 + 2.5 * 256 * 8 + 4 * 129), N + 129),
    ("scipy.signal.spectrogram(a, 1, 'hann', 256, detrend=False)[2]", 4 * (256 + 2.5 * 256 * 8 + 4 * 129), N + 4 * 129),
    ("scipy.signal.resample(a, 512)", FFT / 2 + 2.5 * 512 * 9, N + 512),
    ("scipy.signal.resample_poly(a, 2, 8)", 2 * 81 * 256, N + 256),
    ("scipy.signal.upfirdn(b[:8], a, 2)", 8 * (2 * N + 6), 3 * N + 14),
    ("scipy.signal.decimate(a, 4)", 72 * N, N + 256),
    ("scipy.signal.decimate(a, 4, ftype='fir')", 2 * 81 * 256, N + 256),
    ("scipy.signal.savgol_filter(a, 11, 2)", 22 * N, 2 * N),
    ("scipy.signal.medfilt(a, 5)", 0, 2 * N),
    ("scipy.ndimage.uniform_filter1d(a, 50)", 3 * N, 2 * N),
    ("scipy.ndimage.uniform_filter(A, size=(1, 5))", 3 * N, 2 * N),
    ("np.fft.fft(a, 128)", 5 * 128 * 7, 3 * 128),
    ("scipy.fft.rfft(A, n=16, axis=0)", M * 2.5 * 16 * 4, M * (16 + 18)),
    ("scipy.linalg.toeplitz(a[:M])", 0, M + N),
    ("scipy.special.softmax(a)", 5 * N, 2 * N),
    ("scipy.spatial.distance.cdist(A, B)", 3 * M**3 + N, 3 * N),
    ("np.apply_along_axis(np.sum, 0, A)", N - M, N + M),
    ("np.poly1d([1.0, 2.0, 3.0])(a)", 4 * N, 2 * N),
    ("a.__array_namespace__().sin(a)", N, 2 * N),
    ("scipy.integrate.trapezoid(a)", 4 * N - 5, N + 1),
]


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("code", "flops", "words"), ARRAYS)
def test_numpy_and_cupy(library, code, flops, words):
    work = count(code, names(pytest.importorskip(library)))
    assert (work.flops, work.bytes) == (pytest.approx(flops, abs=1), 8 * words)


@pytest.mark.parametrize(("code", "flops", "words"), HOST)
def test_numpy_and_scipy(code, flops, words):
    work = count(code, names())
    assert (work.flops, work.bytes) == (pytest.approx(flops, abs=1), 8 * words)


def compounds():
    scope = names()
    a, b, A = scope["a"], scope["b"], scope["A"]
    return scope | {
        "pd": pd,
        "xr": xr,
        "m": np.ma.array(a, mask=scope["half"]),
        "X": np.asmatrix(A),
        "s": pd.Series(a, copy=False),
        "df": pd.DataFrame({"u": a, "v": b, "n": scope["i"], "label": "x"}),
        "da": xr.DataArray(A, {"y": np.arange(M) / 2}, ("y", "x")),
        "ds": xr.Dataset({"u": ("t", a), "v": ("t", b)}),
    }


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("code", "flops", "words"),
    [
        ("m * 2 + b", 2 * N, 3 * N + N / 4),
        ("np.ma.sqrt(m).sum()", 2 * N - 1, N + N / 8 + 1),
        ("np.ma.array(b, mask=half).mean()", N, N + N / 8 + 1),
        ("m[:10] = 0; None", 0, 10),
        ("X * X + 2 * X", 2 * M**3 + 2 * N, 2 * N),
        ("np.multiply(X, X.T)", N, 2 * N),
        ("X.I", 2 * M**3, 2 * N),
        ("s * 2 + b", 2 * N, 3 * N),
        ("b * np.sqrt(s)", 2 * N, 3 * N),
        ("(s - s.mean()) / s.std()", 7 * N + 1, 2 * N),
        ("s.mul(2).cumsum()", 2 * N - 1, 2 * N),
        ("s.iloc[:10].sum()", 9, 11),
        ("s[s > 1.5].size", 0, N),
        ("s @ b", 2 * N, 2 * N + 1),
        ("t = s; t += 1; None", N, 2 * N),
        ("df.u * df['v']", N, 3 * N),
        ("df['w'] = df.u + df.v; None", N, 3 * N),
        ("df['u'] += 1; None", N, 2 * N),
        ("df.u += 1; None", N, 2 * N),
        ("df.attrs = {'unit': 'm'}; df.u * 2", N, 2 * N),
        ("df[['u', 'v']].sum()", 2 * N - 2, 2 * N + 2),
        ("df.u.to_numpy() ** 2", N, 2 * N),
        ("pd.Series(b) + 1", N, 2 * N),
        ("da * 2 + da", 2 * N, 2 * N),
        ("da * da.y", N, 2 * N + M),
        ("np.exp(da).mean('x')", 2 * N, N + M),
        ("da.isel(x=slice(1, None)) - da.isel(x=slice(-1))", N - M, 2 * N - M),
        ("da.diff('x')", N - M, 2 * N - M),
        ("da.differentiate('y')", 2 * N, 2 * N),
        ("xr.where(da > 1.5, da, 0)", 0, 2 * N),
        ("da.where(da > 1.5)", 0, 2 * N),
        ("xr.dot(da, da.rename(x='z'), dim='y')", 2 * M**3, 2 * N),
        ("da[1:] *= 2; None", N - M, 2 * (N - M)),
        ("da.values[0] = 0; None", 0, M),
        ("t = da; t += 1; None", N, 2 * N),
        ("ds * 2", 2 * N, 4 * N),
        ("ds['w'] = ds.u * ds.v; None", N, 3 * N),
        ("ds.sum()", 2 * N - 2, 2 * N + 2),
        ("xr.DataArray(b, dims='t') * ds.u", N, 3 * N),
    ],
)
def test_masked_arrays_matrices_pandas_and_xarray(code, flops, words):
    scope, fresh = compounds(), compounds()
    work = count(code, scope)
    assert (work.flops, work.bytes) == (flops, 8 * words)
    assert all(scope[key].equals(fresh[key]) for key in ("s", "df", "da", "ds"))


ENTRIES = 3 * N - 2
MATRIX = 1.5 * ENTRIES + (N + 1) / 2  # words of a CSR matrix with 32-bit indices


@pytest.mark.parametrize("library", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("code", "flops", "words"),
    [
        ("T @ a", 2 * ENTRIES, MATRIX + 2 * N),
        ("T * a", 2 * ENTRIES, MATRIX + 2 * N),
        ("T.T.dot(a) + b", 2 * ENTRIES + N, MATRIX + 3 * N),
        ("T @ xp.ones((N, 4))", 8 * ENTRIES, MATRIX + 4 * N),
        ("(T @ T).nnz", 2 * (9 * (N - 2) + 8), MATRIX),
        ("(2 * T).nnz", ENTRIES, MATRIX),
        ("top @ a", 2 * 29, 1.5 * 29 + 5.5 + 11 + 10),
    ],
)
def test_sparse_matrices(library, code, flops, words):
    T = scipy.sparse.csr_matrix(scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (N, N)))
    convert = pytest.importorskip("cupyx.scipy.sparse" if library == "cupy" else "scipy.sparse").csr_matrix
    work = count(code, names(pytest.importorskip(library)) | {"T": convert(T), "top": convert(T[:10])})
    assert (work.flops, work.bytes) == (flops, 8 * words)


def test_a_sparse_matrix_is_not_tidied():
    T = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    roofline.count(abs, T)
    assert (T.data.tolist(), T.indices.tolist(), T.indptr.tolist()) == ([1, 2, 3], [1, 0, 1], [0, 3, 3])


def test_a_sparse_array_multiplies_element_by_element():
    T = scipy.sparse.eye_array(N, format="csr")
    assert roofline.count(lambda: T * T).operations == {"multiply": N}
    assert [one.name for one in roofline.count(lambda: T @ T).profile.operations] == ["sparse"]


@pytest.mark.parametrize(
    ("code", "dtype"),
    [
        ("np.fft.fft(z)", "float64"),
        ("np.fft.fft(z.astype('complex64'))", "float32"),
        ("np.fft.rfft(i)", "float64"),
        ("np.linalg.inv(A.astype('float32'))", "float64"),
        ("scipy.linalg.inv(A.astype('float32'))", "float32"),
        ("a.astype('float16') * 2", "float32"),
        ("np.multiply(a, b, out=np.empty(N, 'float32'))", "float64"),
        ("np.histogram(a.astype('float32'))", "float32"),
        ("i * i", None),
    ],
)
def test_the_precision_is_that_of_the_arithmetic(code, dtype):
    assert count(code, names()).dtype == dtype


@pytest.mark.gpu
def test_products_on_a_gpu_have_the_precision_of_their_tensor_instructions():
    import cupy

    scope = names(cupy)
    assert count("h = A.astype('float16'); h @ h", scope).dtype == "float16"
    assert count("h = a.astype('float16').reshape(4, 16, 16); h @ h", scope).dtype == "float32"
    assert count("xp.linalg.inv(A.astype('float32'))", scope).dtype == "float32"
    before = cupy._core.get_compute_type(np.dtype("float32"))
    try:
        for mode, dtype in (1, "float32"), (rules.CUPY_TF32, "tf32"):
            cupy._core.set_compute_type(np.dtype("float32"), mode)
            assert count("f = A.astype('float32'); f @ f", scope).dtype == dtype
    finally:
        cupy._core.set_compute_type(np.dtype("float32"), before)


@pytest.mark.gpu
def test_cupy_convolves_by_transforms():
    import cupy

    assert count("xp.convolve(a[:513], b[:512])", names(cupy)).flops == 1.5 * FFT + 3 * N


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from(["full", "same", "valid"]))
def test_a_convolution_of_ones_adds_up_its_own_terms(n, m, mode):
    for convolve in np.convolve, scipy.signal.convolve:
        result = convolve(np.ones(n), np.ones(m), mode)
        (found,) = rules.operations("convolve", result, (phantom(n), phantom(m)))
        assert found.flops == 2 * result.sum()


def test_an_optimised_einsum_agrees_with_numpys_own_estimate():
    operands = [np.ones(shape) for shape in ((8, 9), (9, 10, 4), (10, 11), (4, 11))]
    subscripts = "ab,bcd,ce,de->a"
    report = np.einsum_path(subscripts, *operands, optimize="optimal")[1]
    estimate = float(report.split("Optimized FLOP count:")[1].split()[0])
    work = roofline.count(np.einsum, subscripts, *operands, kwargs={"optimize": "optimal"})
    assert math.isclose(work.flops, estimate, abs_tol=1)


def test_a_field_of_a_record_array_is_updated_alone():
    def drift(particles):
        particles.x += 1
        particles["y"] = 2

    particles = np.zeros(N, [(name, float) for name in "xyz"]).view(np.recarray)
    work = roofline.count(drift, particles)
    assert (work.flops, work.bytes) == (N, 24 * N) and not particles.view(float).any()
