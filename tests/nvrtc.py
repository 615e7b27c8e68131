"""NVIDIA's run-time compiler and assembler, from their wheels. They need no GPU, driver or CuPy."""

import ctypes
import functools
import os
import subprocess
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


def _compiled(source, *options):
    """Whether it compiles, and its PTX or else the log."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    header = _strings(COMPLEX), _strings(b"cupy/complex.cuh")
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 1, *header)
    try:
        options = _strings(b"--std=c++17", *map(str.encode, options))
        failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
        getter = "nvrtcGetProgramLog" if failed else "nvrtcGetPTX"
        getattr(nvrtc, getter + "Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value + 1)
        getattr(nvrtc, getter)(program, text)
        return not failed, text.value.decode()
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def errors(source, architecture):
    """The compiler's log if `source` does not compile, to machine code for "sm_80" or to PTX for "compute_80"."""
    compiles, text = _compiled(source, "--Ofast-compile=max", f"--gpu-architecture={architecture}")
    return "" if compiles else text or "failed without a log"


def ptx(source, architecture, *options):
    compiles, text = _compiled(source, f"--gpu-architecture={architecture}", *options)
    assert compiles, text
    return text


def assembly_errors(code, architecture="sm_90a"):
    ptxas = next(file.locate() for file in files("nvidia-cuda-nvcc-cu12") if file.name == "ptxas")
    done = subprocess.run(
        [ptxas, "-arch", architecture, "-o", os.devnull, "-"], input=code, text=True, capture_output=True
    )
    return done.stderr if done.returncode else ""
