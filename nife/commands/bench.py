from pathlib import Path
from typing import Annotated

import typer

from roofline.commands.options import OnlyDevice, check_folder


def command(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")] = Path("nife-results"),
    quick: Annotated[bool, typer.Option("--quick", help="Fewer cases and a shorter probe.")] = False,
    device: OnlyDevice = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--workload", "-w", metavar="NAME", help="Only these, such as solver or 'sem*'. May be repeated."),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the workloads and measure nothing.")] = False,
) -> None:
    """Measure the roofs and the workloads, then draw them and write a report."""
    from nife.workloads import discover, studies
    from roofline.runner import suite

    workloads = discover(names or ())
    if listing:
        for workload in workloads:
            print(f"{workload.name:16}{len(list(workload.cases(quick))):5} cases   {' × '.join(workload.axes)}")
        return
    check_folder(output)
    path = suite.run_suite(workloads, output, [device] if device else None, quick)

    from roofline.report import export, terminal
    from roofline.report.files import save_sheets
    from roofline.report.page import write_report
    from roofline.report.sheets import gather

    sheets, found = gather(path)
    for sheet in sheets:
        sheet.studies = studies()
    export.write_csv(export.everything(sheets, found), output / "results.csv")
    save_sheets(sheets, output / "figures")
    write_report(sheets, output / "report.html", found.notes)
    terminal.conclude(sheets, found.notes)
    print(f"Wrote {output / 'report.html'}, with the figures and results.csv beside it")
    raise typer.Exit(any((sheet.cases.status == "failed").any() for sheet in sheets))
