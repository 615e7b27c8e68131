"""How the scheme is scheduled on NumPy, Numba and CuPy."""

import importlib
from typing import TYPE_CHECKING

from nife.checks import one_of
from roofline.device.gpu import missing

if TYPE_CHECKING:
    from nife.backends.base import Backend

VARIANTS = {
    "numpy": ("operators",),
    "numba": ("operators", "fused", "blocked"),
    "cupy": ("operators", "fused", "blocked"),
}
_MODULES = {"numpy": "arrays", "numba": "simd", "cupy": "cuda"}


def available() -> dict[str, tuple[str, ...]]:
    """The back ends that can run here, slowest first, with their variants."""
    return {name: variants for name, variants in VARIANTS.items() if name != "cupy" or not missing()}


def resolve(name: str) -> str:
    """`name` checked, or for "auto" the fastest that can run here."""
    return list(available())[-1] if one_of("backend", name, ("auto", *VARIANTS)) == "auto" else name


def backend_class(name: str) -> "type[Backend]":
    return getattr(importlib.import_module(f"nife.backends.{_MODULES[name]}"), f"{name.title()}Backend")
