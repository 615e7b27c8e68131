from pathlib import Path
from typing import Annotated

import typer

from roofline.commands.options import OnlyDevice, check_folder


def command(
    device: OnlyDevice = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")] = Path("offsets"),
    quick: Annotated[bool, typer.Option("--quick", help="Leave out the two remedies, and aliasing in DRAM.")] = False,
) -> None:
    """Measure what misaligned stores and loads cost, what two remedies gain, and 4K aliasing."""
    from roofline.probes.workloads import ALIASING, OFFSETS
    from roofline.report import summary, terminal
    from roofline.report.files import save_sheets
    from roofline.report.sections import sections
    from roofline.report.sheets import gather
    from roofline.runner.suite import run_suite

    check_folder(output)
    path = run_suite([OFFSETS, ALIASING], output, [device] if device else None, quick, roofs=False)
    sheets, _ = gather(path, device=device)
    for sheet in sheets:
        for part in (exhibit for section in sections(sheet) for exhibit in section.exhibits):
            if isinstance(part, summary.Table):
                part.heading += f" on {sheet.title}"
                part.show()
    written = save_sheets(sheets, output / "figures")
    print(f"Wrote {path}, and {len(written)} files to {output / 'figures'}")
    summary.say(*(failed := list(terminal.failures(sheets))), stderr=True)
    raise typer.Exit(1 if failed else 0)
