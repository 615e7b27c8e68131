"""Lending an array's memory to NumPy, CuPy and PyTorch."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roofline.device.lazy import Lazy, settle


class Lender(Lazy):
    """Each consumer gets a view of its own, which keeps the memory alive; the loan ends when that view is dropped."""

    __slots__ = ()

    def _lend(self) -> Any:
        stored = self._stored()
        settle(self._engine, stored.memory)
        view, token = stored.data.view(), object()
        stored.memory.lend(token)
        weakref.finalize(view, stored.memory.take_back, token)
        return view

    def _interface(self, kind: str, name: str) -> Any:
        """A bare address. Its consumer holds only this array, so this array holds the loan for as long as it lives."""
        if self._engine.kind != kind:
            raise AttributeError(f"an array on the {self._engine.kind.upper()} has no {name}")
        self._stored()
        if not hasattr(self, "_loan"):
            self._loan = self._lend()
        return getattr(self._loan, name)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface("cpu", "__array_interface__")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface("gpu", "__cuda_array_interface__")

    @property
    def __array_struct__(self) -> Any:
        """NumPy tries this first, and keeps the capsule, which keeps the view."""
        if self._engine.kind != "cpu":
            raise AttributeError("an array on the GPU has no __array_struct__")
        return self._lend().__array_struct__

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._engine.kind != "cpu":
            raise TypeError("an array on the GPU does not become a NumPy array by itself; use get()")
        return np.asarray(self, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._lend().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._stored().data.__dlpack_device__()
