"""Counting CUDA kernels. While a count lasts, each launch runs as a twin whose PTX also counts what it executes."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from roofline.codegen.ptx import from_numba
from roofline.counting.arrays import on_gpu
from roofline.counting.cuda.session import Session, current
from roofline.counting.ledger import Ledger
from roofline.counting.reaching import reachable
from roofline.counting.refusal import Uncountable
from roofline.counting.snapshot import Snapshot
from roofline.hardware.gpu import missing

# A module of this package, and the library whose launches it intercepts.
LIBRARIES = {"cupy_kernels": "cupy", "numba_kernels": "numba.cuda.dispatcher", "triton_kernels": "triton"}
KERNELS = {
    "cupy._core.raw.RawKernel",
    "cupy._core._kernel.ElementwiseKernel",
    "cupy._core._reduction.ReductionKernel",
    "cupy._core.fusion.Fusion",
    "triton.runtime.jit.KernelInterface",
    "triton.compiler.compiler.CompiledKernel",
}
MARKS_RESULTS = True
METHODS_OF = ("cupy.cuda.graph", "numba.cuda.dispatcher")
WITH_A_GRID = ("KernelInterface.__getitem__", "CompiledKernel.__getitem__")  # where Triton defines `kernel[grid]`


@contextlib.contextmanager
def watching(
    ledger: Ledger, reach: Callable[[], Sequence[Any]], real: Callable[[Any], Any] = lambda value: value
) -> Iterator[None]:
    """Within the block, this thread's launches are entered in `ledger`."""
    if missing():
        yield
        return
    session = Session(ledger, reach, real)
    with contextlib.ExitStack() as stack:
        for name, library in LIBRARIES.items():
            if library in sys.modules:
                stack.enter_context(importlib.import_module(f"{__name__}.{name}").hooked())
        stack.callback(current.reset, current.set(session))
        stack.callback(session.close)
        yield


def claims(fn: Any) -> bool:
    holder = getattr(fn, "__self__", None)
    if getattr(fn, "launches_only", False) is True:
        return holder is not None and holder.device.kind == "gpu"
    return (
        from_numba.is_kernel(fn)
        or any(f"{kind.__module__}.{kind.__name__}" in KERNELS for kind in type(fn).__mro__)
        or type(holder).__module__ in METHODS_OF
        or str(getattr(fn, "__qualname__", "")).startswith(WITH_A_GRID)
    )


def run(ledger: Ledger, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if reason := missing():
        raise Uncountable(f"a CUDA kernel, as {reason}")
    if not (session := current.get()):  # in a thread that the call has started, or after it has imported the library
        with watching(ledger, lambda: reachable(args, kwargs)):
            return run(ledger, fn, args, kwargs)
    from roofline.counting.cuda import cupy_kernels

    if isinstance(fn, cupy_kernels.GENERATED):
        if isinstance(fn, cupy_kernels.Fusion) and not any(map(on_gpu, args)):
            raise Uncountable(f"the fused function {fn.name} without CuPy arrays")
        fn = cupy_kernels.counted_copy(fn)
    elif type(getattr(fn, "__self__", None)).__module__ in METHODS_OF:
        fn = getattr(fn.__self__, fn.__name__)  # it may have been bound before the count began
    elif getattr(fn, "launches_only", False):  # it runs on the user's own object
        session.afterwards.callback(Snapshot(fn, args, kwargs).restore)
        for value in reachable(fn, args, kwargs):
            if region := session.memory.region(value):
                ledger.adopt(region.array)
    return fn(*args, **kwargs)
