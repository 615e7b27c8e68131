"""A user's own kernels, called on device arrays."""

import ast
import functools
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, finalize

import numpy as np

from roofline.counting import Uncountable, Work, count
from roofline.device.costs import precision
from roofline.device.engine import Engine
from roofline.device.launches import launch_shape
from roofline.device.lazy import Lazy
from roofline.device.record import Entry, Record
from roofline.device.signatures import Declaration, Parameter, c_parameters, declarations, is_ptx
from roofline.device.storage import Stored, bytes_under
from roofline.hardware.cpu import cpu

Code = str | os.PathLike[str]
MOST_COUNTS = 32  # of one kernel's different calls in a record
_BINARY = (b"\x7fELF", b"\x50\xed\x55\xba")  # how a cubin and a fat binary start


def _content(code: Code) -> bytes:
    """The code itself, or that of the file that it names."""
    if isinstance(code, str) and ("\n" in code or "{" in code):
        return code.encode()
    if not Path(code).is_file():
        raise ValueError(f"there is no kernel file {code}")
    return Path(code).read_bytes()


def _chosen(name: str | None, names: Collection[str]) -> str:
    if name is None and len(names) != 1:
        raise ValueError(
            f"name the kernel to load; {'the code has ' + ', '.join(names) if names else 'none was found'}"
        )
    return name or next(iter(names))


class Kernel(ABC):
    name: str
    parameters: list[Parameter] | None

    def __init__(self, engine: Engine, name: str, parameters: list[Parameter] | None, signature: str | None) -> None:
        self._engine, self.name = engine, name
        self.parameters = parameters if signature is None else c_parameters(signature)
        if parameters is not None and self.parameters is not None and len(parameters) != len(self.parameters):
            raise ValueError(f"{name} has {len(parameters)} parameters, but the signature has {len(self.parameters)}")

    def __call__(
        self,
        *args: Any,
        flops: float | None = None,
        bytes: float | None = None,
        dtype: str | None = None,
        **launch: Any,
    ) -> None:
        """Run it on device arrays and numbers.

        A GPU kernel gets a thread for each element of its largest array, rounded up to whole blocks. `over` gives other
        extents, the fastest last; `grid`, `block` and `shared` are CUDA's own. A record counts a GPU kernel, unless
        it is given the `flops` of the call and their `dtype`; `bytes` then defaults to each array once.
        """
        engine = self._engine
        engine.check_open()
        parameters = [Parameter("?")] * len(args) if self.parameters is None else self.parameters
        if len(args) != len(parameters):
            listed = ", ".join(parameter.text for parameter in parameters)
            raise ValueError(f"{self.name}({listed}) takes {len(parameters)} arguments, not {len(args)}")
        passed, arrays = [], []
        for position, (parameter, arg) in enumerate(zip(parameters, args, strict=True), 1):
            try:
                arg = parameter.checked(arg)
                if isinstance(arg, Lazy):
                    arg._operand(engine)
                    arrays.append(arg._stored() if parameter.constant else arg._writable())
                    arg = arrays[-1].data
                    if not (arg.flags.c_contiguous or arg.flags.f_contiguous):
                        raise ValueError("needs a contiguous array; pass a copy()")
            except ValueError as error:
                raise ValueError(f"argument {position} of {self.name} ({parameter.text}): {error}") from None
            passed.append(arg)

        def describe(_: None) -> Entry:
            if work:
                moved = work.bytes if bytes is None else bytes
                return Entry(self.name, "own", work.flops, moved, work.working_set, dtype or work.dtype)
            touched = bytes_under(arrays)
            real = dtype or precision(one.dtype for one in arrays) or precision(one.dtype for one in passed)
            return Entry(self.name, "own", flops, touched if bytes is None else bytes, touched, real, engine.threads)

        if run := self._bind(passed, arrays, **launch):
            work = self._work(run) if flops is None and engine.records else None
            engine.account(run, describe)

    def _work(self, run: Any) -> Work | None:
        """What the call `run` is about to do, if that can be counted."""
        return None

    @abstractmethod
    def _bind(self, args: list[Any], arrays: list[Stored]) -> Callable[[], None] | None:
        """The compiled call, or None if there is nothing to do."""


class NumbaFunction(Kernel):
    """`name(thread, threads, *args)` in Python source, run on each thread. Numba compiles it.

    Integers arrive as themselves, and arrays and other numbers as pointers.
    """

    def __init__(self, engine: Engine, code: Code, name: str | None, signature: str | None, _: tuple[str, ...]) -> None:
        try:
            self._source = _content(code).decode("utf-8-sig")
            functions = {node.name: node for node in ast.parse(self._source).body if isinstance(node, ast.FunctionDef)}
        except (SyntaxError, UnicodeError) as error:
            raise ValueError(f"a CPU kernel is Python source; CUDA, PTX and cubins need the GPU ({error})") from None
        name = _chosen(name, functions)
        if name not in functions:
            raise ValueError(f"the code has no kernel {name}, but has {', '.join(functions)}")
        super().__init__(engine, name, [Parameter(arg.arg) for arg in functions[name].args.args[2:]], signature)
        self._typed = signature is not None
        self._may_wait = any(word in self._source for word in ("while", "barrier"))  # for another thread

    def __call__(self, *args: Any, **options: Any) -> None:
        plain = () if self._typed else (int, float, complex)
        super().__call__(*(np.asarray(arg)[()] if type(arg) in plain else arg for arg in args), **options)

    def _bind(self, args: list[Any], arrays: list[Stored]) -> Callable[[], None]:
        from roofline.hardware.thread_pool import thread_pool

        thread_pool()  # its own compilation is no part of the first launch's time
        words = (arg if isinstance(arg, np.ndarray | np.integer) else np.asarray(arg) for arg in args)
        return cpu().bind(self._source, self.name, *words, threads=self._engine.threads, independent=not self._may_wait)


class CudaFunction(Kernel):
    def __init__(
        self, engine: Engine, code: Code, name: str | None, signature: str | None, options: tuple[str, ...]
    ) -> None:
        content, xp = _content(code), engine.xp
        text = "" if content.startswith(_BINARY) else content.decode("utf-8-sig", errors="replace")
        known = declarations(text)
        name = _chosen(name, known)
        declared = known.get(name.partition("<")[0].rpartition("::")[2], Declaration(None))
        super().__init__(engine, name, declared.parameters, signature)
        self._rank = declared.rank
        try:
            if text and not is_ptx(text):  # naming it to the compiler finds a C++ kernel or a template's instance too
                self._kernel = xp.RawModule(code=text, options=options, name_expressions=[name]).get_function(name)
            else:
                folder = tempfile.mkdtemp()  # kept, since counting reads the PTX again
                finalize(self, shutil.rmtree, folder, ignore_errors=True)
                path = Path(folder, "kernel.ptx" if text else "kernel.cubin")
                path.write_bytes(text.encode() or content)
                self._kernel = xp.RawModule(path=str(path)).get_function(name)
        except (xp.cuda.compiler.CompileException, xp.cuda.driver.CUDADriverError) as error:
            found = f" (the code has {', '.join(known)})" if known and name not in known else ""
            raise ValueError(f"kernel {name} cannot be loaded{found}: {error}") from None
        self._shapes: dict[Any, tuple[tuple[int, ...], tuple[int, ...]]] = {}  # the last launch's
        self._counts: WeakKeyDictionary[Record, dict[Any, Work | None]] = WeakKeyDictionary()

    def _bind(self, args: list[Any], arrays: list[Stored], shared: int = 0, **shape: Any) -> Callable[[], None] | None:
        key = (*[array.key for array in arrays], repr(shape))
        if not (found := self._shapes.get(key)):
            found = launch_shape(
                [array.key for array in arrays], self._rank, self._kernel.max_threads_per_block, **shape
            )
            self._shapes = {key: found}
        if shared > 48 << 10:
            self._kernel.max_dynamic_shared_size_bytes = shared
        return functools.partial(self._kernel, *found, tuple(args), shared_mem=shared) if all(found[0]) else None

    def _work(self, run: Any) -> Work | None:
        """Counted before the clock starts, and once for calls that differ only in data and floating-point numbers."""
        from roofline.counting.cuda import session

        if session.current.get():  # `count` sees the launch itself
            return None
        grid, block, args = run.args
        key = (grid, block, *[a if isinstance(a, int | np.integer) else getattr(a, "shape", ()) for a in args])
        counts = self._counts.setdefault(self._engine.records[0], {})
        if key not in counts and len(counts) < MOST_COUNTS:
            try:
                counts[key] = count(run.func, *run.args, kwargs=run.keywords)
            except Uncountable:
                counts[key] = None
        return counts.get(key)
