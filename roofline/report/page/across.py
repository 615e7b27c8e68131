"""Charts that set the devices side by side."""

from collections.abc import Iterator, Sequence

import pandas as pd

from roofline.report.page.devices import Device
from roofline.report.panels import Chart, Lines
from roofline.report.series import MEGA, lines, millions
from roofline.report.style import look
from roofline.runner.units import singular

FEWEST_SIZES = 3


def across_sizes(devices: Sequence[Device]) -> Iterator[Chart]:
    """For each workload that several devices measured at several sizes, the fastest case of each at each size."""
    fastest: dict[str, list[pd.DataFrame]] = {}
    for device in devices:
        for workload, rows in device.sheet.measured.items():
            if "size" in rows and pd.api.types.is_numeric_dtype(sizes := rows["size"].infer_objects()):
                rows = rows.assign(size=sizes, owner=device.name)[sizes > 0]
                if rows["size"].nunique() >= FEWEST_SIZES:
                    fastest.setdefault(workload, []).append(rows.loc[rows.groupby("size")["unit_rate"].idxmax()])
    palette = {device.name: look(device.colour) for device in devices}
    for workload, parts in fastest.items():
        rows = pd.concat(parts, ignore_index=True)
        if len(parts) > 1 and rows["work_unit"].nunique() == 1:
            unit, series = rows["work_unit"][0], lines(rows, "{owner}", "size", rows["unit_rate"] / MEGA)
            inverse, sizes_met = millions(singular(unit)), sorted(set(rows["size"]))
            panel = Lines(
                series, "Size", f"Million {unit} per second", "", "xy", sizes_met, height=2.4, inverse=inverse
            )
            caption = "The fastest case of each device at each size."
            yield Chart(workload, f"{workload} on each device", caption, [panel], palette=palette)
