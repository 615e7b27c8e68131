"""Expressions: trace plain arithmetic into a graph, count it, and lower it to SIMD or CUDA source."""

from roofline.codegen.expr import Expr, flops, ordered, scalar, shift, symbol

__all__ = ["Expr", "flops", "ordered", "scalar", "shift", "symbol"]
