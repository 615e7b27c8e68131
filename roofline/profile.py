"""What one call of a kernel really did, beyond its flops and compulsory bytes. A verdict finds its causes in this."""

import json
import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

WARP = 32  # GPU threads


@dataclass(frozen=True)
class Operation:
    """Floating-point work of one kind.

    `name` is "add" (also for subtractions, minima and maxima), "multiply", "fma", "divide", "sqrt" or a function's name
    in NumPy, such as "sin". A library routine goes by "matmul", "fft", "sparse" or "factorisation".
    """

    name: str
    dtype: str  # "float64", "float32", "float16", "bfloat16" or "tf32"; for complex numbers, that of their parts
    flops: float
    lanes: int | None = None  # of the CPU instructions that did it; None in a library's loop and on a GPU
    serial: bool = False  # whether each waits for the one before, as in a sum that is not reordered


@dataclass(frozen=True)
class Traffic:
    """In bytes."""

    read: float = 0
    written: float = 0

    @property
    def total(self) -> float:
        return self.read + self.written


@dataclass(frozen=True)
class Grid:
    """The launches of one kernel and shape within a call on a GPU, as they were timed."""

    seconds: float  # of all of them
    launches: int
    blocks: int  # of each launch
    threads: int  # of a block
    registers: int  # of a thread
    resident: int  # how many such blocks the GPU could run at once
    occupancy: float = 1  # the share of the GPU's warps that those make up
    shared: int = 0  # bytes of a block's shared memory


@dataclass(frozen=True)
class Profile:
    operations: tuple[Operation, ...] = ()
    executed: bool = False  # whether some flops are those that compiled code executed, and not the useful ones
    compulsory: Traffic = Traffic()
    lines: Traffic = Traffic()  # the same in whole cache lines, or on a GPU in pairs of sectors
    footprint: float = 0  # bytes of the distinct lines, without temporaries
    unfused: Traffic = Traffic()  # in whole lines, with each array operation or launch going through memory on its own
    temporaries: float = 0  # the most bytes of temporary arrays that are alive at once
    launches: int = 0  # array operations, calls of compiled functions and launches of kernels
    instructions: float | None = None  # of compiled code, of any kind; on a GPU, counted for each warp
    accessed: Traffic | None = None  # what the loads and stores of compiled code moved, to and from any level
    # Lines that gathers and scatters come back to, which `lines` and `unfused` count once. Each entry has the bytes of
    # other lines that were touched in between, and the traffic of the visits at that distance.
    revisits: tuple[tuple[float, Traffic], ...] = ()
    scattered: float = 0  # bytes of `lines` that gathers and scatters jump to, so that they cannot be prefetched
    streaming: bool = False  # whether compiled code has stores that bypass the caches
    uncoalesced: float = 0  # bytes of the lines that a GPU's warps touch beyond those of neighbouring elements
    allocated: float = 0  # bytes of the results that it makes anew
    grids: tuple[Grid, ...] = ()  # from a trace of the GPU, longest first
    transfer_seconds: float = 0  # of copies between host and GPU, from the same trace
    # Like `revisits`, for lines that a CPU's compiled code uses whole and then comes back to, as in another pass.
    repeats: tuple[tuple[float, Traffic], ...] = ()

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"), default=_plain)

    @classmethod
    def from_json(cls, text: str) -> "Profile":
        stored = json.loads(text)
        known = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        known |= {name: Traffic(**value) for name, value in known.items() if isinstance(value, dict)}
        known["operations"] = tuple(Operation(**operation) for operation in stored["operations"])
        for name in "revisits", "repeats":
            known[name] = tuple((distance, Traffic(**traffic)) for distance, traffic in stored.get(name, ()))
        known["grids"] = tuple(Grid(**grid) for grid in stored.get("grids", ()))
        _check(profile := cls(**known))
        return profile

    def misses(self, cache: float) -> Traffic:
        """What gathers and scatters move besides `lines`, from beyond a cache of `cache` bytes."""
        far = [traffic for distance, traffic in self.revisits if distance > cache]
        return Traffic(sum(one.read for one in far), sum(one.written for one in far))


def _plain(value: Any) -> Any:
    """A part of a profile, or a NumPy number, as something that JSON has."""
    return vars(value) if is_dataclass(value) else value.item()


def _check(value: Any, name: str = "") -> None:
    """Refuse a stored profile that holds anything but names where they belong and amounts elsewhere."""
    if isinstance(value, int | float) and 0 <= value < math.inf:
        return
    if isinstance(value, tuple):
        for part in value:
            _check(part, name)
    elif is_dataclass(value):
        for field in value.__dataclass_fields__.values():
            part = getattr(value, field.name)
            if not (part is field.default or (field.type is str and isinstance(part, str))):
                _check(part, field.name)
    else:
        raise ValueError(f"{name} must be finite and not negative, but is {value!r}")
