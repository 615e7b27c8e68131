"""The charts and tables that are drawn from each workload's rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from roofline.report.panels import Chart
from roofline.report.sheets import Sheet
from roofline.report.summary import Table
from roofline.studies import alignment, arrays, mpi, paper, roofs, sem, solver

Exhibit = Chart | Table
Study = Callable[[Sheet], Iterator[Exhibit]]
# A heading, the workloads of which one must have been measured, and the study.
STUDIES: list[tuple[str, tuple[str, ...], Study]] = [
    ("Rooflines", (), roofs.rooflines),
    ("Wave solver", ("solver",), solver.sizes),
    ("Wave solver", ("solver",), solver.ladder),
    ("Wave solver", ("solver_threads",), solver.threads),
    ("Wave solver", ("operators",), solver.operators),
    ("Wave solver", ("solver_cases",), solver.cases),
    ("Wave solver", ("solver",), solver.history),
    ("The 2009 experiment", ("paper",), paper.experiment),
    ("MPI", ("mpi_scaling",), mpi.measured),
    ("MPI", ("mpi_link",), mpi.messages),
    ("MPI", ("mpi_scaling",), mpi.modelled),
    ("Offsets", ("offsets",), alignment.offsets),
    ("Offsets", ("aliasing",), alignment.aliasing),
    ("Spectral elements", ("sem", "sem_gpu"), sem.kernels),
    ("Spectral elements", ("sem_scaling",), sem.threads),
    ("Spectral elements", ("sem_ordering", "sem_numa"), sem.placement),
    ("Device arrays", ("expression",), arrays.expression),
    ("Device arrays", ("mandelbrot",), arrays.mandelbrot),
]


@dataclass
class Section:
    heading: str
    exhibits: list[Exhibit]


def sections(sheet: Sheet, notes: list[str]) -> list[Section]:
    """Whatever the sheet has the rows for. A study whose columns are missing is added to `notes`."""
    found: dict[str, list[Exhibit]] = {}
    for heading, workloads, study in STUDIES:
        if not workloads or sheet.measured.keys() & workloads:
            try:
                for exhibit in study(sheet):
                    found.setdefault(heading, []).append(exhibit)
            except KeyError as column:
                notes.append(f"{sheet.title}: a figure under '{heading}' was left out, as its rows lack {column}")
    return [Section(*pair) for pair in found.items()]


def charts(found: Iterable[Section]) -> list[Chart]:
    return [exhibit for section in found for exhibit in section.exhibits if isinstance(exhibit, Chart)]
