"""Triton's kernels, however they are launched."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from triton.compiler import CompiledKernel
from triton.runtime import Autotuner

from roofline.counting.cuda.hooks import replaced
from roofline.counting.cuda.session import current
from roofline.counting.cuda.twins import Code
from roofline.hardware.gpu import gpu


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    with replaced(CompiledKernel, "run", _watch_launcher), replaced(Autotuner, "_bench", _watch_trials):
        yield


def _watch_launcher(original: property) -> property:
    def run(kernel: Any, x: int, y: int, z: int, stream: int, function: int, *args: Any) -> None:
        launcher, session = original.__get__(kernel), current.get()
        code = Code(kernel.name, kernel.name, lambda: kernel.asm["ptx"], kernel.function, kernel)
        grid, args = (x, y, z), session.real(args) if session else args
        if not session or not math.prod(grid) or session.captures(code, stream):
            return launcher(*grid, stream, function, *args)
        shape = (math.prod(grid) * kernel.metadata.num_ctas,), (32 * kernel.metadata.num_warps,)
        session.launch(
            code, *shape, kernel.metadata.shared, args, lambda twin: launcher(*grid, stream, twin.ptr, *args)
        )

    def launcher_of(kernel: Any) -> Any:
        launcher = original.__get__(kernel)  # which loads the kernel, or raises if it does not fit
        return run.__get__(kernel) if current.get() else launcher

    return property(launcher_of)


def _watch_trials(original: Callable[..., Any]) -> Callable[..., Any]:
    """An autotuner's trials are no part of the work, but write to the same arrays."""

    def bench(tuner: Any, *args: Any, **options: Any) -> Any:
        if not (session := current.get()):
            return original(tuner, *args, **options)
        from torch.utils._python_dispatch import _disable_current_modes

        gpu().synchronize()
        session.protect(session.memory.behind([*args, *options.values()]))
        gpu().synchronize()
        token = current.set(None)
        try:
            with _disable_current_modes():  # nor are the PyTorch operations that time them
                return original(tuner, *args, **options)
        finally:
            current.reset(token)

    return bench
