"""Putting a workload's records into asv's results."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

from asv.runner import BenchmarkResult

from roofline.asv.classes import PER_UNIT, UNITS, workload_and_figure
from roofline.runner.journal import RATIOS
from roofline.workload import unit_of_work

Record = dict[str, Any]
# A value, and for a time its samples and the calls in each, from which asv finds the median and its error.
Outcome = tuple[float | None, list[float] | None, int | None]
FAILED: Outcome = None, None, None
SKIPPED: Outcome = math.nan, None, None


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
    outcomes: list[Outcome] = []
    replaced, reasons = set(), [crash] * bool(crash)
    for index, (case, old) in enumerate(zip(cases, stored, strict=True)):
        record = {"status": "skipped"} if case in unwanted else own.get(case, {"status": "not reached"})
        if record["status"] == "ok":
            outcomes.append(_figure(record, figure, PER_UNIT in listed.get("code", "")))
        elif record["status"] == "failed":
            outcomes.append(FAILED)
            reasons.append(f"{', '.join(case)}: {record['reason']}")
        else:
            outcomes.append(FAILED if crash and record["status"] == "not reached" else SKIPPED)
        if old is None or record["status"] == "failed" or outcomes[-1] not in (FAILED, SKIPPED):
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


def _figure(record: Record, figure: str, per_unit: bool) -> Outcome:
    if figure == "seconds":
        count = unit_of_work(record)[1] if per_unit else 1
        return record["seconds"] / count, [time / count for time in record["times"]], record["repeats"]
    if figure in RATIOS:
        above, below = (record[count] for count in RATIOS[figure])
        value = above / below if below else math.nan
    else:
        value = record.get(figure, math.nan)
    return SKIPPED if math.isnan(value) else (float(f"{value / UNITS[figure][1]:.6g}"), None, None)
