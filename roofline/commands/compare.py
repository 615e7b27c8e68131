import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pandas import DataFrame

SIDE = "A commit, a machine, MACHINE:COMMIT, a folder of results, one run's file or a CSV file of points."


def command(
    before: Annotated[str, typer.Argument(help=SIDE)],
    after: Annotated[str, typer.Argument(help="Likewise.")],
    folder: Annotated[
        Path, typer.Option("--results", metavar="FOLDER", help="Where commits and machines are looked up.")
    ] = Path("results"),
    threshold: Annotated[float, typer.Option(help="The least change that counts.")] = 0.05,
    everything: Annotated[bool, typer.Option("--all", help="List the cases that did not change too.")] = False,
    names: Annotated[
        list[str] | None, typer.Option("--workload", "-w", metavar="NAME", help="Only these. May be repeated.")
    ] = None,
    measure: Annotated[
        bool | None,
        typer.Option(
            "--measure/--stored",
            help="Time two commits of the asv project here in turn, or use stored results. "
            "By default they are timed, unless only other machines have measured them.",
        ),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long two commits may be timed.")] = 300,
    quick: Annotated[bool, typer.Option("--quick", help="Time only the quick cases.")] = False,
    environment: Annotated[str | None, typer.Option("--environment", "-E", help="As in asv, such as existing.")] = None,
) -> None:
    """Set two commits, machines or files side by side; exit with 1 for a slowdown, or 3 if one could be hidden."""
    from roofline.report import comparison, summary
    from roofline.runner import compare

    if not 0 <= threshold < math.inf:
        raise ValueError(f"the threshold must be a fraction that is not negative, such as 0.05, not {threshold}")
    if not 0 < budget < math.inf:
        raise ValueError(f"the budget must be a positive number of seconds, not {budget}")
    commits = compare.project_commits(before, after) if measure is not False else []
    if measure and not commits:
        raise ValueError("--measure needs two commits, and asv.conf.json in the working folder")
    try:
        sides = compare.candidates(before, folder), compare.candidates(after, folder)
    except ValueError:
        if not commits:
            raise
        sides = [], []
    pairs = compare.pairs(*sides, or_none=bool(measure) or not all(sides))
    own = [pair for pair in pairs if all(side.is_here for side in pair)] if commits else []
    tables = {}
    if commits and (measure or own or not pairs):
        if own and not environment and all(side.in_existing_environment for side in own[0]):
            environment = "existing"
        try:
            found = _sampled(commits, environment, names or [], quick, threshold, budget)
            tables[f"{commits[0][:8]} → {commits[1][:8]}, timed in turn"] = found
            pairs = [] if measure else [pair for pair in pairs if not any(pair is one for one in own)]
        except (ValueError, ImportError) as error:
            if measure or not own:
                raise ValueError(f"the commits cannot be timed: {error}") from None
            print(f"The commits cannot be timed, so their stored results are compared: {error}", file=sys.stderr)
    summary.say(*dict.fromkeys(note for pair in pairs for side in pair for note in side.notes), stderr=True)
    tables |= {f"{old.name} → {new.name}": compare.changes(old, new, threshold, names or []) for old, new in pairs}
    for heading, found in tables.items():
        if found.verdict.isin(["new", "missing"]).all():
            raise ValueError(f"the two sides have no measured case in common: {heading}")
        comparison.tabulate(found, heading, threshold, everything).show()
    slower = any((found.verdict == "slower").any() for found in tables.values())
    raise typer.Exit(1 if slower else 3 * any(compare.could_hide(found).any() for found in tables.values()))


def _sampled(
    commits: list[str], environment: str | None, names: list[str], quick: bool, threshold: float, budget: float
) -> "DataFrame":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    from roofline.asv import sampling
    from roofline.asv.commits import installed

    columns = "Settled", MofNCompleteColumn(), TimeElapsedColumn()
    # A thread that redraws the bar would disturb the timings.
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False)
    with installed(commits, environment) as sides, bar:
        task = bar.add_task("")

        def progress(settled: int, cases: int) -> None:
            bar.update(task, completed=settled, total=cases, refresh=True)

        return sampling.table(sampling.sample(sides, names, quick, threshold, budget, progress), threshold)
