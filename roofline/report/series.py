"""Turning rows into series, for all studies."""

from collections.abc import Iterator

import pandas as pd

from roofline.model.printing import duration
from roofline.report.panels import Bars, Inverse, Series

GIGA, MEGA, MILLI = 1e9, 1e6, 1e-3


def word(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def names(rows: pd.DataFrame, template: str) -> list[str]:
    """`template` filled in from each row, as in "{kernel} in {memory}"."""
    used = [column for column in rows if f"{{{column}}}" in template]
    return [template.format_map(dict(zip(used, map(word, row[1:]), strict=True))) for row in rows[used].itertuples()]


def split(rows: pd.DataFrame, template: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows that share each name, in order of appearance."""
    labels = pd.Series(names(rows, template), rows.index, dtype=object)
    return ((str(name), part) for name, part in rows.groupby(labels, sort=False))


def lines(rows: pd.DataFrame, template: str, x: str, y: pd.Series, is_time: bool = False) -> list[Series]:
    """`y`, a rate or a time, against the column `x`, with error bars that span the middle half of the samples."""
    rows = rows.assign(y=y).sort_values(x, kind="stable")
    ends = rows[["q25", "q75"]].div(rows["seconds"], axis=0).pow(1 if is_time else -1).mul(rows["y"], axis=0)
    rows = rows.assign(q25=ends["q25"], q75=ends["q75"])
    return [
        Series(name, part[x], part["y"], (part["q25"], part["q75"]), list(part["tip"]))
        for name, part in split(rows, template)
    ]


def bars(
    rows: pd.DataFrame, colour: str, label: str, length: pd.Series, notes: pd.Series | None = None
) -> list[Series]:
    """A bar for each row. `colour` and `label` are templates, and each of `notes` follows the value of its bar."""
    return [
        Series(name, names(part, label), length[part.index], tips=list(part["tip"]), notes=noted)
        for name, part in split(rows, colour)
        for noted in [[] if notes is None else list(notes[part.index])]
    ]


def rate_bars(rows: pd.DataFrame, colour: str, label: str, item: str, title: str = "") -> Bars:
    """Millions of items a second, each with the time for one."""
    series = bars(rows, colour, label, rows["rate"] / MEGA, (1 / rows["rate"]).map(duration))
    return Bars(series, f"Million {item}s/s, and time for one", title, " M/s")


def millions(item: str) -> Inverse:
    """For an axis in millions of items a second."""
    return Inverse(f"Time per {item}", MEGA)
