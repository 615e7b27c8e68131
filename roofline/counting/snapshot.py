"""A copy of all that a call can change: the values of arrays, and what containers, objects and variables hold."""

import array
import contextlib
import functools
import operator
import signal
import sys
import threading
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from roofline.counting.arrays import as_array, await_gpu, is_array, is_tensor, is_writable, on_gpu, owner
from roofline.counting.compound import family
from roofline.counting.libraries import is_installed, is_machinery, is_own, is_standard, module_of, package_of
from roofline.counting.reaching import Variables, graph, is_namespace, slots
from roofline.hardware.discovery import find

Undo = Callable[[], object]
ABSENT = object()


class Snapshot:
    """Of what `roots` reach. With `values` off, it leaves the contents of arrays to someone else."""

    def __init__(self, *roots: Any, values: bool = True) -> None:
        reached = _users(graph(*roots), roots)
        self._undos = [undo for value in reached for undo in _structure(value)]
        if values:
            self._undos += _values(reached)

    def restore(self) -> None:
        with uninterrupted():
            for undo in self._undos:
                undo()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block is done."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return False
    arrays = is_array(value) or family(type(value)) or is_tensor(value) or _foreign(value) is not None
    return bool(arrays) or _is_generator(value) or _is_jax(value)


def _is_jax(value: Any) -> bool:
    return type(value).__name__ == "ArrayImpl" and package_of(value) == "jaxlib"


def _is_generator(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy.random"), "Generator", None)


def _foreign(value: Any) -> Any:
    """A view of a device array or of Numba's. Those of JAX and PyTorch are copied by their library."""
    module = module_of(value)
    mutable = module == "roofline.device.array" or module.startswith("numba.cuda.cudadrv.devicearray")
    return as_array(value) if mutable and not issubclass(type(value), type) and not callable(value) else None


def data_in(*roots: Any) -> list[Any]:
    """The arrays that `roots` reach, and the containers and objects that hold them, but no code or variables."""
    found, code = graph(*roots), (types.FunctionType, types.MethodType, types.CellType, functools.partial, Variables)
    return [found[key][0] for key in _with_data(found) if not issubclass(type(found[key][0]), code)]


def _with_data(found: dict[int, tuple[Any, list[int]]]) -> set[int]:
    holders = defaultdict(list)
    for key, (_, held) in found.items():
        for one in held:
            holders[one].append(key)
    return _closure([key for key, (value, _) in found.items() if _is_data(value)], holders.__getitem__)


def _users(found: dict[int, tuple[Any, list[int]]], roots: Iterable[Any]) -> list[Any]:
    """The objects of the graph, without those of installed libraries that lead to no array, such as a connection."""
    with_data = _with_data(found)

    def kept(key: int) -> list[int]:
        return [one for one in found[key][1] if one in with_data or not is_installed(module_of(found[one][0]))]

    return [found[key][0] for key in _closure([id(root) for root in roots if id(root) in found], kept)]


def _closure(waiting: list[int], neighbours: Callable[[int], list[int]]) -> set[int]:
    seen = set()
    while waiting:
        if (key := waiting.pop()) not in seen:
            seen.add(key)
            waiting += neighbours(key)
    return seen


def _structure(value: Any) -> Iterator[Undo]:
    kind = type(value)
    if kind is Variables:
        namespace = value.namespace
        yield _names(value.names, namespace.get, namespace.__setitem__, namespace.__delitem__)
    elif issubclass(kind, type):
        if is_own(module_of(value)):
            setter, deleter = (functools.partial(one, value) for one in (type.__setattr__, type.__delattr__))
            yield _names([name for name in vars(value) if not name.startswith("__")], vars(value).get, setter, deleter)
    elif kind is types.CellType:
        yield _fields(value, [types.CellType.cell_contents])  # type: ignore[misc]
    elif family(kind) == "pandas":
        if hasattr(kind, "_update_inplace"):
            saved = value.copy(deep=False)
            yield lambda: value._update_inplace(saved.copy(deep=False))
    elif is_tensor(value):
        yield _tensor(value)
    elif _is_generator(value):
        yield functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    elif not is_machinery(module_of(value)):
        base = next((one for one in (OrderedDict, dict, list, set, deque) if issubclass(kind, one)), None)
        if base and not is_namespace(value):
            yield _items(value, base)
        if not is_standard(module_of(value)) and (descriptors := slots(kind)):
            yield _fields(value, descriptors)


def _names(names: Iterable[str], get: Callable[..., Any], put: Callable[..., Any], delete: Callable[..., Any]) -> Undo:
    saved = {name: get(name, ABSENT) for name in names}

    def undo() -> None:
        for name, old in saved.items():
            if get(name, ABSENT) is not old:
                delete(name) if old is ABSENT else put(name, old)

    return undo


def _fields(value: Any, descriptors: list[Any]) -> Undo:
    def get(descriptor: Any, default: Any) -> Any:
        try:
            return descriptor.__get__(value)
        except (AttributeError, ValueError):  # not assigned yet
            return default

    return _names(descriptors, get, lambda one, old: one.__set__(value, old), lambda one: one.__delete__(value))


def _items(value: Any, base: Any) -> Undo:
    def content() -> list[Any]:
        return [*base.keys(value), *base.values(value)] if issubclass(base, dict) else list(base.__iter__(value))

    saved = content()

    def undo() -> None:
        if len(now := content()) != len(saved) or not all(map(operator.is_, now, saved)):
            base.clear(value)
            if issubclass(base, dict):
                for key, item in zip(saved, saved[len(saved) // 2 :], strict=False):
                    base.__setitem__(value, key, item)
            else:
                (set.update if base is set else base.extend)(value, saved)

    return undo


def _tensor(tensor: Any) -> Undo:
    data, gradient = tensor.data, tensor.grad if tensor.is_leaf else None

    def undo() -> None:
        if tensor.is_leaf and not tensor.is_inference():
            tensor.data, tensor.grad = data, gradient

    return undo


def _values(reached: list[Any]) -> list[Undo]:
    views = defaultdict(list)
    storages = {}
    undos: list[Undo] = []
    for value in reached:
        if is_tensor(value):
            dense = value._values() if value.is_sparse else value.values() if value.is_sparse_csr else value
            if dense.layout == sys.modules["torch"].strided and not dense.is_meta:
                storages[dense.device, dense.untyped_storage().data_ptr()] = dense.untyped_storage()
        elif _is_jax(value):
            if not value.is_deleted():
                undos.append(functools.partial(_revive, value, value.copy()))
        elif type(value) in (bytearray, array.array):
            undos.append(functools.partial(value.__setitem__, slice(None), value[:]))
        elif (found := _view(value)) is not None and is_writable(found):
            views[id(owner(found))].append(found)
    arrays = [array for group in views.values() for array in _least(group)]
    sizes = [(on_gpu(one), one.nbytes) for one in arrays]
    sizes += [(True, one.nbytes()) if one.is_cuda else (False, one.nbytes()) for one in storages.values()]
    for kind, gpu in ("cpu", False), ("gpu", True):
        if (size := sum(size for where, size in sizes if where == gpu)) and (not gpu or any(map(on_gpu, arrays))):
            find(kind).require(size, "a copy of the kernel's arrays, which restore=False does without,")
    undos += [functools.partial(storage.copy_, storage.clone()) for storage in storages.values()]
    wait = functools.partial(await_gpu, arrays)
    wait()
    undos += [wait, *(functools.partial(_put_back, one, one.copy(order="K")) for one in arrays), wait]
    wait()
    return undos


def _view(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, np.ndarray) or is_array(value):
        return as_array(value)
    ctypes = sys.modules.get("ctypes")
    if kind is memoryview or (ctypes and issubclass(kind, ctypes.Array | ctypes.Structure)):
        return np.frombuffer(value, np.uint8) if memoryview(value).c_contiguous else np.asarray(value)
    return _foreign(value)


def _least(views: list[Any]) -> list[Any]:
    """Views of one array, or that array itself if it is no larger than they are together."""
    base = as_array(owner(views[0]))
    return [base] if is_writable(base) and base.nbytes <= sum(view.nbytes for view in views) else views


def _put_back(array: Any, saved: Any) -> None:
    if not on_gpu(array) and not owner(array).flags.owndata and not array.dtype.hasobject:
        bits = f"{'u' if array.itemsize in (1, 2, 4, 8) else 'V'}{array.itemsize}"
        if np.array_equal(array.view(bits), saved.view(bits)):
            return  # it may be a file, which is not to be touched without need
    if is_writable(array):
        array[...] = saved


def _revive(array: Any, saved: Any) -> None:
    """An array of JAX's never changes, but is deleted if it is donated to a call."""
    if array.is_deleted():
        array._replace_with(saved.copy())
