"""Starting ranks on this host, for the benchmarks and the tests."""

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from roofline.workload import Skip

# Open MPI 4 and 5 refuse root and more ranks than cores unless told. MPICH needs no telling, and ignores these.
PERMITS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# Launchers find the other hosts of a scheduler's allocation, or a host file, in these. Without them they stay here.
ALLOCATIONS = (
    *("SLURM", "PBS_", "LSB_", "LSF_", "PE_HOSTFILE", "LOADL_", "COBALT_", "FLUX_", "PMI_", "PMIX_RANK"),
    *("HYDRA_HOST_FILE", "HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER", "HYDRA_RMK"),
    *("I_MPI_HYDRA_HOST_FILE", "I_MPI_HYDRA_BOOTSTRAP", "I_MPI_HYDRA_RMK"),
    *("OMPI_MCA_orte_default_hostfile", "OMPI_MCA_ras", "PRTE_MCA_prte_default_hostfile", "PRTE_MCA_ras"),
)
ANSWER = "answer "  # starts a line from the worker, among whatever the launcher prints


def python_on(ranks: int) -> list[str]:
    """The command that starts this Python on `ranks` ranks."""
    if importlib.util.find_spec("mpi4py") is None:
        raise Skip("mpi4py is not installed; install Nife with its mpi extra")
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if mpiexec is None:
        raise Skip("there is no mpiexec; `pip install mpich` brings one")
    return [mpiexec, "-n", str(ranks), sys.executable]


def environment() -> dict[str, str]:
    return PERMITS | {name: value for name, value in os.environ.items() if not name.startswith(ALLOCATIONS)}


class Pool:
    """Ranks that run `nife.workloads.mpi.worker` until the pool is dropped."""

    def __init__(self, ranks: int, module: str = "nife.workloads.mpi.worker") -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._job = subprocess.Popen([*python_on(ranks), "-m", module], env=environment(), encoding="utf-8", **pipes)
        weakref.finalize(self, self._job.communicate)  # closes its input, and waits

    @property
    def running(self) -> bool:
        return self._job.poll() is None

    def ask(self, name: str, **arguments: Any) -> Any:
        """Call a method of the worker on all ranks, and give rank 0's result."""
        assert self._job.stdin and self._job.stdout
        with contextlib.suppress(BrokenPipeError):  # the ranks have ended, and their output says why
            print(json.dumps([name, arguments]), file=self._job.stdin, flush=True)
        said = []
        for line in self._job.stdout:
            if line.startswith(ANSWER):
                return json.loads(line.removeprefix(ANSWER))
            said.append(line)
        causes = [line for line in said if "Error" in line] or said
        raise RuntimeError(f"the ranks ended with status {self._job.wait()}: {''.join(causes[-3:])}")
