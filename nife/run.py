"""A whole run: of a problem into memory, or of a problem file into an output file."""

import contextlib
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from nife.backends import precision
from nife.checks import instance
from nife.files import layout
from nife.files.dataset import MemorySink, check_memory
from nife.physics.checkpoints import checkpoint_steps
from nife.physics.problem import Problem
from nife.physics.resolution import source_frequency
from nife.solver.driver import drive
from nife.solver.processes import Processes
from nife.solver.signals import Stopped, held_signals

if TYPE_CHECKING:
    import xarray as xr

REDRAW = 0.1  # seconds between pictures of the progress bar, each of which takes as long as a small snapshot


def _processes(comm: Any) -> contextlib.AbstractContextManager[Processes]:
    """The ranks of `comm`, or with None this process. An error of one within the block is raised on all."""
    if comm is None:
        return contextlib.nullcontext(Processes())
    if not hasattr(comm, "Get_rank"):
        raise ValueError(f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, not {comm!r}")
    from nife.mpi.ranks import ranks_of

    return ranks_of(comm)


def simulate(
    problem: Problem,
    backend: str = "auto",
    dtype: DTypeLike = "float32",
    checkpoints: Iterable[int] | None = None,
    variant: str = "auto",
    threads: int | None = None,
    comm: Any = None,
) -> "xr.Dataset | Any":
    """Run `problem`, with a snapshot at each step of `checkpoints`: by default the last, and none for `[]`.

    Displacement `u` and velocity `v` are (checkpoint, component, x, y, z), with the checkpoints in rising order.
    The velocity `traces` are (receiver, component, step).

    With an mpi4py communicator `comm`, all its ranks make this call and share the mesh. Rank 0 gets the result, and
    the others None.
    """
    with _processes(comm) as processes:
        steps = checkpoint_steps(instance(Problem, "problem", problem).steps, checkpoints)
        processes.check_mesh(problem.shape, backend, dtype)
        if processes.is_root:
            check_memory(problem, steps, precision(dtype))
        sim = processes.simulation(problem, steps, backend, dtype, variant, threads)
        sink = MemorySink(problem, steps, np.dtype(sim.dtype)) if processes.is_root else None
        drive(sim, problem, steps, sink, processes=processes.size)
        attrs = layout.solver_attributes(sim)
    del sim  # its memory is given up before xarray and the problem's text take theirs
    return sink.dataset(attrs) if sink else None


def run_file(
    source: Path,
    target: Path,
    backend: str = "auto",
    dtype: str = "float32",
    variant: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    comm: Any = None,
) -> str:
    """Run the problem file `source` into the NetCDF file `target`, and sum the run up in a line.

    With an MPI communicator `comm`, its ranks share the mesh. Rank 0 alone writes, and the others' line is empty.
    """
    with _processes(comm) as processes:
        return _run(
            processes, source, target, (backend, dtype, variant, threads), overwrite, quiet or not processes.is_root
        )


def _run(
    processes: Processes,
    source: Path,
    target: Path,
    options: tuple[str, str, str, int | None],
    overwrite: bool,
    quiet: bool,
) -> str:
    # `simulate` needs none of these, which take a fifth of a second to import.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from nife.files.netcdf import FileSink, check_target, prepared
    from nife.files.problem_file import read_plan

    if processes.is_root:
        check_target(target, overwrite)
    plan = read_plan(source, processes.stable_dt, lambda shape: processes.check_mesh(shape, *options[:2]))
    problem = plan.problem
    if processes.is_root:
        check_target(target, overwrite, plan.inputs)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(True, True)
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, disable=quiet)
    with bar, contextlib.ExitStack() as stack:
        task = bar.add_task("setting up", total=problem.steps)
        if processes.is_root:
            dtype = precision(options[1])
            header = stack.enter_context(prepared(target, problem, plan.checkpoints, dtype, lambda: plan.text))
        emitted = source_frequency(problem)  # before the solver's tables, to whose memory this would add
        sim = processes.simulation(problem, plan.checkpoints, *options)
        if not processes.is_root:
            with held_signals() as signals:

                def report(step: int) -> None:
                    processes.maximum(max(signals, default=0))

                drive(sim, problem, plan.checkpoints, None, report, processes.size)
            return ""
        if not quiet:
            line = _resolution(sim.resolved_frequency, emitted)
            bar.console.print(line, markup=False, highlight=False, soft_wrap=True)
        start = drawn = time.perf_counter()
        with (
            held_signals() as signals,
            FileSink(target, problem, plan.checkpoints, header, layout.solver_attributes(sim), overwrite) as sink,
        ):

            def kept() -> str:
                written = target if sink.path == target.resolve() else sink.path
                return f"{written} holds {sink.step} of {problem.steps} steps and is marked incomplete"

            def watch(step: int) -> None:
                nonlocal drawn
                if (now := time.perf_counter()) > drawn + REDRAW:
                    bar.update(task, completed=step, refresh=True)
                    drawn = now
                if (number := processes.maximum(signals[0] if signals else 0)) and step < problem.steps:
                    raise Stopped(f"stopped; {kept()}", number)

            bar.update(task, description="step", refresh=True)
            try:
                drive(sim, problem, plan.checkpoints, sink, watch, processes.size)
            except (OSError, FloatingPointError) as error:
                raise type(error)(f"{error}; {kept()}") from error
    seconds = time.perf_counter() - start
    rate = math.prod(problem.shape) * problem.steps / seconds / 1e6
    return (
        f"{target}: {problem.steps} steps of {problem.dt:g} s on {'×'.join(map(str, problem.shape))} nodes in "
        f"{seconds:.2f} s, {rate:,.{0 if rate >= 10 else 2}f} million node updates/s with output "
        f"({sim.backend}, {sim.variant}, {sim.dtype}" + (f", {processes.size} ranks)" if processes.size > 1 else ")")
    )


def _resolution(resolved: float, emitted: float) -> str:
    line = f"The mesh resolves up to {float(f'{resolved:.2g}'):g} Hz"
    if emitted <= resolved:
        return line + "."
    return (
        f"{line}, but the sources reach {float(f'{emitted:.2g}'):g} Hz: low-pass the output, lengthen their period or "
        "refine the mesh."
    )
