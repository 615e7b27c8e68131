"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[
    Path | None,
    typer.Argument(help="A folder of results (by default, results), one run's file, or a CSV file of points."),
]
RoofFile = Annotated[
    Path | None,
    typer.Option("--roof", metavar="FILE", help="Use this roof, from `roofline probe`, ERT or BabelStream."),
]
PointsFile = Annotated[
    Path | None,
    typer.Option("--points", metavar="FILE", help="Add the points of a CSV file of name, flops, bytes and seconds."),
]
OnlyDevice = Annotated[str | None, typer.Option("--device", metavar="cpu|gpu", help="Only this device.")]
Commit = Annotated[str, typer.Option(metavar="HASH", help="Show this commit, not each machine's newest.")]


def beside(source: Path | None, other_input: Path | None, name: str) -> Path:
    """Where an output goes by default: into a folder of results, or else into the working folder."""
    folder = source or Path("." if other_input else "results")
    return folder / name if folder.is_dir() else Path(name)
