"""Copies of a call's arrays that can start at any offset, with their strides and their overlaps kept."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from roofline.counting.arrays import is_array, on_gpu
from roofline.hardware.discovery import find
from roofline.hardware.memory import Footprint, address

PAGE = 4096  # bytes
STAGGER = 256  # bytes: copies start at multiples of this within a page, apart so that they do not alias
DEPTH = 8  # of the containers that are searched, which ends the search in one that holds itself


def _items(value: Any, depth: int) -> list[tuple[Any, Any]]:
    if depth and type(value) is dict:
        return list(value.items())
    return list(enumerate(value)) if depth and (type(value) in (list, tuple) or hasattr(type(value), "_make")) else []


def leaves(name: str, value: Any, depth: int = DEPTH) -> Iterator[tuple[str, Any]]:
    """What lists, tuples and dicts hold, each under a name such as "fields[0]"."""
    if not (items := _items(value, depth)):
        yield name, value
    for key, item in items:
        yield from leaves(f"{name}[{key!r}]", item, depth - 1)


def _replaced(value: Any, copies: Mapping[int, Any], depth: int = DEPTH) -> Any:
    """`value` with the copy of each array that has one, by its id."""
    if not (items := _items(value, depth)):
        return copies.get(id(value), value)
    new = [_replaced(item, copies, depth - 1) for _, item in items]
    return (
        dict(zip(value, new, strict=True)) if type(value) is dict else getattr(type(value), "_make", type(value))(new)
    )


def _span(array: Any) -> tuple[int, int]:
    footprint = Footprint.of(array)
    return address(array) + footprint.low, address(array) + footprint.high


class Block:
    """Arrays whose memory overlaps, and which therefore move together. All offsets use the same room."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays, self.device = arrays, find("gpu" if on_gpu(arrays[0]) else "cpu")
        starts, ends = zip(*map(_span, arrays), strict=True)
        self._start, self._bytes = min(starts), max(ends) - min(starts)
        self._word = max(array.itemsize for array in arrays)
        self._filled: int | None = None  # the offset at which the room has the arrays' values
        self.written = True  # whether the kernel may change them
        self.copies: list[Any] = []

    def room_bytes(self, largest: int) -> int:
        return self._bytes + (largest + 1) * self._word

    def allocate(self, largest: int, place: int) -> None:
        """Make room for offsets up to `largest`. Offset 0 is `place` bytes into a page."""
        self._room = self.device.zeros(self.room_bytes(largest), np.uint8, place)

    def _copy(self, array: Any, offset: int) -> Any:
        widest = max(self._arrays, key=lambda one: one.itemsize)  # which must stay on a multiple of its item's size
        start = address(array) - self._start + (self._start - address(widest)) % self._word + offset * self._word
        if on_gpu(array):
            return self.device.xp.ndarray(array.shape, array.dtype, self._room.data + start, array.strides)
        return np.ndarray(array.shape, array.dtype, self._room, start, array.strides)

    def place(self, offset: int) -> dict[int, Any]:
        """The copies at `offset`, with the arrays' values, by the id of each array."""
        if self.written or offset != self._filled:
            self.copies, self._filled = [self._copy(array, offset) for array in self._arrays], offset
            for copy, array in zip(self.copies, self._arrays, strict=True):
                copy[...] = array
                if not on_gpu(array):
                    copy.flags.writeable = array.flags.writeable
        return dict(zip(map(id, self._arrays), self.copies, strict=True))

    def note_writes(self) -> None:
        pairs = zip(self.copies, self._arrays, strict=True)
        self.written = not all((copy == array).all() for copy, array in pairs)


class Arguments:
    """A call's arguments by name. `blocks` hold its arrays, and `others` is the rest, which is passed as it is."""

    def __init__(self, args: Mapping[str, Any], kwargs: Mapping[str, Any]) -> None:
        self._args, self._kwargs = list(args.values()), kwargs
        found = [leaf for name, value in (*args.items(), *kwargs.items()) for leaf in leaves(name, value)]
        arrays = {name: value for name, value in found if _movable(name, value)}
        if not arrays:
            raise ValueError("there is no array to offset; pass the kernel's NumPy or CuPy arrays as its arguments")
        self.others = [value for name, value in found if name not in arrays]
        self.blocks = {"+".join(names): Block([arrays[name] for name in names]) for names in _overlapping(arrays)}

    def allocate(self, largest: int) -> None:
        """Make room for offsets up to `largest`."""
        for device in {block.device for block in self.blocks.values()}:
            size = sum(block.room_bytes(largest) for block in self.blocks.values() if block.device is device)
            device.require(2 * size, "timing copies of the arguments")  # results are kept too
        gap = max(PAGE // len(self.blocks) // STAGGER, 1) * STAGGER
        for k, block in enumerate(self.blocks.values()):
            block.allocate(largest, k * gap % PAGE)

    def placed(self, offsets: Mapping[str, int]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments with these blocks at these offsets, and the others aligned."""
        copies: dict[int, Any] = {}
        for name, block in self.blocks.items():
            copies |= block.place(offsets.get(name, 0))
        return [_replaced(arg, copies) for arg in self._args], {
            k: _replaced(v, copies) for k, v in self._kwargs.items()
        }

    def note_writes(self) -> None:
        """After a call, find the blocks that it changes. Only those are filled again while they stay in place."""
        for block in self.blocks.values():
            block.note_writes()

    def written(self) -> list[Any]:
        return [copy for block in self.blocks.values() if block.written for copy in block.copies]


def _movable(name: str, value: Any) -> bool:
    """Whether it is an array with something in it. Arrays that a plain copy cannot stand in for are refused."""
    kind = type(value)
    plain = is_array(value)
    if not plain and any(hasattr(kind, mark) for mark in ("__dlpack__", "__cuda_array_interface__")):
        raise ValueError(
            f"the argument {name} is a {kind.__name__}, and only plain NumPy and CuPy arrays can be offset; "
            "pass one of those, and convert it within the kernel"
        )
    if plain and value.dtype.hasobject:
        raise ValueError(f"the argument {name} holds Python objects, which cannot be offset")
    return bool(plain and value.nbytes)


def _overlapping(arrays: Mapping[str, Any]) -> list[list[str]]:
    """The names in groups whose spans of memory overlap, in the order of the arguments."""
    group_of: dict[str, int] = {}
    reach, group = (False, 0), 0
    for name in sorted(arrays, key=lambda name: (on_gpu(arrays[name]), _span(arrays[name]))):
        start, end = ((on_gpu(arrays[name]), at) for at in _span(arrays[name]))
        group += start >= reach
        group_of[name], reach = group, max(reach, end)
    groups: dict[int, list[str]] = {}
    for name in arrays:
        groups.setdefault(group_of[name], []).append(name)
    return list(groups.values())
