"""The flops of a fused kernel or a library call, by the rules of `roofline.count` wherever it has one."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.codegen import Expr, ordered
from roofline.codegen.typed import type_of
from roofline.counting import rules
from roofline.counting.ledger import Uncountable

_COMPLEX = rules.COMPLEX | {"divide": 9, "reciprocal": 6, "absolute": 4}  # as Smith's division and hypot are written
_TRANSFORMS = {f"fft.{kind}{rank}" for kind in ("fft", "ifft", "rfft", "irfft") for rank in ("", "2", "n")}


def precision(dtypes: Iterable[np.dtype]) -> str | None:
    """The widest real type within `dtypes`."""
    return max((np.finfo(dtype).dtype.name for dtype in dtypes if dtype.kind in "fc"), default=None)


def fused_flops(output: Expr) -> int:
    """For each point. Integers and truth values cost none, and a function costs one for each real that it gives."""
    total = 0
    for node in ordered([output]):
        if node.varies and node.args and type_of(node).kind in "fc":
            counts = node.op not in rules.MOVES
            total += _COMPLEX.get(node.op, 2 * counts) if type_of(node.args[-1]).kind == "c" else counts
    return total


def _transform(name: str, result: Any, a: Any, *args: Any, **options: Any) -> int:
    """5 N log2 N for complex data, and half of it for real: the usual measure, whatever the algorithm."""
    shape = list(result.shape)
    default = {"2": (-2, -1), "n": None}.get(name[-1], -1)
    axes = args[1] if len(args) > 1 else options.get("axes", options.get("axis", default))
    axes = range(len(shape)) if axes is None else np.atleast_1d(axes).tolist()
    if name.startswith("fft.r"):
        length = args[0] if args else options.get("n", options.get("s"))
        shape[axes[-1]] = a.shape[axes[-1]] if length is None else int(np.atleast_1d(length)[-1])
    return round((2.5 if "r" in name else 5) * math.prod(shape) * math.log2(math.prod(shape[axis] for axis in axes)))


@functools.cache
def rule_of(name: str) -> rules.Rule | None:
    """The rule of a NumPy function such as "sum", "linalg.norm" or "add.reduce", if it has one."""
    if name in _TRANSFORMS:
        return rules.Rule(functools.partial(_transform, name), out=4)
    if name in ("sort", "argsort"):
        return rules.Rule()
    function, _, method = name.removeprefix("linalg.").partition(".")
    try:
        return rules.rule_for(function, method or "__call__")
    except Uncountable:
        return None


def library_flops(
    name: str, result: Any, args: Sequence[Any], options: Mapping[str, Any], dtypes: list[np.dtype]
) -> int | None:
    """None if they are not known."""
    if not (rule := rule_of(name)) or not hasattr(result, "dtype"):
        return None
    try:
        operations = rule.operations(result, *args, **options)
        return operations if name in _TRANSFORMS else rules.flops(name, operations, result.dtype, dtypes)
    except (Uncountable, TypeError):  # the latter for an argument given under a name that the rule does not know
        return None
