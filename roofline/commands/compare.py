from pathlib import Path
from typing import Annotated

import typer

SIDE = "A commit, a machine, MACHINE:COMMIT, a folder of results or one run's file."


def command(
    before: Annotated[str, typer.Argument(help=SIDE)],
    after: Annotated[str, typer.Argument(help="Likewise.")],
    folder: Annotated[
        Path, typer.Option("--results", metavar="FOLDER", help="Where commits and machines are looked up.")
    ] = Path("results"),
    threshold: Annotated[float, typer.Option(help="The least change beyond the noise that counts.")] = 0.05,
    everything: Annotated[bool, typer.Option("--all", help="List the cases that did not change too.")] = False,
) -> None:
    """Set two commits or machines side by side; exit with 1 for a slowdown."""
    from roofline.report import comparison, summary
    from roofline.runner import compare

    if not 0 <= threshold < float("inf"):
        raise ValueError(f"the threshold must be a fraction that is not negative, such as 0.05, not {threshold}")
    pairs = compare.pairs(compare.candidates(before, folder), compare.candidates(after, folder))
    summary.warn([], dict.fromkeys(note for pair in pairs for side in pair for note in side.notes))
    slower = False
    for old, new in pairs:
        found = compare.changes(old, new, threshold)
        if found.verdict.isin(["new", "missing"]).all():
            raise ValueError(f"{old.name} and {new.name} have no measured case in common")
        comparison.tabulate(found, f"{old.name} → {new.name}", everything).show()
        slower |= (found.verdict == "slower").any()
    raise typer.Exit(int(slower))
