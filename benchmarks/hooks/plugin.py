"""What asv needs to run the suite unattended. This runs in asv's own process, where Nife may not be installed.

asv has no hooks, so `setup` wraps a few of its functions. The folder is no package, which hides it from discovery.
"""

import functools
import json
import os
import platform
import re
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.commands import compare, run
from asv.machine import Machine
from asv.results import Results

HARDWARE = runpy.run_path(str(Path(__file__).parents[2] / "roofline" / "hardware" / "machine.py"))
get_environments, run_benchmarks, unroll_result = (
    environment.get_environments,
    run.run_benchmarks,
    compare.unroll_result,
)
load_data, save_machine = Results.load_data, Machine.save


def this_machine(machine_name: str | None = None, **_: Any) -> Machine:
    """Describe the hardware, in place of asking questions and keeping the answers under the host's name."""
    machine, cpu = Machine(), util.get_cpu_info() or platform.machine()
    name = machine_name or HARDWARE["machine_name"](cpu)
    cpus, ram = str(len(os.sched_getaffinity(0))), f"{round(util.get_memsize() / 2**30)} GiB"
    vars(machine).update(machine=name, os=platform.system(), arch=platform.machine(), cpu=cpu, num_cpu=cpus, ram=ram)
    return machine


def save_new_machine(machine: Machine, folder: str) -> None:
    """Leave a stored description as it is. Each run's own file has the hardware as it was then."""
    if not Path(folder, machine.machine, "machine.json").exists():
        save_machine(machine, folder)


def environments_with_cupy(conf: Any, *args: Any, **options: Any) -> Any:
    """Add the build of CuPy that the driver can run, if there is a GPU."""
    if cuda := re.search(r"CUDA Version: *(\d+)", HARDWARE["nvidia_smi"]()):
        conf.matrix["req"][f"cupy-cuda{13 if int(cuda[1]) >= 13 else 12}x[ctk]"] = [""]
    return get_environments(conf, *args, **options)


def load_noting_folder(results: Any, folder: str) -> None:
    """asv loads earlier data only into results that it will save."""
    results.folder = os.path.abspath(folder)
    load_data(results, folder)


def run_with_journal(benchmarks: Any, env: Any, results: Any, quick: bool, **options: Any) -> Any:
    """Tell the suite where its journal goes, and save what was finished if the run is interrupted."""
    folder = getattr(results, "folder", None)
    origin = {"machine": results.params["machine"], "commit": results.commit_hash or "unknown"}
    origin["committed"] = results.date / 1000 if results.commit_hash else None
    names = sorted({name.split(".")[1] for name in benchmarks})
    os.environ["NIFE_ASV_RUN"] = json.dumps({"folder": folder, "origin": origin, "workloads": names, "quick": quick})
    try:
        return run_benchmarks(benchmarks, env, results=results, quick=quick, **options)
    except (KeyboardInterrupt, util.UserError):
        if folder:
            results.save(folder)
        raise


def unroll_times(name: str, *args: Any) -> Iterator[Any]:
    """Compare times alone, since asv takes a higher bandwidth for a worse one."""
    return unroll_result(name, *args) if name.endswith(".track_seconds") else iter(())


def setup() -> None:
    Machine.load = staticmethod(this_machine)
    Machine.save = save_new_machine
    Results.load_data = load_noting_folder
    environment.get_environments = environments_with_cupy
    run.run_benchmarks = run_with_journal
    compare.unroll_result = unroll_times
    # By default, an existing environment goes into the results under the path of its interpreter.
    environment.ExistingEnvironment.name = property(lambda env: f"existing-py{env.python}")
    environment.ExistingEnvironment.python = property(lambda env: _release(env._executable))


@functools.cache
def _release(python: str) -> str:
    return util.check_output([python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]).strip()
