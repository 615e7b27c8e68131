"""The flops of a fused kernel or a library call, by the rules of `roofline.count`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.codegen import Expr, ordered
from roofline.codegen.typed import type_of
from roofline.counting import rules
from roofline.counting.arrays import on_gpu
from roofline.counting.refusal import Uncountable


def precision(dtypes: Iterable[np.dtype]) -> str | None:
    """The widest real type within `dtypes`."""
    return max((np.finfo(dtype).dtype.name for dtype in dtypes if dtype.kind in "fc"), default=None)


def fused_flops(output: Expr) -> int:
    """For each point. Integers and truth values cost none."""
    total = 0
    for node in ordered([output]):
        if node.varies and node.args and type_of(node).kind in "fc":
            step = "multiply" if node.op == "square" else node.op
            total += sum(rules.flops({step: 1}, type_of(node.args[-1]).kind == "c").values())
    return total


def library_flops(
    name: str, result: Any, args: Sequence[Any], options: Mapping[str, Any]
) -> tuple[int, str | None] | None:
    """The flops and their precision; None if they are not known, or if it is not known which elements are used."""
    rule, array = rules.rule_of(name), rules.first(result)
    if not rule or (rule.picks and not name.startswith("fft.")) or "where" in options or not hasattr(array, "dtype"):
        return None
    try:
        chosen = rules.arithmetic(name, result, args, "cupy" if on_gpu(array) else "numpy")
        found = rules.operations(name, result, args, options, precision=chosen)
    except Uncountable:
        return None
    return round(sum(one.flops for one in found)), found[0].dtype if found else precision([array.dtype])
