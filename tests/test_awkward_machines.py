"""Caches that are cut or read-only, disks that fill, schedulers' shells, and the end of the process."""

import ctypes
import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import nife
from nife.mpi import launch
from nife.run import run_file
from nife.workloads.mpi import starting
from roofline.codegen import linking
from roofline.commands.console import application
from roofline.hardware import gpu, kernel_cache
from roofline.hardware.cpu import cpu
from roofline.writing import replacing

ROOT = Path(__file__).parents[1]
SOURCE = "def seven(out):\n    out[0] = 7\n"
PROBLEM = "shape = [5, 5, 5]\nspacing = [100, 100, 100]\nsteps = 3\n[material]\nrho = 2e3\nvp = 3e3\nvs = 1e3"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "roofline" / "kernels"


def loads_from_cache(source=SOURCE):
    """Whether it does so as machine code, and in Numba, which counters need."""
    out = np.zeros(1, np.int64)
    kernel = kernel_cache.compiled.__wrapped__(source, "seven", (out.dtype,))
    original = linking.originals.get(kernel.address, lambda: kernel)()
    for one in kernel, original:
        out[0] = 0
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(one.address)(out.ctypes.data)
        assert out[0] == 7
    return bool(original.cache_hits)


@pytest.mark.parametrize("body", ["out[0] = numpy.ones(out[0] + 7).sum()", "assert out[0] == 0; out[0] = 7"])
def test_a_cached_kernel_that_needs_numbas_runtime(cache, body):
    source = f"import numpy\ndef seven(out):\n    {body}\n"
    assert [loads_from_cache(source), loads_from_cache(source)] == [False, True]


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("suffix", ["py", "nbi", "nbc", "image"])
def test_a_cut_entry_is_compiled_again(cache, suffix, share):
    loads_from_cache()
    [file] = cache.rglob(f"*.{suffix}")
    os.truncate(file, int(share * file.stat().st_size))
    loads_from_cache()
    assert loads_from_cache()


@pytest.mark.parametrize("suffix", ["nbc", "nbi", "sha256", "image"])
def test_an_entry_with_zeros_in_it_is_compiled_again(cache, suffix):
    loads_from_cache()
    [file] = cache.rglob(f"*.{suffix}")
    content = bytearray(file.read_bytes())
    start = content.find(b"ELF") + 16
    content[start : start + 50] = bytes(50)
    file.write_bytes(content)
    assert [loads_from_cache(), loads_from_cache()] == [False, True]


@pytest.mark.slow
def test_kernels_run_where_nothing_can_be_written(cache):
    limit = "import resource, roofline; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert python(f"{limit}; print((roofline.device.open('cpu').full(9, 1) * 2).get().sum())").stdout == "18.0\n"


def test_a_read_only_cache_is_used(cache, monkeypatch):
    loads_from_cache()
    os_open = os.open

    def read_only(path, flags, *args, **options):
        if str(path).startswith(str(cache)) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
        return os_open(path, flags, *args, **options)

    monkeypatch.setattr(os, "open", read_only)
    assert loads_from_cache()


def test_a_full_cache_drops_the_kernels_that_went_unused_for_longest(cache, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MOST_KERNELS", 4)
    loads_from_cache()
    for age, name in enumerate("abc"):
        for file in cache / f"{name}.py", cache / "__pycache__" / f"{name}.f-1.nbc":
            file.touch()
            os.utime(file, (1000 - age,) * 2)
    for file in cache.rglob("seven*.sha256"):
        os.utime(file, (0, 0))
    assert loads_from_cache()
    kernel_cache.compiled.__wrapped__("def eight():\n    pass\n", "eight", ())
    assert {file.name[:5] for file in cache.rglob("*.*")} == {"a.py", "a.f-1", "seven", "eight"}


def test_a_cache_that_cannot_be_made(cache):
    cache.parent.touch()
    loads_from_cache()
    assert not cache.exists()


def python(code, **environment):
    env = os.environ | environment
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=env, timeout=200, check=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "work()"])
def test_kernels_run_while_python_exits(before):
    work = "def work(): print(float((roofline.device.open('cpu', threads=2).full(1 << 20, 1) * 2 + 1).get().sum()))"
    lines = python(f"import atexit, roofline\n{work}\natexit.register(work)\n{before}").stdout.split()
    assert lines == ["3145728.0"] * (1 + bool(before))


@pytest.mark.slow
def test_the_vector_width_is_that_which_numba_compiles_for():
    code = "from roofline.hardware.cpu import cpu; print(cpu().vector_bits)"
    assert python(code, NUMBA_CPU_NAME="generic").stdout == "128\n"


@pytest.mark.parametrize("threads", [2, 9])
def test_each_independent_share_runs_once(threads):
    counts, source = np.zeros(threads, np.int64), "def tally(thread, threads, counts):\n    counts[thread] += 1\n"
    call = cpu().bind(source, "tally", counts, threads=threads, independent=True)
    for _ in range(500):
        call()
    assert counts.tolist() == [500] * threads


def test_each_gpu_has_its_own_properties(monkeypatch):
    current = SimpleNamespace(id=0)
    runtime = SimpleNamespace(
        getDevice=lambda: current.id,
        getDeviceProperties=lambda number: {"name": b"card %d" % number, "multiProcessorCount": 1},
    )
    monkeypatch.setitem(
        sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime, Device=lambda: current))
    )
    monkeypatch.setattr(gpu, "missing", lambda: None)
    monkeypatch.setattr(gpu, "_numbered", gpu.functools.cache(gpu._numbered.__wrapped__))
    first, current.id = gpu.gpu().name, 1
    assert (first, gpu.gpu().name) == ("card 0", "card 1")


@pytest.mark.parametrize(
    ("more", "size"),
    [
        ({}, 4),
        ({"SLURM_PTY_PORT": "1"}, 1),
        ({"SLURM_PTY_PORT": "1", "PMI_SIZE": "4"}, 1),
        ({"SLURM_PTY_PORT": "1", "PMI_SIZE": "3", "MPI_LOCALRANKID": "0"}, 3),
        ({"SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(os.getpid())}, 4),
    ],
)
def test_a_shell_under_srun_is_one_process(monkeypatch, more, size):
    monkeypatch.setattr(os, "environ", {"SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "0"} | more)
    assert launch._size() == size


@pytest.mark.parametrize(("given", "size"), [("terminal", 1), (subprocess.PIPE, 4), (subprocess.DEVNULL, 4)])
def test_a_script_that_srun_starts_from_its_shell_is_a_rank(monkeypatch, given, size):
    ends = os.openpty()
    with subprocess.Popen(["sleep", "60"], stdin=ends[1] if given == "terminal" else given) as task:
        step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1", "SLURM_TASK_PID": str(task.pid)}
        monkeypatch.setattr(os, "environ", step)
        found = launch._size()
        task.kill()
    for end in ends:
        os.close(end)
    assert found == size


def test_benchmark_ranks_see_no_allocation(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SLURM_NODELIST": "n[1-4]", "PBS_NODEFILE": "hosts", "PATH": "bin"})
    assert starting.environment() == starting.PERMITS | {"PATH": "bin"}


@pytest.fixture
def problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(PROBLEM)
    return Path("p.toml")


def test_a_file_system_without_fallocate(problem, monkeypatch):
    """The C library then reads and writes a byte of each block."""
    calls = []
    monkeypatch.setattr(os, "posix_fallocate", lambda file, start, size: calls.append(os.pread(file, 1, start)))
    run_file(problem, Path("p.nc"), "numpy", quiet=True)
    assert calls


def test_a_run_that_fails_keeps_the_output_that_it_was_to_replace(problem, monkeypatch):
    Path("p.nc").write_text("precious")

    def fail(*_):
        raise FloatingPointError("blown up")

    with monkeypatch.context() as patch, pytest.raises(FloatingPointError, match=r"p\.incomplete\.nc holds 0"):
        patch.setattr(nife.Simulation, "advance", fail)
        run_file(problem, Path("p.nc"), "numpy", overwrite=True, quiet=True)
    assert Path("p.nc").read_text() == "precious"
    run_file(problem, Path("p.nc"), "numpy", overwrite=True, quiet=True)
    assert Path("p.nc").read_bytes().startswith(b"\x89HDF")
    assert sorted(map(str, Path().glob("*.nc"))) == ["p.incomplete.nc", "p.nc"]


def test_a_replaced_output_stays_private_and_a_protected_one_stays(problem, monkeypatch):
    def write():
        with replacing("p.csv") as draft:
            assert draft.stat().st_mode & 0o777 == 0o640
            draft.write_text("new")

    def run():
        run_file(problem, Path("p.nc"), "numpy", overwrite=True, quiet=True)

    for path, replace in (Path("p.csv"), write), (Path("p.nc"), run):
        path.write_text("old")
        path.chmod(0o640)
        with monkeypatch.context() as patch, pytest.raises(OSError, match=f"cannot write {path}: Permission denied"):
            patch.setattr(os, "access", lambda *_: False)  # root may write anything
            replace()
        assert path.read_text() == "old"
        replace()
        assert (path.stat().st_mode & 0o777, path.read_bytes() != b"old") == (0o640, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "table.csv")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as draft:
            draft.write_text("rows")
        assert (reader.read(), pipe.is_fifo()) == ("rows", True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.html", "table.csv", "table.json"])
def test_a_failed_write_leaves_the_old_report_and_names_it(tmp_path, monkeypatch, name):
    def report():
        [journal] = (ROOT / "tests/data/formats").glob("*.jsonl")
        return CliRunner().invoke(application("roofline"), ["report", str(journal), "-o", str(tmp_path / name)])

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert report().exit_code == 0
    (tmp_path / name).write_bytes(before := (tmp_path / name).read_bytes() + b"\n")
    monkeypatch.setattr(os, "fsync", full)
    assert str(report().exception) == f"cannot write {tmp_path / name}: No space left on device"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
