"""An open device."""

import contextlib
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from roofline.device import transfers
from roofline.device.array import Array
from roofline.device.engine import Engine
from roofline.device.kernels import CudaFunction, Kernel, NumbaFunction
from roofline.device.record import Record
from roofline.device.rules import element_type
from roofline.hardware.cpu import cpu
from roofline.hardware.discovery import find, present

Shape = int | Sequence[int]
_DLPACK_KINDS = {1: "cpu", 2: "gpu", 3: "cpu", 13: "gpu"}  # host, CUDA, pinned host and managed memory


class Workspace:
    """Makes arrays and kernels on one device. Closing it, as the end of a `with` block does, frees every array."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.kind, self.name, self.threads = engine.kind, engine.device.name, engine.threads

    def __repr__(self) -> str:
        return f"<{'closed' if self._engine.closed else 'open'} {self.kind.upper()} device: {self.name}>"

    def __enter__(self) -> Self:
        self._engine.check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def empty(self, shape: Shape, dtype: DTypeLike = "float32", order: str = "C", offset: int = 0) -> Array:
        """An uninitialised array that starts `offset` elements after an aligned address."""
        extents = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))  # type: ignore[arg-type]
        if any(extent < 0 for extent in extents):
            raise ValueError(f"shape must not be negative, but is {extents}")
        stored = self._engine.allocate(extents, element_type(dtype), transfers.check_order(order), offset)
        return Array(self._engine, stored)

    def full(self, shape: Shape, value: complex, dtype: DTypeLike = "float32", order: str = "C") -> Array:
        array = self.empty(shape, dtype, order)
        array.fill(value)
        return array

    def zeros(self, shape: Shape, dtype: DTypeLike = "float32", order: str = "C") -> Array:
        return self.full(shape, 0, dtype, order)

    def put(self, values: Any, dtype: DTypeLike | None = None, order: str = "K", offset: int = 0) -> Array:
        """A copy of `values` on the device, by default in their own type and order."""
        if isinstance(values, Array) and values._engine is not self._engine:
            values = values.get()
        elif isinstance(values, Array) or self._device_of(values) == "gpu":
            source = values if isinstance(values, Array) else self.wrap(values)
            dtype = source.dtype if dtype is None else dtype
            copy = self.empty(source.shape, dtype, source.order if order == "K" else order, offset)
            copy[...] = source
            return copy
        return Array(self._engine, transfers.put(self._engine, values, dtype, order, offset))

    def wrap(self, array: Any) -> Array:
        """The memory of a NumPy, CuPy or PyTorch array that is on this device already, without a copy."""
        engine = self._engine
        engine.check_open()
        if (kind := self._device_of(array)) != self.kind:
            where = f"is on the {kind.upper()}" if kind else "does not support DLPack"
            raise ValueError(f"this {type(array).__name__} {where}, so the {self.kind.upper()} cannot share it")
        data = array.view() if type(array) is engine.xp.ndarray else engine.xp.from_dlpack(array)
        stored = engine.adopt(data)
        if element_type(data.dtype) != data.dtype or any(n % data.itemsize for n in (stored.address, *data.strides)):
            raise ValueError("only an aligned array in the machine's byte order can be wrapped; use put()")
        stored.memory.lend("owner")
        return Array(engine, stored)

    def _device_of(self, array: Any) -> str | None:
        if type(array) is self._engine.xp.ndarray:
            return self.kind
        return _DLPACK_KINDS.get(array.__dlpack_device__()[0]) if hasattr(array, "__dlpack_device__") else None

    def kernel(
        self,
        code: str | os.PathLike[str],
        name: str | None = None,
        signature: str | None = None,
        options: Sequence[str] = (),
    ) -> Kernel:
        """Load a kernel from text or a file: CUDA source, PTX or a cubin on the GPU, Python source on the CPU.

        `name` is needed if the code has several. A `signature` such as "const float*, float*, int" lets the arguments
        of a compiled kernel be checked in full. `options` go to the CUDA compiler.
        """
        self._engine.check_open()
        kind = CudaFunction if self.kind == "gpu" else NumbaFunction
        return kind(self._engine, code, name, signature, tuple(options))

    @contextlib.contextmanager
    def record(self) -> Iterator[Record]:
        """Record each kernel and transfer of a block. Expressions that it leaves unused are computed at its end."""
        engine, record = self._engine, Record(self.kind)
        engine.check_open()
        earlier = {array._term for array in engine.pending()}
        engine.records.append(record)
        try:
            yield record
            for array in reversed(engine.pending()):
                if not (array._term.spent or array._term in earlier):
                    array._stored()
        finally:
            engine.records.remove(record)

    def synchronize(self) -> None:
        """Wait for the kernels that have been started."""
        self._engine.device.synchronize()

    def free_memory(self) -> int:
        return self._engine.device.free_memory()

    def close(self) -> None:
        engine = self._engine
        engine.closed = True
        for array in engine.pending():
            array._term.spend()
        engine.waiting.clear()
        for view in list(engine.views):
            view.release()
        if self.kind == "gpu":
            engine.xp.get_default_memory_pool().free_all_blocks()
            engine.xp.get_default_pinned_memory_pool().free_all_blocks()


def open(kind: str = "auto", threads: int | None = None) -> Workspace:
    """Open the "cpu", the "gpu", or with "auto" the GPU if there is one. `threads` run the CPU's fused kernels."""
    device = find(present()[-1] if kind == "auto" else kind)
    return Workspace(Engine(device, cpu().thread_count(threads) if device.kind == "cpu" else None))
