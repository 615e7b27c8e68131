from pathlib import Path
from typing import Annotated

import typer

Backend = Annotated[str, typer.Option(help="auto, numpy, numba or cupy.")]
Variant = Annotated[str, typer.Option(help="auto, operators, fused or blocked.")]
Dtype = Annotated[str, typer.Option(help="float32 or float64.")]


def command(
    problem: Annotated[Path, typer.Argument(help="A problem file in TOML.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The NetCDF file to write; by default PROBLEM's name, here.")
    ] = None,
    backend: Backend = "auto",
    variant: Variant = "auto",
    dtype: Dtype = "float32",
    threads: Annotated[
        int | None, typer.Option(help="CPU threads; by default one for each core, shared among ranks.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress bar or summary.")] = False,
) -> None:
    """Run a problem file, streaming snapshots and seismograms to NetCDF. Under mpiexec, ranks share the mesh."""
    from nife.mpi.launch import launched
    from nife.run import run_file
    from nife.solver.signals import Stopped

    target = output or Path(f"{problem.stem}.nc")
    try:
        with launched() as comm:
            summary = run_file(problem, target, backend, dtype, variant, threads, overwrite, quiet, comm)
    except Stopped as stop:
        typer.echo(f"nife: {stop}", err=True)
        raise typer.Exit(stop.status) from None
    if summary and not quiet:
        typer.echo(summary)
