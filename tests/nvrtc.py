"""NVIDIA's run-time compiler, from its wheel. It needs no GPU, driver or CuPy."""

import ctypes
import functools
from importlib.metadata import files
from pathlib import Path

COMPLEX = (Path(__file__).parent / "cuda" / "complex.cuh").read_bytes()


@functools.cache
def library():
    paths = {file.name: str(file.locate()) for file in files("nvidia-cuda-nvrtc-cu12")}
    ctypes.CDLL(next(path for name, path in paths.items() if name.startswith("libnvrtc-builtins.so")))
    return ctypes.CDLL(paths["libnvrtc.so.12"])


def _strings(*texts):
    return (ctypes.c_char_p * len(texts))(*texts)


def errors(source, architecture):
    """The compiler's log if `source` does not compile, to machine code for "sm_80" or to PTX for "compute_80"."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    header = _strings(COMPLEX), _strings(b"cupy/complex.cuh")
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 1, *header)
    try:
        options = _strings(b"--std=c++17", b"--Ofast-compile=max", f"--gpu-architecture={architecture}".encode())
        if not nvrtc.nvrtcCompileProgram(program, len(options), options):
            return ""
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value)
        nvrtc.nvrtcGetProgramLog(program, log)
        return log.value.decode() or "failed without a log"
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
