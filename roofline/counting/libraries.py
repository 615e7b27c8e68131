"""Which library a function or an object belongs to, and what the table of rules calls a function."""

import functools
import linecache
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from roofline.counting.rules import FUNCTIONS, rule_of

# Libraries whose functions have rules. Their own code is not followed, except for some of NumPy's.
ARRAY_LIBRARIES = ("numpy", "cupy", "scipy", "cupyx", "pandas", "xarray")
COMPUTING = (*ARRAY_LIBRARIES, "torch", "jax", "jaxlib", "numba", "numexpr", "ctypes", "cffi", "_cffi_backend")
# Compilers, runtimes and tools. Their objects hold no data of the user's, and their state is never copied.
MACHINERY = (
    *(
        "numba",
        "numba_cuda",
        "llvmlite",
        "triton",
        "jax",
        "jaxlib",
        "numexpr",
        "cffi",
        "_cffi_backend",
        "cuda",
        "mpi4py",
    ),
    *("cupy", "cupy_backends", "cupyx.profiler", "numpy.random", "xarray.backends", "h5py", "dask", "distributed"),
    *("torch._dynamo", "torch._inductor", "torch._ops", "torch.cuda", "torch.distributed"),
    *("matplotlib", "IPython", "ipykernel", "_pytest", "hypothesis"),
    *("roofline.counting", "roofline.device", "roofline.hardware"),
)
# Modules, and the prefix of their functions in the table of rules.
NAMESPACES = {
    library + module: prefix
    for libraries, modules in {
        ("numpy", "cupy"): {"": "", ".lib.stride_tricks": "", ".linalg": "linalg.", ".fft": "fft."},
        ("numpy",): {".ma": "", ".polynomial.polynomial": "polynomial."},
        ("scipy", "cupyx.scipy"): {
            f".{part}": f"{part}." for part in ("linalg", "fft", "special", "signal", "ndimage", "integrate", "sparse")
        },
        ("scipy",): {".spatial.distance": "distance.", ".signal.windows": "windows."},
        ("pandas", "xarray"): {"": ""},
    }.items()
    for library in libraries
    for module, prefix in modules.items()
}
IMMUTABLE = 1 << 8  # the flag of Python's own types
_INSTALLED = tuple({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})


class Routine(NamedTuple):
    name: str  # as in the table of rules
    library: str


def module_of(value: Any) -> str:
    """Where a module, class or function was defined, or else the class of an object."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(value.__name__)
    if kind is FunctionType:  # a decorator copies `__module__` from what it wraps
        return str(value.__globals__.get("__name__", value.__module__))
    kind = value if issubclass(kind, type) else kind
    homeless = kind.__module__ == "builtins" and not kind.__flags__ & IMMUTABLE  # as `exec` makes them
    return "__main__" if homeless else str(kind.__module__)


def package_of(value: Any) -> str:
    return module_of(value).partition(".")[0]


@functools.cache
def is_part(module: str, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(tuple(f"{name}." for name in packages))


def within(value: Any, packages: tuple[str, ...]) -> bool:
    return is_part(module_of(value), packages)


def is_machinery(module: str) -> bool:
    return is_part(module, MACHINERY)


def computes(value: Any) -> bool:
    """Whether it is an array, or compiled code, or comes from a library that works on arrays."""
    kind = type(value)
    if issubclass(kind, np.generic | np.dtype) or (kind is type and issubclass(value, np.generic)):
        return False
    if kind is BuiltinFunctionType:
        module = value.__module__ or "builtins"
        return not is_standard(module) and not is_part(module, ("torch",))
    if issubclass(kind, ModuleType) and str(getattr(value, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES)):
        return not is_standard(value.__name__)
    return kind.__name__ in ("fortran", "cython_function_or_method") or within(value, COMPUTING)


@functools.cache
def is_standard(module: str) -> bool:
    """Whether it is part of Python, and not a user's module of the same name."""
    file = getattr(sys.modules.get(module), "__file__", None)
    inside = not file or file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return module.partition(".")[0] in sys.stdlib_module_names and inside


@functools.cache
def is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.startswith(_INSTALLED) or "-packages" in file


def is_own(module: str) -> bool:
    """Whether its code is followed: the user's, or that of a library that is not known here."""
    return not (is_standard(module) or is_machinery(module) or module.partition(".")[0] in (*ARRAY_LIBRARIES, "torch"))


def place(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first line of the user's own among `frames`, for a message."""
    for frame, number in frames:
        if is_own(str(frame.f_globals.get("__name__"))):
            line = linecache.getline(frame.f_code.co_filename, number).strip()
            return f"`{line}` in {frame.f_code.co_name}" if line else f"line {number} of {frame.f_code.co_name}"
    return "the kernel"


def routine(value: Any) -> Routine | None:
    """What an array library calls one of its public functions."""
    return _routines(tuple(name for name in NAMESPACES if name in sys.modules)).get(id(value))


@functools.lru_cache(1)
def _routines(modules: tuple[str, ...]) -> dict[int, Routine]:
    found: dict[int, Routine] = {}
    for module in modules:
        for name, value in list(vars(sys.modules[module]).items()):
            is_function = (callable(value) and not isinstance(value, type)) or name in ("r_", "c_", "mgrid", "ogrid")
            if not is_function or name.startswith("__") or (id(value) in found and rule_of(found[id(value)].name)):
                continue
            if (
                NAMESPACES[module] == "special."
                and type(value).__name__ != "ufunc"
                and f"special.{name}" not in FUNCTIONS
            ):
                continue  # it may not work element by element
            if type(alias := vars(np).get(name)) is np.ufunc and not NAMESPACES[module]:
                name = alias.__name__  # "absolute" for "abs"
            found[id(value)] = Routine(NAMESPACES[module] + name, module.partition(".")[0])
    return found
