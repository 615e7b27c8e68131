"""Counting PyTorch code: each ATen operator is seen as it is dispatched, forwards and backwards."""

import contextlib
import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from roofline.counting import torch_rules
from roofline.counting.arrays import is_tensor
from roofline.counting.ledger import Ledger
from roofline.counting.libraries import within
from roofline.counting.reaching import with_modules
from roofline.counting.refusal import Uncountable
from roofline.counting.threads import on_this_thread
from roofline.hardware.gpu import missing
from roofline.profile import Profile, Traffic

PACKAGES = ("torch",)
FEW = 64  # elements that may pass to or from NumPy, where work on them goes unseen


def claims_call(fn: Any, reached: Sequence[Any]) -> bool:
    """If it reaches a tensor, or uses one of PyTorch's modules or functions."""
    return any(is_tensor(value) or within(value, PACKAGES) for value in with_modules(reached))


def run_call(ledger: Ledger, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    mode = _Counting(ledger)
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    # A compiled function runs as it was written, since its generated kernels would pass unseen.
    with torch.random.fork_rng(devices), on_this_thread("PyTorch"), _eager(), _Escapes(), mode:
        result = fn(*args, **kwargs)
    mode.finish()
    return result


def _eager() -> Any:
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()


class _Escapes(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("numpy", "__array__", "tolist") and args[0].numel() > FEW:
            raise Uncountable("work on a tensor that becomes a NumPy array or a list")
        return func(*args, **(kwargs or {}))


class _Counting(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self._made: dict[int, Any] = {}  # weak references to the storages that the call made
        self._inputs: set[int] = set()
        self._live = self._peak = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, and take seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not hasattr(func, "overloadpacket"):
            raise Uncountable(f"torch's {func.__name__}")
        name = func.overloadpacket.__name__
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func.namespace == "aten" and not torch_rules.knows(func):
            with self:
                if (result := _decomposed(func, args, kwargs)) is not NotImplemented:
                    return result
        if func.namespace != "aten" or not torch_rules.knows(func):
            raise Uncountable(f"torch's {func.namespace}.{name}")
        given = dict(zip((one.name for one in func._schema.arguments), args, strict=False)) | kwargs
        changed = {one.name: one.is_out for one in func._schema.arguments if one.alias_info and one.alias_info.is_write}
        inputs = _tensors([value for key, value in given.items() if not changed.get(key)])
        for tensor in _tensors([args, kwargs]):
            storage = tensor.untyped_storage()
            if storage._cdata not in self._made and storage._cdata not in self._inputs:
                self._inputs.add(storage._cdata)
                self._ledger.adopt(_bytes(storage, storage))
        if torch_rules.is_view(func):
            return func(*args, **kwargs)
        for tensor in _tensors([given.get(key) for key in changed]):
            self._ledger.protect(_view(tensor))
        result = func(*args, **kwargs)
        self._ledger.launch(not name.startswith(("empty", "new_empty")))
        self._ledger.add(*torch_rules.operations(func, result, given), name=name.strip("_"))
        self._traffic(name, given, inputs, _tensors([given.get(key) for key in changed]), result)
        return result

    def _traffic(self, name: str, given: dict[str, Any], inputs: list[Any], changed: list[Any], result: Any) -> None:
        ledger, (picked, index) = self._ledger, torch_rules.picks(name, given, _view)
        if not torch_rules.reads(name):
            inputs = [tensor for tensor in inputs if tensor is not given.get("self")]
        for tensor in inputs:
            ledger.read(_view(tensor), index if tensor is picked else ...)
        for tensor in changed:
            ledger.write(_view(tensor), index if tensor is picked else ...)
        known = {tensor.untyped_storage()._cdata for tensor in _tensors(list(given.values()))}
        for tensor in _tensors(result):
            if (key := (storage := tensor.untyped_storage())._cdata) not in known | self._made.keys():
                self._live += (size := storage.nbytes())
                self._peak = max(self._peak, self._live)
                self._made[key] = weakref.ref(storage, functools.partial(self._free, key, size))
                if "empty" not in name:
                    ledger.write(_view(tensor))

    def _free(self, key: int, size: int, _: Any) -> None:
        self._live -= size
        del self._made[key]

    def finish(self) -> None:
        """The tensors that were made and are still alive, gradients among them, are outputs."""
        made, spare = Traffic(0, self._live), self._peak - self._live
        self._ledger.move(Profile(compulsory=made, lines=made, footprint=self._live, temporaries=spare))


def _decomposed(func: Any, args: Any, kwargs: Any) -> Any:
    """Run an operator without a rule as the simpler ones by which PyTorch defines it."""
    if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
        return result
    from torch._decomp import core_aten_decompositions

    table = core_aten_decompositions()
    return table[func](*args, **kwargs) if func in table else NotImplemented


def _tensors(values: Any) -> list[Any]:
    """Those that have elements; for a sparse one, the dense ones that store it."""
    found: list[Any] = []
    for tensor in filter(is_tensor, tree_leaves(values)):
        if tensor.layout == torch.sparse_coo:
            found += tensor._indices(), tensor._values()
        elif tensor.layout == torch.sparse_csr:
            found += tensor.crow_indices(), tensor.col_indices(), tensor.values()
        elif tensor.layout != torch.strided or tensor.device.type not in ("cpu", "cuda"):
            raise Uncountable(f"a {tensor.layout} tensor on {tensor.device}")
        else:
            found.append(tensor)
    return [tensor for tensor in found if tensor.numel()]


def _view(tensor: Any) -> Any:
    """An array over the tensor's memory, for its addresses and as an index. It does not keep that memory alive."""
    size = tensor.element_size()
    dtype = np.dtype(bool if tensor.dtype == torch.bool else "c16" if size == 16 else f"i{size}")
    shape, strides = tuple(tensor.shape), tuple(size * stride for stride in tensor.stride())
    memory, offset = _bytes(tensor.untyped_storage(), None), size * tensor.storage_offset()
    if tensor.is_cuda:
        return type(memory)(shape, dtype, memory.data + offset, strides)
    return np.ndarray(shape, dtype, memory, offset, strides)


def _bytes(storage: Any, keeps: Any) -> Any:
    """All of a storage as an array, which holds a reference to `keeps`."""
    start, size = storage.data_ptr(), storage.nbytes()
    if storage.device.type == "cuda":
        if reason := missing():
            raise Uncountable(f"tensors on a GPU, since {reason}")
        cupy = importlib.import_module("cupy")
        memory = cupy.cuda.UnownedMemory(start, size, keeps, storage.device.index)
        return cupy.ndarray(size, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
    interface = {"data": (start, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps=keeps))
