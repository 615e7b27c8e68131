"""Compiling generated Python source with Numba, cached on disk under the hash of its content."""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from roofline.codegen.compiling import c_function, fingerprint
from roofline.writing import replacing


@functools.cache
def compiled(source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Function `name` of `source` as a C function. A parameter is a pointer to its dtype, or with None an integer."""
    digest = hashlib.sha256(repr((fingerprint(), source, name, parameters)).encode()).hexdigest()[:24]
    entry, folder = f"{name}_{digest}", platformdirs.user_cache_path("roofline") / "kernels"
    try:
        return _load(folder / f"{entry}.py", source, name, parameters)
    except OSError:  # the cache is read-only or full, but may hold the kernel
        for file in folder.glob(f"__pycache__/{entry}.*"):
            with contextlib.suppress(OSError):
                shutil.copyfile(file, _scratch() / "__pycache__" / file.name)
        return _load(_scratch() / f"{entry}.py", source, name, parameters)


@functools.cache
def _scratch() -> Path:
    """A cache for this process alone."""
    folder, owner = Path(tempfile.mkdtemp(prefix="roofline-")), os.getpid()
    (folder / "__pycache__").mkdir()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def _load(path: Path, source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Numba caches a function only beside its file, in a folder that it can write to."""
    (binaries := path.with_name("__pycache__")).mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=binaries).close()
    if not path.exists() or path.read_bytes() != source.encode():
        with replacing(path) as draft:
            draft.write_bytes(source.encode())
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return c_function(getattr(module, name), parameters)
