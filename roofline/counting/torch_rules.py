"""What PyTorch's ATen operators cost. Most go by the rule of their namesake in NumPy."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from roofline.counting import formulas as f
from roofline.counting import rules
from roofline.counting.arrays import is_tensor
from roofline.profile import Operation

Given = Mapping[str, Any]  # an operator's arguments, by their names in its schema
Formula = Callable[[Any, Given], f.Steps]


def _table(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: entry for names, entry in entries.items() for name in names.split()}


def _each(**steps: float) -> Formula:
    """For each element of the largest argument or result."""

    def formula(result: Any, given: Given) -> f.Steps:
        size = max(one.numel() for one in tree_leaves([result, dict(given)]) if is_tensor(one))
        return {name: each * size for name, each in steps.items()}

    return formula


def _sum(result: Any, given: Given) -> f.Steps:
    scaled = given.get("alpha", 1) != 1 and is_tensor(given.get("other"))
    return {"fma" if scaled else "add": result.numel()}


def _product(result: Any, given: Given) -> f.Steps:
    *added, a, b = (value for key, value in given.items() if is_tensor(value) and key != "out")
    steps = {"add": result.numel() * bool(added and given.get("beta", 1))}
    if sparse := [one for one in (a, b) if one.layout != torch.strided]:
        dense = b if sparse[0] is a else a
        return steps | {"sparse": 2 * sparse[0]._nnz() * dense.numel() // max(a.shape[-1], 1)}
    return steps | {"matmul": 2 * a.numel() * (b.shape[-1] if b.ndim > 1 else 1)}


def _convolution(result: Any, given: Given) -> f.Steps:
    backward = "output_mask" in given
    output, weight = given["grad_output"] if backward else result, given["weight"]
    terms = (given["input"] if given["transposed"] else output).numel() * math.prod(weight.shape[1:])
    passes, bias = (
        (sum(given["output_mask"][:2]), given["output_mask"][2]) if backward else (1, given["bias"] is not None)
    )
    return {"matmul": 2 * terms * passes, "add": output.numel() * bias}


def _attention(result: Any, given: Given) -> f.Steps:
    """Two products and a softmax; backwards five products. A causal mask spares the scores above the diagonal."""
    query, key, value = given["query"], given["key"], given["value"]
    rows, columns, depth, width = query.shape[-2], key.shape[-2], query.shape[-1], value.shape[-1]
    rising = min(rows, columns)
    pairs = rising * (rising + 1) // 2 + (rows - rising) * columns if given.get("is_causal") else rows * columns
    scores = math.prod(query.shape[:-2]) * pairs
    backward = next(iter(given)).startswith("grad")
    terms = 3 * depth + 2 * width if backward else depth + width
    return {"matmul": 2 * scores * terms, "add": 3 * scores, "exp": scores, "multiply": scores}


def _transform(result: Any, given: Given) -> f.Steps:
    real = [one for one in (given["self"], result) if not one.is_complex()]
    shape = (real or [result])[0].shape
    return {"fft": (2.5 if real else 5) * math.prod(shape) * math.log2(math.prod(shape[i] for i in given["dim"]))}


def _pool(result: Any, given: Given) -> f.Steps:
    window = given["kernel_size"]
    return {"add": rules.first(result).numel() * math.prod(window * (2 // len(window) or 1))}


def _scatter(result: Any, given: Given) -> f.Steps:
    return {"add": given["source" if "source" in given else "index"].numel()}


def _put(result: Any, given: Given) -> f.Steps:
    return {"add": given["values"].numel()} if given.get("accumulate") else {}


def _clamp(result: Any, given: Given) -> f.Steps:
    return {"add": result.numel() * sum(given.get(bound) is not None for bound in ("min", "max"))}


def _batch_norm(result: Any, given: Given) -> f.Steps:
    return (_each(add=4, multiply=3) if given.get("training") else _each(fma=1))(result, given)


def _extreme(result: Any, given: Given) -> f.Steps:
    return {"add": result.numel()} if "other" in given else f.reduction("add")(rules.first(result), given["self"])


FORMULAS: dict[str, Formula] = _table(
    {
        "add sub rsub": _sum,
        "mm bmm addmm baddbmm addbmm mv addmv dot vdot _sparse_addmm _addmm_activation": _product,
        "convolution _convolution convolution_backward": _convolution,
        "_fft_c2c _fft_r2c _fft_c2r": _transform,
        "max_pool2d_with_indices avg_pool2d max_pool3d_with_indices avg_pool3d": _pool,
        "scatter_add index_add scatter_reduce": _scatter,
        "index_put _index_put_impl": _put,
        "clamp": _clamp,
        "max min": _extreme,
        "relu clamp_min clamp_max max_pool2d_with_indices_backward _adaptive_avg_pool2d": _each(add=1),
        "avg_pool2d_backward _adaptive_avg_pool2d_backward": _each(add=1),
        "embedding_dense_backward": lambda result, given: {"add": given["grad_output"].numel()},
        "nll_loss_forward nll_loss_backward": lambda result, given: {"add": given["target"].numel()},
        "rsqrt": _each(sqrt=1, divide=1),
        "sigmoid silu": _each(exp=1, add=1, divide=1),
        "gelu": _each(erf=1, add=1, multiply=3),
        "gelu_backward": _each(erf=1, exp=1, add=2, multiply=7),
        "sigmoid_backward tanh_backward": _each(add=1, multiply=2),
        "leaky_relu leaky_relu_backward native_dropout native_dropout_backward": _each(multiply=1),
        "addcmul": _each(multiply=1, fma=1),
        "addcdiv": _each(divide=1, fma=1),
        "lerp": _each(add=1, fma=1),
        "mse_loss": _each(add=2, multiply=1),
        "mse_loss_backward": _each(add=1, multiply=2),
        "_softmax _safe_softmax": _each(add=3, exp=1, divide=1),
        "_log_softmax logsumexp": _each(add=3, exp=1),
        "_softmax_backward_data": _each(add=2, multiply=2),
        "_log_softmax_backward_data": _each(add=2, multiply=1, exp=1),
        "native_layer_norm native_group_norm": _each(add=4, multiply=3),
        "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training cudnn_batch_norm": _batch_norm,
        "native_layer_norm_backward native_group_norm_backward native_batch_norm_backward cudnn_batch_norm_backward": (
            _each(add=7, multiply=6)
        ),
        "linalg_vector_norm": lambda result, given: f.norm(result, f.phantom(given["self"].numel()), given.get("ord")),
    }
    | {
        f"_scaled_dot_product_{kind}{way}": _attention
        for kind in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
        for way in ("", "_backward")
    }
)
RENAMED = {
    "mul": "multiply",
    "div": "divide",
    "neg": "negative",
    "pow": "power",
    "round": "rint",
    "atan2": "arctan2",
    "var_mean": "var",
    "std_mean": "std",
    "linalg_cholesky_ex": "linalg.cholesky",
    "linalg_inv_ex": "linalg.inv",
    "_linalg_solve_ex": "linalg.solve",
    "linalg_lu_factor_ex": "linalg.lu",
    "_linalg_det": "linalg.det",
    "_linalg_slogdet": "linalg.det",
    "_linalg_eigh": "linalg.eigh",
    "_linalg_svd": "linalg.svd",
    "linalg_cross": "cross",
} | {name: f"special.{name}" for name in ("erf", "erfc", "erfinv", "lgamma", "digamma", "i0")}
UNREAD = "empty_like zeros_like ones_like full_like new_empty new_zeros new_ones new_full new_empty_strided"
UNREAD += " copy fill zero rand_like randn_like uniform normal bernoulli random"
FREE = frozenset(
    f"{UNREAD} empty empty_strided zeros ones full arange eye scalar_tensor rand randn randint randperm clone _to_copy"
    " cat stack where masked_fill index index_select gather scatter embedding index_copy constant_pad_nd roll flip"
    " repeat tril triu sort topk argmax argmin any all nonzero eq ne lt le gt ge equal sgn complex _conj_physical"
    " _local_scalar_dense threshold_backward slice_backward select_backward slice_scatter select_scatter masked_select"
    " _linalg_check_errors reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d im2col searchsorted"
    " bitwise_and bitwise_or bitwise_xor bitwise_not upsample_nearest2d _fused_sdp_choice _assert_async".split()
)
RESHAPES = frozenset({"_unsafe_view", "resize", "set", "record_stream", "is_same_size", "is_pinned", "is_coalesced"})
FOREACH = "_foreach_"
OPERANDS = frozenset({"self", "other", "exponent", "input", "A", "B"})


def _name(func: Any) -> str:
    return func.overloadpacket.__name__.removesuffix("_").removeprefix(FOREACH)


def _rule(name: str) -> str | None:
    name = RENAMED.get(name, name.replace("linalg_", "linalg."))
    shared = isinstance(getattr(np, name, None), np.ufunc) or "." in name
    listed = name in ("sum", "prod", "mean", "var", "std", "amax", "amin", "cumsum", "cumprod", "cross", "angle")
    return name if (shared or listed) and name != "matmul" and rules.rule_of(name) else None


def is_view(func: Any) -> bool:
    return func.is_view or torch.Tag.inplace_view in func.tags or _name(func) in RESHAPES


@functools.cache
def knows(func: Any) -> bool:
    """An operator that PyTorch composes of others is taken apart. It arrives whole only in inference mode."""
    if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), "CompositeImplicitAutograd"):
        return False
    return is_view(func) or (name := _name(func)) in FORMULAS or name in FREE or bool(_rule(name))


def reads(name: str) -> bool:
    """Whether it looks at the values of its first argument."""
    return name.removesuffix("_") not in UNREAD.split()


def picks(name: str, given: Given, view: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The one argument that an operator uses only in part, and NumPy's index of that part."""
    if name in ("index", "index_put_", "_index_put_impl_"):
        return given["self"], tuple(
            slice(None) if part is None else view(part) if part.numel() else [] for part in given["indices"]
        )
    if name == "embedding":
        return given["weight"], view(given["indices"])
    if name in ("index_select", "index_add_", "index_copy_") and given["self"].ndim:
        return given["self"], (*[slice(None)] * (given["dim"] % given["self"].ndim), view(given["index"]))
    if name in ("gather", "scatter_", "scatter_add_", "scatter_reduce_") and given["index"].ndim:
        index = list(np.indices(given["index"].shape, sparse=True))
        index[given["dim"]] = view(given["index"])
        return given["self"], tuple(index)
    return None, ...


def operations(func: Any, result: Any, given: Given) -> list[Operation]:
    name = _name(func)
    if name in FREE:
        return []
    if not func.overloadpacket.__name__.startswith(FOREACH):
        return _operations(name, result, given)
    each = (
        {key: value[i] if isinstance(value, list | tuple) else value for key, value in given.items()}
        for i in range(len(given["self"]))
    )
    return [one for part in each for one in _operations(name, part["self"], part)]


def _operations(name: str, result: Any, given: Given) -> list[Operation]:
    tensors = [one for one in tree_leaves([result, dict(given)]) if is_tensor(one)]
    data = [one for one in tensors if one.is_floating_point() or one.is_complex()]
    if not data:
        return []
    lead = max(data, key=lambda one: (one.numel() > 1, one.dtype.to_real().itemsize))
    precision = "float64" if lead.dtype.to_real() == torch.float64 else "float32"
    if name not in FORMULAS:
        args = [_phantom(value) for key, value in given.items() if key in OPERANDS]
        options = {"axis": given["dim"]} if name.startswith("cum") else {}
        shaped = tuple(_phantom(one) for one in tree_leaves(result) if is_tensor(one) and one.numel())
        shaped = shaped if name in ("_linalg_eigh", "_linalg_svd", "linalg_qr", "linalg_eig") else shaped[:1]
        if name == "linalg_solve_triangular":
            args = args[:1]
        found = shaped[0] if len(shaped) == 1 else shaped
        return rules.operations(_rule(name) or name, found, args, options, precision=precision) if shaped else []
    steps = rules.flops(FORMULAS[name](result, given), any(one.is_complex() for one in data))
    product = _product_precision(name, given) or precision
    return [Operation(step, product if step == "matmul" else precision, flops) for step, flops in steps.items()]


def _phantom(value: Any) -> Any:
    return f.phantom(*value.shape, dtype=complex if value.is_complex() else float) if is_tensor(value) else value


def _product_precision(name: str, given: Given) -> str | None:
    """That of the tensor cores, where an operator's products use them."""
    operand = next(one for one in tree_leaves(dict(given)) if is_tensor(one))
    if operand.dtype in (torch.float16, torch.bfloat16):
        return str(operand.dtype).removeprefix("torch.")
    if operand.dtype in (torch.float32, torch.complex64) and operand.is_cuda and "attention" not in name:
        backend = torch.backends.cudnn.conv if "convolution" in name else torch.backends.cuda.matmul
        able = torch.cuda.get_device_capability(operand.device) >= (8, 0) and not name.endswith(("mv", "dot"))
        return "tf32" if able and backend.fp32_precision == "tf32" else None
    return None
