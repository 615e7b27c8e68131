"""The verdicts on the rows of a table of results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from roofline.model import Point, Roof, Verdict, verdict
from roofline.profile import Profile
from roofline.workload import FOUND

WORK = ["run", "device", "dtype", "threads", "working_set", "flops", "bytes"]


def point_of(row: Any) -> Point:
    """A case whose profile is damaged keeps its figures, and loses its causes."""
    names = "working_set", "dtype", "threads", "spread", "profile", *FOUND
    known: dict[str, Any] = {name: value for name in names if pd.notna(value := getattr(row, name, None))}
    stored = known.pop("profile", None)
    try:
        known["profile"] = None if stored is None else Profile.from_json(stored)
    except (ValueError, TypeError, KeyError):
        known["remarks"] = ("its stored profile is damaged",)
    known |= {"threads": int(known["threads"])} if "threads" in known else {}
    return Point(f"{row.workload} ({row.parameters})", row.flops, row.bytes, row.seconds, **known)


def judge(roof: Roof | None, point: Point, with_causes: bool = True) -> Verdict | None:
    """The verdict, unless there is no roof that applies."""
    return verdict.judge(roof, point, with_causes) if roof and (point.bytes or roof.peak) else None


def judge_case(roof: Roof | None, point: Point, with_causes: bool = True) -> Verdict | None:
    """Likewise for a stored case, which has none if the roof lacks the only peak that applies to it."""
    try:
        return judge(roof, point, with_causes)
    except ValueError:
        return None


def columns(frame: pd.DataFrame, roofs: Mapping[str, Mapping[str, Roof]]) -> pd.DataFrame:
    """Each row's `roof`, `bound`, `limit`, `share`, `gain` and `causes`, given the roofs by run and device.

    Rows that do the same work, such as the offsets of a sweep, have the same least time, so only one of them is judged.
    A row with a profile has causes, which depend on its time, and is judged on its own.
    """
    rows = frame[(frame.status == "ok") & frame.limited_by.isna()]
    detailed = rows.reindex(columns=["profile", *FOUND]).notna().any(axis=1)
    work = rows[WORK].assign(alone=np.where(detailed, rows.index, -1))
    groups = work.groupby(list(work), dropna=False, sort=False).ngroup()
    judged = rows[~groups.duplicated()].filter([*WORK, "workload", "parameters", "seconds", "profile", *FOUND])
    found = pd.DataFrame(
        [_cells(roofs[str(row.run)].get(str(row.device)), row) for row in judged.itertuples()],
        columns=["roof", "bound", "limit", "least", "causes"],
    ).astype({"limit": float, "least": float})
    found = found.iloc[groups].set_axis(rows.index).reindex(frame.index)
    found = found.assign(share=found.least / frame.seconds, gain=frame.seconds / found.least)
    return found[["roof", "bound", "limit", "share", "gain", "causes"]]


def _cells(roof: Roof | None, row: Any) -> tuple[Any, ...]:
    try:
        point = point_of(row)
        found = judge_case(roof, point, with_causes=point.profile is not None)
    except ValueError:  # a damaged count
        found = None
    if found is None:
        return (None,) * 5
    causes = ", ".join(cause.kind for cause in found.causes) or None
    return found.roof, found.bound, found.limit, found.share * row.seconds, causes
