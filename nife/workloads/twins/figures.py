"""The gain that a verdict predicts for each slow kernel, beside that of its twin."""

from collections.abc import Iterator

from roofline.model.printing import duration, times
from roofline.report.sheets import View
from roofline.report.summary import Table

COLUMNS = [
    "Kernel",
    "Planted",
    "First cause",
    "Time per call",
    "Mended",
    "Predicted gain",
    "Real gain",
    "Predicted / real",
]


def gains(view: View) -> Iterator[Table]:
    cells = []
    for name, rows in view.measured["twins"].groupby("pair", sort=False):
        versions = {row.version: row for row in rows.itertuples()}
        if len(versions) < 2 or not (slow := versions["slow"]).verdict:
            continue
        mended = versions["mended"]
        real = slow.point.seconds / mended.point.seconds
        serial = slow.point.threads and slow.planted != "threads"
        causes = [cause for cause in slow.verdict.causes if not (serial and cause.kind == "threads")]
        gain = next((cause.gain for cause in causes if cause.kind == slow.planted), 1.0)
        durations = (duration(row.point.seconds, row.point.digits) for row in (slow, mended))
        first = causes[0].kind if causes else ""
        cells.append([str(name), str(slow.planted), first, *durations, times(gain), times(real), f"{gain / real:.2f}"])
    caption = (
        "Each kernel has one cause planted in it, which its twin mends. The prediction comes from the slow kernel "
        "alone. Where both run on one thread, the cause 'threads' is left out."
    )
    if cells:
        yield Table("Predicted and real gains", caption, COLUMNS, cells)
