from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roofline.commands.options import check_folder

if TYPE_CHECKING:
    from roofline.model import Roof


def command(
    device: Annotated[str, typer.Option(metavar="cpu|gpu")] = "cpu",
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A folder for the roof and figures, or a .json for the roof alone."
        ),
    ] = None,
    threads: Annotated[int | None, typer.Option(help="By default, one for each usable core.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Take fewer sizes and samples.")] = False,
) -> None:
    """Measure the bandwidth of each memory level and the arithmetic peaks."""
    from roofline.probes import probe
    from roofline.roof_files import save_roof

    alone = output is not None and output.suffix.lower() == ".json"
    if not alone:
        check_folder(output, " or a .json")
    path = output if output is None or alone else output / f"roof-{device}.json"
    if path:
        _make_room(path)
    roof = probe(device, quick, threads)
    _show(roof)
    for remark in roof.remarks:
        print(remark)
    if path is None:
        print("To keep this roof and draw it, give -o FOLDER.")
        return
    save_roof(roof, path)
    print(f"Wrote {path}")
    if not alone:
        from roofline.report.files import save_roof_figures

        print(f"Wrote {len(save_roof_figures([], roof, path.parent))} figure files to {path.parent}")


def _show(roof: "Roof") -> None:
    """A row for each level and thread count: the roof, and the named benchmarks under it."""
    from rich import box, print
    from rich.table import Table
    from rich.text import Text

    from roofline.model import quantity

    columns = "Level", "KiB", "Threads", "Roof", "Spread", "Set by", "Beside it"
    table = Table(*columns, title=Text(roof.name), box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for level in *roof.bandwidth, *roof.peak:
        unit, named = ("FLOP/s", ("FMA", "GEMM", "add")) if level in roof.peak else ("B/s", ("triad",))
        for threads in sorted({c.threads or 0 for c in roof.ceilings if c.level == level}):
            own = [c for c in roof.ceilings if (c.level, c.threads or 0) == (level, threads)]
            top = max(own, key=lambda c: c.rate)
            others = [name for name in named if name != top.kernel and roof.best(level, name)]
            rates = {name: max(c.rate for c in own if c.kernel == name) for name in others}
            size = (roof.capacity_one_thread if threads == 1 else roof.capacity).get(level)
            where = level, f"{size >> 10:,}" if size else "", str(threads or "")
            beside = ", ".join(f"{name} {rate / top.rate:.0%}" for name, rate in rates.items())
            table.add_row(*where, quantity(top.rate, unit), f"{top.spread:.0%}", top.kernel, beside)
    print(table)


def _make_room(path: Path) -> None:
    """Fail before measuring, and replace no file but an earlier roof of our own."""
    from roofline.roof_files import read_roof

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        ours = not path.exists() or read_roof(path).source.startswith("roofline")
    except ValueError:
        ours = False
    if not ours:
        raise ValueError(f"{path} exists and is not a roof from this command; choose another output")
