from pathlib import Path
from typing import Annotated

import typer

from nife.commands.run import Backend, Dtype, Variant


def command(
    problem: Annotated[
        Path | None, typer.Argument(help="A problem file, whose faces decide the kernels; by default free faces.")
    ] = None,
    backend: Backend = "auto",
    variant: Variant = "auto",
    dtype: Dtype = "float32",
) -> None:
    """Print the generated source of the kernels of a step."""
    from nife.files.problem_file import read_plan
    from nife.solver.simulation import Simulation
    from nife.verify.cases import rough_problem

    sim = Simulation(read_plan(problem).problem if problem else rough_problem(), backend, dtype, variant)
    if not (source := sim.source()):
        raise ValueError(f"the {sim.backend} back end generates no source for its {sim.variant} variant")
    typer.echo(source)
