"""Running a problem file into an output file, with a progress bar."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from nife import layout
from nife.driver import drive
from nife.output import FileSink, check_target
from nife.problem_file import read_plan
from nife.simulation import Simulation


class Stopped(Exception):
    """A signal ended the run early."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.status = 128 + number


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
) -> str:
    """Run the problem file `source` into the NetCDF file `target`, and sum the run up in a line."""
    check_target(target, overwrite)
    plan = read_plan(source)
    problem = plan.problem
    check_target(target, overwrite, plan.inputs)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(True, True)
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, disable=quiet) as bar:
        task = bar.add_task("setting up", total=problem.steps)
        sim = Simulation(problem, backend, dtype, variant, threads)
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
                if heard and step < problem.steps:
                    raise Stopped(f"stopped; {kept()}", heard[0])

            bar.update(task, description="step", refresh=True)
            try:
                drive(sim, problem, plan.checkpoints, sink, watch)
            except (OSError, FloatingPointError) as error:
                raise type(error)(f"{error}; {kept()}") from error
    seconds = time.perf_counter() - start
    rate = math.prod(problem.shape) * problem.steps / seconds / 1e6
    return (
        f"{target}: {problem.steps} steps of {problem.dt:g} s on {'×'.join(map(str, problem.shape))} nodes in "
        f"{seconds:.2f} s, {rate:,.0f} million node updates/s with output ({sim.backend}, {sim.variant}, {sim.dtype})"
    )
