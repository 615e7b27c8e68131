import gc
from pathlib import Path
from typing import Annotated

import typer

from roofline.commands.options import Commit, MorePoints, OnlyDevice, PointsFile, RoofFile, Source, beside


def command(
    source: Source = None,
    more: MorePoints = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="By default, report.html in the results. A name ending in .csv or .json exports every run's table.",
        ),
    ] = None,
    roof: RoofFile = None,
    points: PointsFile = None,
    device: OnlyDevice = None,
    commit: Commit = "",
) -> None:
    """Write a self-contained HTML report, or export CSV or JSON."""
    from roofline.report import export, terminal
    from roofline.report.sheets import gather

    gc.set_threshold(50_000)  # at the default, collecting garbage takes a tenth of the time
    points = [*(more or ()), *(points or ())]
    output = output or beside(source, roof, "report.html")
    if output.is_dir() or not output.suffix:
        output /= "report.html"
    if output.suffix.lower() not in (".html", ".htm", *export.WRITERS):
        raise ValueError(f"the output must be a folder, or end in .html, .csv or .json, not {output.suffix}")
    if output.exists() and any(file and file.exists() and output.samefile(file) for file in (source, roof, *points)):
        raise ValueError(f"{output} is also an input, and would be overwritten")
    if output.suffix.lower() == ".json" and output.exists() and not export.is_export(output):
        raise ValueError(f"{output} is not an earlier export, and would be overwritten")
    sheets, found = gather(source, roof, points, device, commit)
    if writer := export.WRITERS.get(output.suffix.lower()):
        output.parent.mkdir(parents=True, exist_ok=True)
        writer(export.everything(sheets, found, device, commit), output)
        terminal.warn(sheets, found.notes)
    else:
        from roofline.report.page import write_report

        write_report(sheets, output, found.notes)
        terminal.conclude(sheets, found.notes)
    print(f"Wrote {output}")
