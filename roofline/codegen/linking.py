"""Loading a kernel's machine code with LLVM alone. Starting Numba would take most of a second and 100 MB."""

import ctypes
import functools
import hashlib
import itertools
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from roofline.codegen.host import target

# Numba's wrapper calls these to report an error. A kernel that can raise one needs more of Numba, and does not link.
_UNREACHABLE = "numba_gil_ensure", "numba_gil_release"
_numbers = itertools.count()
originals: dict[int, Callable[[], Any]] = {}  # for the address of linked code, a call that gives Numba's own function


class Linked(NamedTuple):
    address: int


@functools.cache
def fingerprint() -> str:
    """All that decides a kernel's machine code beside its source.

    That includes the intrinsics of this package, since Numba's cache does not follow imports.
    """
    intrinsics = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
    return f"{version('numba')} {llvmlite.__version__} {sys.version} {target()} {intrinsics.hexdigest()}"


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(suppress_errors=True)


def link(image: bytes, original: Callable[[], Any]) -> Linked | None:
    """The function of `compiling.image`, or None if it needs Numba's runtime, as to allocate or raise."""
    symbol, _, code = image.partition(b"\n")
    linker, builder = _linker(), llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in _UNREACHABLE:
        builder.import_symbol(name, ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value)
    try:
        library = builder.export_symbol(symbol.decode()).link(linker, f"kernel{next(_numbers)}")
    except RuntimeError:
        return None
    # Threads may run it until the process ends, also through `atexit`.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((linker, library)))
    originals[address := library[symbol.decode()]] = original
    return Linked(address)
