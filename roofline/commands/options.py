"""Options that several commands share."""

import mimetypes
from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[
    Path | None,
    typer.Argument(help="A folder of results (by default, results), one run's file, or a CSV file of points."),
]
RoofFile = Annotated[
    Path | None,
    typer.Option("--roof", metavar="FILE", help="Use this roof, from `roofline probe`, ERT, STREAM or BabelStream."),
]
MorePoints = Annotated[
    list[Path] | None, typer.Argument(help="More CSV files of points. Arrows lead from each to the next.")
]
PointsFile = Annotated[
    list[Path] | None,
    typer.Option("--points", metavar="FILE", help="Add a CSV file of name, flops, bytes and seconds. May be repeated."),
]
OnlyDevice = Annotated[str | None, typer.Option("--device", metavar="cpu|gpu", help="Only this device.")]
Commit = Annotated[str, typer.Option(metavar="HASH", help="Show this commit, not each machine's newest.")]


def beside(source: Path | None, other_input: Path | None, name: str) -> Path:
    """Where an output goes by default: into a folder of results, or else into the working folder."""
    folder = source or Path("." if other_input else "results")
    return folder / name if folder.is_dir() else Path(name)


def check_folder(output: Path | None, otherwise: str = "") -> None:
    """Refuse to make a folder with the name of a picture or a page. `otherwise` names the files that would do."""
    if output and not output.is_dir():
        kind = mimetypes.guess_type(output.name, strict=False)[0] or ""
        if output.exists() or kind.startswith("image/") or kind.endswith(("/pdf", "/postscript", "/html")):
            raise ValueError(f"the output must be a folder{otherwise}, not the file {output}")
