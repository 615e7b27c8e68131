"""The calls of the CUDA driver that CuPy does not offer."""

import ctypes
import functools
import graphlib
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from typing import Any

from roofline.counting.refusal import Uncountable

KERNEL_NODE, EMPTY_NODE = 0, 5
NODE_NAMES = {1: "a copy", 2: "a fill", 3: "a host function", 4: "another graph"}
COOPERATIVE = 2  # the attribute of a launch
MEMORY_TYPE = 2  # the attribute of a pointer


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _succeeds(name: str, *args: Any) -> bool:
    return not getattr(_library(), name)(*args)


def _call(name: str, *args: Any) -> None:
    if code := getattr(_library(), name)(*args):
        raise Uncountable(f"a kernel for which {name} gives CUDA error {code}")


def is_capturing(stream: int) -> bool:
    _call("cuStreamIsCapturing", c_void_p(stream), byref(status := c_int()))
    return bool(status.value)


def is_pointer(word: int) -> bool:
    return word > 1 << 32 and _succeeds("cuPointerGetAttribute", byref(c_int()), MEMORY_TYPE, c_void_p(word))


def variable(function: int, name: str) -> tuple[int, int] | None:
    """The address and size of a variable in the module of `function`, unless the assembler has dropped it."""
    _call("cuFuncGetModule", byref(module := c_void_p()), c_void_p(function))
    found = _succeeds("cuModuleGetGlobal_v2", byref(at := c_size_t()), byref(size := c_size_t()), module, name.encode())
    return (at.value, size.value) if found and size.value else None


def function_name(function: int) -> str:
    _call("cuFuncGetName", byref(name := c_char_p()), c_void_p(function))
    return (name.value or b"").decode()


@dataclass(frozen=True)
class Launch:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared: int
    arguments: list[bytes]
    cooperative: bool = False

    def start(self, function: int) -> None:
        pointers = (c_char_p * len(self.arguments))(*self.arguments)
        shape = c_void_p(function), *map(c_uint, (*self.grid, *self.block, self.shared)), None, pointers
        if self.cooperative:
            _call("cuLaunchCooperativeKernel", *shape)
        else:
            _call("cuLaunchKernel", *shape, None)


class _KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_size_t),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("arguments", ctypes.POINTER(c_void_p)),
        ("rest", c_void_p * 3),
    )


def launches_in(graph: int) -> list[tuple[int, Launch]]:
    """The function and launch of each kernel in a graph, in an order that respects its dependencies."""
    (nodes,), (before, after) = _listed("cuGraphGetNodes", graph, 1), _listed("cuGraphGetEdges", graph, 2)
    order: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter(dict.fromkeys(nodes, ()))
    for node, needed in zip(after, before, strict=True):
        order.add(node, needed)
    found = []
    for handle in map(c_void_p, order.static_order()):
        _call("cuGraphNodeGetType", handle, byref(kind := c_int()))
        if kind.value == KERNEL_NODE:
            found.append(_kernel_node(handle))
        elif kind.value != EMPTY_NODE:
            raise Uncountable(f"a CUDA graph that holds {NODE_NAMES.get(kind.value, 'more than kernels')}")
    return found


def _listed(name: str, graph: int, columns: int) -> list[list[int]]:
    _call(name, c_void_p(graph), *[None] * columns, byref(count := c_size_t()))
    lists = [(c_size_t * count.value)() for _ in range(columns)]
    if count.value:
        _call(name, c_void_p(graph), *lists, byref(count))
    return [list(column) for column in lists]


def _kernel_node(handle: c_void_p) -> tuple[int, Launch]:
    if not hasattr(_library(), "cuFuncGetParamInfo"):
        raise Uncountable("a CUDA graph with a driver older than CUDA 12.4")
    _call("cuGraphKernelNodeGetParams_v2", handle, byref(node := _KernelNode()))
    _call("cuGraphKernelNodeGetAttribute", handle, COOPERATIVE, attribute := (c_int * 16)())
    if not node.arguments:
        return node.function, Launch(tuple(node.grid), tuple(node.block), node.shared, [], bool(attribute[0]))
    arguments: list[bytes] = []
    place = byref(c_size_t()), byref(size := c_size_t())
    while _succeeds("cuFuncGetParamInfo", c_void_p(node.function), c_size_t(len(arguments)), *place):
        arguments.append(ctypes.string_at(node.arguments[len(arguments)], size.value))
    return node.function, Launch(tuple(node.grid), tuple(node.block), node.shared, arguments, bool(attribute[0]))
