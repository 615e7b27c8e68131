"""Compiling a Python function to a C function with Numba."""

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache

from roofline.codegen.host import target


@functools.cache
def fingerprint() -> str:
    """All that decides a kernel's machine code beside its source.

    That includes the intrinsics of this package, since Numba's cache does not follow imports.
    """
    intrinsics = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
    return f"{numba.__version__} {llvmlite.__version__} {sys.version} {target()} {intrinsics.hexdigest()}"


def c_function(function: Callable[..., None], parameters: Iterable[np.dtype | None], cache: bool = True) -> Any:
    """`function`, cached beside its file. A parameter is a pointer to its dtype, or with None an integer."""
    kinds = [types.intp if dtype is None else types.CPointer(numba.from_dtype(dtype)) for dtype in parameters]
    compile_ = numba.cfunc(types.void(*kinds), cache=cache, error_model="numpy")
    try:
        return compile_(function)
    except (EOFError, pickle.UnpicklingError):  # a cut or empty entry
        FunctionCache(function).flush()
        return compile_(function)
