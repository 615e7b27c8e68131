"""What asv needs to run workloads unattended. asv has no hooks, so `install` wraps a few of its functions.

This runs in asv's own process, where none of our dependencies may be installed.
"""

import functools
import os
import platform
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from asv import environment, runner, util
from asv.benchmarks import Benchmarks
from asv.commands import asv_profiling, compare, continuous, find, machine, publish, run
from asv.console import log
from asv.machine import Machine
from asv.results import Results

from roofline.asv import cupy_build, folders
from roofline.asv.classes import LOADED, is_ours, workload_and_figure
from roofline.asv.process import HOUR, Installation
from roofline.asv.running import Run
from roofline.asv.storing import store
from roofline.hardware.machine import this_hardware

UNSAVED = (
    "asv saves nothing from an existing environment unless --set-commit-hash names the commit, such as HEAD. "
    "This run stays out of the history; `roofline report {}` shows it."
)


class Command:
    """The settings of the command that asv is running, which its inner functions are not given."""

    conf: Any


@functools.cache
def install() -> None:
    os.environ[LOADED] = "1"
    for command, prepare in COMMANDS.items():
        command.run_from_conf_args = staticmethod(functools.partial(_start, command.run_from_conf_args, prepare))
    Machine.get_unique_machine_name = staticmethod(lambda: this_machine().machine)
    Machine.load = staticmethod(this_machine)
    _wrap(Machine, "save", _save_new_machine)
    _wrap(Results, "load_data", _load_noting_folder)
    _wrap(compare, "unroll_result", _unroll_times)
    _wrap(run, "skip_benchmarks", _skip)
    for module in run, find, asv_profiling:
        module.run_benchmarks = _run_benchmarks
    for module in environment, compare, asv_profiling:
        _wrap(module, "get_environments", _with_cupy)
    util.construct_pip_call = cupy_build.install_call
    # By default, an existing environment goes into the results under the path of its interpreter.
    environment.ExistingEnvironment.name = property(lambda env: f"existing-py{env.python}")
    environment.ExistingEnvironment.python = property(lambda env: _release(env._executable))


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` takes the place of a function, and gets that as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **options: wrapper(original, *args, **options))


def _start(original: Callable[..., Any], prepare: Callable[[Any, Any], None], conf: Any, args: Any) -> Any:
    Command.conf = conf
    prepare(conf, args)
    return original(conf, args)


def _before_run(conf: Any, args: Any) -> None:
    if cpus := (getattr(args, "attribute", None) or {}).get("cpu_affinity"):
        os.sched_setaffinity(0, cpus)  # the workers inherit it, and the machine is named after it
    if not getattr(args, "dry_run", False):
        folders.sort_runs(Path(conf.results_dir))


def _before_find(conf: Any, args: Any) -> None:
    if any(not env.can_install_project() for env in environment.get_environments(conf, args.env_spec)):
        raise util.UserError("asv find must install each commit, which it cannot do in an existing environment")
    _before_run(conf, args)


def _before_profile(conf: Any, args: Any) -> None:
    if re.search(r"\.track_\w+$", args.benchmark or ""):  # asv would find a benchmark with cases only by a pattern
        args.benchmark += r"(\(.*\))?"


def _before_publish(conf: Any, args: Any) -> None:
    folders.sort_runs(Path(conf.results_dir))
    conf.regressions_first_commits = {
        rf"{re.escape(name)}\b": None for name in _rates()
    } | conf.regressions_first_commits


COMMANDS: dict[Any, Callable[[Any, Any], None]] = {
    run.Run: _before_run,
    continuous.Continuous: _before_run,
    find.Find: _before_find,
    asv_profiling.Profile: _before_profile,
    publish.Publish: _before_publish,
    compare.Compare: _before_run,
    machine.Machine: lambda conf, args: None,
}


def this_machine(machine_name: str | None = None, **_: Any) -> Any:
    """Describe the hardware, in place of asking questions and keeping the answers under the host's name."""
    found, hardware = Machine(), this_hardware()
    name = folders.name_for(Path(Command.conf.results_dir), hardware, machine_name)
    if machine_name and name != machine_name:
        log.warning(f"{machine_name} is other hardware than this, so this machine is called {name}")
    system = {"os": platform.system(), "arch": platform.machine(), "cpu": util.get_cpu_info() or platform.machine()}
    vars(found).update(system, machine=name, num_cpu=str(hardware.cpus), ram=f"{round(util.get_memsize() / 2**30)} GiB")
    return found


def _save_new_machine(save: Callable[..., None], described: Any, folder: str) -> None:
    """Leave a stored description as it is. Each run's own file has the hardware as it was then."""
    if not Path(folder, described.machine, "machine.json").exists():
        save(described, folder)


def _with_cupy(get_environments: Callable[..., Any], conf: Any, *args: Any, **options: Any) -> Any:
    cupy_build.add_to(conf)
    return get_environments(conf, *args, **options)


def _load_noting_folder(load: Callable[..., None], results: Any, folder: str) -> None:
    """asv loads earlier data only into results that it will save."""
    results.folder = Path(folder).absolute()
    load(results, folder)


def _split(benchmarks: Any) -> tuple[Any, Any]:
    """Those of workloads, and the project's ordinary ones."""
    ours = {name for name, benchmark in benchmarks.items() if is_ours(benchmark)}
    return benchmarks.filter_out(benchmarks.keys() - ours), benchmarks.filter_out(ours)


def _skip(skip: Callable[..., Any], benchmarks: Any, env: Any, results: Any) -> Any:
    """A build that fails leaves the figures of an earlier one."""
    ours, others = _split(benchmarks)
    for name in ours:
        store(results, ours, name, [], "the commit could not be built")
    return skip(others, env, results)


def _run_benchmarks(benchmarks: Any, env: Any, results: Any = None, **options: Any) -> Any:
    """Measure workloads into a journal, and save what was finished if the run is interrupted."""
    ours, others = _split(benchmarks)
    results = Results.unnamed() if results is None else results
    try:
        if ours and 1 in (options.get("run_rounds") or [1]):
            log.info(f"Benchmarking {env.name}")
            with log.indent():
                _run_workloads(ours, env, results, options)
        return runner.run_benchmarks(others, env, results, **options) if others else results
    except (KeyboardInterrupt, util.UserError) as error:
        if folder := getattr(results, "folder", None):
            results.save(str(folder))
        raise util.UserError(str(error) or "Interrupted.") from None


def _run_workloads(ours: Any, env: Any, results: Any, options: dict[str, Any]) -> None:
    timeout = (options.get("extra_params") or {}).get("timeout", HOUR)
    storing = {name: bool(options.get(name)) for name in ("record_samples", "append_samples")}
    installation = Installation.of(env, ours.benchmark_dir, timeout=timeout)
    workloads = Run(ours, installation, results, bool(options.get("show_stderr")), **storing)
    if not results.params:  # `asv profile`
        return workloads.profile()
    unsaved = Path(Command.conf.env_dir, "unsaved") if results.commit_hash is None else None
    with tempfile.TemporaryDirectory() as scratch:
        folder = getattr(results, "folder", None) or unsaved or Path(scratch)
        workloads.measure(folder.absolute(), bool(options.get("quick")), bool(options.get("profile")))
    if unsaved:
        log.warning(UNSAVED.format(unsaved))


@functools.cache
def _rates() -> set[str]:
    """The figures of workloads other than their times. asv would take a higher bandwidth for a worse one."""
    listed = Benchmarks.load(Command.conf)
    return {name for name in _split(listed)[0] if workload_and_figure(name)[1] != "seconds"}


def _unroll_times(unroll: Callable[..., Iterator[Any]], name: str, *args: Any) -> Iterator[Any]:
    return iter(()) if name in _rates() else unroll(name, *args)


@functools.cache
def _release(python: str) -> str:
    return util.check_output([python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]).strip()
