"""What a back end gives the time loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nife.backends.tuning import CpuTuning, GpuTuning, Tuning
from nife.backends.volume import Layout, Volume
from nife.box import Box, nodes
from nife.physics.scheme import Constants
from nife.physics.stencils import Stencil
from roofline.hardware.device import Device

Call = Callable[[int], object]  # takes the row of the point tables for its first step
Volumes = Mapping[str, Volume]


class Points(Protocol):
    """The source and receiver points, as kernels read them.

    Point i adds `injection[i] * pulses[row, pulse[i]]` to the velocity of `node[:, i]`, and dt times that to the
    displacement. Then, unless `record[i]` is -1, it writes the velocity to `records[row, record[i]]`.
    """

    row_starts: NDArray[Any]  # the points lie in the order of x and y; those of a row start at [x * ny + y]
    places: NDArray[Any]  # code << nz.bit_length() | z, where the code is the pulse or else ~record
    injection: NDArray[Any]  # (points, 3)
    pulses: Any  # (rows, pulses), on the device
    records: Any  # (rows, records, 3), on the device

    # These are unpacked from `places` each time.
    @property
    def node(self) -> NDArray[Any]:
        """(3, points), from the corner of the stored box."""

    @property
    def pulse(self) -> NDArray[Any]: ...

    @property
    def record(self) -> NDArray[Any]: ...


def pulse_and_record(code: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Those of the codes in `Points.places`."""
    return code.clip(0), (~code).clip(-1)


class Setting(NamedTuple):
    """What all the kernels of a simulation work on."""

    volumes: Sequence[Volumes]  # each choice of "state" and "next" that passes make
    constants: Constants
    profiles: Sequence[NDArray[Any]]  # for each axis, (PROFILES, stored nodes)
    interior: Box  # the stored nodes that are not near a layer
    points: Points
    clock: NDArray[Any]  # the steps done


@dataclass(eq=False)
class Sweep:
    """Kernels bound to their arrays."""

    calls: list[Call]  # for each of the setting's volumes
    source: str = ""
    memory: list[Any] = field(default_factory=list)  # its own arrays, which are zero at rest
    # Whether the result replaces "state". Such a sweep adds to the clock itself, so that Ctrl-C cannot come between.
    in_place: bool = False
    bind: Callable[[Volumes], Call] | None = None  # makes the call for other volumes of the same layout


class TieTable(NamedTuple):
    """`mesh.Ties`, with nodes as the offsets of their first field."""

    node: NDArray[Any]
    image: NDArray[Any]
    sign: NDArray[Any]  # (count, 3)


class Backend(ABC):
    """Schedules stencils on a mesh of `shape` nodes."""

    device: Device
    layout: Layout
    interleaved = False
    depth = 1  # steps per pass of the blocked variant

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int, tuning: Tuning) -> None:
        self.shape, self.dtype, self.threads, self.tuning = shape, dtype, threads, tuning
        self._searches = False
        if isinstance(tuning, CpuTuning | GpuTuning):
            self.tuning, self._searches = replace(tuning, search=False), tuning.search and variant != "operators"

    def _settles(self, boxes: list[Box], least: int) -> bool:
        """Whether the sweep of `boxes` is to settle the tuning, by trials on the state, which is still zero.

        Only the first does that covers most of the mesh, and `least` nodes.
        """
        settles = self._searches and nodes(boxes) >= max(least, math.prod(self.shape) / 2)
        self._searches &= not settles
        return settles

    def volume(self, count: int) -> Volume:
        return Volume(self.layout, count, self.interleaved, self.device, self.dtype)

    @abstractmethod
    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        """`stencil` on `boxes`, `steps` times over in one pass."""

    @abstractmethod
    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        """Set the tied nodes of "state" from their images."""

    def replay(self, call: Call, rows: range, steps: int) -> Iterator[int]:
        """Repeat `call`, which only launches the kernels of `steps` steps, if that is faster than calling it.

        Yields the number of rows done, from the first on, as it goes.
        """
        return iter(())


def in_turn(calls: Sequence[Call]) -> Call:
    def run(row: int) -> None:
        for call in calls:
            call(row)

    return calls[0] if len(calls) == 1 else run


def padded_profiles(setting: Setting, before: int, length: int, dtype: np.dtype) -> NDArray[Any]:
    """The layers' profiles as one array, with zeros for kernels to read past the mesh."""
    widths = (((0, 0), (before, length - before - profile.shape[1])) for profile in setting.profiles)
    return np.array(list(map(np.pad, setting.profiles, widths)), dtype)
