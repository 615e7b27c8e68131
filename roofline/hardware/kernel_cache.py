"""Compiling generated Python source with Numba, cached on disk under the hash of its content."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import tempfile
from typing import Any

import numpy as np
import platformdirs

from roofline.codegen.compiling import c_function, fingerprint


@functools.cache
def compiled(source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Function `name` of `source` as a C function. A parameter is a pointer to its dtype, or with None an integer."""
    digest = hashlib.sha256(repr((fingerprint(), source, name, parameters)).encode()).hexdigest()[:24]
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
    return c_function(getattr(module, name), parameters)
