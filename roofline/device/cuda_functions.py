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
