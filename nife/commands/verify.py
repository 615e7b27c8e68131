from pathlib import Path
from typing import Annotated

import typer


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PROBLEM | RESULT REFERENCE]", help="A problem file, or two output files."),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="What to check, as in numba, cupy:fused or numba:blocked:float64.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="The reference, in the same form; by default float64 NumPy.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="The relative error to allow; by default what rounding explains.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Draw both fields and their difference into this figure.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="With no files: only float32 and free faces.")] = False,
) -> None:
    """Compare two back ends or two output files at checkpoints.

    With no arguments, check every back end present against float64 NumPy and against physics. The exit status is 1 if
    a check fails.
    """
    from nife.verify import jobs

    if output:
        from nife.files.figures import check_figure

        check_figure(output)
    match files or []:
        case [] if not against:
            passed = jobs.verify_installation(backend or "", quick, tolerance, output)
        case [] | [_]:
            source = files[0] if files else None
            if source and source.suffix == ".nc":
                raise ValueError(f"give a second output file to compare {source} with")
            passed = jobs.verify_pair(source, (backend or "auto", against or "numpy"), tolerance, output)
        case [result, reference] if not backend and not against:
            passed = jobs.verify_files(result, reference, tolerance, output)
        case _:
            raise ValueError("give a problem file, or two output files without --backend and --against")
    raise typer.Exit(0 if passed else 1)
