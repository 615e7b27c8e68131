"""What each NumPy or CuPy function costs. One that is not listed here is refused."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from roofline.codegen.expr import FREE
from roofline.counting.ledger import Uncountable

MOVES = FREE | {"conjugate", "copysign", "fabs", "sign"}  # ufuncs that cost no flops
COMPLEX = {"add": 2, "subtract": 2, "multiply": 6, "square": 6, "sum": 2, "cumsum": 2, "diff": 2}  # flops for each one
COMPLEX |= dict.fromkeys(("matmul", "dot", "vdot", "inner", "vecdot", "tensordot"), 4)


@dataclass(frozen=True)
class Rule:
    operations: Callable[..., int] = lambda *args, **options: 0  # of (result, *arguments)
    out: int | None = None  # the position of its output argument
    reads: bool = True  # whether it looks at the values of its arguments, and not just their shapes


def _size(value: Any) -> int:
    return math.prod(np.shape(value))


def _each(result: Any, *args: Any, **options: Any) -> int:
    return _size(result)


def _reduction(result: Any, a: Any, *args: Any, **options: Any) -> int:
    return max(0, _size(a) - _size(result))


def _scan(result: Any, a: Any, axis: int | None = None, *args: Any, **options: Any) -> int:
    return _size(a) and _size(a) - (1 if axis is None else _size(a) // np.shape(a)[axis])


def _product(result: Any, a: Any, b: Any, *args: Any, axis: int = -1, **options: Any) -> int:
    """Each term of an inner product is one FMA."""
    if "axes" in options:
        raise Uncountable("a product with axes=")
    return _size(result) * (2 * np.shape(a)[axis] if np.ndim(a) and np.ndim(b) else 1)


def _tensordot(result: Any, a: Any, b: Any, *args: Any, **options: Any) -> int:
    terms = math.isqrt(_size(a) * _size(b) // max(_size(result), 1))
    return _size(result) * (2 * terms if np.ndim(result) < np.ndim(a) + np.ndim(b) else 1)


def _einsum(result: Any, subscripts: Any, *operands: Any, optimize: Any = False, **options: Any) -> int:
    if not isinstance(subscripts, str) or (len(operands) > 2 and (optimize or not isinstance(operands[0], np.ndarray))):
        raise Uncountable("einsum with a chosen order of contraction, or with lists of axes")
    extents: dict[Any, int] = {}
    for term, operand in zip(re.sub(r"\s|->.*", "", subscripts).split(","), operands, strict=True):
        before, _, after = term.partition("...")
        unnamed = range(len(before + after) - np.ndim(operand), 0)
        for label, extent in zip([*before, *unnamed, *after], np.shape(operand), strict=True):
            extents[label] = max(extent, extents.get(label, 0))
    terms = math.prod(extents.values())
    if len(operands) == 1:
        return max(0, terms - _size(result))
    return terms * (len(operands) - 1 + (terms > _size(result)))


def _diff(result: Any, a: Any, n: int = 1, axis: int = -1, **options: Any) -> int:
    across = _size(a) // max(np.shape(a)[axis], 1)
    return n * _size(result) + across * n * (n - 1) // 2


def _clip(result: Any, a: Any, *args: Any, **options: Any) -> int:
    bounds = *args[:2], *map(options.get, ("a_min", "a_max", "min", "max"))
    return _size(result) * sum(bound is not None for bound in bounds)


def _norm(result: Any, x: Any, ord: Any = None, *args: Any, **options: Any) -> int:
    if ord not in (None, "fro") and not (ord == 2 and np.ndim(x) == 1):
        raise Uncountable(f"norm of order {ord}")
    return 2 * _size(x)


def _pad(result: Any, array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> int:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric", "empty") or "reflect_type" in options:
        raise Uncountable(f"pad in mode {mode!r}")
    return 0


def _table(rules: dict[str, Rule]) -> dict[str, Rule]:
    return {name: rule for names, rule in rules.items() for name in names.split()}


FUNCTIONS = _table(
    {
        "sum prod": Rule(_reduction, out=3),
        "max min amax amin": Rule(_reduction, out=2),
        "any all argmax argmin concatenate concat stack": Rule(out=2),
        "mean": Rule(lambda result, a, *args, **options: _size(a), out=3),
        "var": Rule(lambda result, a, *args, **options: 4 * _size(a), out=3),
        "std": Rule(lambda result, a, *args, **options: 4 * _size(a) + _size(result), out=3),
        "cumsum cumprod": Rule(_scan, out=3),
        "dot inner": Rule(_product, out=2),
        "vdot": Rule(lambda result, a, b: 2 * _size(a)),
        "tensordot": Rule(_tensordot),
        "einsum": Rule(_einsum),
        "outer round around": Rule(_each, out=2),
        "clip": Rule(_clip, out=3),
        "diff": Rule(_diff),
        "norm": Rule(_norm),
        "pad": Rule(_pad),
        "copyto fill": Rule(out=0),
        "empty_like zeros_like ones_like full_like shape ndim size result_type get_array_module": Rule(reads=False),
        "isscalar iscomplexobj isrealobj": Rule(reads=False),
        "empty zeros ones full arange eye identity": Rule(reads=False),
        # Those that give a view cost nothing; those that copy read their arguments.
        "array asarray asanyarray ascontiguousarray asfortranarray astype copy view real imag item": Rule(),
        "reshape ravel flatten transpose swapaxes moveaxis squeeze expand_dims broadcast_to flip diagonal": Rule(),
        "atleast_1d atleast_2d atleast_3d sliding_window_view split roll tile repeat hstack vstack": Rule(),
        "where count_nonzero column_stack dstack append meshgrid broadcast_arrays": Rule(),
    }
)


def rule_for(name: str, method: str = "__call__") -> Rule:
    """The rule of the function `name`, or of one method of the ufunc `name`."""
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc):
        if name not in FUNCTIONS:
            raise Uncountable(name)
        return FUNCTIONS[name]
    name = ufunc.__name__
    if ufunc.signature:
        if name not in ("matmul", "vecdot", "matvec") or method != "__call__":
            raise Uncountable(name)
        return Rule(_product, out=2)
    rules = {
        "__call__": Rule(_each, out=ufunc.nin),
        "outer": Rule(_each),
        "reduce": Rule(_reduction, out=3),
        "accumulate": Rule(lambda result, a, axis=0, *args, **options: _scan(result, a, axis), out=3),
    }
    if method not in rules or ufunc.nout > 1:
        raise Uncountable(name if method == "__call__" else f"{name}.{method}")
    return Rule(out=rules[method].out) if name in MOVES else rules[method]


def flops(name: str, operations: int, result: np.dtype, arguments: list[np.dtype]) -> int:
    """Operations on integers are no flops, and those on complex numbers are several."""
    kinds = [dtype.kind for dtype in arguments]
    if "c" not in (result.kind, *kinds):
        return operations if result.kind == "f" else 0
    if name == "multiply" and kinds.count("c") < 2:
        return 2 * operations
    if (operations and name not in COMPLEX) or name in ("absolute", "abs", "sign"):
        raise Uncountable(f"{name} of complex numbers")
    return operations * COMPLEX.get(name, 0)
