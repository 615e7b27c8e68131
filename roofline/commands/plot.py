from pathlib import Path
from typing import Annotated

import typer

from roofline.commands.options import Commit, MorePoints, OnlyDevice, PointsFile, RoofFile, Source, beside, check_folder


def command(
    source: Source = None,
    more: MorePoints = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="By default, figures in the results.")
    ] = None,
    roof: RoofFile = None,
    points: PointsFile = None,
    device: OnlyDevice = None,
    commit: Commit = "",
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="png|svg|pdf", help="May be repeated. By default, all.")
    ] = None,
    width: Annotated[float, typer.Option(metavar="INCHES", help="3.5 suits one column of a journal.")] = 7.2,
) -> None:
    """Draw the rooflines and other figures of each machine and device."""
    from roofline.report import terminal
    from roofline.report.files import save_sheets
    from roofline.report.sheets import gather

    check_folder(output)
    sheets, found = gather(source, roof, [*(more or ()), *(points or ())], device, commit)
    output = output or beside(source, roof, "figures")
    written = save_sheets(sheets, output, formats or (), width)
    terminal.warn(sheets, found.notes)
    if not written:
        raise ValueError("nothing was measured that could be drawn")
    for sheet in sheets:
        if sheet.points:
            terminal.show_points(sheet)
    print(f"Wrote {len(written)} files to {output}")
