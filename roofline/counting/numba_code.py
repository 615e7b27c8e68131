"""Counting code that Numba compiled: functions, ufuncs, stencils and the kernels of `cpu().bind`."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.codegen.executed import finding
from roofline.codegen.executed.hooks import PAGE
from roofline.codegen.executed.running import Recorder, recorder
from roofline.counting.arrays import span
from roofline.counting.ledger import Ledger
from roofline.counting.reaching import reachable
from roofline.counting.refusal import Uncountable
from roofline.hardware.cpu import Launch
from roofline.hardware.memory import address
from roofline.profile import Profile, Traffic

FEW = 64  # numbers in a Python list, which Numba copies on each call
WRAPPER = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
UFUNC_METHODS = ("reduce", "accumulate", "outer")


def claims(fn: Any) -> bool:
    return isinstance(fn, Launch) or finding.is_function(fn) or finding.is_ufunc(_ufunc_and_method(fn)[0])


def run(ledger: Ledger, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(fn, Launch):
        for array in fn.arrays:
            ledger.adopt(array)
        return _launch(ledger, fn)
    if finding.is_function(fn):
        return _function(ledger, fn, args, kwargs)
    return _ufunc(ledger, *_ufunc_and_method(fn), args, kwargs)


@contextlib.contextmanager
def watching(ledger: Ledger, reach: Any, real: Any) -> Iterator[None]:
    """Count the launches that a framework's code makes."""
    token = Launch.observer.set(lambda launch: _launch(ledger, launch))
    try:
        yield
    finally:
        Launch.observer.reset(token)


def _launch(ledger: Ledger, launch: Launch) -> None:
    with recorder().recording() as record:
        code = finding.code_at(launch.job[0])
        assert code
        copy = record.instrumented(code)
        _observe(ledger, record, launch.name, launch.arrays, lambda: launch.run(copy))


def _function(ledger: Ledger, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name, reached = getattr(fn, "__name__", "stencil"), reachable(*args, *kwargs.values())
    if any(type(one) in (list, set) and len(one) > FEW and isinstance(next(iter(one)), float) for one in reached):
        raise Uncountable(f"data in a Python list, which Numba copies on each call of {name}")
    compiled, folded = finding.overload(fn, args, kwargs)
    if compiled.objectmode:
        raise Uncountable(f"{name}, which Numba runs in object mode")
    for value in reached:
        if undo := finding.undoing(value):
            ledger.on_undo(value, undo)
    with recorder().recording() as record:
        code = finding.Code(finding.module_of(compiled.library), compiled.fndesc.llvm_cpython_wrapper_name)
        entry = WRAPPER(record.instrumented(code))
        arrays = [np.asarray(one) for one in reached if isinstance(one, np.ndarray)]
        result = _observe(ledger, record, name, arrays, lambda: entry(compiled.entry_point.__self__, folded, None), fn)
    # Numba frees a list once it has copied it for Python, so that it looks like a temporary.
    lists = (one for one in reachable(result) if type(one) is list and one and isinstance(one[0], int | float))
    unseen = Traffic(sum(map(finding.table_bytes, reached)), 8 * sum(map(len, lists)))
    ledger.move(Profile(compulsory=unseen, lines=unseen, footprint=unseen.total, unfused=unseen))
    return result


def _ufunc_and_method(fn: Any) -> tuple[Any, str]:
    name = getattr(fn, "__name__", None)
    return (fn.__self__, name) if name in UFUNC_METHODS and hasattr(fn, "__self__") else (fn, "__call__")


def _ufunc(ledger: Ledger, fn: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    ufunc = finding.numpy_ufunc(fn, method, args, kwargs)
    codes = list(finding.loops(ufunc))
    if not all(codes) or any("O" in kinds for kinds in ufunc.types):
        raise Uncountable(f"{ufunc.__name__}, whose loops are not Numba's own")
    arrays = [np.asarray(one) for one in reachable(*args, *kwargs.values()) if isinstance(one, np.ndarray)]
    with recorder().recording() as record:
        copy = finding.with_loops(fn, ufunc, [record.instrumented(code) for code in codes if code])
        call = getattr(copy, method)
        if ufunc.signature:
            return _observe(ledger, record, ufunc.__name__, arrays, lambda: call(*args, **kwargs), fn)
        # NumPy may give the loop buffers in place of the arrays, so their traffic is not found by address.
        inputs = args[: 1 if method in ("reduce", "accumulate") else ufunc.nin]
        outputs = reachable(kwargs.get("out"), *(args[ufunc.nin :] if method == "__call__" else ()))
        for enter, values in (ledger.read, inputs), (ledger.write, outputs):
            for array in (np.asarray(one) for one in values if isinstance(one, np.ndarray)):
                enter(array)
        result = call(*args, **kwargs)
        _enter_work(ledger, record, ufunc.__name__, fn)
        return result


def _observe(
    ledger: Ledger, record: Recorder, name: str, arrays: Sequence[Any], call: Callable[[], Any], fn: Any = None
) -> Any:
    """Make a call of instrumented code, which may write to `arrays`, and enter what it did."""
    arrays = [array for array in arrays if array.size]
    for array in arrays:
        ledger.protect(array)
    result = call()
    _enter_work(ledger, record, name, fn)
    pages = record.pages()
    for flat in sorted(map(span, arrays), key=lambda one: -one.nbytes):
        for part in _touched_parts(flat, pages):
            read, written = record.flags(address(part), part.size, part.itemsize)
            ledger.mark(part, address(part), part.itemsize, read, written)
            record.forget(address(part), address(part) + part.nbytes)
    for value in reachable(result):
        if isinstance(value, np.ndarray) and value.size:
            record.forget(address(flat := span(value)), address(flat) + flat.nbytes)
    ledger.move(record.remainder())
    return result


def _touched_parts(flat: Any, pages: Any) -> Iterator[Any]:
    """Slices of a flat array that cover the touched pages, so that a call costs no more than it touches."""
    if flat.dtype.names or flat.dtype.kind == "c":  # code may use one field of each element
        size = flat.itemsize // 2 if flat.dtype.kind == "c" else np.gcd(flat.itemsize, 4)
        flat = flat.view(f"u{size}")
    low = address(flat)
    near = pages[np.searchsorted(pages, low - PAGE, "right") : np.searchsorted(pages, low + flat.nbytes)]
    for group in np.split(near, np.flatnonzero(np.diff(near) > 16 * PAGE) + 1) if near.size else ():
        yield flat[max(0, (group[0] - low) // flat.itemsize) : -((low - group[-1] - PAGE) // flat.itemsize)]


def _enter_work(ledger: Ledger, record: Recorder, name: str, fn: Any) -> None:
    execution = record.execution()
    foreign = (finding.foreign_name(pointer, fn) for pointer in record.foreign)
    for refusal in (*execution.refusals, *(f"the ctypes or cffi function {one}" for one in foreign if one)):
        raise Uncountable(f"{refusal} in {name}")
    ledger.launch()
    ledger.add(*execution.operations, executed=True)
    ledger.execute(execution.instructions, execution.accessed, execution.streaming)
