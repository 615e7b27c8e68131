"""CuPy's raw, elementwise, reduction and fused kernels, and its graphs."""

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cupy
from cupy._core.core import compile_with_cache
from cupy._core.fusion import Fusion
from cupy.cuda import compiler

from roofline.counting.cuda import driver
from roofline.counting.cuda.hooks import replaced
from roofline.counting.cuda.session import Session, current
from roofline.counting.cuda.twins import Code, load
from roofline.counting.refusal import Uncountable
from roofline.integers import ceil_div

GENERATED = (cupy.ElementwiseKernel, cupy.ReductionKernel, Fusion)
# CuPy keeps its compiled kernels by name, so a copy with this suffix is compiled anew and leaves the user's alone.
SUFFIX = "_roofline_counted"
TO_PTX = "-DROOFLINE_COUNTED"


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    with (
        replaced(cupy.RawKernel, "kernel", _watch_raw),
        replaced(cupy.cuda.Graph, "launch", _watch_graph),
        replaced(compiler, "_compile_module_with_cache", _watch_compiler),
    ):
        yield


def _stream(stream: Any) -> int:
    return (stream or cupy.cuda.get_current_stream()).ptr


def _watch_compiler(original: Callable[..., Any]) -> Callable[..., Any]:
    def compile(source: str, options: tuple[str, ...] = (), *, backend: str = "nvrtc", **how: Any) -> Any:
        if SUFFIX not in source and TO_PTX not in options:
            return original(source, options, backend=backend, **how)
        return _Module(_ptx(source, options, backend, how.get("name_expressions"), compiler._get_arch()))

    return compile


@functools.lru_cache(128)
def _ptx(source: str, options: tuple[str, ...], backend: str, names: tuple[str, ...] | None, arch: str) -> str:
    """With the options that CuPy adds for machine code."""
    options += ("-ftz=true",)
    if backend == "nvcc":
        return compiler.compile_using_nvcc(source, options, arch, code_type="ptx").decode()
    options += (f"-arch=compute_{arch}", "--device-as-default-execution-space")
    return compiler._NVRTCProgram(source, "kernel.cu", name_expressions=names).compile(options)[0].decode()


class _Module(cupy.cuda.Module):
    def __init__(self, ptx: str) -> None:
        super().__init__()
        self.ptx = ptx

    def get_function(self, name: str) -> "_Generated":
        return _Generated(self.ptx, name)


class _Generated(cupy.cuda.Function):
    """What CuPy launches for the copy of an elementwise, reduction or fused kernel."""

    def __init__(self, ptx: str, name: str) -> None:
        super().__init__(load(ptx), name)
        self._code = Code(name.replace(SUFFIX, ""), name, lambda: ptx, self.ptr, self)

    def linear_launch(
        self,
        size: int,
        args: Any,
        shared_mem: int = 0,
        block_max_size: int = 128,
        stream: Any = None,
        enable_cooperative_groups: bool = False,
    ) -> None:
        def start(function: Any) -> None:
            how = shared_mem, block_max_size, stream, enable_cooperative_groups
            cupy.cuda.Function.linear_launch(function, size, args, *how)

        session = current.get()
        if not session or session.captures(self._code, _stream(stream)):
            return start(self)
        session.launch(self._code, (ceil_div(size, block_max_size),), (block_max_size,), shared_mem, args, start)


def counted_copy(kernel: Any) -> Any:
    name = kernel.name + SUFFIX
    if isinstance(kernel, Fusion):
        return Fusion(kernel.func, name)
    inputs, outputs = (", ".join(map(_declared, listed)) for listed in (kernel.in_params, kernel.out_params))
    shared = {"name": name, "reduce_dims": kernel.reduce_dims, "preamble": kernel.preamble}
    if isinstance(kernel, cupy.ElementwiseKernel):
        returns = {"no_return": kernel.no_return, "return_tuple": kernel.return_tuple}
        return cupy.ElementwiseKernel(inputs, outputs, kernel.operation, **shared, **returns, **kernel.kwargs)
    steps = kernel.map_expr, kernel.reduce_expr, kernel.post_map_expr, kernel.identity
    return cupy.ReductionKernel(
        inputs, outputs, *steps, reduce_type=kernel.reduce_type, options=kernel.options, **shared
    )


def _declared(parameter: Any) -> str:
    kind = parameter.ctype if parameter.dtype is None else cupy.dtype(parameter.dtype).name
    return f"{'raw ' * parameter.raw}{'_non_const ' * (not parameter.is_const)}{kind} {parameter.name}"


def _raw_code(kernel: Any) -> Code:
    @functools.cache
    def ptx() -> str:
        if kernel.file_path:
            if b"\0" in (content := Path(kernel.file_path).read_bytes().rstrip(b"\0")):
                raise Uncountable(f"the kernel {kernel.name}, a cubin without its source or PTX")
            return content.decode()
        state = kernel.__getstate__()
        how = {key: state[key] for key in ("translate_cucomplex", "name_expressions")}
        return compile_with_cache(
            kernel.code, (*kernel.options, TO_PTX), prepend_cupy_headers=False, backend=kernel.backend, **how
        ).ptx

    return Code(kernel.name, kernel.name, ptx, kernel._kernel().ptr, kernel)


class _Raw(cupy.cuda.Function):
    """Stands for the compiled function through which a raw kernel launches."""

    def __init__(self, kernel: Any, function: Any, session: Session) -> None:
        self.module, self.ptr = function.module, function.ptr
        self._raw, self._function, self._session = kernel, function, session

    def __call__(self, grid: Any, block: Any, args: Any, shared_mem: int = 0, stream: Any = None, **more: Any) -> None:
        session, code = self._session, _raw_code(self._raw)
        grid, block, args, stream = session.real((grid, block, args, stream))

        def start(function: Any) -> None:
            function(grid, block, args, shared_mem, stream, **more)

        if current.get() is not session or session.captures(code, _stream(stream)):
            return start(self._function)
        grid, block = (tuple(max(1, int(n)) for n in shape) for shape in (grid, block))
        session.launch(code, grid, block, shared_mem, args, start)


def _watch_raw(original: Any) -> property:
    def kernel(self: Any) -> Any:
        function, session = original.__get__(self), current.get()
        # The rules for CuPy's functions already cover the raw kernels within them.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        within = caller.startswith(("cupy.", "cupyx.", "roofline.counting.observing"))
        return _Raw(self, function, session) if session and not within else function

    return property(kernel)


def _watch_graph(original: Callable[..., None]) -> Callable[..., None]:
    def launch(graph: Any, stream: Any = None) -> None:
        if not (session := current.get()):
            return original(graph, stream)
        for function, node in driver.launches_in(graph.graph):
            if function not in session.captured:
                session.captured[function] = _captured_earlier(function)
            session.launch_packed(session.captured[function], node)

    return launch


def _captured_earlier(function: int) -> Code:
    name = driver.function_name(function)
    for value in gc.get_objects():
        if type(value) is cupy.RawKernel and value.name == name:
            loaded = (item for held in gc.get_referents(value) if type(held) is list for item in held if item)
            if any(item.ptr == function for item in loaded):
                return _raw_code(value)
    raise Uncountable(f"the kernel {name} in a CUDA graph, which is no raw kernel of CuPy")
