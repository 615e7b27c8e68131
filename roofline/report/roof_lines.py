"""The lines that a roofline draws for a roof, under names that need no knowledge of the probes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from roofline.model import MEMORY, PRECISIONS, Roof, quantity
from roofline.model.printing import listed
from roofline.report.style import BLACK, BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, look, shortened

GEMM = {"float32": "SGEMM", "float64": "DGEMM"}
TRIAD = "STREAM triad"
PROBES = {
    "read": "reading alone",
    "copy": "a copy",
    "scale": "STREAM scale",
    "mul": "STREAM scale",
    "add": "STREAM add",
    "triad": TRIAD,
    "dot": "a dot product",
    "update": "updating an array in place",
    "sum of 3": "adding three arrays into a fourth",
    "sum of 15": "adding 15 arrays into another",
    "ERT": "the Empirical Roofline Toolkit",
}
_LOOKS = {"read": look(BLUE), "copy": look(RED), "triad": look(GREEN), "update": look(PURPLE), "add": look(GREY, "<")}
_LOOKS |= {"sum of 3": look(ORANGE), "sum of 15": look(SKY), "scale": look(BLACK, ">")}
_FORMS = {"": {}, " (streaming)": {"marker": "X"}, " (sequential)": {"marker": "*"}}
PALETTE = {name + form: style | marker for name, style in _LOOKS.items() for form, marker in _FORMS.items()}


@dataclass(frozen=True)
class Limit:
    name: str
    rate: float
    sloped: bool
    main: bool  # part of the roof, not a lower ceiling

    @property
    def label(self) -> str:
        return self.stacked.replace("\n", ", " if self.name[-1:].isdigit() else " ")

    @property
    def stacked(self) -> str:
        return f"{shortened(self.name)}\n{quantity(self.rate, 'B/s' if self.sloped else 'FLOP/s')}"

    @property
    def colour(self) -> str:
        return INK if self.main else GREY


def _place(roof: Roof, level: str) -> str:
    if level == MEMORY:
        return "HBM" if "HBM" in roof.name else level
    return f"{level} cache" if level[1:].isdigit() else level


def _levels(roof: Roof, cache_aware: bool) -> list[str]:
    return list(roof.bandwidth)[0 if cache_aware else -1 :]


def slopes(roof: Roof, cache_aware: bool) -> Iterator[Limit]:
    *inner, outermost = _levels(roof, cache_aware)
    yield from (Limit(_place(roof, level), roof.bandwidth[level], True, True) for level in inner)
    triad, rate = roof.best(outermost, "triad"), roof.bandwidth[outermost]
    is_triad = triad is not None and triad.rate == rate
    yield Limit(f"{_place(roof, outermost)} {f'({TRIAD})' if is_triad else 'bandwidth'}", rate, True, True)
    if triad and not is_triad:
        yield Limit(TRIAD, triad.rate, True, False)


def peaks(roof: Roof, used: Collection[str | None], cache_aware: bool) -> Iterator[Limit]:
    """Those of the precisions `used`, with their lower ceilings. The cache-aware roofline has the other peaks too."""
    used = {*used, *PRECISIONS} if None in used or not roof.peak.keys() & used else used
    for dtype, rate in roof.peak.items():
        if dtype not in used and not (cache_aware and dtype in PRECISIONS):
            continue
        best, gemm = roof.best(dtype), GEMM.get(dtype, f"{dtype} GEMM")
        if best and best.kernel == "ERT":  # its peaks have the user's names, as in "ERT (No-FMA)"
            own = (c for c in roof.ceilings if c.level == dtype)
            yield from (Limit(f"{dtype} {c.name[5:-1] or 'peak'}", c.rate, False, c is best) for c in own)
            continue
        by_gemm = best is not None and best.kernel == "GEMM"
        yield Limit(f"{dtype} peak" + f" ({GEMM.get(dtype, 'GEMM')})" * by_gemm, rate, False, True)
        lower = {"GEMM": gemm, "FMA": f"{dtype} FMA only"} | ({"add": f"{dtype} add only"} if cache_aware else {})
        for kernel, name in lower.items() if dtype in used else ():
            if (ceiling := roof.best(dtype, kernel)) and ceiling is not best:
                yield Limit(name, ceiling.rate, False, False)


def origins(roof: Roof, cache_aware: bool) -> str:
    """A sentence on what set each bandwidth, or nothing."""
    found = [
        f"{_place(roof, level)} by {PROBES.get(best.kernel, best.kernel)}"
        for level in _levels(roof, cache_aware)
        if (best := roof.best(level))
    ]
    return f"The bandwidths were reached in {listed(found)}." if found else ""
