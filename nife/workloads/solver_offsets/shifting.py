"""One step of the solver, on volumes that start some words past an aligned address."""

import copy
import dataclasses
import sys
from collections.abc import Callable, Sequence

from nife.backends.tuning import CpuTuning, GpuTuning, Tuning
from nife.backends.volume import Volume
from nife.experiments import random_problem, with_random_state
from nife.solver.simulation import Simulation
from roofline.hardware.memory import address
from roofline.probes.offsets import LARGEST_OFFSET
from roofline.workload import WrongResult

PAGE = 4096  # bytes


def unaligned(tuning: Tuning) -> Tuning:
    """`tuning` without the instructions that need alignment: a CPU's streaming stores, and a GPU's vectors."""
    if isinstance(tuning, CpuTuning):
        return dataclasses.replace(tuning, streaming_bytes=sys.maxsize)
    if isinstance(tuning, GpuTuning):
        shapes = dataclasses.replace(tuning.float32, fused=tuning.float32.fused._replace(unaligned=True))
        return dataclasses.replace(tuning, float32=shapes)
    return tuning


class ShiftedStep:
    """A float32 step on a random mesh, and the memory that all its offsets share.

    A simulation's states swap after each pass, which would turn misaligned stores into misaligned loads. So this step
    always goes the same way, from one state to the other. The usual simulation keeps its input and its result.
    """

    def __init__(self, backend: str, shape: Sequence[int]) -> None:
        problem, variant = random_problem(shape), "operators" if backend == "numpy" else "fused"
        self.usual = usual = with_random_state(Simulation(problem, backend, variant=variant))
        tuning = unaligned(usual.tuning)
        self.unaligned = (
            usual if tuning == usual.tuning else Simulation(problem, backend, variant=variant, tuning=tuning)
        )
        self._true = usual.volumes
        usual.advance(1)
        usual.device.require(usual.memory, "a shifted copy of the mesh")
        # Each array keeps its place in a page, and with it its cache sets.
        self._rooms = {
            name: [
                usual.device.zeros(array.size + LARGEST_OFFSET, array.dtype, address(array) % PAGE // array.itemsize)
                for array in volume.arrays
            ]
            for name, volume in self._true.items()
        }
        self._filled: int | None = None  # the offset at which the input lies

    def volumes(self, stores: int, loads: int) -> dict[str, Volume]:
        """What operators hand on is both stored and loaded, so it moves only if both do."""
        found = {name: copy.copy(volume) for name, volume in self._true.items()}
        for name, volume in found.items():
            offset = {"next": stores, "work": min(stores, loads)}.get(name, loads)
            volume.arrays = [room[offset : offset + volume.arrays[0].size] for room in self._rooms[name]]
        return found

    def check(self, run: Callable[[], None], stores: int, loads: int) -> None:
        """Raise unless `run` stores the usual result, bit for bit, and nothing beside it."""
        volumes = self.volumes(stores, loads)
        for name in ("state", "medium") if loads != self._filled else ():
            for array, true in zip(volumes[name].arrays, self._true[name].arrays, strict=True):
                array[...] = true
        self._filled = loads
        for room in self._rooms["next"] + self._rooms.get("work", []):
            room.fill(0)
        run()
        for room, true in zip(self._rooms["next"], self._true["next"].arrays, strict=True):
            end = stores + true.size
            if not (room[stores:end] == true).all() or room[:stores].any() or room[end:].any():
                raise WrongResult(f"the step with its stores {stores} and its loads {loads} words off is wrong")
