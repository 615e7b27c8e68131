"""The three jobs of `nife verify`. Each prints its evidence, and says whether all was well."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table

from nife import backends
from nife.checks import one_of
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from nife.run import simulate
from nife.verify import physics
from nife.verify.cases import CHECKPOINTS, FACES, rough_problem
from nife.verify.comparison import Comparison, compare
from nife.verify.metrics import Errors, combined
from nife.verify.verdict import TOLERANCE

REFERENCE = ("numpy", "float64", "operators")
METRICS = ("max abs", "max rel", "max ULP", ">8 ULP", "L2", "rel L2")
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def kernels(spec: str) -> list[physics.Configuration]:
    """What `spec` names, such as "numba" or "cupy:fused:float64". A part left out stands for all that are present."""
    variants = dict.fromkeys(itertools.chain(*backends.VARIANTS.values()))
    words = {
        one_of("a back end", word, (*backends.VARIANTS, *variants, *TOLERANCE)) for word in spec.split(":") if word
    }
    found = [
        (backend, dtype, variant)
        for backend in [name for name in backends.VARIANTS if name in words] or backends.available()
        for variant in backends.VARIANTS[backend]
        for dtype in TOLERANCE
        if words <= {backend, dtype, variant}
    ]
    if not found:
        raise ValueError(f"no back end here matches {spec}")
    return found


def _one_kernel(spec: str, dtype: str) -> physics.Configuration:
    """A part left out of `spec` takes its default."""
    words = [] if spec == "auto" else spec.split(":")
    defaults = "auto", dtype, "auto"
    named = kernels(":".join(words))[0]
    backend, dtype, variant = (word if word in words else usual for word, usual in zip(named, defaults, strict=True))
    return backend, dtype, variant


def verify_files(result: Path, reference: Path, tolerance: float | None, figure: Path | None) -> bool:
    with open_output(result) as a, open_output(reference) as b:
        return _report(compare(a, b, tolerance), (str(result), str(reference)), figure)


def verify_pair(source: Path | None, specs: tuple[str, str], tolerance: float | None, figure: Path | None) -> bool:
    """Run a problem file, or else a built-in problem, on two back ends."""
    chosen = _one_kernel(specs[0], "float32"), _one_kernel(specs[1], "float64")
    problem, checkpoints = read_plan(source)[:2] if source else (rough_problem(), CHECKPOINTS)
    if len(checkpoints) < 2:  # the last step alone can hide a fault that has since died away
        checkpoints = (*checkpoints, *(problem.steps * quarter // 4 for quarter in (1, 2, 3, 4)))
    a, b = (simulate(problem, backend, dtype, checkpoints, variant) for backend, dtype, variant in chosen)
    first, second = (f"{data.attrs['backend']} {data.attrs['variant']} {data['u'].dtype}" for data in (a, b))
    return _report(compare(a, b, tolerance), (first, second), figure)


def verify_installation(spec: str, quick: bool, tolerance: float | None, figure: Path | None) -> bool:
    """Every kernel that `spec` names against float64 NumPy, with every kind of face; then the physics checks."""
    chosen = kernels(spec)
    if quick:
        chosen = [kernel for kernel in chosen if kernel[1] == chosen[0][1]]
    failures, shown, others = [], None, [kernel for kernel in chosen if kernel != REFERENCE]
    kinds = ("free",) if quick else FACES
    table = _table(("kernel", "faces"), ("interior", "boundary", "traces"), "verdict")
    with console.status("") as status:
        for faces in kinds if others else ():
            problem = rough_problem(faces)
            truth = simulate(problem, *REFERENCE[:2], CHECKPOINTS)
            for backend, dtype, variant in others:
                name = f"{backend} {variant} {dtype}"
                status.update(f"{name}, {faces} faces")
                found = compare(simulate(problem, backend, dtype, CHECKPOINTS, variant), truth, tolerance)
                table.add_row(name, faces, *_summary(found), "ok" if found.passed else "FAILED")
                shown = found, (name, "numpy float64")
                failures += [] if found.passed else [shown]
        console.print("Largest relative L2 error against float64 NumPy:", table, "", sep="\n")
        status.update("physics")
        sound = _physics(list({kernel[0]: kernel for kernel in chosen if kernel[1] == chosen[-1][1]}.values()), quick)
    if failures:
        return _report(*failures[0], figure)
    if figure and shown:
        _draw(*shown, figure)
    console.print("passed" if sound else "FAILED: a physics check")
    return sound


def _physics(chosen: list[physics.Configuration], quick: bool) -> bool:
    outcomes = [(kernel, outcome) for kernel in chosen for outcome in physics.conservation(kernel)]
    outcomes += [] if quick else [(chosen[-1], physics.convergence(chosen[-1]))]
    table = _table(("physics", "back end", "measured"), (), "verdict")
    for kernel, outcome in outcomes:
        table.add_row(outcome.name, kernel[0], outcome.measured, "ok" if outcome.passed else "FAILED")
    console.print(table)
    return all(outcome.passed for _, outcome in outcomes)


def _summary(comparison: Comparison) -> list[str]:
    snapshots = [found for found in comparison.findings if found.field != "traces"]
    inner = max(found.regions["interior"].relative_l2 for found in snapshots)
    outer = max(found.boundary.relative_l2 for found in snapshots)
    return [f"{value:.1e}" for value in (inner, outer, comparison.findings[-1].total.relative_l2)]


def _table(names: Sequence[str], numbers: Sequence[str], last: str) -> Table:
    right = (Column(name, justify="right", no_wrap=True) for name in numbers)
    return Table(*names, *right, last, box=SIMPLE_HEAD, padding=0, show_edge=False)


def _metrics(found: Errors) -> Iterable[str]:
    figures = found.absolute, found.relative, found.ulps, found.beyond / found.values, found.l2, found.relative_l2
    return map(format, figures, (".1e", ".1e", ".3g", ".1%", ".1e", ".1e"))


def _report(comparison: Comparison, names: tuple[str, str], figure: Path | None) -> bool:
    table = _table(("step", "field", "region"), METRICS, "")
    for found in comparison.findings:
        for group, regions in found.groups.items():
            if (total := combined(found.regions[name] for name in regions)).values:
                verdict = "FAILED" if found.faults.keys() & regions else "ok"
                table.add_row(str(found.step), found.field, group, *_metrics(total), verdict)
    console.print(f"{names[0]} against {names[1]}:", table, *comparison.remarks, sep="\n")
    if figure:
        _draw(comparison, names, figure)
    console.print(comparison.verdict)
    return comparison.passed


def _draw(comparison: Comparison, names: tuple[str, str], path: Path) -> None:
    from nife.files.figures import save
    from nife.verify.figure import difference_figure

    console.print(f"Drew {save(difference_figure(comparison, names), path)}")
