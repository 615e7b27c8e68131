import functools
import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nife.workloads.arrays.cases import figure7

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.usefixtures("way")]
UFUNCS = {
    "b": "add multiply maximum minimum bitwise_xor invert logical_or logical_not greater not_equal absolute",
    "i": """add subtract multiply negative square absolute sign maximum minimum floor_divide remainder left_shift
        right_shift fmod bitwise_and bitwise_or bitwise_xor invert less greater_equal logical_and""",
    "f": """add subtract multiply divide negative square sqrt absolute sign reciprocal maximum minimum fmax fmin floor
        ceil trunc rint floor_divide remainder fmod power hypot arctan2 copysign exp exp2 expm1 log log2 log10 log1p
        sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh cbrt deg2rad degrees isnan isinf
        isfinite signbit logaddexp heaviside equal not_equal less_equal greater logical_xor""",
    "c": "add subtract multiply divide negative square conjugate absolute sqrt exp log power equal logical_not",
}
SCALARS = [True, 3, 2.5, 1j, np.int16(3), np.float32(2.5), np.float64(2.5), np.array(2.5)]
TYPES = ["bool", "int8", "uint8", "int32", "uint64", "float32", "float64", "complex64"]


def same(found, expected, ulps=0):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if ulps and expected.dtype.kind in "fc":
        np.testing.assert_allclose(found.get(), expected, rtol=ulps * np.finfo(expected.dtype).eps, atol=1e-30)
    else:
        np.testing.assert_array_equal(found.get(), expected)


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, *np.array([-7, -1, 0, 1, 2, 3, 7, 8, 31, 64]).astype(dtype)], dtype)
    if dtype.kind == "c":
        return np.array([0, 1, 0.5 - 2j, -3 + 0.25j, 2j, complex(np.nan, 1)], dtype)
    return np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -2.5, 3, 0.1, 7.7, 1e30], dtype)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float32", "float64", "complex64"])
def test_ufuncs_match_numpy_on_awkward_values(dev, dtype):
    """Row k of each kernel's result holds ufunc k, so that one kernel tests a dozen."""
    values = awkward(np.dtype(dtype))
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    ufuncs = [getattr(np, name) for name in UFUNCS[values.dtype.kind.replace("u", "i")].split()]

    def table(some, x, y, row):
        results = (ufunc(*(x, y)[: ufunc.nin]) for ufunc in some)
        return functools.reduce(lambda rest, new: np.where(row == new[0], new[1], rest), enumerate(results), x)

    for start in range(0, len(ufuncs), 14):
        some = ufuncs[start : start + 14]
        inputs = np.tile(x, len(some)), np.tile(y, len(some)), np.arange(len(some), dtype="int8").repeat(x.size)
        same(table(some, *map(dev.put, inputs)), table(some, *inputs), ulps=16 if dev.kind == "gpu" else 0)


@pytest.mark.parametrize(
    "op", [operator.add, operator.truediv, operator.lt, np.maximum, lambda a, b: np.where(a, a, b)]
)
def test_result_types_follow_numpy(dev, op):
    hosts = [np.ones(2, dtype) for dtype in TYPES]
    for x in hosts:
        for y in hosts + SCALARS:
            a, b = dev.put(x), dev.put(y) if np.ndim(y) else y
            assert op(a, b).dtype == op(x, y).dtype
            assert op(b, a).dtype == op(y, x).dtype


@pytest.mark.slow
@given(st.data())
def test_figure7_is_numpys_to_the_bit(dev, data):
    size = data.draw(st.integers(2, 200))
    elements = st.floats(width=32).map(lambda v: v * 0 if abs(v) < 1e-6 else v)  # CuPy flushes denormals
    hosts = [data.draw(arrays.arrays(np.float32, size, elements=elements)) for _ in range(3)]
    same(figure7(*map(dev.put, hosts)), figure7(*hosts))


def formulas():
    binary = st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv, np.maximum, operator.gt])
    unary = st.sampled_from([abs, np.square, lambda v: v.astype("float32"), lambda v: np.where(v > 1, v, 0)])
    return st.recursive(
        st.integers(0, 2).map(operator.itemgetter),
        lambda inner: st.one_of(
            st.builds(lambda op, f, g: lambda xs: op(f(xs) * 1, g(xs)), binary, inner, inner),
            st.builds(lambda op, f, s: lambda xs: op(s, f(xs)), binary, inner, st.sampled_from([3, 2.5, np.int16(3)])),
            st.builds(lambda op, f: lambda xs: op(f(xs)), unary, inner),
        ),
        max_leaves=6,
    )


@settings(max_examples=20)
@given(formulas(), arrays.mutually_broadcastable_shapes(num_shapes=3, min_dims=1, max_dims=3, max_side=19), st.data())
def test_random_expressions_match_numpy(dev, formula, shapes, data):
    rng = np.random.default_rng(0)
    hosts = [rng.uniform(0, 9, shape).astype(data.draw(st.sampled_from(TYPES[:-1]))) for shape in shapes.input_shapes]
    same(formula([dev.put(x, order=data.draw(st.sampled_from("CF"))) for x in hosts]), formula(hosts))


@given(st.data())
def test_slices_of_any_stride(dev, data):
    x = np.random.default_rng(1).random((5, 4, 37))
    key = data.draw(st.tuples(*map(st.slices, x.shape)))
    a = dev.put(x)
    a[key] = a[key] * 2.0 + a[::-1, :, ::-1][key]
    x[key] = x[key] * 2.0 + x[::-1, :, ::-1][key]
    same(a, x)


@pytest.mark.parametrize("offset", [0, 3])
def test_large_arrays_on_all_threads_and_past_the_cache(dev, offset, monkeypatch):
    monkeypatch.setattr("roofline.device.cpu_fusion._cache_size", lambda threads: 0)
    x = np.random.default_rng(2).random((301, 1031), np.float32)
    a, out = dev.put(x), dev.empty(x.shape, offset=offset)
    for formula in (lambda v: v * v + 1), (lambda v: v[0] * v + 1), (lambda v: np.fmax(v, 0.5) * v + 1):
        out[...] = formula(a)
        same(out, formula(x))


def test_conversions(dev):
    x = np.array([0, 1.5, 100.9, 3], "float32")
    for route in ("uint8", "float64", "complex128", "complex64", "bool", "int64"), ("float16", "int16"):
        a, expected = dev.put(x), x
        for dtype in route:
            a, expected = a.astype(dtype), expected.astype(dtype)
            same(a, expected)
    with pytest.warns(np.exceptions.ComplexWarning):
        same(dev.put(x + 1j).astype("float32"), x)


def test_operations_that_no_kernel_fuses(dev):
    x = np.arange(1, 6, dtype="int8")
    same(np.sqrt(dev.put(x)) + 1, np.sqrt(x) + 1, ulps=2)  # float16
    same(divmod(dev.put(x), 2)[1], x % 2)
    same(np.gcd(dev.put(x), 4), np.gcd(x, 4))


def test_python_integers_and_powers(dev):
    x = np.array([0, 3, 255], "uint8")
    a = dev.put(x)
    same((a > -1) & (a != 300), np.ones(3, bool))
    same(np.clip(a**3, -5, 100), np.clip(x**3, -5, 100))
    same(dev.put([-np.inf, 4]) ** 0.5, np.array([np.nan, 2]))
    with pytest.raises(OverflowError, match="300"):
        a + 300
    with pytest.raises(ValueError, match="negative integer powers"):
        dev.put([2]) ** dev.put([-1])
    with pytest.raises(TypeError, match="float64"):
        a += 0.5


@pytest.mark.parametrize("size", [1, 1023, 1025, 5000, 70_000])
def test_long_graphs_of_mixed_types_across_blocks(dev, size):
    def program(x, n, first):
        for k in range(9):
            x = np.where(n > k, first - x * 0.5, n[::-1] + np.float32(k)) / (abs(x) + 2)
        return x

    rng = np.random.default_rng(size)
    hosts = rng.random(2 * size, np.float32)[::2], rng.integers(0, 12, size, "int8"), np.array(1.5, "float32")
    same(program(dev.put(hosts[0].base)[::2], *map(dev.put, hosts[1:])), program(*hosts))


def test_orders_that_differ(dev):
    x = np.arange(12.0).reshape(3, 4)
    rows, columns = dev.put(x), dev.put(x, order="F")
    for a, b in itertools.product([rows, columns, columns[::-1, ::-1].copy("K")[::-1, ::-1]], repeat=2):
        for order in "CF":
            out = dev.empty(x.shape, x.dtype, order)
            out[...] = a * 2 - b
            same(out, x)
        total = a * 3
        total -= b
        same(total + a, 3 * x)
