"""Calls that run the user's own kernels on device arrays, whose library keeps the account of everything else."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from roofline.counting.ledger import Ledger
from roofline.counting.reaching import reachable
from roofline.counting.refusal import Uncountable
from roofline.profile import Operation, Profile, Traffic

PACKAGES = ("roofline.device",)


def _device(module: str) -> Any:
    """Device arrays are built on counting, and so are imported already."""
    return sys.modules[f"roofline.device.{module}"]


def _kernels(reached: Sequence[Any]) -> list[Any]:
    return [value for value in reached if issubclass(type(value), _device("kernels").Kernel)]


def claims_call(fn: Any, reached: Sequence[Any]) -> bool:
    return bool(_kernels(reached))


def run_call(ledger: Ledger, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    lazy, engine = _device("lazy"), _kernels(reachable(fn, args, kwargs))[0]._engine
    for stored in list(engine.views):
        if not stored.spent:
            ledger.adopt(stored.data)
    record = _device("record").Record(engine.kind)
    others, engine.records = engine.records, [record]
    try:
        result = fn(*args, **kwargs)
        outputs = [lazy.data_of(value) for value in reachable(result) if isinstance(value, lazy.Lazy)]
    finally:
        engine.records = others
    for entry in record.kernels:
        if entry.kind == "library":
            _enter(ledger, entry)
    made = Traffic(0, sum(array.nbytes for array in outputs if not ledger.lasts(array)))
    ledger.move(Profile(compulsory=made, lines=made, footprint=made.written))
    return result


def _enter(ledger: Ledger, entry: Any) -> None:
    if entry.flops is None or entry.bytes is None:
        raise Uncountable(f"{entry.name} of device arrays")
    ledger.launch()
    if entry.flops:
        ledger.add(Operation("matmul" if entry.name == "matmul" else "add", entry.dtype, entry.flops), name=entry.name)
    moved = Traffic(entry.bytes)
    ledger.move(Profile(compulsory=moved, lines=moved, footprint=entry.working_set or entry.bytes, unfused=moved))
