"""The choices that fit each back end to its hardware. They change the speed of a simulation, not its scheme."""

import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nife.checks import one_of
from nife.physics.operators import Order
from nife.physics.stencils import WORDS, Stencil
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import gpu

Cases = tuple[tuple[int, ...], ...]
SMALL_L2 = 1 << 20  # bytes; cores with more (Xeons) have a slow L3, and the others (EPYCs) an L3 that keeps up
L3_SHARE = 8 << 20  # bytes of the last cache that a thread can count on; a virtual machine lists all of a shared one


def as_json(tuning: Any) -> str:
    """A tuning on one line, as stored with results."""
    return json.dumps(dataclasses.asdict(tuning), separators=(",", ":"))


def mesh_bytes(shape: Sequence[int], dtype: np.dtype) -> int:
    """What a fused step moves."""
    return WORDS * math.prod(shape) * dtype.itemsize


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What the solver needs to know of any back end. Vary a default with `dataclasses.replace`."""

    order: Order = (0, 1, 2)  # of the axes, in the stages of an operator
    # Where only the layers across these axes are near, a step has a loop body of its own, without the others' terms.
    layer_cases: Cases = ((), (2,), (1,), (0,))
    blocking_bytes: int = 0  # a mesh that moves more in a step is faster with time blocking

    def blocking_wins(self, shape: Sequence[int], dtype: np.dtype) -> bool:
        return mesh_bytes(shape, dtype) > self.blocking_bytes

    def to_json(self) -> str:
        return as_json(self)


@dataclass(frozen=True, kw_only=True)
class NumpyTuning(Tuning):
    tile_nodes: int = 1 << 16  # few enough for the temporaries to stay in cache
    tile_planes: int = 12


@dataclass(frozen=True, kw_only=True)
class CpuTuning(Tuning):
    order: Order = (0, 2, 1)
    vector_bits: int
    registers: int  # vector registers
    tile_bytes: int  # of cache, for what a tile reads again
    band_bytes: int  # of cache, for a band of a blocked pass in place; with 0 there are no bands
    chunk_vectors: int  # the most of a band's row that are swept in one go
    streaming_bytes: int  # a mesh that moves more in a step is written past the caches
    most_ghost_rows: float = 0.1  # the share of the mesh that a pass may copy to work in place; twice with bands
    search: bool = False  # on a large mesh, time other tiles, bands and chunks, and take the fastest

    def __post_init__(self) -> None:
        one_of("vector_bits", str(self.vector_bits), ("128", "256", "512"))
        if sorted(self.order) != [0, 1, 2] or self.order[2] == 2:
            raise ValueError(f"order must list the axes 0, 1 and 2, and on a CPU not end with 2; got {self.order}")
        if self.registers < 2:
            raise ValueError(f"registers must be at least 2, not {self.registers}")
        if self.chunk_vectors < 1:
            raise ValueError(f"chunk_vectors must be at least 1, not {self.chunk_vectors}")

    def pack(self, dtype: np.dtype) -> int:
        """Nodes in a vector."""
        return self.vector_bits // 8 // dtype.itemsize


class Shape(NamedTuple):
    """How a CUDA kernel is laid over a thread block."""

    lanes: int  # nodes per thread along z
    rows: int  # nodes per thread along y
    width: int  # threads along z, a divisor of 32
    height: int  # threads along y
    resident: int = 1  # blocks that must fit on a multiprocessor
    ahead: bool = False  # load the next plane into registers a turn early
    prefetch: bool = False  # or only into L2
    staged: int = 0  # or rather copy so many planes early into shared memory, as far as they fit; needs sm_80
    align: int = 1  # the block's halo along z is a multiple of this many threads, so that stores fill whole sectors
    unaligned: bool = False  # load and store word by word, for fields that may start anywhere
    unroll: int = 1  # of the plain loop; with absorbing layers there are too many loops for the instruction cache
    planes: int = 32  # the most that a block marches; further on, neighbours drift apart and no longer share L2


@dataclass(frozen=True)
class Shapes:
    """The shape of each kind of kernel, in one precision."""

    operator: Shape
    fused: Shape
    blocked: Shape

    def __post_init__(self) -> None:
        blocked = self.blocked
        if self.operator.staged or self.fused.staged or (blocked.staged and (blocked.ahead or blocked.unaligned)):
            raise ValueError("only a blocked shape can be staged, and then neither ahead nor unaligned")


def guessed_shapes(lanes: int, stages: bool) -> Shapes:
    """Where a search starts, for a precision with `lanes` values in 8 bytes. Unrolled, float64 spills registers."""
    return Shapes(
        operator=Shape(2 * lanes, 1, 32, 8),
        fused=Shape(lanes, 2, 32, 6, resident=2, ahead=True, align=2),
        blocked=Shape(lanes, 2, 32, 8, prefetch=True, staged=2 * stages, align=2, unroll=lanes if stages else 1),
    )


@dataclass(frozen=True, kw_only=True)
class GpuTuning(Tuning):
    layer_cases: Cases = ((), (2,))  # more of them no longer fit the instruction cache
    float32: Shapes
    float64: Shapes
    blocks_float64: bool  # blocking trades flops for bytes, and most cards have few float64 flops to spare
    search: bool = False  # on a large mesh, time other shapes for the step, and take the fastest

    def blocking_wins(self, shape: Sequence[int], dtype: np.dtype) -> bool:
        return (self.blocks_float64 or dtype != np.float64) and super().blocking_wins(shape, dtype)

    def shape(self, stencil: Stencil, dtype: np.dtype, steps: int) -> Shape:
        """For `steps` steps a pass."""
        return getattr(getattr(self, dtype.name), _kind(stencil, steps))

    def with_shape(self, stencil: Stencil, dtype: np.dtype, steps: int, shape: Shape) -> "GpuTuning":
        shapes: Any = dataclasses.replace(getattr(self, dtype.name), **{_kind(stencil, steps): shape})
        return dataclasses.replace(self, **{dtype.name: shapes})


def _kind(stencil: Stencil, steps: int) -> str:
    return "operator" if stencil.name != "step" else "fused" if steps == 1 else "blocked"


@functools.cache
def cache_per_thread(threads: int) -> tuple[int, int]:
    """Bytes of L2 and L3. Where the system does not say, what any recent processor has."""
    found, busy = cpu().caches(threads), min(threads, len(cpu().cores))
    return found.get("L2", 0) // busy or 512 << 10, found.get("L3", 0) // busy


def cpu_tuning(threads: int, sharers: int = 1) -> CpuTuning:
    """The first guess for this processor, for each of `sharers` ranks that run `threads` threads on it."""

    def cached_bytes(busy: int) -> int:
        l2, l3 = cache_per_thread(busy)
        return threads * (l2 + min(l3, L3_SHARE))

    (l2, l3), bits = cache_per_thread(threads), cpu().vector_bits
    slow_l3 = l2 > SMALL_L2
    return CpuTuning(
        blocking_bytes=cached_bytes(threads * sharers),
        vector_bits=bits,
        registers=16 if bits == 256 else 32,
        tile_bytes=l2 // 2 if slow_l3 else max(l2, l3) * 3 // 4,  # the rest is for the rows around a tile
        band_bytes=l2 // 3 if bits == 512 else 0,
        chunk_vectors=14 * 512 // bits,  # their row buffer takes half of a 48 KiB L1
        streaming_bytes=cached_bytes(threads),
    )


def gpu_tuning_for(l2_bytes: int, capability: int, float64_slowdown: int) -> GpuTuning:
    """For a card with this much L2, and this compute capability, such as 90."""
    return GpuTuning(
        blocking_bytes=int(0.85 * l2_bytes),
        float32=guessed_shapes(2, capability >= 80),
        float64=guessed_shapes(1, capability >= 80),
        blocks_float64=float64_slowdown <= 4,
    )


def gpu_tuning(sharers: int = 1) -> GpuTuning:
    """The first guess for the current card, for each of `sharers` ranks that use it."""
    card = gpu().xp.cuda.Device()
    slowdown = card.attributes.get("SingleToDoublePrecisionPerfRatio", 2)
    return gpu_tuning_for(gpu().caches()["L2"] // sharers, int(card.compute_capability), slowdown)


def tuning_for(backend: str, threads: int, sharers: int = 1, given: Tuning | None = None) -> Tuning:
    """The `given` tuning, checked against the back end, or with None the default for the hardware at hand."""
    kind = {"numpy": NumpyTuning, "numba": CpuTuning, "cupy": GpuTuning}[backend]
    if given is None:
        if backend == "numpy":
            return NumpyTuning()
        if backend == "numba":
            return dataclasses.replace(cpu_tuning(threads, sharers), search=True)
        return dataclasses.replace(gpu_tuning(sharers), search=sharers == 1)  # ranks would disturb one another
    if not isinstance(given, kind):
        raise ValueError(f"the {backend} back end needs a {kind.__name__} as its tuning, not {type(given).__name__}")
    return given
