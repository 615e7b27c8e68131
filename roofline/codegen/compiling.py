"""Compiling a Python function to a C function with Numba."""

import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache


def c_function(function: Callable[..., None], parameters: Iterable[np.dtype | None], cache: bool = True) -> Any:
    """`function`, cached beside its file. A parameter is a pointer to its dtype, or with None an integer."""
    kinds = [types.intp if dtype is None else types.CPointer(numba.from_dtype(dtype)) for dtype in parameters]
    compile_ = numba.cfunc(types.void(*kinds), cache=cache, error_model="numpy")
    try:
        return compile_(function)
    except (EOFError, pickle.UnpicklingError):  # a cut or empty entry
        FunctionCache(function).flush()
        return compile_(function)


def image(function: Any) -> bytes:
    """For a function that was just compiled for the cache: its symbol on a line, and then its object file."""
    return f"{function.native_name}\n".encode() + function._library._get_compiled_object()
