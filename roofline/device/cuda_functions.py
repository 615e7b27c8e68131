"""NumPy's ufuncs in CUDA C++."""

import math

from roofline.codegen.source import CUDA
from roofline.codegen.typed import SIGNS, TypedDialect

_TYPES = {"float32": "float", "float64": "double", "complex64": "complex<float>", "complex128": "complex<double>"}
for _bits, _name in (8, "char"), (16, "short"), (32, "int"), (64, "long long"):
    _TYPES |= {f"int{_bits}": f"signed {_name}", f"uint{_bits}": f"unsigned {_name}"}


def _calls(names: str, arguments: str = "{}") -> dict[str, str]:
    return {name: f"{name.replace('arc', 'a')}({arguments})" for name in names.split()}


_DEGREE = math.radians(1)
_COMPARISONS = {op: f"{{}} {sign} {{}}" for op, sign in SIGNS.items()}
DIALECT = TypedDialect.of(
    {
        "biufc": {
            "cast": "static_cast<{type}>({})",
            "nonzero": "{0} != decltype({0})(0)",
            "where": "{} ? {} : {}",
            "positive": "{}",
            "conjugate": "{}",
            "equal": "{} == {}",
            "not_equal": "{} != {}",
        },
        "biuf": _COMPARISONS
        | {
            "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
            "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
            "fmax": "{0} > {1} || {1} != {1} ? {0} : {1}",
            "fmin": "{0} < {1} || {1} != {1} ? {0} : {1}",
            "isnan": "{0} != {0}",
        },
        "biu": {
            "bitwise_and": "({type})({} & {})",
            "bitwise_or": "({type})({} | {})",
            "bitwise_xor": "({type})({} ^ {})",
            "absolute": "({type})({0} < 0 ? -wide({0}) : wide({0}))",
        }
        | dict.fromkeys(("floor", "ceil", "trunc"), "{}")
        | {"isinf": "false", "isfinite": "true"},
        "b": {"add": "{} || {}", "multiply": "{} && {}", "invert": "!{}"},
        "iu": {  # unsigned arithmetic wraps around, as NumPy's does; signed overflow would be undefined
            "add": "({type})(wide({}) + wide({}))",
            "subtract": "({type})(wide({}) - wide({}))",
            "multiply": "({type})(wide({}) * wide({}))",
            "square": "({type})(wide({0}) * wide({0}))",
            "negative": "({type})(-wide({}))",
            "invert": "({type})(~{})",
            "sign": "({type})(({0} > 0) - ({0} < 0))",
            "left_shift": "({type})(wide({1}) < 8 * sizeof({0}) ? wide({0}) << {1} : 0)",
            "right_shift": "({type})(wide({1}) < 8 * sizeof({0}) ? {0} >> {1} : -({0} < 0))",
            "floor_divide": "whole_quotient({}, {})",
            "remainder": "whole_remainder({}, {})",
            "fmod": "({type})({1} == 0 || ({1} < 0 && {1} + 1 == 0) ? 0 : {0} % {1})",
            "power": "whole_power({}, {})",
        },
        "fc": {op: CUDA.operations[op] for op in ("add", "subtract", "multiply", "divide", "negative")}
        | _calls("sqrt exp log log10 sin cos tan sinh cosh tanh isnan isinf isfinite")
        | _calls("arcsin arccos arctan arcsinh arccosh arctanh rint")
        | {"square": "{0} * {0}"},
        "f": _calls("cbrt exp2 expm1 log2 log1p fabs floor ceil trunc signbit")
        | _calls("arctan2 hypot copysign fmod", "{}, {}")
        | dict.fromkeys(("deg2rad", "radians"), f"{{}} * {{type}}({_DEGREE})")
        | dict.fromkeys(("rad2deg", "degrees"), f"{{}} * {{type}}({1 / _DEGREE})")
        | {
            "absolute": "fabs({})",
            "reciprocal": "1 / {}",
            "power": "pow({}, {})",
            "float_power": "pow({}, {})",
            "logaddexp": "{0} == {1} ? {0} + log({type}(2)) : fmax({0}, {1}) + log1p(exp(-fabs({0} - {1})))",
            "heaviside": "{0} != {0} ? {0} : {0} == 0 ? {1} : {type}({0} > 0)",
            "sign": "{0} != {0} ? {0} : {type}(({0} > 0) - ({0} < 0))",
            "floor_divide": "real_quotient({}, {})",
            "remainder": "real_remainder({}, {})",
        },
        "c": {
            "cast": "narrow<{type}>::from({})",
            "conjugate": "conj({})",
            "absolute": "hypot({0}.real(), {0}.imag())",
            "divide": "complex_quotient({}, {})",
            "reciprocal": "{0} == {type}(0) ? {0} / {0} : complex_quotient({type}(1), {0})",
            "power": "complex_power({}, {})",
            "float_power": "complex_power({}, {})",
            "exp2": f"exp(scaled({{}}, {math.log(2)}))",
            "log2": f"scaled(log({{}}), {1 / math.log(2)})",
        },
    },
    CUDA.assignment,
    _TYPES,
)

FUNCTIONS = """
typedef unsigned long long wide;

// Division rounds down, and a remainder has the sign of the divisor. Whole numbers divided by zero give zero.
template <class T> __device__ T whole_remainder(T a, T b) {
    if (b == 0 || (b < 0 && b == T(-1))) return 0;
    const T rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> __device__ T whole_quotient(T a, T b) {
    if (b == 0) return 0;
    if (b < 0 && b == T(-1)) return T(-wide(a));
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T> __device__ T real_remainder(T a, T b) {
    const T rest = fmod(a, b);
    return rest == 0 ? copysign(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
template <class T> __device__ T real_quotient(T a, T b) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b), near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), below = floor(near);
    return near == 0 ? copysign(near, a / b) : below + (near - below > T(0.5));
}
template <class T> __device__ T whole_power(T base, T exponent) {
    T result = 1;
    for (; exponent > 0; exponent >>= 1, base = T(wide(base) * wide(base)))
        if (exponent & 1) result = T(wide(result) * wide(base));
    return result;
}
"""

COMPLEX_FUNCTIONS = """
#include <cupy/complex.cuh>

template <class T> struct narrow {
    template <class Z> static __device__ T from(Z z) { return T(z.real()); }
};
template <class T> struct narrow<complex<T>> {
    template <class Z> static __device__ complex<T> from(Z z) { return complex<T>(T(z.real()), T(z.imag())); }
};
// Smith's division, which scales by the larger part of the divisor.
template <class T> __device__ complex<T> complex_quotient(complex<T> z, complex<T> w) {
    const T a = z.real(), b = z.imag(), c = w.real(), d = w.imag();
    if (c == 0 && d == 0) return complex<T>(a / fabs(c), b / fabs(d));
    const bool flat = fabs(c) >= fabs(d);
    const T ratio = flat ? d / c : c / d, scale = 1 / (flat ? c + d * ratio : d + c * ratio);
    return complex<T>((flat ? a + b * ratio : a * ratio + b) * scale, (flat ? b - a * ratio : b * ratio - a) * scale);
}
template <class T> __device__ complex<T> scaled(complex<T> z, double by) {
    return complex<T>(z.real() * T(by), z.imag() * T(by));
}
// A small whole power is a product, which is exact where a logarithm would not be.
template <class T> __device__ complex<T> complex_power(complex<T> z, complex<T> w) {
    const complex<T> zero(0), one(1);
    if (w == zero) return one;
    if (z == zero) return w.real() > 0 ? zero : complex_quotient(zero, zero);
    if (w.imag() != 0 || w.real() != floor(w.real()) || fabs(w.real()) >= 100) return exp(w * log(z));
    int left = fabs(w.real()) - 1;
    complex<T> result = z;
    for (; left; left >>= 1, z = z * z)
        if (left & 1) result = result * z;
    return w.real() < 0 ? complex_quotient(one, result) : result;
}
"""
