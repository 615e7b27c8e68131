"""What each array function costs, by its name in NumPy or SciPy. `count`, device arrays and frameworks all ask here.

`operations("linalg.solve", result, (a, b))` is the way in. Anything with a `shape` will do for an array.
"""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roofline.codegen.expr import FREE
from roofline.counting import formulas as f
from roofline.counting import signals
from roofline.counting.refusal import Uncountable
from roofline.profile import Operation

# Ufuncs that cost no flops.
MOVES = FREE | {"conjugate", "copysign", "fabs", "sign", "signbit", "isnan", "isinf", "isfinite", "heaviside"}
MOVES |= {"logical_and", "logical_or", "logical_xor", "logical_not"}
# Steps that go by another name in a profile. "scale" is a product with a real number, "sum" a sum of real ones.
REAL = dict.fromkeys(("subtract", "maximum", "minimum", "fmax", "fmin", "sum"), "add")
REAL |= dict.fromkeys(("square", "scale", "deg2rad", "rad2deg", "radians", "degrees"), "multiply")
REAL |= {"reciprocal": "divide", "quotient": "divide"}
CUPY_TF32 = 7  # its COMPUTE_TYPE_TF32, which the environment variable CUPY_TF32 selects
OVERWRITING = ("median", "percentile", "quantile")  # they may be told to work in their input
POWERS: dict[Any, str] = {2: "multiply", 0.5: "sqrt", -1: "reciprocal"}  # the exponents that need no power function
# The real flops of a step on complex numbers, with Smith's division. Any other function costs one for each part.
COMPLEX: dict[str, dict[str, int]] = {
    "multiply": {"multiply": 4, "add": 2},
    "divide": {"divide": 3, "multiply": 3, "add": 3},
    "reciprocal": {"divide": 3, "multiply": 2, "add": 1},
    "absolute": {"multiply": 2, "add": 1, "sqrt": 1},
    "sign": {"multiply": 2, "add": 1, "sqrt": 1, "divide": 2},
    "square": {"multiply": 2, "add": 1},  # of the magnitude; the ufunc is a product
    "sum": {"add": 1},
    "arctan2": {"arctan2": 1},
    "fma": {"fma": 8},
    "fft": {"fft": 1},
} | {routine: {routine: 4} for routine in ("matmul", "sparse", "factorisation")}


@dataclass(frozen=True)
class Rule:
    steps: f.Formula = f.free
    out: int | None = None  # the position of its output argument
    reads: bool = True  # whether it looks at the values of its arguments, and not just their shapes
    updates: bool = False  # whether it reads its output too
    picks: Callable[..., tuple[Any, Any]] | None = None  # the one argument that it uses in part, and an index into it
    serial: bool = False  # whether each step waits for the one before
    composite: bool = False  # whether NumPy builds it from several array operations, with temporaries


def _flat(a: Any, indices: Any, mode: Any) -> tuple[Any, Any]:
    return (a.reshape(-1), _bounded(indices, a.size, mode)) if a.flags.c_contiguous else (a, ...)


def _bounded(indices: Any, extent: int, mode: Any) -> Any:
    indices = indices if hasattr(indices, "shape") else np.asarray(indices, int)
    return indices % extent if mode == "wrap" else indices.clip(0, extent - 1) if mode == "clip" else indices


def _take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: Any = None) -> tuple[Any, Any]:
    if axis is None and a.ndim != 1:
        return _flat(a, indices, mode)
    return a, (*[slice(None)] * ((axis or 0) % a.ndim), _bounded(indices, a.shape[axis or 0], mode))


def _along(arr: Any, indices: Any, *args: Any, axis: int | None = -1) -> tuple[Any, Any]:
    if (axis := args[-1] if args else axis) is None:
        return _flat(arr, indices, None)
    index = list(np.indices(arr.shape, sparse=True))
    index[axis] = indices
    return arr, tuple(index)


def _cropped(a: Any, n: int | None = None, axis: int = -1, *args: Any, **options: Any) -> tuple[Any, Any]:
    return a, (*[slice(None)] * (axis % a.ndim), slice(n))


def _table(rules: Mapping[str, Rule], prefix: str = "") -> dict[str, Rule]:
    return {prefix + name: rule for names, rule in rules.items() for name in names.split()}


_LINALG = {
    "solve": Rule(f.solve),
    "inv": Rule(f.factorisation(lambda m, n: 2 * n**3)),
    "det slogdet lu lu_factor": Rule(f.lu),
    "cholesky cho_factor": Rule(f.cholesky),
    "lu_solve cho_solve": Rule(f.factored),
    "solve_triangular": Rule(f.triangular),
    "solve_banded": Rule(f.banded),
    "qr": Rule(f.qr),
    "svd svdvals": Rule(f.svd),
    "pinv": Rule(f.pinv),
    "lstsq": Rule(f.least_squares),
    "eigh eigvalsh": Rule(f.eigen(4 / 3, 9)),
    "eig eigvals": Rule(f.eigen(10, 25)),
}
_TRANSFORMS = {
    (name := inverse + stem + rank): Rule(f.transform(name), out=4 if "fft" in stem else None)
    for inverse in ("", "i")
    for stem in ("fft", "rfft", "hfft", "dct", "dst")
    for rank in ("", "2", "n")
}
_SCIPY = {
    "signal.convolve signal.correlate": Rule(f.chosen_convolution),
    "signal.convolve2d signal.correlate2d": Rule(f.convolution),
    "signal.fftconvolve": Rule(f.fft_convolution),
    "signal.lfilter": Rule(signals.recurrence, serial=True),
    "signal.sosfilt": Rule(signals.sections, serial=True),
    "signal.filtfilt": Rule(f.twice(signals.recurrence), serial=True),
    "signal.sosfiltfilt": Rule(f.twice(signals.sections), serial=True),
    "signal.hilbert": Rule(f.twice(f.transform("fft"))),
    "signal.detrend": Rule(signals.detrend),
    "signal.welch": Rule(signals.power_spectra(2)),
    "signal.spectrogram": Rule(signals.power_spectra(8)),
    "signal.resample": Rule(signals.resample),
    "signal.upfirdn": Rule(signals.polyphase),
    "signal.resample_poly": Rule(signals.resample_poly),
    "signal.decimate": Rule(signals.decimate),
    "signal.savgol_filter": Rule(signals.savitzky_golay),
    "signal.medfilt signal.medfilt2d ndimage.median_filter": Rule(),
    "windows.hann windows.hamming windows.tukey windows.cosine": Rule(f.per_result(cos=1)),
    "linalg.toeplitz linalg.hankel linalg.circulant linalg.block_diag": Rule(),
    "ndimage.uniform_filter1d": Rule(signals.running_mean),
    "ndimage.uniform_filter": Rule(signals.box_mean),
    "special.softmax": Rule(f.per_input(add=3, exp=1, divide=1)),
    "special.logsumexp special.log_softmax": Rule(f.per_input(add=3, exp=1)),
    "distance.cdist distance.pdist": Rule(f.distances),
    "ndimage.gaussian_filter1d": Rule(
        lambda result, a, *args, **options: f.gaussian(result, f.phantom(f.size(a)), *args, **options)
    ),
    "ndimage.convolve ndimage.correlate ndimage.convolve1d ndimage.correlate1d": Rule(f.stencil),
    "ndimage.gaussian_filter": Rule(f.gaussian),
    "ndimage.laplace": Rule(lambda result, a, *args, **options: {"fma": 3 * np.ndim(a) * f.size(a)}),
    "integrate.trapezoid integrate.cumulative_trapezoid": Rule(f.trapezoid),
    "sparse.matmul": Rule(f.sparse_product),
    "sparse.eye sparse.eye_array sparse.identity sparse.diags sparse.diags_array": Rule(),
}
_NUMPY = {
    "sum": Rule(f.reduction("add"), out=3),
    "prod": Rule(f.reduction("multiply"), out=3),
    "max min amax amin": Rule(f.reduction("add"), out=2),
    "any all argmax argmin concatenate concat stack": Rule(out=2),
    "mean": Rule(f.mean, out=3),
    "var": Rule(f.variance, out=3),
    "std": Rule(f.deviation, out=3),
    "cumsum": Rule(f.scan("add"), out=3, serial=True),
    "cumprod": Rule(f.scan("multiply"), out=3, serial=True),
    "dot inner": Rule(f.product, out=2),
    "vdot": Rule(f.per_input(matmul=2)),
    "tensordot": Rule(f.tensordot),
    "einsum": Rule(f.einsum),
    "outer": Rule(f.per_result(multiply=1), out=2),
    "kron": Rule(f.per_result(multiply=1)),
    "round around": Rule(f.per_result(rint=1), out=2),
    "angle": Rule(f.per_result(arctan2=1)),
    "clip": Rule(f.clip, out=3),
    "diff": Rule(f.diff),
    "norm": Rule(f.norm),
    "pad": Rule(f.pad),
    "gradient": Rule(f.gradient, composite=True),
    "trapezoid trapz": Rule(f.trapezoid, composite=True),
    "cross": Rule(f.cross, composite=True),
    "polyval": Rule(f.horner, composite=True),
    "polynomial.polyval": Rule(lambda result, x, c, *args: f.horner(result, c), composite=True),
    "convolve correlate": Rule(f.array_convolution),
    "interp": Rule(f.per_result(add=2, scale=1)),
    "histogram": Rule(f.histogram),
    "bincount": Rule(f.bincount),
    "linspace": Rule(lambda result, *args, **options: dict.fromkeys(("scale", "add"), f.size(first(result)))),
    "take": Rule(out=3, picks=_take),
    "take_along_axis": Rule(picks=_along),
    "put": Rule(out=0, picks=lambda a, ind, v, mode=None: _flat(a, ind, mode)),
    "put_along_axis": Rule(out=0, picks=lambda arr, indices, values, axis: _along(arr, indices, axis)),
    "putmask place": Rule(out=0, picks=lambda a, mask, values: (a, mask.astype(bool, copy=False).reshape(a.shape))),
    "copyto fill": Rule(out=0),
    "empty_like zeros_like ones_like full_like shape ndim size result_type get_array_module": Rule(reads=False),
    "isscalar iscomplexobj isrealobj iterable can_cast shares_memory may_share_memory": Rule(reads=False),
    "empty zeros ones full arange eye identity indices tri mgrid ogrid fft.fftfreq fft.rfftfreq": Rule(reads=False),
    # Comparing and moving are no flops.
    "sort argsort partition argpartition lexsort searchsorted digitize unique isin array_equal": Rule(),
    "median": Rule(out=2),
    "percentile quantile compress": Rule(out=3),
    "choose": Rule(out=2),
    "where nonzero flatnonzero argwhere count_nonzero extract select ravel_multi_index unravel_index": Rule(),
    # Those that give a view cost nothing; those that copy read their arguments.
    "array asarray asanyarray ascontiguousarray asfortranarray astype copy view real imag": Rule(),
    "reshape ravel flatten transpose swapaxes moveaxis squeeze expand_dims broadcast_to flip diagonal": Rule(),
    "atleast_1d atleast_2d atleast_3d sliding_window_view as_strided split roll tile repeat hstack vstack": Rule(),
    "column_stack dstack append meshgrid broadcast_arrays r_ c_ tril triu insert delete block": Rule(),
    "array_split flipud fliplr rot90 fft.fftshift fft.ifftshift": Rule(),
    "matrix asmatrix masked_array MaskedArray masked_where masked_invalid masked_less masked_greater": Rule(),
    "masked_equal filled compressed getdata getmask getmaskarray count": Rule(),
}
FUNCTIONS = _table(_NUMPY) | _table(_SCIPY) | _table(_LINALG, "linalg.") | _table(_TRANSFORMS, "fft.")
_FACTORISATIONS = _table(_LINALG).keys()
_PRODUCTS = ("matmul", "dot", "inner", "tensordot")
FUNCTIONS |= {name: replace(FUNCTIONS[name], picks=_cropped) for name in ("fft.fft", "fft.ifft", "fft.rfft")}
FUNCTIONS["sort_in_place"] = Rule(out=0, updates=True)


def first(result: Any) -> Any:
    """The array of a result, or its first one."""
    while isinstance(result, list | tuple) and result:
        result = result[0]
    return result


@functools.cache
def rule_of(name: str) -> Rule | None:
    """The rule of a function such as "sum", "linalg.solve", "special.erf", "sin" or "add.reduce", if it has one."""
    if rule := FUNCTIONS.get(name) or FUNCTIONS.get(name.removeprefix("linalg.")):
        return rule
    if name.startswith("special."):
        return Rule(f.per_result(**{name.removeprefix("special."): 1}))
    function, _, method = name.removeprefix("linalg.").partition(".")
    if not isinstance(ufunc := vars(np).get(function), np.ufunc):
        return None
    if ufunc.signature:
        return Rule(f.product, out=2) if ufunc.__name__ in ("matmul", "vecdot", "matvec") and not method else None
    step = {"square": "multiply", "float_power": "power"}.get(ufunc.__name__, ufunc.__name__)

    def each(result: Any, *args: Any, **options: Any) -> f.Steps:
        return {(step if step != "power" else power(args[1:])): f.size(first(result))}

    def at(result: Any, a: Any, indices: Any, *args: Any) -> f.Steps:
        return {step: f.size(a[indices])}

    return {
        "": Rule(each, out=ufunc.nin),
        "outer": Rule(each),
        "reduce": Rule(f.reduction(step), out=3),
        "reduceat": Rule(f.reduction(step), out=4),
        "accumulate": Rule(f.scan(step, 0), out=3, serial=True),
        "at": Rule(at, out=0, updates=True, picks=lambda a, indices, *args: (a, indices)),
    }.get(method)


def power(exponent: Sequence[Any]) -> str:
    """The step that raises to the one exponent given."""
    special = POWERS.get(exponent[0]) if exponent and isinstance(exponent[0], int | float | np.number) else None
    return special or "power"


def operations(
    name: str,
    result: Any,
    args: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    dtypes: Iterable[Any] | None = None,
    precision: str | None = None,
) -> list[Operation]:
    """The flops of one call, by kind. Work on integers is none.

    `dtypes` are NumPy's types of the operands and results, if those objects do not carry them. `precision` names the
    type of the arithmetic, if that is not the widest of them, or float32 where they are narrower.
    """
    if not (rule := rule_of(name)):
        raise Uncountable(name)
    options = options or {}
    try:
        steps = rule.steps(result, *args, **options)
    except NotImplementedError as error:
        raise Uncountable(f"{name} {error}") from None
    except TypeError:  # an argument under a name that the formula does not know
        raise Uncountable(f"{name} with {', '.join(f'{key}=' for key in options) or 'these arguments'}") from None
    found = list(_dtypes([first(result), args]) if dtypes is None else map(np.dtype, dtypes))
    if name in ("multiply", "divide", "true_divide") and len(args) == 2:
        real = [not _is_complex(arg) for arg in args]
        if any(real) if name == "multiply" else real[1]:
            steps = {"scale" if name == "multiply" else "quotient": sum(steps.values())}
    is_complex = any(dtype.kind == "c" for dtype in found)
    if name.startswith("linalg.eig") and args:
        is_complex = _is_complex(args[0])
    if not (precision := precision or widest(found)):
        return []
    return [Operation(step, precision, n, serial=rule.serial) for step, n in flops(steps, is_complex).items()]


def flops(steps: f.Steps, is_complex: bool = False) -> dict[str, int]:
    """The real flops of `steps`, by their names in a profile."""
    totals: Counter[str] = Counter()
    for step, count in steps.items():
        if step not in MOVES or (is_complex and step in COMPLEX):
            name = REAL.get(step, step)
            for part, each in (COMPLEX.get(step, {name: 2}) if is_complex else {name: 1 + (step == "fma")}).items():
                totals[part] += round(each * count)
    return dict(+totals)


def widest(dtypes: Iterable[np.dtype]) -> str | None:
    """The precision of arithmetic on these types. NumPy and CuPy widen 16-bit numbers to compute with them."""
    sizes = [dtype.itemsize >> (dtype.kind == "c") for dtype in dtypes if dtype.kind in "fc" or "float" in dtype.name]
    return f"float{8 * max(4, *sizes)}" if sizes else None


def arithmetic(name: str, result: Any, args: Sequence[Any], library: str) -> str | None:
    """The precision in which `library` computes the function `name`, where that is not what `widest` gives."""
    dtypes = list(_dtypes([first(result), args]))
    if library == "numpy" and name.removeprefix("linalg.") in _FACTORISATIONS:
        return "float64"  # it converts to call LAPACK
    stacked = name.endswith("matmul") and any(np.ndim(arg) > 2 for arg in args)  # is done in plain float32
    if library == "cupy" and name.removeprefix("linalg.") in _PRODUCTS and not stacked and f.size(result) > 1:
        if all(dtype.itemsize == 2 and dtype.kind in "fV" for dtype in dtypes):
            return dtypes[0].name
        core = sys.modules["cupy"]._core
        if widest(dtypes) == "float32" and core.get_compute_type(np.dtype("float32")) == CUPY_TF32:
            return "tf32"
    return None


def _dtypes(value: Any) -> Iterable[np.dtype]:
    if isinstance(value, list | tuple):
        return [dtype for item in value[:64] for dtype in _dtypes(item)]
    return [value.dtype] if isinstance(getattr(value, "dtype", None), np.dtype) else []


def _is_complex(value: Any) -> bool:
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))
