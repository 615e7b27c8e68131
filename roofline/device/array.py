"""The device array."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from roofline.device import dispatch, library, transfers
from roofline.device.engine import order_of
from roofline.device.exchange import Lender
from roofline.device.lazy import settle
from roofline.device.pointwise import apply
from roofline.device.short_ways import SHORT_WAYS
from roofline.device.storage import Stored
from roofline.device.terms import Term


def _in_place(name: str) -> Callable[..., Any]:
    """For a scalar, Python falls back on the plain operator, as it does with NumPy's."""
    operate = getattr(NDArrayOperatorsMixin, f"__i{name}__")
    return lambda self, other: NotImplemented if self._scalar else operate(self, other)


def _update(ufunc: np.ufunc) -> Callable[..., Any]:
    """`_in_place` for an operator that has a short way."""
    operate = SHORT_WAYS[ufunc][0]
    return lambda self, other: NotImplemented if self._scalar else operate(self, other, self)


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **options: function(self, *args, **options)


class Array(Lender, NDArrayOperatorsMixin):
    """An array on an open device. It takes NumPy's operators, indices and functions, and gives NumPy's results."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._term.shape

    @property
    def dtype(self) -> np.dtype:
        return self._term.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        return self._engine.kind

    @property
    def order(self) -> str:
        """ "F" if it is column-major, else "C"."""
        return order_of(self._term)

    @property
    def strides(self) -> tuple[int, ...]:
        return self._stored().key.strides

    @property
    def alignment(self) -> int:
        """The largest power of two, up to 4,096, that divides the address of the first element."""
        return math.gcd(self._stored().address, 4096)

    def get(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """A copy on the host, in the same order, or written into `out`."""
        return transfers.get(self, out)

    def evaluate(self) -> Self:
        """Compute it now, if it is still an expression."""
        self._stored()
        return self

    def free(self) -> None:
        """Give up its memory, and so that of all views of it. Expressions that read it are computed first."""
        term = self._term
        if isinstance(term, Term):
            term = self._term = Stored.blank(term.shape, term.dtype)
        if not term.spent:
            settle(self._engine, term.memory)
            for view in list(term.memory.views):
                view.release()

    def astype(self, dtype: DTypeLike, order: str = "K", copy: bool = True) -> Self:
        either = "CF" if transfers.check_order(order, "KACF") == "A" else order
        if not copy and np.dtype(dtype) == self.dtype and (order == "K" or any(map(self._lies_in, either))):
            return self
        if order == "A":
            order = "F" if self._lies_in("F") and not self._lies_in("C") else "C"
        return dispatch.astype(self, dtype, order)._as_scalar(self._scalar)

    def _lies_in(self, order: str) -> bool:
        return transfers.lies_in(self._stored().data, order)

    def conj(self) -> Self:
        """As in NumPy, a real array is its own conjugate, and not a copy."""
        return apply(self, "conjugate", (self,)) if self.dtype.kind == "c" else self

    conjugate = conj

    def copy(self, order: str = "C") -> Self:
        return self.astype(self.dtype, order)

    def __copy__(self, _: Any = None) -> Self:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __reduce__(self) -> Any:
        raise TypeError("a device array cannot be pickled; pickle its get()")

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)

    def reshape(self, *shape: Any, order: str = "C") -> Self:
        return library.call(self, "reshape", (self, shape[0] if len(shape) == 1 else shape), {"order": order})

    def flatten(self, order: str = "C") -> Self:
        return self.ravel(order).copy()

    def transpose(self, *axes: Any) -> Self:
        return self._view(lambda data: data.transpose(*axes))._as_scalar(self._scalar)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def real(self) -> Self:
        return self._view(lambda data: data.real)._as_scalar(self._scalar) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Self:
        if self.dtype.kind == "c":
            return self._view(lambda data: data.imag)._as_scalar(self._scalar)
        zeros: Any = np.broadcast_to(np.zeros_like(self), self.shape)  # read-only, so that no write is lost
        return zeros._as_scalar(self._scalar)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"an array of {self.dtype} has no imaginary part to set")
        self.imag[...] = value

    def _view(self, of: Callable[[Any], Any]) -> Self:
        engine, stored = self._engine, (self._viewable() if self._scalar else self)._stored()
        return type(self)(engine, engine.adopt(of(stored.data), stored.memory))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def item(self) -> Any:
        """Its only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one value; use any(), all() or get()")
        return self.get().item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only a 0-d integer array can be an index")
        return operator.index(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        freed = self._engine.closed or (type(self._term) is Stored and self._term.spent)
        state = ", freed" if freed else "" if self.shape else f", value={self.item()}"
        return f"Array(shape={self.shape}, dtype={self.dtype}, order={self.order!r}, device={self.device!r}{state})"

    def __pow__(self, exponent: Any) -> Any:
        """As in NumPy, a square and a square root are not general powers."""
        if type(exponent) in (int, float) and self.dtype.kind in "fc" and exponent in (2, 0.5):
            return SHORT_WAYS[np.square if exponent == 2 else np.sqrt][0](self)
        return SHORT_WAYS[np.power][0](self, exponent)

    def __imatmul__(self, other: Any) -> Self:
        self[...] = self @ other
        return self

    __array_ufunc__ = dispatch.ufunc
    __array_function__ = dispatch.function
    __getitem__, __setitem__ = dispatch.get_item, dispatch.set_item
    __add__, __radd__ = SHORT_WAYS[np.add]
    __sub__, __rsub__ = SHORT_WAYS[np.subtract]
    __mul__, __rmul__ = SHORT_WAYS[np.multiply]
    __truediv__, __rtruediv__ = SHORT_WAYS[np.divide]
    __neg__, __abs__ = SHORT_WAYS[np.negative][0], SHORT_WAYS[np.absolute][0]
    __lt__, __le__ = SHORT_WAYS[np.less][0], SHORT_WAYS[np.less_equal][0]
    __gt__, __ge__ = SHORT_WAYS[np.greater][0], SHORT_WAYS[np.greater_equal][0]
    __iadd__, __isub__, __imul__, __itruediv__ = map(_update, (np.add, np.subtract, np.multiply, np.divide))
    __ifloordiv__, __imod__, __ipow__ = map(_in_place, ("floordiv", "mod", "pow"))
    __iand__, __ior__, __ixor__, __ilshift__, __irshift__ = map(_in_place, ("and", "or", "xor", "lshift", "rshift"))

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    min, max, argmin, argmax, any, all = map(_method, (np.min, np.max, np.argmin, np.argmax, np.any, np.all))
    cumsum, cumprod, argsort, dot = map(_method, (np.cumsum, np.cumprod, np.argsort, np.dot))
    ravel, squeeze, clip, round = map(_method, (np.ravel, np.squeeze, np.clip, np.round))
    swapaxes, diagonal, trace, take = map(_method, (np.swapaxes, np.diagonal, np.trace, np.take))
    repeat, nonzero = map(_method, (np.repeat, np.nonzero))
