"""Starting ranks on this host, for the benchmarks and the tests."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from roofline.workload import Skip

# Open MPI 4 and 5 refuse root and more ranks than cores unless told. MPICH needs no telling, and ignores these.
PERMITS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def python_on(ranks: int) -> list[str]:
    """The command that starts this Python on `ranks` ranks."""
    if importlib.util.find_spec("mpi4py") is None:
        raise Skip("mpi4py is not installed; install Nife with its mpi extra")
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if mpiexec is None:
        raise Skip("there is no mpiexec; `pip install mpich` brings one")
    return [mpiexec, "-n", str(ranks), sys.executable]


def environment() -> dict[str, str]:
    return PERMITS | dict(os.environ)
