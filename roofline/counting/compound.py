"""Objects that are made of arrays: masked arrays and matrices, those of pandas and xarray, and sparse matrices."""

import copy
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.counting import rules
from roofline.counting.arrays import as_array, is_array
from roofline.counting.formulas import free, phantom
from roofline.counting.refusal import Uncountable
from roofline.profile import Operation

_BASES = {
    "pandas": ("NDFrame", "Index"),
    "xarray": ("DataArray", "Dataset", "Variable"),
    "sparse": ("_spbase", "spmatrix"),
}
_MOVES = """
    isel sel head tail take shift roll where mask fillna ffill bfill dropna isna isnull notna notnull astype copy
    to_numpy
    transpose squeeze expand_dims rename assign assign_coords assign_attrs drop drop_vars reset_index set_index reindex
    to_frame to_dataset to_dataarray to_array to_series stack unstack broadcast_like sort_values sort_index between pad
    load compute items keys values get idxmax idxmin argmax argmin any all count lt le gt ge eq ne reshape diagonal
    tocsr tocsc tocoo tobsr todia toarray todense asformat getrow getcol getnnz nonzero tolist to_list item
"""
# The methods of pandas, xarray and sparse matrices, and the rules that they go by.
METHODS = dict.fromkeys(_MOVES.split(), "copy")
METHODS |= {name: name for name in ("sum", "prod", "max", "min", "mean", "var", "std", "median", "quantile")}
METHODS |= {
    name: name for name in ("cumsum", "cumprod", "diff", "clip", "round", "power", "maximum", "minimum", "sqrt")
}
METHODS |= {"abs": "absolute", "conj": "conjugate", "differentiate": "gradient", "integrate": "trapezoid"}
METHODS |= {"dot": "matmul", "cummax": "maximum.accumulate", "cummin": "maximum.accumulate"}
METHODS |= {
    side + short: name
    for name, shorts in {
        "add": ("add",),
        "subtract": ("sub", "subtract"),
        "multiply": ("mul", "multiply"),
        "divide": ("div", "divide", "truediv"),
        "power": ("pow",),
    }.items()
    for short in shorts
    for side in ("", "r")
}
_BY_INPUT = {"sum", "prod", "max", "min", "amax", "amin", "mean", "var", "std", "cumsum", "cumprod", "diff"}
_ALONG_ONE_AXIS = {"gradient", "trapezoid", "maximum.accumulate"}  # as methods


def _family(kind: type) -> str | None:
    """Of a class: "numpy" for a subclass of its array, "pandas", "xarray", "sparse" or None."""
    if issubclass(kind, np.ndarray):
        return None if kind in (np.ndarray, np.memmap) or kind.__name__ == "MaskedConstant" else "numpy"
    for base in kind.__mro__:
        name = "sparse" if ".sparse." in str(base.__module__) else str(base.__module__).partition(".")[0]
        if base.__name__ in _BASES.get(name, ()):
            return name
    return None


family: Callable[[Any], str | None] = functools.lru_cache(1024)(_family)


def is_matrix(value: Any) -> bool:
    """Whether its `*` is a matrix product."""
    return any(base.__name__ in ("matrix", "spmatrix") for base in type(value).__mro__)


def data(value: Any) -> list[Any]:
    """The arrays of numbers in an array or a compound."""
    kind = family(type(value))
    if kind == "pandas":
        found = [getattr(one, "_data", getattr(one, "_ndarray", one)) for one in stored_arrays(value)]
    elif kind == "xarray":
        variables = [one.variable for one in value.data_vars.values()] if hasattr(type(value), "data_vars") else [value]
        return [array for one in variables for array in data(_in_memory(getattr(one, "variable", one)))]
    elif kind == "sparse":
        if value.format in ("lil", "dok"):
            raise Uncountable(f"a sparse matrix in {value.format.upper()} format, which holds Python objects")
        found = [value.data]
    else:
        found = [value]
    return [as_array(one) for one in found if (is_array(one) or isinstance(one, np.ndarray)) and one.dtype != object]


def parts(value: Any) -> list[Any]:
    """Those, and the masks and indices that go through memory with them."""
    kind = family(type(value))
    if kind == "sparse":
        others = [getattr(value, name, None) for name in ("indices", "indptr", "row", "col", "offsets")]
    else:
        holders = stored_arrays(value) if kind == "pandas" else [value] if kind == "numpy" else []
        others = [getattr(one, "_mask", None) for one in holders]
    return [*data(value), *filter(is_array, others)]


def labels(value: Any) -> list[Any]:
    """The arrays of its index or its coordinates."""
    kind = family(type(value))
    if kind == "pandas":
        return [array for axis in getattr(value, "axes", ()) for array in data(axis)]
    variables = value.coords.variables.values() if kind == "xarray" and hasattr(value, "coords") else ()
    return [array for variable in variables if variable._in_memory for array in data(variable)]


def members(value: Any) -> Any:
    """The names of its columns or fields, which are attributes too."""
    if isinstance(value, np.recarray):
        return value.dtype.names or ()
    return value.columns if hasattr(type(value), "columns") else ()


def stored_arrays(value: Any) -> list[Any]:
    """The NumPy arrays and extension arrays in which a pandas object keeps its values."""
    if hasattr(value, "_mgr"):
        return [block.values for block in value._mgr.blocks]
    return [] if type(value).__name__ in ("RangeIndex", "MultiIndex") else [value._values]


def _in_memory(variable: Any) -> Any:
    if not variable._in_memory and not is_array(variable._data):
        raise Uncountable("an xarray object whose values are not in memory; call its load() first")
    return variable._data.array if "Pandas" in type(variable._data).__name__ else variable.data


def shallow_copy(value: Any) -> Any:
    """An object over the same arrays, whose members can be replaced without harm."""
    kind = family(type(value))
    return value.view() if kind == "numpy" else copy.copy(value) if kind == "sparse" else value.copy(deep=False)


def may_tidy(value: Any) -> bool:
    """Whether it is a sparse matrix that SciPy may sort and merge in place, even to read it."""
    return family(type(value)) == "sparse" and hasattr(value, "indptr") and not value.has_canonical_format


def gathered(a: Any, b: Any) -> tuple[Any, Any]:
    """In the product of a sparse matrix and an array: the array, and the rows of it that the entries ask for."""
    rows = {"csr": "indices", "coo": "col"}.get(a.format) if family(type(a)) == "sparse" and is_array(b) else None
    return (b, getattr(a, rows)) if rows and a.ndim == 2 else (None, ...)


def operations(name: str, result: Any, args: Sequence[Any], options: Mapping[str, Any], own: bool) -> list[Operation]:
    """The flops of a call on pandas, xarray or sparse objects. `own` says that the function is theirs, not NumPy's."""
    rule, made = rules.rule_of(name), data(rules.first(result))
    given = [array for arg in args for array in data(arg)]
    dtypes = [array.dtype for array in given + made]
    if not rule or rule.steps is free:
        return []
    if name in ("matmul", "dot") and (own or name == "matmul"):
        if any(family(type(arg)) == "sparse" for arg in args):
            return rules.operations("sparse.matmul", result, args[:2], dtypes=dtypes)
        if all(hasattr(arg, "sizes") for arg in args):
            terms = math.prod({dim: n for arg in args for dim, n in arg.sizes.items()}.values())
            return rules.operations("vdot", result, [phantom(terms)], dtypes=dtypes)
        return rules.operations("matmul", result, args[:2], dtypes=dtypes)
    if name in _BY_INPUT or (own and name in _ALONG_ONE_AXIS):  # their axes go by other names
        inputs = data(args[0])
        share = max(1, sum(array.size for array in made)) / max(1, sum(array.size for array in inputs))
        averaged = [np.dtype(float)] if name in ("mean", "var", "std") else []
        return [
            one
            for array in inputs
            for one in rules.operations(
                name,
                phantom(max(1, round(share * array.size))),
                [phantom(array.size)],
                dtypes=[array.dtype] if array.dtype.kind in "fc" else averaged,
            )
        ]
    if type(vars(np).get(name)) is np.ufunc or name.startswith("special.") or name in ("clip", "round", "around"):
        complexes = [array.dtype for array in given if array.dtype.kind == "c"]
        return [
            one for array in made for one in rules.operations(name, array, args, options, [array.dtype, *complexes])
        ]
    if own or not all(hasattr(arg, "shape") for arg in args if family(type(arg))):
        raise Uncountable(f"{name} of {next(type(arg).__name__ for arg in (*args, result) if family(type(arg)))}")
    return rules.operations(name, result, args, options, dtypes)
