"""NumPy's rules for the types of an operation."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from roofline.codegen.typed import SIGNS

BOOL = np.dtype(bool)
FUSED = frozenset(map(np.dtype, "?bBhHiIqQfdFD"))  # types that fused kernels handle
_LOGICAL = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}
Kind = np.dtype | type  # Python's int, float and complex are weak: they adopt an array's precision


@dataclass(frozen=True, eq=False)
class Rule:
    """One typed loop of a ufunc, of "where" or of "cast". Operands are first converted to `inputs`."""

    op: str
    inputs: tuple[np.dtype, ...]
    output: np.dtype


rule_for = functools.cache(Rule)


def element_type(dtype: DTypeLike) -> np.dtype:
    """`dtype` in the machine's byte order, if a device array can hold it."""
    native = np.dtype(dtype)
    if not native.isnative:
        native = native.newbyteorder("=")
    if native not in FUSED and native != np.float16:
        raise ValueError(f"device arrays hold bool, integer, real and complex numbers of standard sizes, not {native}")
    return native


def conversion(dtype: np.dtype) -> Rule:
    return rule_for("cast", (dtype,), dtype)


def cast(source: np.dtype, result: np.dtype) -> Rule:
    """The loop that converts an operand."""
    return rule_for("nonzero" if result == BOOL != source else "cast", (source,), result)


@functools.cache
def resolve(op: str, *kinds: Any) -> Rule:
    """The loop that NumPy would choose for `op` on operands of these kinds."""
    if op == "where":
        common = np.result_type(*(kind if isinstance(kind, np.dtype) else kind() for kind in kinds[1:]))
        return rule_for(op, (BOOL, common, common), common)
    if op in _LOGICAL:
        return rule_for(_LOGICAL[op], (BOOL,) * len(kinds), BOOL)
    *inputs, output = getattr(np, op).resolve_dtypes((*kinds, None))
    return rule_for(op, tuple(inputs), output)


def beyond_range(rule: Rule, value: int) -> np.float64:
    """A stand-in for a Python integer that its loop's type cannot hold. Only comparisons allow one."""
    if rule.op not in SIGNS:
        raise OverflowError(f"Python integer {value} out of bounds for {rule.inputs[-1]}")
    return np.float64(np.inf if value > 0 else -np.inf)
