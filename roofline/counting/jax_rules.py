"""What JAX's primitives cost. Most go by the rule of their namesake in NumPy."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from roofline.counting import formulas as f
from roofline.counting import rules
from roofline.counting.refusal import Uncountable
from roofline.profile import Operation

RENAMED = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "rem": "fmod", "pow": "power", "round": "rint"},
    **{"max": "maximum", "min": "minimum", "add_any": "add", "atan2": "arctan2", "neg": "negative"},
    **{"reduce_sum": "sum", "reduce_prod": "prod", "reduce_max": "max", "reduce_min": "min"},
    **{name: f"linalg.{name}" for name in ("cholesky", "lu", "qr", "svd", "eigh", "eig")},
    **{name: f"special.{name}" for name in ("erf", "erfc", "erf_inv", "lgamma", "digamma", "bessel_i0e", "bessel_i1e")},
}
EACH: dict[str, dict[str, int]] = {
    "logistic": {"exp": 1, "add": 1, "divide": 1},
    "rsqrt": {"sqrt": 1, "divide": 1},
    "clamp": {"add": 2},
    "one_minus_square": {"add": 1, "multiply": 1},
    **{name: {"add": 1} for name in ("cumsum", "cummax", "cummin")},
    "cumprod": {"multiply": 1},
}
FREE = frozenset(
    "broadcast_in_dim reshape squeeze expand_dims transpose rev slice dynamic_slice"  # noqa: SIM905
    " dynamic_update_slice gather scatter concatenate split stack unstack tile pad iota copy copy_p"
    " convert_element_type bitcast_convert_type select_n real imag complex conj eq ne lt le gt ge"
    " eq_to lt_to le_to is_finite sort top_k argmax argmin stop_gradient device_put reduce_precision"
    " sharding_constraint optimization_barrier name empty pvary reshard".split()
)
CALLBACKS = ("callback", "ffi_call", "pallas_call", "custom_call", "shard_map", "pmap")


def operations(equation: Any, device: Any) -> list[Operation]:
    name, params = equation.primitive.name, equation.params
    args, results = ([one.aval for one in side] for side in (equation.invars, equation.outvars))
    data = [one.dtype for one in (*args, *results) if hasattr(one, "dtype") and jnp.issubdtype(one.dtype, jnp.inexact)]
    if name in FREE or not (data or name.endswith(CALLBACKS)):
        return []
    precision = "float64" if any(dtype in (np.float64, np.complex128) for dtype in data) else "float32"
    if (steps := _steps(name, params, args, results)) is not None:
        found = rules.flops(steps, any(dtype.kind == "c" for dtype in data))
        product = _product_precision(args, params, device) if "matmul" in found else None
        return [Operation(step, product or precision, flops) for step, flops in found.items()]
    if name not in RENAMED and not isinstance(getattr(np, name, None), np.ufunc):
        raise Uncountable(f"JAX's {name}")
    shaped = tuple(map(_phantom, results))
    result = shaped if name in ("svd", "eigh", "eig", "qr") and len(shaped) > 1 else shaped[0]
    return rules.operations(RENAMED.get(name, name), result, list(map(_phantom, args)), precision=precision)


def _phantom(aval: Any) -> Any:
    return f.phantom(*aval.shape, dtype=complex if aval.dtype.kind == "c" else float)


def _steps(name: str, params: Any, args: list[Any], results: list[Any]) -> f.Steps | None:
    size = results[0].size if results else 0
    if name in EACH:
        return {step: each * size for step, each in EACH[name].items()}
    if name == "integer_pow":  # by repeated squaring
        n = abs(params["y"])
        return {"multiply": size * max(0, n.bit_length() + n.bit_count() - 2), "reciprocal": size * (params["y"] < 0)}
    if name == "dot_general":
        summed = params["dimension_numbers"][0][0]
        return {"matmul": 2 * size * math.prod(args[0].shape[i] for i in summed)} if summed else {"multiply": size}
    if name == "conv_general_dilated":  # the zeros that dilate the input are no terms
        terms = args[1].size // args[1].shape[params["dimension_numbers"].rhs_spec[0]]
        return {"matmul": 2 * size * terms / math.prod(params["lhs_dilation"])}
    if name == "fft":
        whole, depth = max(args[0].size, size), math.log2(math.prod(params["fft_lengths"]))
        return {"fft": (5 if args[0].dtype == results[0].dtype else 2.5) * whole * depth}
    if name == "triangular_solve":
        return f.triangular(_phantom(results[0]), _phantom(args[0]))
    if name.replace("-", "_") in ("scatter_add", "scatter_sub", "scatter_min", "scatter_max", "scatter_mul"):
        return {"multiply" if name.endswith("mul") else "add": args[2].size}
    if name in ("reduce_window_sum", "reduce_window_max", "reduce_window_min"):
        return {"add": size * (math.prod(params["window_dimensions"]) - 1)}
    if name == "select_and_scatter_add":
        return {"add": args[0].size * math.prod(params["window_dimensions"])}
    return None


def _product_precision(args: list[Any], params: Any, device: Any) -> str | None:
    """That of the tensor cores. By default XLA multiplies float32 matrices in TF32 where a GPU can."""
    if args[0].dtype.itemsize == 2 and args[0].dtype == args[1].dtype:
        return str(args[0].dtype.name)
    able = device.platform != "cpu" and float(getattr(device, "compute_capability", 0)) >= 8
    exact = any(word in str(params["precision"]) for word in ("HIGHEST", "F32_F32_F32", "F64")) and "TF32" not in str(
        params["precision"]
    )
    matrices = min(args[0].ndim, args[1].ndim) > 1
    return "tf32" if able and matrices and not exact and args[0].dtype in (np.float32, np.complex64) else None
