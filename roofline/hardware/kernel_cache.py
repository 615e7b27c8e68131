"""Compiling generated Python source with Numba, cached on disk under the hash of its content."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
import platformdirs
from numba import types


@functools.cache
def _host() -> str:
    return f"{numba.__version__} {sys.version} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"


@functools.cache
def _with_imports(source: str) -> str:
    """A hash of `source` and of the modules of ours that it imports from, which Numba's cache does not follow."""
    modules = map(importlib.import_module, re.findall(r"^from (roofline[\w.]+) import", source, re.MULTILINE))
    imported = (_with_imports(Path(str(module.__file__)).read_text(encoding="utf-8")) for module in modules)
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()


@functools.cache
def compiled(source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Function `name` of `source` as a C function. A parameter is a pointer to its dtype, or with None an integer."""
    digest = hashlib.sha256(repr((_host(), _with_imports(source), name, parameters)).encode()).hexdigest()[:24]
    path = platformdirs.user_cache_path("roofline") / "kernels" / f"{name}_{digest}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent, encoding="utf-8") as draft:
            draft.write(source)
            draft.flush()
            with contextlib.suppress(FileExistsError):  # another process won; its file's time stamp keys the cache
                os.link(draft.name, path)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kinds = [types.intp if dtype is None else types.CPointer(numba.from_dtype(dtype)) for dtype in parameters]
    return numba.cfunc(types.void(*kinds), cache=True, error_model="numpy")(getattr(module, name))
