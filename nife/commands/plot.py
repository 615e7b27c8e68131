from pathlib import Path
from typing import Annotated

import typer

from roofline.commands.options import check_folder


def command(
    result: Annotated[Path, typer.Argument(help="A file written by `nife run`.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A folder, by default that of RESULT, or the first figure's file."),
    ] = None,
    field: Annotated[str, typer.Option(help="u or v, for the slices.")] = "v",
    checkpoint: Annotated[int | None, typer.Option(help="The step to slice; by default the last one kept.")] = None,
    at: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="The point to slice through, in metres; by default the strongest node."),
    ] = None,
    receiver: Annotated[list[int] | None, typer.Option(help="Draw only this receiver; may be repeated.")] = None,
    format: Annotated[str, typer.Option(help="png, svg or pdf.")] = "png",
) -> None:
    """Draw slices and seismograms from an output file."""
    from nife.files.figures import is_figure, save, seismogram_figure, slice_figure
    from nife.output_reader import open_output

    named = output if output and is_figure(output) else None
    if not named:
        check_folder(output, " or a .png, .svg or .pdf")
    figures = {}
    with open_output(result) as data:
        if data.sizes["checkpoint"] or checkpoint is not None:
            figures["slices"] = slice_figure(data, field, checkpoint, at)
        if data["traces"].size or receiver:
            figures["seismograms"] = seismogram_figure(data, receiver or ())
    if not figures:
        raise ValueError(f"{result} holds no finished snapshot and no traces")
    paths = [(output or result.parent) / f"{result.stem}-{name}.{format}" for name in figures]
    if named:
        paths = [named, named.with_stem(f"{named.stem}-seismograms")]
    for figure, path in zip(figures.values(), paths, strict=False):
        typer.echo(save(figure, path))
