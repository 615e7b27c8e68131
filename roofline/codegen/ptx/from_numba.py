"""The insides of `numba.cuda`'s compiled kernels: their PTX, and their arguments as the driver takes them."""

import ctypes
import struct
import sys
from typing import Any

import numpy as np


def kernel_class() -> type:
    """Its method `launch(args, grid, block, stream, shared)` starts every kernel."""
    return sys.modules["numba.cuda.dispatcher"]._Kernel


def is_kernel(value: Any) -> bool:
    """Whether it is a kernel, with or without its grid."""
    names = {"CUDADispatcher", "_LaunchConfiguration", "ForAll"}
    return type(value).__module__ == "numba.cuda.dispatcher" and type(value).__name__ in names


def ptx(kernel: Any) -> str:
    library = kernel.library
    return library.get_lto_ptx() if library._lto and library._linking_files else library.get_asm_str()


def captured_arrays(kernel: Any) -> list[Any]:
    """The device arrays whose addresses are compiled into it."""
    return list(getattr(kernel.library, "referenced_objects", {}).values())


def packed(kernel: Any, args: Any, stream: Any) -> tuple[list[bytes], list[Any]]:
    """The bytes of each parameter, and the calls that copy host arrays back after the launch."""
    values: list[Any] = []
    copies: list[Any] = []
    for kind, value in zip(kernel.argument_types, args, strict=True):
        kernel._prepare_args(kind, value, stream, copies, values)
    return [_bytes(value) for value in values], copies


def _bytes(value: Any) -> bytes:
    return bytes(value) if isinstance(value, ctypes._SimpleCData) else struct.pack("q", np.int64(int(value)))
