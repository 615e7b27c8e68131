"""Putting a workload's records into asv's results."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from asv.runner import BenchmarkResult

from roofline.asv.classes import UNITS, workload_and_figure
from roofline.runner.journal import RATIOS

Record = dict[str, Any]


def store(results: Any, benchmarks: Any, name: str, records: Sequence[Record], crash: str = "", **options: Any) -> None:
    """Add one figure of `records` to `results`. `crash` says why cases are missing, if they should not be.

    asv lists the cases once, for one commit, so a record is placed by the values of its axes and never by its number.
    A case that was not tried keeps the figure that an earlier run of this commit stored.
    """
    listed, figure = benchmarks[name], workload_and_figure(name)[1]
    axes, chosen = listed["param_names"], benchmarks.benchmark_selection.get(name)
    own = {
        tuple(repr(record["axes"][axis]) for axis in axes): record
        for record in records
        if record["axes"].keys() == {*axes}
    }
    listed_cases = list(itertools.product(*listed["params"]))
    unwanted = {*listed_cases} - {listed_cases[index] for index in chosen} if chosen else set()
    is_stored = name in results.get_result_keys(benchmarks) and len(results.get_result_params(name)) == len(axes)
    params = _joined(listed["params"], zip(*own, strict=True), results.get_result_params(name) if is_stored else ())
    cases = list(itertools.product(*params))
    stored = results.get_result_value(name, params) if is_stored else [None] * len(cases)
    outcomes, replaced, reasons = [], set(), [crash] * bool(crash)
    for index, (case, old) in enumerate(zip(cases, stored, strict=True)):
        record = {"status": "skipped"} if case in unwanted else own.get(case)
        status = record["status"] if record else "crashed" if crash else "skipped"
        if record and status == "failed":
            reasons.append(f"{', '.join(case)}: {record['reason']}")
        if record and status == "ok":
            outcomes.append(_figure(record, figure))
        else:
            outcomes.append((math.nan if status == "skipped" else None, None, None))
        if old is None or (status != "crashed" and outcomes[-1][0] == outcomes[-1][0]):  # NaN replaces nothing
            replaced.add(index)
    values, samples, repeats = map(list, zip(*outcomes, strict=True))
    result = BenchmarkResult(
        values, samples, repeats, int(bool(reasons)), "\n".join(reasons), options.pop("profile", None)
    )
    results.add_result(listed | {"params": params}, result, selected_idx=replaced, **options)


def _joined(listed: list[list[str]], *others: Iterable[Iterable[str]]) -> list[list[str]]:
    """Each axis with the values that any of them has."""
    return [
        list(dict.fromkeys(itertools.chain(*axis))) for axis in itertools.zip_longest(listed, *others, fillvalue=())
    ]


def _figure(record: Record, figure: str) -> tuple[float, list[float] | None, int | None]:
    """The value, and for a time its samples and their calls, from which asv finds the median and its error."""
    if figure == "seconds":
        return record["seconds"], record["times"], record["repeats"]
    above, below = (record[count] for count in RATIOS[figure]) if figure in RATIOS else (record.get(figure, 0), 1)
    return (
        float(f"{above / below / UNITS[figure][1]:.6g}") if below and (above or figure in RATIOS) else math.nan,
        None,
        None,
    )
