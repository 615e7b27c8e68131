"""The counters of code that is not NumPy's or CuPy's array code. Each is a module, imported only once its library is.

A module in `KERNELS` counts one kind of callable, wherever it is met: as the counted function, or called by array code.

    claims(fn) -> bool                      asked of each callable that the code reaches, bound methods included
    run(ledger, fn, args, kwargs) -> Any    call it once, enter its work in the ledger, and return its result

A module in `FRAMEWORKS` counts a whole call whose arrays are its library's. The function then runs as it is, unless it
also uses NumPy or compiled code: then its twin runs, in which the objects of the module's `PACKAGES` stay as they are.

    claims_call(fn, reached) -> bool        `reached` lists what its arguments, closure, globals and object hold
    run_call(ledger, fn, args, kwargs) -> Any

A module in `KERNELS` may also see what is started in any other way, such as a launch from within a framework's code.

    watching(ledger, reach, real)           a context around the whole call; `real` undoes stand-ins

One that enters the writes to the arrays that it returns sets `MARKS_RESULTS`.

All get the user's real objects, and raise `Uncountable` for what they cannot count. `Ledger` says how to report.
"""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from roofline.counting.libraries import computes, within
from roofline.counting.reaching import with_modules

# A module of this package, and the libraries of which one must have been imported. The first to claim wins.
KERNELS: dict[str, tuple[str, ...]] = {
    "cuda": ("cupy", "numba.cuda", "triton"),
    "numba_code": ("numba", "roofline.codegen.linking"),  # cached kernels are linked without Numba
}
FRAMEWORKS: dict[str, tuple[str, ...]] = {
    "torch_code": ("torch",),
    "jax_code": ("jax",),
    "device_kernels": ("roofline.device.kernels",),
}


@dataclass(frozen=True)
class Configured:
    """What `run` gets as `fn` when array code calls `kernel[configuration](...)` on a claimed kernel."""

    kernel: Any
    configuration: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel[self.configuration](*args, **kwargs)


def kernel_counter(fn: Any) -> ModuleType | None:
    return next((module for module in _in_use(KERNELS) if module.claims(fn)), None)


def framework_counter(fn: Any, reach: Callable[[], Sequence[Any]]) -> ModuleType | None:
    modules = list(_in_use(FRAMEWORKS))
    reached = reach() if modules else ()
    return next((module for module in modules if module.claims_call(fn, reached)), None)


def is_mixed(framework: ModuleType, reached: Sequence[Any]) -> bool:
    """Whether the call may do work that `framework` does not see."""
    return any(computes(value) and not within(value, framework.PACKAGES) for value in with_modules(reached))


@contextlib.contextmanager
def watching(ledger: Any, reach: Callable[[], Sequence[Any]], real: Callable[[Any], Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for module in _in_use(KERNELS):
            if hasattr(module, "watching"):
                stack.enter_context(module.watching(ledger, reach, real))
        yield


def _in_use(table: Mapping[str, tuple[str, ...]]) -> Iterator[ModuleType]:
    for name, libraries in table.items():
        if any(library in sys.modules for library in libraries):
            yield importlib.import_module(f"roofline.counting.{name}")
