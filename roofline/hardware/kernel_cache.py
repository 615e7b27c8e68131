"""Compiling generated Python source with Numba, cached on disk under the hash of its content."""

import atexit
import collections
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

from roofline.codegen.linking import fingerprint, link
from roofline.writing import replacing

MOST_KERNELS = 2048  # on disk, at about 100 kB each


@functools.cache
def compiled(source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Function `name` of `source` as C code at `address`. A parameter is a pointer to its dtype, or None an integer."""
    digest = hashlib.sha256(repr((fingerprint(), source, name, parameters)).encode()).hexdigest()[:24]
    entry, folder = f"{name}_{digest}", platformdirs.user_cache_path("roofline") / "kernels"
    original = functools.cache(functools.partial(_from_numba, folder, entry, source, name, parameters))
    seal, image = (folder / "__pycache__" / f"{entry}.{suffix}" for suffix in ("sha256", "image"))
    with contextlib.suppress(OSError):
        content = image.read_bytes()
        if _checksum(image, content) in seal.read_bytes() and (function := link(content, original)):
            with contextlib.suppress(OSError):
                os.utime(seal)
            return function
    return original()


def _from_numba(folder: Path, entry: str, source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    from roofline.codegen.compiling import c_function

    with contextlib.suppress(OSError):
        return _load(folder / f"{entry}.py", source, name, parameters)
    with contextlib.suppress(OSError):  # the cache is read-only or full, but may hold the kernel
        for file in folder.glob(f"__pycache__/{entry}.*"):
            with contextlib.suppress(OSError):
                shutil.copyfile(file, _scratch() / "__pycache__" / file.name)
        return _load(_scratch() / f"{entry}.py", source, name, parameters)
    return c_function(_define(Path(entry), source, name), parameters, cache=False)  # nothing can be written


@functools.cache
def _scratch() -> Path:
    """A cache for this process alone."""
    folder, owner = Path(tempfile.mkdtemp(prefix="roofline-")), os.getpid()
    (folder / "__pycache__").mkdir()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    return folder


def _load(path: Path, source: str, name: str, parameters: tuple[np.dtype | None, ...]) -> Any:
    """Numba caches a function only beside its file, in a folder that it can write to."""
    from roofline.codegen.compiling import c_function, image

    (binaries := path.with_name("__pycache__")).mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=binaries).close()
    if not path.exists() or path.read_bytes() != source.encode():
        with replacing(path) as draft:
            draft.write_bytes(source.encode())
        with contextlib.suppress(OSError):  # another process is trimming it
            _trim(path.parent)
    # Numba runs whatever machine code it finds, so a damaged entry would crash the process.
    seal = binaries / f"{path.stem}.sha256"
    sealed = seal.exists()
    if sealed and not _is_intact(seal):
        for file in binaries.glob(f"{path.stem}.*.nb[ic]"):
            file.unlink(missing_ok=True)
    function = c_function(_define(path, source, name), parameters)
    if not sealed or not function.cache_hits:
        with contextlib.suppress(OSError):
            if not function.cache_hits:
                with replacing(seal.with_suffix(".image")) as draft:
                    draft.write_bytes(image(function))
            files = *binaries.glob(f"{path.stem}.*.nb[ic]"), *binaries.glob(f"{path.stem}.image")
            with replacing(seal) as draft:
                draft.write_bytes(b"".join(map(_checksum, files)))
    with contextlib.suppress(OSError):
        os.utime(seal)
    return function


def _trim(folder: Path) -> None:
    """If the cache is full, delete the quarter that has gone unused for longest. A seal has the time of last use."""
    entries = [name.removesuffix(".py") for name in os.listdir(folder) if name.endswith(".py")]
    if len(entries) > MOST_KERNELS:
        files = collections.defaultdict(list)
        for file in *folder.glob("*.py"), *folder.glob("__pycache__/*"):
            files[file.name.partition(".")[0]].append(file)
        entries.sort(key=lambda entry: max((file.stat().st_mtime for file in files[entry]), default=0))
        for entry in entries[: len(entries) - MOST_KERNELS * 3 // 4]:
            for file in files[entry]:
                file.unlink(missing_ok=True)


def _checksum(file: Path, content: bytes | None = None) -> bytes:
    """A line of a seal, as sha256sum writes it."""
    return os.fsencode(f"{hashlib.sha256(content or file.read_bytes()).hexdigest()}  {file.name}\n")


def _is_intact(seal: Path) -> bool:
    lines = seal.read_bytes().splitlines(keepends=True)
    try:
        return bool(lines) and all(line == _checksum(seal.with_name(os.fsdecode(line.split()[1]))) for line in lines)
    except (OSError, IndexError, ValueError):
        return False


def _define(path: Path, source: str, name: str) -> Any:
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return getattr(module, name)
