"""The LLVM code behind Numba's objects, whether it was compiled in this process or loaded from a cache."""

import _ctypes
import ctypes
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numba.core import types, typing
from numba.core.dispatcher import OmittedArg
from numba.core.registry import CPUDispatcher, cpu_target
from numba.np.ufunc import _internal  # type: ignore[attr-defined]
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc
from numba.typed import Dict, List

from roofline.codegen import linking


class Code(NamedTuple):
    module: llvm.ModuleRef
    name: str  # of a function in it


def codegen() -> Any:
    return cpu_target.target_context.codegen()


def target_machine(level: int) -> llvm.TargetMachine:
    """Numba's own, at another level of optimisation."""
    options = {"opt": level}
    codegen()._customize_tm_options(options)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**options)


def symbol(name: str) -> int:
    """The address of a function or variable that Numba compiled, or 0."""
    engine = codegen()._engine
    return engine.get_global_value_address(name) if engine.is_symbol_defined(name) else 0


def module_of(library: Any) -> llvm.ModuleRef:
    return library._shared_module if library._disable_inspection else library._final_module


_functions: dict[int, Code] = {}
_searched: set[int] = set()


def code_at(address: int) -> Code | None:
    """The function that starts at `address`, if Numba compiled it."""
    if address in linking.originals:
        address = linking.originals[address]().address
    if address not in _functions:
        for loaded in list(codegen()._engine._ee._modules):
            if id(loaded) not in _searched:  # the engine keeps its modules for good
                _searched.add(id(loaded))
                try:
                    module = module_of(loaded._CPUCodeLibrary__library)
                except (AttributeError, ReferenceError):  # it has no library, or has outlived it
                    module = loaded
                for function in module.functions:
                    if not function.is_declaration:
                        _functions.setdefault(symbol(function.name), Code(module, function.name))
    return _functions.get(address) if address else None


def is_function(value: Any) -> bool:
    return isinstance(value, CPUDispatcher | StencilFunc)


def is_ufunc(value: Any) -> bool:
    if isinstance(value, np.ufunc):
        return bool(value.ntypes) and getattr(np, value.__name__, None) is not value and bool(code_at(_loops(value)[0]))
    return isinstance(value, DUFunc | GUFunc)


def foreign_name(address: int, fn: Any) -> str | None:
    """What to call a function that Numba did not compile. One of NumPy's random generators is harmless: None."""
    found = (ctypes.c_char_p * 4)()  # Dl_info: the file, its address, the symbol and its address
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), found)
    if b"numpy/random" in (found[0] or b""):
        return None
    named = inspect.getclosurevars(fn.py_func) if hasattr(fn, "py_func") else None
    for name, value in {**named.globals, **named.nonlocals}.items() if named else ():
        if isinstance(value, _ctypes.CFuncPtr) and ctypes.cast(value, ctypes.c_void_p).value == address:
            return name
    return (found[2] or b"from " + os.path.basename(found[0] or b"Python")).decode()


def undoing(value: Any) -> Callable[[], Callable[[], None]] | None:
    """For a typed list or dict, or a jitclass: a function that saves its items and returns one that puts them back."""

    def of_container() -> Callable[[], None]:
        saved = value.copy()

        def undo() -> None:
            value.clear()
            (value.update if isinstance(value, Dict) else value.extend)(saved)

        return undo

    def of_fields() -> Callable[[], None]:
        saved = {name: getattr(value, name) for name in value._numba_type_.struct}

        def undo() -> None:
            for name, field in saved.items():
                setattr(value, name, field)

        return undo

    if isinstance(value, List | Dict):
        return of_container
    return of_fields if isinstance(getattr(value, "_numba_type_", None), types.ClassInstanceType) else None


def table_bytes(value: Any) -> int:
    """Those of the numbers in a typed dict, whose look-ups cannot be watched."""
    if not isinstance(value, Dict) or not len(value):
        return 0
    kinds = value._numba_type_.key_type, value._numba_type_.value_type
    return len(value) * sum(getattr(kind, "bitwidth", 0) // 8 for kind in kinds)


def overload(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """What Numba compiled for this call, which compiles it if need be, and its arguments by position."""
    if isinstance(fn, StencilFunc):
        out = (kwargs["out"],) if "out" in kwargs else ()
        kinds = tuple(map(typing.typeof.typeof, (*args, *out)))
        return _stencil(fn, kinds, bool(out)), (*args, *out)
    signature = fn._compiler.pysig  # Numba takes keyword-only parameters by position too
    by_position = (
        one.replace(kind=one.POSITIONAL_OR_KEYWORD) if one.kind == one.KEYWORD_ONLY else one
        for one in signature.parameters.values()
    )
    folded = typing.fold_arguments(
        signature.replace(parameters=list(by_position)),
        args,
        dict(kwargs),
        lambda index, parameter, value: value,
        lambda index, parameter, default: OmittedArg(default),
        lambda index, parameter, values: tuple(values),
    )
    kinds = tuple(map(typing.typeof.typeof, folded))
    if kinds in fn.overloads:
        return fn.overloads[kinds], folded
    if fn._can_compile:
        entry = fn._compile_for_args(*folded)
        return next(result for result in fn.overloads.values() if result.entry_point is entry), folded
    chosen = fn.typingctx.resolve_overload(fn.py_func, fn.nopython_signatures, kinds, {}, allow_ambiguous=False)
    if chosen is None:
        fn._explain_matching_error(*folded)
    return fn.overloads[chosen.args], folded


@functools.cache
def _stencil(fn: Any, kinds: tuple[Any, ...], has_out: bool) -> Any:
    fn._typingctx.refresh()
    returned, typemap, calltypes = fn.get_return_type(kinds[: len(kinds) - has_out])
    return fn._stencil_wrapper(has_out or None, None, returned, typemap, calltypes, *kinds)


def numpy_ufunc(fn: Any, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> np.ufunc:
    """The ufunc behind `fn`. One that compiles on demand is first called on copies of the arguments."""
    if isinstance(fn, np.ufunc):
        return fn
    universal, generalised = isinstance(fn, DUFunc), isinstance(fn, GUFunc)
    if universal and not fn._frozen:
        inputs = args[: fn.nin] if method in ("__call__", "outer") else [args[0]] * fn.nin
        fn(*(np.empty(0, arg.dtype) if isinstance(arg, np.ndarray) else arg for arg in inputs))
    elif generalised and fn.is_dynamic and not fn._frozen:
        fn(*map(_copy, args), **{key: _copy(value) for key, value in kwargs.items()})
    return fn.ufunc


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _loops(ufunc: np.ufunc) -> list[int]:
    """The addresses of a ufunc's loops. PyUFuncObject lists them after its header and four ints."""
    table = ctypes.c_void_p.from_address(id(ufunc) + object.__basicsize__ + 16).value
    return list((ctypes.c_size_t * ufunc.ntypes).from_address(table)) if table else [0]


def loops(ufunc: np.ufunc) -> Iterator[Code | None]:
    return map(code_at, _loops(ufunc))


def with_loops(fn: Any, ufunc: np.ufunc, addresses: list[int]) -> np.ufunc:
    """A ufunc like `ufunc`, the one behind `fn`, that runs other loops."""
    kinds = [[np.dtype(letter).num for letter in letters.replace("->", "")] for letters in ufunc.types]
    identities = {0: _internal.PyUFunc_Zero, 1: _internal.PyUFunc_One}
    identity = identities.get(ufunc.identity, _internal.PyUFunc_ReorderableNone)
    writable = fn.gufunc_builder.writable_args if hasattr(fn, "gufunc_builder") else ()
    core = (ufunc.signature, writable) if ufunc.signature else ()
    nothing = [None] * len(addresses)
    return _internal.fromfunc(ufunc.__name__, "", addresses, kinds, ufunc.nin, ufunc.nout, nothing, [], identity, *core)
