"""`mpiexec nife run`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import xarray as xr
from mpi_cases import LIMIT, assert_close, finish, start

import nife
from nife.files.problem_file import read_plan

TEXT = """
shape = [14, 11, 9]
spacing = [100, 90, 110]
steps = 12
every = 4
receivers = [[500, 400, 0], [650, 450, 410]]
boundary_high = ["pml", "mirror-cell", "free"]
pml_nodes = 4
[material]
rho = 2670
vp = "vp.npy"
vs = 3000
[[sources]]
kind = "force"
position = [600, 450, 330]
amplitude = [1e12, 2e12, 3e12]
period = 0.02
"""
RUN = "-m", "nife", "run", "p.toml", "--backend", "numpy"
SOURCE, TARGET = Path("p.toml"), Path("p.nc")


@pytest.fixture(autouse=True)
def vp(tmp_path, monkeypatch):
    """Fastest in the last rank's part, which therefore sets the time step."""
    monkeypatch.chdir(tmp_path)
    SOURCE.write_text(TEXT)
    np.save("vp.npy", values := np.random.default_rng(0).uniform(5e3, 6e3, (13, 10, 8)) + 300 * np.c_[:13][..., None])
    return values


def messages(done):
    assert "Traceback" not in done.stderr
    return [line for line in done.stderr.splitlines() if line.startswith("nife: ")]


@pytest.mark.slow
def test_ranks_write_one_file():
    done = finish(start(3, *RUN))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("node updates/s") == 1 and "3 ranks" in done.stdout
    plan = read_plan(SOURCE)
    with xr.open_dataset(TARGET, engine="h5netcdf") as result:
        truth = nife.simulate(plan.problem, "numpy", checkpoints=plan.checkpoints)
        assert_close(result, truth.assign_attrs(problem=plan.text))


@pytest.mark.slow
def test_a_bad_cell_of_one_rank_gives_one_message(vp):
    vp[12, 3, 4] = np.nan
    np.save("vp.npy", vp)
    done = finish(start(2, *RUN))
    assert done.returncode == 2 and not TARGET.exists()
    assert messages(done) == ["nife: p.toml: material vp is nan in cell (12, 3, 4), but must be positive and finite"]


@pytest.mark.slow
def test_an_existing_output_is_kept():
    TARGET.write_text("precious")
    done = finish(start(2, *RUN))
    assert (done.returncode, messages(done)) == (2, ["nife: p.nc exists; pass --overwrite to replace it"])
    assert TARGET.read_text() == "precious"


@pytest.mark.slow
def test_ranks_without_mpi4py_refuse():
    blocked = "import sys, nife.__main__ as m; sys.modules['mpi4py'] = None; m.main()"
    done = finish(start(2, "-c", blocked, *RUN[2:]))
    (message,) = messages(done)
    assert done.returncode == 2 and "2 ranks were started, but mpi4py cannot be used" in message
    assert not TARGET.exists()


@pytest.mark.slow
def test_the_launcher_of_another_mpi_is_refused():
    pytest.importorskip("mpi4py")
    alien = {"MV2_COMM_WORLD_SIZE": "4", "MV2_COMM_WORLD_LOCAL_RANK": "0"}
    done = subprocess.run([sys.executable, *RUN], env=os.environ | alien, capture_output=True, text=True)
    assert done.returncode == 2 and "4 ranks were started, but mpi4py sees 1" in messages(done)[0]
    assert not TARGET.exists()


@pytest.mark.slow
def test_one_process_does_not_start_mpi():
    program = "import sys, nife.workloads.mpi.cases, nife.__main__ as m\ntry: m.main()\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *RUN[2:]], capture_output=True, text=True, check=True)
    assert "nife.run" in done.stdout and "mpi4py" not in done.stdout


def under_way(job):
    """The process of rank 1, once the file holds some steps."""
    deadline = time.monotonic() + LIMIT
    while job.poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
        try:
            with h5py.File(TARGET, locking=False) as file:
                if file.attrs["steps_done"]:
                    break
        except (OSError, KeyError, RuntimeError):  # not there yet, or being written
            pass
    ranks = (child for child in psutil.Process(job.pid).children(recursive=True) if "nife" in child.cmdline())
    return next(rank for rank in ranks if "1" in map(rank.environ().get, ("PMI_RANK", "OMPI_COMM_WORLD_RANK")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "message"),
    [(signal.SIGKILL, ""), (signal.SIGTERM, "nife: stopped; p.nc holds"), (signal.SIGSTOP, "no answer from another")],
    ids=["dead", "told to stop", "frozen"],
)
def test_losing_one_rank_ends_the_job(number, message):
    SOURCE.write_text(
        TEXT.replace("steps = 12\nevery = 4", "steps = 100000\ncheckpoints = [2, 9, 20, 40, 99, 200, 999]")
    )
    job = start(2, *RUN, env={"NIFE_MPI_TIMEOUT": "4"} if number == signal.SIGSTOP else None)
    try:
        under_way(job).send_signal(number)
    finally:
        done = finish(job)
    assert done.returncode and message in done.stderr
    with xr.open_dataset(TARGET, engine="h5netcdf") as result:
        assert result.status == "incomplete" and np.isfinite(result["v"][0]).all()
