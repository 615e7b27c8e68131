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

# All that a kernel needs of Numba's runtime, unless it allocates or raises.
_RUNTIME = """
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
define void @numba_gil_ensure(ptr %state) {
  %found = call i32 @PyGILState_Ensure()
  store i32 %found, ptr %state
  ret void
}
define void @numba_gil_release(ptr %state) {
  %found = load i32, ptr %state
  call void @PyGILState_Release(i32 %found)
  ret void
}
"""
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
def _linker() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    linker = llvm.create_lljit_compiler(suppress_errors=True)
    runtime = llvm.JITLibraryBuilder().add_ir(_RUNTIME).add_current_process().export_symbol("numba_gil_ensure")
    return linker, runtime.link(linker, "runtime")


def link(image: bytes, original: Callable[[], Any]) -> Linked | None:
    """The function of `compiling.image`, or None if it needs more of Numba."""
    symbol, _, code = image.partition(b"\n")
    linker, runtime = _linker()
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_jit_library(runtime.name).add_current_process()
    try:
        library = builder.export_symbol(symbol.decode()).link(linker, f"kernel{next(_numbers)}")
    except RuntimeError:
        return None
    # Threads may run it until the process ends, also through `atexit`.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((linker, runtime, library)))
    originals[address := library[symbol.decode()]] = original
    return Linked(address)
