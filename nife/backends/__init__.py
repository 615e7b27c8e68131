"""How the scheme is scheduled on NumPy, Numba and CuPy."""

import importlib
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from nife.checks import one_of
from roofline.hardware.gpu import missing
from roofline.model import PRECISIONS

if TYPE_CHECKING:
    from nife.backends.base import Backend

VARIANTS = {
    "numpy": ("operators",),
    "numba": ("operators", "fused", "blocked"),
    "cupy": ("operators", "fused", "blocked"),
}
_MODULES = {"numpy": "numpy", "numba": "cpu.backend", "cupy": "cuda.backend"}


def available() -> dict[str, tuple[str, ...]]:
    """The back ends that can run here, slowest first, with their variants."""
    return {name: variants for name, variants in VARIANTS.items() if name != "cupy" or not missing()}


def resolve(name: str) -> str:
    """`name` checked, or for "auto" the fastest that can run here."""
    return list(available())[-1] if one_of("backend", name, ("auto", *VARIANTS)) == "auto" else name


def precision(dtype: DTypeLike) -> np.dtype:
    """`dtype` checked."""
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError, SyntaxError):  # NumPy parses a text with commas as Python
        name = str(dtype)
    return np.dtype(one_of("dtype", name, PRECISIONS))


def backend_class(name: str) -> "type[Backend]":
    return getattr(importlib.import_module(f"nife.backends.{_MODULES[name]}"), f"{name.title()}Backend")
