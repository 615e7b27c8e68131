"""The kernels of `numba.cuda`."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from roofline.codegen.ptx import from_numba
from roofline.counting.cuda.driver import Launch, is_capturing
from roofline.counting.cuda.hooks import replaced
from roofline.counting.cuda.session import current
from roofline.counting.cuda.twins import Code
from roofline.counting.refusal import Uncountable
from roofline.hardware.gpu import gpu


def hooked() -> AbstractContextManager[None]:
    return replaced(from_numba.kernel_class(), "launch", _watch)


def _watch(original: Callable[..., None]) -> Callable[..., None]:
    def launch(kernel: Any, args: Any, grid: Any, block: Any, stream: Any = 0, shared: int = 0) -> None:
        if not (session := current.get()):
            return original(kernel, args, grid, block, stream, shared)
        name = getattr(getattr(kernel, "py_func", None), "__name__", kernel.entry_name)
        if stream and is_capturing(int(stream.handle)):
            raise Uncountable(f"the kernel {name} in a CUDA graph, which is no raw kernel of CuPy")
        # As Numba does, send host arrays to the GPU and back.
        copies = {id(arg): (arg, gpu().xp.asarray(arg)) for arg in args if isinstance(arg, np.ndarray)}
        for _, copy in copies.values():
            session.memory.outside(copy)
        args = [copies[id(arg)][1] if id(arg) in copies else arg for arg in args]
        parameters, finish = from_numba.packed(kernel, args, stream)
        code = Code(name, kernel.entry_name, functools.cache(lambda: from_numba.ptx(kernel)))
        arrays = [*args, *from_numba.captured_arrays(kernel)]
        session.launch_packed(code, Launch(grid, block, shared, parameters, kernel.cooperative), arrays)
        for step in finish:
            step()
        for host, copy in copies.values():
            if host.flags.writeable:
                session.ledger.protect(host)
                host[...] = copy.get()

    return launch
