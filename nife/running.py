"""Running a problem file into an output file, with a progress bar."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from nife import layout
from nife.crew import Crew, assemble
from nife.driver import drive
from nife.output import FileSink, check_target
from nife.problem_file import read_plan


class Stopped(Exception):
    """A signal ended the run early."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.status = 128 + number

    def __reduce__(self) -> tuple[Any, ...]:  # so that it can be passed on to other ranks
        return Stopped, (str(self), self.status - 128)


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Note Ctrl-C or a scheduler's SIGTERM in a list, to act on between pieces. A second one acts at once."""
    heard: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, frame: object) -> None:
        heard.append(number)
        signal.signal(number, before[number])

    before: dict[int, signal._HANDLER] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
    with assemble(comm) as crew:
        return _run(crew, source, target, (backend, dtype, variant, threads), overwrite, quiet or not crew.leads)


def _run(
    crew: Crew, source: Path, target: Path, options: tuple[str, str, str, int | None], overwrite: bool, quiet: bool
) -> str:
    if crew.leads:
        check_target(target, overwrite)
    plan = read_plan(source, crew.stable_dt)
    problem = plan.problem
    if crew.leads:
        check_target(target, overwrite, plan.inputs)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(True, True)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, disable=quiet) as bar:
        task = bar.add_task("setting up", total=problem.steps)
        sim = crew.simulation(problem, plan.checkpoints, *options)
        if not crew.leads:
            with held_signals() as heard:
                drive(sim, problem, plan.checkpoints, None, lambda _: crew.maximum(max(heard, default=0)), crew.size)
            return ""
        attrs = layout.attributes(problem, plan.text, sim.backend, sim.variant)
        start = time.perf_counter()
        with (
            held_signals() as heard,
            FileSink(target, problem, plan.checkpoints, np.dtype(sim.dtype), attrs, overwrite) as sink,
        ):

            def kept() -> str:
                return f"{target} holds {sink.step} of {problem.steps} steps and is marked incomplete"

            def watch(step: int) -> None:
                bar.update(task, completed=step, refresh=True)
                if (number := crew.maximum(heard[0] if heard else 0)) and step < problem.steps:
                    raise Stopped(f"stopped; {kept()}", number)

            bar.update(task, description="step", refresh=True)
            try:
                drive(sim, problem, plan.checkpoints, sink, watch, crew.size)
            except (OSError, FloatingPointError) as error:
                raise type(error)(f"{error}; {kept()}") from error
    seconds = time.perf_counter() - start
    rate = math.prod(problem.shape) * problem.steps / seconds / 1e6
    return (
        f"{target}: {problem.steps} steps of {problem.dt:g} s on {'×'.join(map(str, problem.shape))} nodes in "
        f"{seconds:.2f} s, {rate:,.{0 if rate >= 10 else 2}f} million node updates/s with output "
        f"({sim.backend}, {sim.variant}, {sim.dtype}" + (f", {crew.size} ranks)" if crew.size > 1 else ")")
    )
