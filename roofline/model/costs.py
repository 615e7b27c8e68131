"""The time that a call should take as it is written, with its vectors, instructions and temporaries."""

from typing import NamedTuple

from roofline.model import bounds
from roofline.model.demand import ARITHMETIC, Demand, is_function
from roofline.model.rates import LIKE, Rates
from roofline.profile import Operation

DIVIDER = ("divide", "sqrt")  # instructions with a pipe of their own; other functions are calls


class Costs(NamedTuple):
    """Seconds, each at its probed rate."""

    memory: float
    arithmetic: float
    chain: float  # operations that wait for one another
    divider: float
    issue: float
    loads: float  # and stores
    sums: float
    calls: float  # of functions
    passes: float
    exposed: float  # a share, as in `Demand`

    @property
    def core(self) -> float:
        """Its units work side by side."""
        return max(self.arithmetic, self.chain, self.divider, self.issue, self.loads, self.sums) + self.calls

    @property
    def total(self) -> float:
        """A core works beside memory. The passes of separate operations follow one another."""
        shorter, longer = sorted((self.memory, self.core))
        return longer + self.exposed * shorter + self.passes


def costs(demand: Demand, rates: Rates) -> Costs:
    functions = [(one, function_time(one, rates)) for one in demand.operations if is_function(one)]
    issue, summing = rates.issue, rates.operation("sum", demand.dtype)
    moving = sum(one.seconds for one in bounds.transfers(demand, rates))
    return Costs(
        memory=max(moving, bounds.memory(demand, rates).seconds) if demand.repeats else moving,
        arithmetic=_arithmetic(demand, rates),
        chain=sum(_chain(one, rates) for one in demand.operations if one.serial),
        divider=sum(seconds for one, seconds in functions if in_divider(one, rates)),
        issue=demand.instructions / issue if issue else 0,
        loads=_loads(demand, rates),
        sums=demand.sums / summing if summing else 0,
        calls=sum(seconds for one, seconds in functions if not in_divider(one, rates)),
        passes=demand.passes.total / rates.bandwidth(demand.reuse, bounds.mix_of(demand.passes), not rates.cpu),
        exposed=demand.exposed,
    )


def in_divider(operation: Operation, rates: Rates) -> bool:
    return rates.cpu and operation.name in DIVIDER and operation.lanes is not None


def function_rate(operation: Operation, rates: Rates) -> float | None:
    """In the form in which it ran, or else that of a function like it."""
    lanes, full = operation.lanes, rates.lanes(operation.dtype)
    if lanes and operation.name not in DIVIDER:
        lanes = 1  # LLVM calls the C library for each lane
    forms = ("",) if lanes is None else ("scalar", "") if lanes == 1 else ("vector", "")
    for name in operation.name, LIKE.get(operation.name, ""):
        if rate := rates.operation(name, operation.dtype, forms):
            narrow = rate * min(lanes / full, 1) if lanes and lanes > 1 else rate
            return max(narrow, rates.operation(name, operation.dtype, ["scalar"]) or 0) if narrow < rate else rate
    return None


def function_time(operation: Operation, rates: Rates) -> float:
    return operation.flops / rate if (rate := function_rate(operation, rates)) else 0


def slots(operation: Operation, rates: Rates) -> float:
    """Its instructions, times the lanes of a whole vector."""
    idle = max(rates.lanes(operation.dtype) / operation.lanes, 1) if operation.lanes else 1
    return operation.flops * idle / (2 if operation.name == "fma" else 1)


def vector_use(demand: Demand, rates: Rates) -> float:
    """The share of the lanes that the arithmetic of compiled code fills, or 1 if there is none."""
    compiled = [one for one in demand.operations if one.lanes]
    filled = sum(one.flops / (2 if one.name == "fma" else 1) for one in compiled)
    return filled / sum(slots(one, rates) for one in compiled) if filled else 1


def _arithmetic(demand: Demand, rates: Rates) -> float:
    seconds = 0.0
    for dtype in {one.dtype for one in demand.operations}:
        own = [one for one in demand.operations if one.dtype == dtype]
        if pipes := rates.pipes(dtype):
            adds = sum(slots(one, rates) for one in own if one.name == "add")
            multiplies = sum(slots(one, rates) for one in own if one.name in ("multiply", "fma"))
            seconds += bounds.issue_time(pipes, multiplies, adds)
        for one in own:
            if one.name not in ARITHMETIC and not is_function(one):
                seconds += one.flops / rate if (rate := bounds.routine_peak(one, rates)) else 0
    return seconds


def _chain(operation: Operation, rates: Rates) -> float:
    rate = rates.operation("add", operation.dtype, ["serial"])
    results = operation.flops / (2 if operation.name == "fma" else 1)
    return results / (operation.lanes or 1) / rate if rate else 0


def _loads(demand: Demand, rates: Rates) -> float:
    """At the rate of the first cache. On a CPU, they are taken to be as wide as the arithmetic."""
    if not (demand.accessed.total and rates.cpu):
        return 0
    return demand.accessed.total / vector_use(demand, rates) / rates.bandwidth(1, bounds.mix_of(demand.accessed))
