"""Every case of a sheet as the page shows it: its figures, to sort by, and the same in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from roofline.model import Point, Verdict
from roofline.model.printing import amount, duration, percent, quantity, times
from roofline.report.sheets import Sheet, reasons
from roofline.report.summary import EXPORT_ALL, longest
from roofline.runner import units
from roofline.runner.judging import judge

Row = dict[str, Any]
OWN = "Your kernels"  # stands for the workload of a user's points
MOST_POINTS = 2000


def unlisted(sheets: Sequence[Sheet]) -> list[str]:
    return [
        f"The figures show all {len(sheet.points):,} of your kernels, but the tables and their counts only the "
        f"{MOST_POINTS:,} that take longest. {EXPORT_ALL}."
        for sheet in sheets
        if len(sheet.points) > MOST_POINTS
    ]


def rows(sheet: Sheet, device: int) -> Iterator[Row]:
    for point in longest(sheet.points, MOST_POINTS):
        named = {"device": device, "workload": OWN, "parameters": point.name}
        yield named | _speed(point, "calls", point.seconds) | _verdict(judge(sheet.roof, point))
    for workload, measured in sheet.measured.items():
        columns = ["parameters", "point", "verdict", "work_unit", "unit_seconds", "limited_by"]
        for parameters, point, verdict, unit, seconds, limit in measured.reindex(columns=columns).to_numpy(object):
            named = {"device": device, "workload": workload, "parameters": parameters}
            yield named | _speed(point, unit, seconds) | _verdict(verdict, limit)
    missing = sheet.cases[sheet.cases.status != "ok"].fillna({"reason": "no reason was given"})
    for workload, parameters, status, reason in missing[["workload", "parameters", "status", "reason"]].to_numpy():
        status = "skipped" if status == "skipped" else "failed"
        yield {
            "device": device,
            "workload": workload,
            "parameters": parameters,
            "status": status,
            "reason": str(reason),
        }


def _speed(point: Point, unit: str, seconds: float) -> Row:
    row: Row = {"status": "measured", "unit": units.singular(unit), "rate": 1 / seconds}
    row |= {"rateText": units.rate(1 / seconds, unit), "timeText": duration(seconds)}
    row["spread"] = f"{point.spread:.0%}" if point.spread else None
    if unit != "calls":
        row["call"] = f"{duration(point.seconds)} for {amount(point.seconds / seconds)} {unit}"
    if point.bytes:
        row |= {"bandwidth": point.bandwidth, "bandwidthText": quantity(point.bandwidth, "B/s")}
    if point.flops:
        row |= {"performance": point.performance, "performanceText": quantity(point.performance, "FLOP/s")}
    if point.flops and point.bytes:
        row["intensity"] = f"{point.intensity:.3g} FLOP/byte"
    return row | {"workingSet": quantity(point.working_set, "B") if point.working_set else None}


def _verdict(verdict: Verdict | None, limit: object = None) -> Row:
    if verdict is None and isinstance(limit, str):
        return {"limit": limit, "verdict": f"No roof applies: it is limited by the {limit}"}
    if verdict is None:
        return {"verdict": "There is no roof to judge it by"}
    return {
        "share": verdict.share,
        "shareText": percent(verdict.share),
        "roof": verdict.roof,
        "verdict": verdict.summary,
        "fault": bool(verdict.fault),
        "causes": reasons(verdict),
        "explained": tuple((cause.kind, times(cause.gain), cause.evidence, cause.mend) for cause in verdict.causes),
        "remarks": tuple(remark for remark in verdict.remarks if remark not in verdict.roof_remarks),
    }


def packed(all_rows: Sequence[Row]) -> dict[str, Any]:
    """By column: each distinct value once, and for each row the index of its value, or -1."""
    columns = {}
    for name, column in pd.DataFrame(all_rows, dtype=object).items():
        codes, values = pd.factorize(column.map(_short, na_action="ignore").astype(object))
        columns[str(name)] = {"values": list(values), "codes": codes.tolist()}
    return {"count": len(all_rows), "columns": columns}


def _short(value: Any) -> Any:
    return (float(f"{value:.5g}") if math.isfinite(value) else None) if isinstance(value, float) else value
