"""Finding out whether a launcher started this process as one of several."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterator
from typing import Any

# Where Open MPI, MVAPICH, MPICH or Intel MPI, and srun put the number of ranks and the rank within this host.
# srun comes last, as it also starts the other launchers' daemons.
LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
GRACE = 1.0  # seconds for the rank that explains a refusal, since a launcher may end the job at the first exit


def _size() -> int:
    """What is typed into the shell of `srun --pty` inherits the step's size, but is a rank only under mpiexec."""
    launchers = [pair for pair in LAUNCHERS[:-1] if pair[1] in os.environ] if _in_slurm_shell() else LAUNCHERS
    return next((int(os.environ[name]) for name, _ in launchers if name in os.environ), 1)


def _in_slurm_shell() -> bool:
    """A step that is started from such a shell inherits its port, but gives its tasks no terminal for input."""
    task = os.environ.get("SLURM_TASK_PID", "")
    if "SLURM_PTY_PORT" not in os.environ or task == str(os.getpid()):
        return False
    try:
        return os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    except OSError:  # the task has ended, or lies outside this container
        return True


def _world(size: int) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise ValueError(
            f"{size} ranks were started, but mpi4py cannot be used ({str(error).splitlines()[0]}); "
            "install Nife with its mpi extra, or run one process"
        ) from error
    if MPI.COMM_WORLD.size != size:
        raise ValueError(
            f"{size} ranks were started, but mpi4py sees {MPI.COMM_WORLD.size}; "
            f"use the launcher of its MPI library, {MPI.get_vendor()[0]}"
        )
    return MPI.COMM_WORLD


@contextlib.contextmanager
def launched() -> Iterator[Any]:
    """For a command: the communicator of all ranks, or None for a process alone. Only rank 0 warns or fails aloud."""
    size = _size()
    try:
        comm = _world(size) if size > 1 else None
    except ValueError:
        if next((os.environ[name] for _, name in LAUNCHERS if name in os.environ), "0") == "0":
            raise
        time.sleep(GRACE)
        raise SystemExit(2) from None
    if comm is not None and comm.rank:
        warnings.simplefilter("ignore")
    try:
        yield comm
    except Exception as error:
        if comm is None or comm.rank == 0:
            raise
        raise SystemExit(getattr(error, "status", 2)) from None
