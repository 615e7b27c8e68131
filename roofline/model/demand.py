"""What one call asks of a machine, in the terms that have a probed rate."""

from collections import defaultdict
from dataclasses import dataclass, replace

from roofline.codegen.ptx.arithmetic import REFINEMENTS
from roofline.model.curves import Mix
from roofline.model.limits import Limits
from roofline.model.point import Point
from roofline.profile import Operation, Profile, Traffic

ARITHMETIC = ("add", "multiply", "fma")
PRODUCTS = ("matmul", "factorisation", "sparse")  # multiplies and adds in pairs
ROUNDING = ("floor", "ceil", "trunc", "rint")  # one instruction, as cheap as an add
UNKNOWN = "unknown"  # the operation of flops that were given and not counted
APPROXIMATED = ("sin", "cos", "tanh", "log2")  # by a GPU's special function unit
NONE = Traffic()


def is_function(operation: Operation) -> bool:
    return operation.name not in (*ARITHMETIC, *PRODUCTS, "fft", UNKNOWN)


@dataclass(frozen=True)
class Demand:
    operations: tuple[Operation, ...]
    used: float  # compulsory bytes
    moved: float  # the same in whole lines
    size: float | None  # the working set; None stands for DRAM
    mix: Mix | None = None
    revisits: tuple[tuple[float, Traffic], ...] = ()
    repeats: tuple[tuple[float, Traffic], ...] = ()  # lines that come again in order, by distance
    scattered: float = 0  # bytes of `moved` that come in no order
    waits: bool = True  # whether those and the `revisits` come no faster than a gather's lines
    slowdown: float = 1  # of those lines, beyond the probe's
    exposed: float = 0  # the share of the shorter of its memory's and its core's time that does not overlap the longer
    streaming: bool = True  # whether its stores may bypass the caches
    passes: Traffic = NONE  # what separate array operations move besides
    temporaries: float = 0
    launches: int = 0
    batches: int = 1  # the launches that the data is divided among
    sums: float = 0  # flops of a library's reductions
    instructions: float = 0
    accessed: Traffic = NONE
    paging: float = 0  # seconds

    @property
    def flops(self) -> float:
        return sum(one.flops for one in self.operations)

    @property
    def dtype(self) -> str:
        return max(self.operations, key=lambda one: one.flops).dtype if self.operations else "float32"

    @property
    def reuse(self) -> float | None:
        """The working set of the `passes`: a temporary is written by one operation and read by a later one."""
        if self.size is None:
            return None
        between = 2 * self.temporaries if self.launches == 1 else 2 * (self.moved + self.passes.total) / self.batches
        return self.temporaries + min(self.size, between)

    def with_flops(self, flops: float) -> "Demand":
        """Each operation scaled alike."""
        scale = flops / self.flops if self.flops else 1
        return replace(self, operations=tuple(replace(one, flops=scale * one.flops) for one in self.operations))


def demand_of(point: Point, roof: Limits) -> Demand:
    """Bytes that were given stand before those of the profile, which then only says how they are moved."""
    profile, size = point.profile or Profile(), None if point.cold else point.working_set or None
    name = "matmul" if _needs_tensor_cores(point, roof) else UNKNOWN
    given = (Operation(name, point.dtype or "", point.flops),) if point.flops else ()
    operations = _as_on_gpu(profile) if roof.device == "gpu" else profile.operations
    demand = Demand(
        tuple(replace(one, name="add") if one.name in ROUNDING else one for one in operations) or given,
        point.bytes,
        point.bytes,
        size,
        launches=sum(grid.launches for grid in profile.grids) or profile.launches,
        batches=max(profile.launches, 1),
        instructions=profile.instructions or 0,
        accessed=profile.accessed or NONE,
        paging=point.paging * point.seconds,
    )
    used, lines = profile.compulsory.total, profile.lines if profile.lines.total else profile.compulsory
    if not used:
        return demand
    # Lines move into L1, and within it only the elements do. The step is spread over a doubling of the working set.
    first = roof.capacity.get("L1", 0)
    beyond = min(max(size / first - 1, 0), 1) if size and first else 1
    both = min(max(lines.total - (profile.footprint or lines.total), 0), lines.read, lines.written)
    passes = Traffic(max(profile.unfused.read - lines.read, 0), max(profile.unfused.written - lines.written, 0))
    return replace(
        demand,
        moved=point.bytes * (1 + beyond * max(lines.total / used - 1, 0)),
        mix=Mix(lines.written / lines.total, both / lines.total),
        revisits=tuple((distance, traffic) for distance, traffic in profile.revisits if distance > first),
        repeats=tuple(
            (min(far, size or far), traffic) for far, traffic in profile.repeats if min(far, size or far) > first
        ),
        scattered=beyond * profile.scattered * point.bytes / used,
        # A library's plain copies may stream.
        streaming=profile.streaming or roof.device == "gpu" or not (profile.launches and profile.operations),
        passes=passes if profile.launches > 1 or profile.temporaries else NONE,
        temporaries=profile.temporaries,
        sums=_sums(profile, demand.dtype) if roof.device != "gpu" else 0,
    )


def _needs_tensor_cores(point: Point, roof: Limits) -> bool:
    fma = roof.device == "gpu" and roof.best(point.dtype or "", "FMA")
    return bool(fma and point.performance > (1 + fma.spread + point.spread) * fma.rate)


def _as_on_gpu(profile: Profile) -> tuple[Operation, ...]:
    """In a kernel's code, a library's function shows as its arithmetic. These names are then single instructions."""
    return tuple(
        replace(one, name=f"approximate {one.name}") if profile.executed and one.name in APPROXIMATED else one
        for one in profile.operations
    )


def without_refinements(operations: tuple[Operation, ...]) -> tuple[Operation, ...]:
    """A GPU's exact division or root is counted with the arithmetic that refines an estimate, which its rate covers.

    Where a kernel lacks that arithmetic, it made do with the estimate.
    """
    flops: dict[tuple[str, str], float] = defaultdict(float)
    for one in operations:
        flops[one.name, one.dtype] += one.flops
    for (name, dtype), count in list(flops.items()):
        if steps := REFINEMENTS.get(f"{name.replace('divide', 'div')}.{dtype.replace('float', 'f')}"):
            fmas = (2 * steps[0] - 1) * count  # one of their flops stands for the function
            if flops["fma", dtype] < fmas / 3:
                flops[f"approximate {name}", dtype] = flops.pop((name, dtype))
            else:
                flops["fma", dtype] -= fmas
                flops["multiply", dtype] -= steps[1] * count
    return tuple(Operation(name, dtype, count) for (name, dtype), count in flops.items() if count > 0)


def _sums(profile: Profile, dtype: str) -> float:
    """A library's loop stores each result, unless it is a reduction."""
    loops = [one for one in profile.operations if one.lanes is None and (one.name in ARITHMETIC or is_function(one))]
    stored = profile.unfused.written / (8 if dtype == "float64" else 4)
    adds = sum(one.flops for one in loops if one.name == "add")
    return 0 if profile.executed else min(max(sum(one.flops for one in loops) - stored, 0), adds)
