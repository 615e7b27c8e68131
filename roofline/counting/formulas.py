"""The textbook costs of array functions.

Each takes the function's result and then its arguments, of which it needs little but the shapes. It returns the number
of operations of each name in `roofline.profile.Operation`, as if the numbers were real. An "fma" is one operation; a
library routine, such as "matmul", is given in flops. `NotImplementedError` says which case has no formula.
"""

import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.counting.arrays import on_gpu

Steps = Mapping[str, float]
Formula = Callable[..., Steps]


def size(value: Any) -> int:
    return math.prod(np.shape(value))


def phantom(*shape: int, dtype: Any = float) -> Any:
    """An array of any shape that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def free(*args: Any, **options: Any) -> Steps:
    return {}


def per_result(**steps: float) -> Formula:
    return lambda result, *args, **options: {name: each * size(result) for name, each in steps.items()}


def per_input(**steps: float) -> Formula:
    return lambda result, a, *args, **options: {name: each * size(a) for name, each in steps.items()}


def reduction(name: str) -> Formula:
    return lambda result, a, *args, **options: {name: max(0, size(a) - size(result))}


def scan(name: str, default: int | None = None) -> Formula:
    def formula(result: Any, a: Any, axis: int | None = default, *args: Any, **options: Any) -> Steps:
        return {name: size(a) and size(a) - (1 if axis is None else size(a) // np.shape(a)[axis])}

    return formula


def mean(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    return {"add": max(0, size(a) - size(result)), "divide": size(result)}


def variance(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    return {"add": max(0, 3 * size(a) - 2 * size(result)), "square": size(a), "divide": 2 * size(result)}


def deviation(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    return {**variance(result, a), "sqrt": size(result)}


def norm(result: Any, x: Any, ord: Any = None, axis: Any = None, *args: Any, **options: Any) -> Steps:
    of_vectors = np.ndim(x) == 1 or (axis is not None and np.size(axis) == 1)
    if ord in (None, "fro") or (ord == 2 and of_vectors):
        return {"square": size(x), "sum": max(0, size(x) - size(result)), "sqrt": size(result)}
    if ord in (1, -1, np.inf, -np.inf):
        return {"absolute": size(x), "sum": max(0, size(x) - size(result))}
    if of_vectors:
        return {"absolute": size(x), "power": size(x) * (ord != 0), "sum": size(x) * (ord != 0)}
    return svd(None, x)


def diff(result: Any, a: Any, n: int = 1, axis: int = -1, *args: Any, **options: Any) -> Steps:
    across = size(a) // max(np.shape(a)[axis], 1)
    return {"add": n * size(result) + across * n * (n - 1) // 2}


def clip(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    bounds = *args[:2], *map(options.get, ("a_min", "a_max", "min", "max", "lower", "upper"))
    return {"add": size(result) * sum(bound is not None for bound in bounds)}


def pad(result: Any, array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Steps:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric", "empty") or "reflect_type" in options:
        raise NotImplementedError(f"in mode {mode!r}")
    return {}


def gradient(result: Any, f: Any, *spacings: Any, axis: Any = None, **options: Any) -> Steps:
    """A difference and a division for each element and axis, or three weighted terms where coordinates are given."""
    axes = np.ndim(f) if axis is None else int(np.size(axis))
    uneven = sum(np.ndim(spacing) > 0 for spacing in spacings)
    return {"add": size(f) * (axes + uneven), "divide": size(f) * (axes - uneven), "scale": 3 * size(f) * uneven}


def trapezoid(result: Any, y: Any, x: Any = None, dx: Any = 1, axis: int = -1, **options: Any) -> Steps:
    across = size(y) // max(np.shape(y)[axis], 1)
    panels, widths = (
        size(y) - across,
        0 if x is None else size(x) - size(x) // np.shape(x)[axis if np.ndim(x) > 1 else 0],
    )
    return {"add": max(0, 2 * panels - across) + widths, "scale": 2 * panels}


def cross(result: Any, *args: Any, **options: Any) -> Steps:
    return {"multiply": 2 * size(result), "add": size(result)}


def horner(result: Any, coefficients: Any, *args: Any, **options: Any) -> Steps:
    return dict.fromkeys(("multiply", "add"), size(result) * max(0, len(coefficients) - 1))


def histogram(result: Any, a: Any, bins: Any = 10, range: Any = None, *args: Any, **options: Any) -> Steps:
    """Even bins are found by a subtraction and a scaling, after the extremes if need be; others by comparisons."""
    even, weighted = np.ndim(bins) == 0, options.get("weights") is not None
    return {"add": size(a) * (even + 2 * (even and range is None) + weighted), "multiply": size(a) * even}


def bincount(result: Any, x: Any, weights: Any = None, *args: Any, **options: Any) -> Steps:
    return {} if weights is None else {"add": size(x)}


def product(result: Any, a: Any, b: Any, *args: Any, axis: int = -1, **options: Any) -> Steps:
    """Each term of an inner product is one FMA."""
    if "axes" in options:
        raise NotImplementedError("with axes=")
    return {"matmul": 2 * size(result) * np.shape(a)[axis]} if np.ndim(a) and np.ndim(b) else {"multiply": size(result)}


def tensordot(result: Any, a: Any, b: Any, *args: Any, **options: Any) -> Steps:
    terms = math.isqrt(size(a) * size(b) // max(size(result), 1))
    summed = np.ndim(result) < np.ndim(a) + np.ndim(b)
    return {"matmul": 2 * terms * size(result)} if summed else {"multiply": size(result)}


def einsum(result: Any, *args: Any, optimize: Any = False, **options: Any) -> Steps:
    """One loop over all indices, or the contractions that `numpy.einsum_path` chooses."""
    shaped = [phantom(*arg.shape) if hasattr(arg, "shape") else arg for arg in args]
    if isinstance(args[0], str):
        given, arrow, kept = re.sub(r"\s", "", args[0]).partition("->")
        terms: list[Sequence[Any]] = [term.replace("...", ".") for term in given.split(",")]
        operands, output = shaped[1:], list(kept) if arrow else None
    else:
        terms = [["." if label is ... else str(label) for label in term] for term in args[1::2]]
        operands, output = shaped[: 2 * len(terms) : 2], list(map(str, args[-1])) if len(args) % 2 else None
    extents: dict[Any, int] = {}
    sets = []
    for term, operand in zip(terms, operands, strict=True):
        unnamed = range(len(term) - 1 - np.ndim(operand), 0)
        labels = [one for label in term for one in (unnamed if label == "." else [label])]
        extents |= {label: max(n, extents.get(label, 0)) for label, n in zip(labels, np.shape(operand), strict=True)}
        sets.append(set(labels))
    once = [label for label, n in Counter(label for term in terms for label in term).items() if n == 1]
    final = {*(once if output is None else output), *(label for label in extents if isinstance(label, int))}
    if optimize:
        path = np.einsum_path(*shaped, optimize=optimize)[0][1:]
    elif any(isinstance(arg, np.ndarray) for arg in args):
        path = [range(len(sets))]
    else:  # other libraries go by pairs, from the left
        path = [(0, 1), *((0, last) for last in range(len(sets) - 2, 0, -1))] if len(sets) > 1 else [(0,)]
    steps: Counter[str] = Counter()
    for group in path:
        labels = set().union(*(sets.pop(at) for at in sorted(group, reverse=True)))  # type: ignore[assignment]
        sets.append(final.union(*sets).intersection(labels))
        count, left = (math.prod(extents[label] for label in some) for some in (labels, sets[-1]))
        if len(group) == 1:
            steps["add"] += max(0, count - left)
        else:
            steps["multiply"] += count * (len(group) - 1 - (count > left))
            steps["matmul"] += 2 * count * (count > left)
    return steps


def convolution(result: Any, a: Any, v: Any, *args: Any, **options: Any) -> Steps:
    """The terms of the full convolution, less those of the ends that the result leaves out."""
    terms = 1
    for n, m, kept in zip(np.shape(a) or (1,), np.shape(v) or (1,), np.shape(result), strict=True):
        cut = n + m - 1 - kept
        terms *= n * m - sum(_first_terms(end, min(n, m)) for end in (cut // 2, cut - cut // 2))
    return {"fma": terms}


def _first_terms(results: int, most: int) -> int:
    rising = min(results, most)
    return rising * (rising + 1) // 2 + (results - rising) * most


def fft_convolution(result: Any, a: Any, v: Any, mode: str = "full", axes: Any = None) -> Steps:
    """Three transforms of the full length, and the product of two spectra."""
    axes = range(np.ndim(a)) if axes is None else [axis % np.ndim(a) for axis in np.atleast_1d(axes)]
    pairs = enumerate(zip(np.shape(a), np.shape(v), strict=True))
    shape = [n + m - 1 if axis in axes else max(n, m) for axis, (n, m) in pairs]
    depth = math.log2(math.prod(shape[axis] for axis in axes))
    return {"fft": math.prod(shape) * (7.5 * depth + 3) * (1 + (result.dtype.kind == "c"))}


def array_convolution(result: Any, a: Any, v: Any, *args: Any, **options: Any) -> Steps:
    """NumPy sums the terms, and CuPy goes by transforms."""
    return (fft_convolution if on_gpu(result) else convolution)(result, a, v)


def chosen_convolution(result: Any, a: Any, v: Any, mode: str = "full", method: str = "auto") -> Steps:
    if method == "auto":
        library = "scipy" if isinstance(result, np.ndarray) else "cupyx.scipy"
        method = sys.modules[f"{library}.signal"].choose_conv_method(a, v, mode)
    return (fft_convolution if method == "fft" else convolution)(result, a, v)


def stencil(result: Any, input: Any, weights: Any, *args: Any, **options: Any) -> Steps:
    return {"fma": size(input) * int(np.count_nonzero(weights))}


def gaussian(result: Any, input: Any, sigma: Any, *args: Any, truncate: float = 4, **options: Any) -> Steps:
    if options.get("radius") is not None or options.get("axes") is not None:
        raise NotImplementedError("with radius= or axes=")
    widths = [2 * int(truncate * one + 0.5) + 1 for one in np.broadcast_to(sigma, np.ndim(input)) if one > 0]
    return {"fma": size(input) * sum(widths)}


def twice(formula: Formula) -> Formula:
    """There and back."""
    return lambda *args, **options: {name: 2 * count for name, count in formula(*args, **options).items()}


def distances(result: Any, points: Any, *args: Any, metric: Any = "euclidean", **options: Any) -> Steps:
    metric = next((arg for arg in args if not hasattr(arg, "shape")), metric)
    if metric not in ("euclidean", "sqeuclidean"):
        raise NotImplementedError(f"by the metric {metric!r}")
    terms = size(result) * np.shape(points)[1]
    return {"add": terms, "fma": terms, "sqrt": size(result) * (metric == "euclidean")}


def transform(name: str) -> Formula:
    """5 N log2 N for complex data, and half of it for real: the usual measure, whatever the algorithm."""
    stem, rank = (name[:-1], name[-1]) if name[-1] in "2n" else (name, "1")
    cosine, shrinks = "fft" not in stem, stem in ("rfft", "ihfft")

    def formula(result: Any, *args: Any, **options: Any) -> Steps:
        given = dict(zip(("a", *(("type",) if cosine else ()), "n", "axes"), args, strict=False)) | options
        shape = list(np.shape(result))
        axes = given.get("axes", given.get("axis", {"1": -1, "2": (-2, -1), "n": None}[rank]))
        lengths = given.get("n", given.get("s"))
        if axes is None:
            axes = range(-len(shape if lengths is None else np.atleast_1d(lengths)), 0)
        axes = np.atleast_1d(axes).tolist()
        if shrinks:
            whole = np.shape(given["a" if "a" in given else "x"])[axes[-1]]
            shape[axes[-1]] = whole if lengths is None or (last := int(np.atleast_1d(lengths)[-1])) < 0 else last
        depth = math.log2(max(1, math.prod(shape[axis] for axis in axes)))
        return {"fft": (5 if stem in ("fft", "ifft") else 2.5) * math.prod(shape) * depth}

    return formula


def factorisation(flops: Callable[[int, int], float]) -> Formula:
    """`flops` is of the longer and the shorter side of each matrix in a stack."""

    def formula(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
        *stack, rows, columns = np.shape(a)
        return {"factorisation": math.prod(stack) * flops(max(rows, columns), min(rows, columns))}

    return formula


lu = factorisation(lambda m, n: m * n**2 - n**3 / 3)
cholesky = factorisation(lambda m, n: n**3 / 3)


def _substitution(solution: Any, a: Any, triangles: int) -> float:
    return triangles * np.shape(a)[-1] * size(solution)


def solve(result: Any, a: Any, b: Any, *args: Any, assume_a: str | None = None, **options: Any) -> Steps:
    kind = assume_a or "general"
    if "triangular" in kind:
        return triangular(result, a)
    if not kind.startswith(("gen", "sym", "her", "pos")):
        raise NotImplementedError(f"of a {kind} matrix")
    factors = (lu if kind.startswith("gen") else cholesky)(result, a)["factorisation"]
    return {"factorisation": factors + _substitution(result, a, 2)}


def triangular(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    return {"factorisation": _substitution(result, a, 1)}


def factored(result: Any, factors: Any, *args: Any, **options: Any) -> Steps:
    return {"factorisation": _substitution(result, factors[0], 2)}


def banded(result: Any, l_and_u: Any, ab: Any, *args: Any, **options: Any) -> Steps:
    below, above = l_and_u
    return {"factorisation": np.shape(ab)[-1] * below * (2 * above + 1) + size(result) * (2 * (below + above) + 1)}


def qr(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    """Householder's, and the columns of Q that the result holds."""
    *stack, rows, columns = np.shape(a)
    m, n = max(rows, columns), min(rows, columns)
    formed = (
        isinstance(result, tuple) and len(result) > 1 and options.get("mode", args and args[-1]) not in ("r", "raw")
    )
    width = np.shape(result[0])[-1] if formed else 0
    forming = 4 * rows * width * n - 2 * (rows + width) * n**2 + 4 * n**3 / 3 if formed else 0
    return {"factorisation": math.prod(stack) * (2 * m * n**2 - 2 * n**3 / 3 + forming)}


def _singular_values(m: int, n: int) -> float:
    return min(4 * m * n**2 - 4 * n**3 / 3, 2 * m * n**2 + 2 * n**3)


def _thin_svd(m: int, n: int) -> float:
    return min(14 * m * n**2 + 8 * n**3, 6 * m * n**2 + 20 * n**3)


def svd(result: Any, a: Any, *args: Any, **options: Any) -> Steps:
    if not isinstance(result, tuple):
        return factorisation(_singular_values)(result, a)
    if size(result[0]) <= size(a) >= size(result[2]):
        return factorisation(_thin_svd)(result, a)
    return factorisation(lambda m, n: 4 * m**2 * n + min(8 * m * n**2 + 9 * n**3, 22 * n**3))(result, a)


pinv = factorisation(lambda m, n: _thin_svd(m, n) + 2 * m * n**2)


def least_squares(result: Any, a: Any, b: Any, *args: Any, **options: Any) -> Steps:
    return factorisation(lambda m, n: _singular_values(m, n) + 4 * n * size(b))(result, a)


def eigen(values: float, vectors: float) -> Formula:
    """The multiples of n^3 for eigenvalues alone, and with their vectors."""

    def formula(result: Any, a: Any, b: Any = None, *args: Any, **options: Any) -> Steps:
        if hasattr(b, "shape") or any(key.startswith("subset") for key in options):
            raise NotImplementedError("of two matrices, or for some eigenvalues only")
        return factorisation(lambda m, n: (vectors if isinstance(result, tuple) else values) * n**3)(result, a)

    return formula


def sparse_product(result: Any, a: Any, b: Any) -> Steps:
    """One FMA for each pair of stored entries that meet. One or both of `a` and `b` are SciPy's or CuPy's."""
    if hasattr(a, "nnz") and hasattr(b, "nnz"):
        columns, rows = (np.diff(one.indptr).astype(float) for one in (a.tocsc(), b.tocsr()))
        return {"sparse": 2 * float(columns @ rows)}
    matrix, dense = (a, b) if hasattr(a, "nnz") else (b, a)
    return {"sparse": 2 * matrix.nnz * (size(dense) // max(a.shape[-1], 1))}
