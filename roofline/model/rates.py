"""How fast some of a device's threads do each kind of work."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

from roofline.model.curves import Mix, bandwidth
from roofline.model.demand import APPROXIMATED
from roofline.model.limits import PRECISIONS, Ceiling, Limits
from roofline.profile import WARP

# Functions that cost about as much as one that every roof has a rate for.
_LIKE = {
    "divide": "reciprocal true_divide floor_divide remainder fmod",
    "sqrt": "rsqrt hypot",
    "exp": "exp2 expm1 sigmoid expit",
    "log": "log2 log10 log1p",
    "sin": "cos tan arcsin arccos arctan",
    "tanh": "sinh cosh arcsinh arccosh arctanh erf erfc",
    "power": "float_power cbrt",
}
LIKE = {name: probed for probed, names in _LIKE.items() for name in names.split()}
LIKE |= {f"approximate {name}": "exp2" for name in (*APPROXIMATED, "divide", "sqrt")}


class Pipes(NamedTuple):
    """Instructions a second, times their lanes."""

    multiply: float  # or FMA
    add: float
    together: float


class Rates:
    def __init__(self, limits: Limits, threads: int | None) -> None:
        self.whole, self.roof = limits, limits.on(threads)
        self.cpu = limits.device != "gpu"
        self.vector_bytes: int = limits.hardware.get("vector_bits", 0) // 8 if self.cpu else 0
        self.bandwidth, self.ceiling = functools.cache(self._bandwidth), functools.cache(self._ceiling)

    def _bandwidth(self, size: float | None, mix: Mix | None = None, streaming: bool = True) -> float:
        """For a working set of `size` bytes, or if that is unknown, in DRAM."""
        if not (curves := self.whole.curves if streaming else self.whole.plain_curves):
            return self.roof.bandwidth[self.roof.level(size)]
        size, threads = size or math.inf, self.roof.threads or 1
        best = bandwidth(curves.values(), size, mix)
        if self.roof is self.whole or 1 not in curves:
            return best
        return min(best, threads * bandwidth([curves[1]], size / threads, mix))

    def gather(self, size: float | None) -> float:
        """Bytes a second of lines in no order, or infinity if that was not probed."""
        return self.whole.gathers.rate("gather", size or math.inf) * self.speedup or math.inf

    def _ceiling(self, dtype: str, *names: str) -> float | None:
        return max((c.rate for name in names if (c := self.roof.best(dtype, name))), default=None)

    def pipes(self, dtype: str) -> Pipes | None:
        """Narrower numbers are taken to be computed in float32, as they are outside of matrix products."""
        dtype = dtype if dtype in PRECISIONS else "float32"
        if not (fma := self.ceiling(dtype, "FMA") or self.roof.peak.get(dtype)):
            return None
        add, mixed = self.ceiling(dtype, "add") or fma / 2, self.ceiling(dtype, "FMA and add") or 0
        return Pipes(fma / 2, add, max(fma / 2, add, mixed / 1.5))

    def product(self, dtype: str) -> float | None:
        """The peak for a matrix product."""
        return self.ceiling(dtype, "FMA", "GEMM") or self.roof.peak.get(dtype)

    def lanes(self, dtype: str) -> int:
        return max(self.vector_bytes // (8 if dtype == "float64" else 4), 1)

    @functools.cached_property
    def speedup(self) -> float:
        """Of arithmetic, over one thread."""
        own, one = (roof.best("float32", "FMA") for roof in (self.roof, self.whole.on(1)))
        return own.rate / one.rate if own and one else 1

    def operation(self, name: str, dtype: str, forms: Iterable[str] = ()) -> float | None:
        """Results a second, in the first of `forms` that was probed, or with none in the fastest."""
        dtype = dtype if dtype in PRECISIONS else "float32"
        rates = {c.name: c for c in self.roof.operations if c.level == dtype}
        found = [rates[key] for form in forms if (key := f"{name} ({form})" if form else name) in rates]
        best = found[0] if found else max((c for c in rates.values() if c.kernel == name), key=_rate, default=None)
        return best.rate * (self.speedup if best.threads == 1 else 1) if best else None

    @property
    def issue(self) -> float | None:
        """Instructions of any kind a second: twice the FMAs on a CPU, and one a cycle from each scheduler of a GPU."""
        if not (pipes := self.pipes("float32")):
            return None
        if self.cpu:
            return max(2 * pipes.multiply, pipes.together) / self.lanes("float32") if self.vector_bytes else None
        half_warps = self.roof.hardware.get("compute_capability") in (
            "7.0",
            "7.2",
            "7.5",
            "8.0",
        )  # an FMA takes two cycles
        return pipes.multiply / WARP * (1 + half_warps)


def _rate(ceiling: Ceiling) -> float:
    return ceiling.rate
