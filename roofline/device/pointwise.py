"""Writing down a ufunc or `where` on device arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from roofline.device import library
from roofline.device.lazy import Lazy
from roofline.device.plans import fuses
from roofline.device.rules import FUSED, Rule, beyond_range, element_type, resolve
from roofline.device.terms import Term, broadcast, parts

_WEAK = (float, int, complex)
_CHEAP = frozenset({"add", "subtract", "multiply", "negative", "square", "cast", "where"})


def strong_scalar(value: Any) -> np.generic | None:
    """A bool, or a NumPy scalar or 0-d array, as a NumPy scalar. None if `value` is no kind of number or array."""
    if isinstance(value, np.generic | int | float | complex) or (type(value) is np.ndarray and not value.ndim):
        return element_type(np.result_type(value)).type(value)
    if isinstance(value, list | tuple) or hasattr(value, "__dlpack__"):
        raise library.foreign(value)
    return None


def apply(first: Any, op: str, values: Sequence[Any], out: Any = None) -> Any:
    """`op(*values)` as a new array or written to `out`; `first` is any device array among them."""
    engine, operands = first._engine, list(values)
    kinds: list[Any] = []
    uneven = False
    for i, value in enumerate(values):
        if isinstance(value, Lazy):
            form = value._operand(engine).form
            kinds.append(form.dtype)
            uneven = uneven or form.shape != first._term.form.shape or form.dtype not in FUSED
        elif type(value) in _WEAK:
            kinds.append(type(value))
        elif (scalar := strong_scalar(value)) is None:
            return NotImplemented
        else:
            operands[i] = scalar
            kinds.append(scalar.dtype)
    rule = resolve(op, *kinds)
    for i, value in enumerate(operands):
        if type(value) in _WEAK:
            try:
                operands[i] = rule.inputs[i].type(value)
            except OverflowError:
                operands[i] = beyond_range(rule, value)
                return apply(first, op, operands, out)
        elif isinstance(value, np.generic):
            operands[i] = value.astype(rule.inputs[i])
    if op == "power" and rule.output.kind == "i" and _has_negative(operands[1]):
        raise ValueError("integers to negative integer powers are not allowed")
    if out is not None:
        _check_output(rule, operands, out._operand(engine))
    if fuses(engine.kind, rule):
        result = first._term_of(rule, _prepared(rule, operands) if uneven else operands)
        if out is None:
            return first._result(result)
    else:
        result = _unfused(first, rule, operands)
        if out is None:
            return result
    out._assign(result)
    return out


def _has_negative(exponent: Any) -> bool:
    return exponent.dtype.kind == "i" and exponent.size > 0 and int(exponent.min()) < 0


def _check_output(rule: Rule, operands: Sequence[Any], out: Any) -> None:
    if rule.output != out.dtype and not np.can_cast(rule.output, out.dtype, "same_kind"):
        raise TypeError(f"{rule.op} gives {rule.output}, which cannot be written into an array of {out.dtype}")
    for operand in operands:
        if operand.shape != out.shape and broadcast(operand.shape, out.shape) != out.shape:
            raise ValueError(f"a result with an operand of shape {operand.shape} does not fit shape {out.shape}")


def _prepared(rule: Rule, operands: list[Any]) -> list[Any]:
    """Convert what kernels cannot read, and compute any costly operand that broadcasting would compute many times."""
    shape: tuple[int, ...] = ()
    for one in operands:
        shape = broadcast(shape, one.shape)
    size = math.prod(shape)
    for one in operands:
        term = getattr(one, "_term", None)
        if type(term) is Term and one.size < size and any(part.key.op not in _CHEAP for part in parts(term)):
            one._stored()
    return [one if one.dtype in FUSED else one.astype(dtype) for one, dtype in zip(operands, rule.inputs, strict=True)]


def _unfused(first: Any, rule: Rule, operands: Sequence[Any]) -> Any:
    """Let NumPy or CuPy run what no fused kernel can, in NumPy's types."""
    typed = [one if one.dtype == dtype else one.astype(dtype) for one, dtype in zip(operands, rule.inputs, strict=True)]
    result = library.call(first, rule.op, typed, {})
    return result if result.dtype == rule.output else result.astype(rule.output)
