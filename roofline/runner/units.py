"""A case's unit of work, and its speed in that unit.

The time of a call says little by itself: a call holds as many steps or repeats as suited its machine.
"""

import re

import numpy as np
import pandas as pd

from roofline.model.printing import duration, quantity
from roofline.workload import unit_of_work

COLUMNS = ["work_unit", "unit_seconds", "unit_rate"]
SYMBOLS = {"bytes": "B/s", "flops": "FLOP/s"}


def columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    counts = frame[["limited_by", "items", "unit", "flops", "bytes"]].to_dict("list")
    work = [unit_of_work(dict(zip(map(str, counts), row, strict=True))) for row in zip(*counts.values(), strict=True)]
    unit = pd.Series([unit for unit, _ in work], frame.index, object)
    seconds = frame["seconds"] / np.array([count for _, count in work], float)
    return dict(zip(COLUMNS, (unit.where(seconds.notna()), seconds, 1 / seconds), strict=True))


def singular(unit: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<=x)es$|(?<!s)s$", "", re.sub(r"ies$", "y", unit))


def rate(per_second: float, unit: str) -> str:
    """Such as "252 M node updates/s" or "41.3 GB/s"."""
    return quantity(per_second, SYMBOLS[unit]) if unit in SYMBOLS else f"{quantity(per_second, '').strip()} {unit}/s"


def pace(seconds: float, unit: str) -> str:
    """Such as "3.97 ns per node update"."""
    return f"{duration(seconds)} per {singular(unit)}"
