"""The parameters of a user's kernel, read from its CUDA source or PTX, and the check of an argument against one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from roofline.device.lazy import Lazy

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char,int8_t",
    "uint8": "unsigned char,uint8_t",
    "int16": "short,short int,int16_t",
    "uint16": "unsigned short,unsigned short int,uint16_t",
    "int32": "int,signed,signed int,int32_t",
    "uint32": "unsigned,unsigned int,uint32_t",
    "int64": "long,long int,long long,long long int,ptrdiff_t,int64_t",
    "uint64": "unsigned long,unsigned long int,unsigned long long,unsigned long long int,size_t,uint64_t",
    "float16": "half,__half",
    "float32": "float",
    "float64": "double",
    "complex64": "complex<float>,cuFloatComplex,cuComplex",
    "complex128": "complex<double>,cuDoubleComplex",
}
_DTYPES = {spelling: np.dtype(name) for name, spellings in _C_TYPES.items() for spelling in spellings.split(",")}
_HOLDERS = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}  # the kinds that take each Python number
_NOISE = re.compile(r"\b(?:const|volatile|__restrict(?:__)?|__grid_constant__)\b|\b(?:std|thrust|cuda)::")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ATTRIBUTE = re.compile(r"\b__(?:launch_bounds|maxnreg|cluster_dims)__\s*\((?:[^()]|\([^()]*\))*\)")
_KERNEL_START = re.compile(r"\.entry\b|\b__global__\b")
_CUDA_KERNEL = re.compile(r"\b__global__\b[\w\s]*?(\w+)\s*\(([^()]*)\)\s*\{")
_PTX_KERNEL = re.compile(r"\.entry\s+([\w$]+)\s*(?:\(([^()]*)\))?")


@dataclass(frozen=True)
class Parameter:
    """Each of `dtype` and `pointer` is None where the declaration does not tell."""

    text: str
    dtype: np.dtype | None = None
    pointer: bool | None = None
    constant: bool = False  # the kernel does not write through it
    untyped: bool = False  # PTX gives the width of an integer, but not its sign

    def checked(self, value: Any) -> Any:
        """`value` as it is passed: an array as it is, a number in the parameter's type."""
        if self.dtype is not None and type(value) is self.dtype.type and not self.pointer:
            return value
        if isinstance(value, Lazy):
            if self.pointer is False:
                raise ValueError("takes a number, not an array")
            if self.pointer and self.dtype is not None and value._term.dtype != self.dtype:
                raise ValueError(f"takes an array of {self.dtype}, not of {value._term.dtype}")
            return value
        if self.pointer or not isinstance(value, int | float | complex | np.generic):
            raise ValueError(f"takes {'a device array' if self.pointer else 'a number'}, not a {type(value).__name__}")
        if self.dtype is None:
            if not isinstance(value, np.generic):
                raise ValueError("has no known type; pass a NumPy scalar such as np.int32(1), or give a signature")
            return value
        dtype = self.dtype
        if self.untyped and isinstance(value, np.generic) and value.dtype.itemsize == dtype.itemsize:
            return value
        number: Any = value.item() if isinstance(value, np.generic) else value
        if self.untyped and isinstance(number, int) and number < 0:
            dtype = np.dtype(f"i{dtype.itemsize}")
        if dtype.kind not in _HOLDERS.get(type(number), ""):
            raise ValueError(f"takes {dtype}, not {number!r}")
        try:
            return dtype.type(number)
        except OverflowError:
            raise ValueError(f"takes {dtype}, which cannot hold {number}") from None


@dataclass(frozen=True)
class Declaration:
    parameters: list[Parameter] | None  # None if they are not known
    rank: int | None = None  # of the thread indices that it reads


def c_parameters(text: str) -> list[Parameter] | None:
    """Those of a list such as "const float* x, int n". Names may be left out."""
    if "#" in text or re.search(r"<[^<>]*,|\.\.\.", text):
        return None
    parameters = []
    for declared in [] if text.strip() in ("", "void") else text.split(","):
        head, *stars = re.split(r"[*\[]", declared)
        words = re.sub(r"\s*([<>])\s*", r"\1", _NOISE.sub(" ", head)).replace(">", "> ").split()
        dtype = _DTYPES.get(" ".join(words), _DTYPES.get(" ".join(words[:-1])) if "*" not in declared else None)
        pointer = True if stars else None if dtype is None else False
        constant = len(stars) == 1 and "const" in head.split()
        parameters.append(Parameter(" ".join(declared.split()), dtype if len(stars) < 2 else None, pointer, constant))
    return parameters


def _ptx_parameters(text: str) -> list[Parameter]:
    parameters = []
    for declared in filter(str.strip, text.split(",")):
        found = re.search(r"\.([usbf])(8|16|32|64)\b", declared)
        if not found or "[" in declared:
            parameters.append(Parameter(" ".join(declared.split()), pointer=False))
            continue
        real, size = found[1] == "f", int(found[2]) // 8
        pointer = None if size == 8 and not real else False  # an address looks like any 64-bit integer
        parameters.append(Parameter(found[0], np.dtype(f"{'f' if real else 'u'}{size}"), pointer, untyped=not real))
    return parameters


def is_ptx(text: str) -> bool:
    return bool(re.match(r"\s*\.version\s", _COMMENT.sub(" ", text)))


def declarations(text: str) -> dict[str, Declaration]:
    """The kernels that CUDA source or PTX defines."""
    ptx = is_ptx(text)
    code = _ATTRIBUTE.sub(" ", _COMMENT.sub(" ", text))
    found, helpers = {}, _KERNEL_START.split(code, maxsplit=1)[0]
    for match in (_PTX_KERNEL if ptx else _CUDA_KERNEL).finditer(code):
        body = helpers + _KERNEL_START.split(code[match.end() :], maxsplit=1)[0]
        axes = re.findall(r"(?:\bthreadIdx|\bblockIdx|%tid|%ctaid)\s*\.\s*([xyz])\b", body)
        parameters = _ptx_parameters(match[2] or "") if ptx else c_parameters(match[2])
        found[match[1]] = Declaration(parameters, "xyz".index(max(axes, default="x")) + 1)
    return found
