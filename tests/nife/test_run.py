import os
import resource
import shutil
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from cases import KERNELS
from typer.testing import CliRunner

import nife
from nife.files import figures
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from nife.run import Stopped, run_file
from nife.solver import driver, points
from roofline.commands.console import application

TEXT = """
shape = [13, 11, 9]
spacing = [100, 90, 110]
dt = 0.005
steps = 12
every = 4
receivers = [[500, 400, 0], [730, 450, 410]]
[material]
rho = 2670
vp = 6000
vs = 3464
[[sources]]
kind = "force"
position = [600, 450, 330]
amplitude = [1e12, 2e12, 3e12]
period = 0.02
"""
SOURCE, TARGET = Path("p.toml"), Path("p.nc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOURCE.write_text(TEXT)


def command(line):
    return CliRunner().invoke(application("nife"), line.split(), catch_exceptions=False)


def process(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


def expected(backend="numpy", variant="auto"):
    plan = read_plan(SOURCE)
    return nife.simulate(plan.problem, backend, checkpoints=plan.checkpoints, variant=variant)


def assert_finished_up_to(step):
    with xr.open_dataset(TARGET) as raw, open_output(TARGET) as data:
        assert (raw.attrs["status"], raw.attrs["steps_done"]) == ("incomplete", step)
        assert raw["v"][-1].isnull().all() and raw["traces"][..., step:].isnull().all()
        xr.testing.assert_equal(data, expected().sel(checkpoint=slice(step), step=slice(step)))


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_simulate_gives_what_a_simulation_does_however_it_is_cut(backend, variant, monkeypatch):
    problem = read_plan(SOURCE).problem
    sim = nife.Simulation(problem, backend, variant=variant)
    sim.advance(problem.steps)
    monkeypatch.setattr("nife.box.PIECE", 300)
    monkeypatch.setitem(driver.BATCH, "numpy", 3000)
    monkeypatch.setattr(points, "WINDOW_BYTES", 0)
    monkeypatch.setattr(points, "ROUND", 5)
    result = nife.simulate(problem, backend, checkpoints=np.array([12, 0, 7]), variant=variant)
    assert result["u"].dims == ("checkpoint", "component", "x", "y", "z")
    assert result["checkpoint"].values.tolist() == [0, 7, 12] and not result["u"][0].any()
    pairs = zip((result["u"][-1], result["v"][-1], result["traces"]), (*sim.state(), sim.traces()), strict=True)
    for found, truth in pairs:
        np.testing.assert_allclose(found, truth, rtol=0, atol=1e-6 * abs(truth).max())


def test_the_time_coordinates_are_those_of_the_scheme():
    result = nife.simulate(read_plan(SOURCE).problem, "numpy", "float64")
    assert result["checkpoint"].values.tolist() == [12]
    assert (result["u_time"].item(), result["v_time"].item()) == pytest.approx((0.055, 0.0525))
    assert result["time"][-1] == result["v_time"].item()
    np.testing.assert_allclose(result["traces"][1, :, -1], result["v"][0].interp(x=730, y=450, z=410))


@pytest.mark.slow
@pytest.mark.parametrize("change", [("", ""), ("every = 4", "checkpoints = []"), ("rece", "#"), ("s = 12", "s = 0")])
def test_the_file_holds_what_simulate_returns(change, monkeypatch):
    SOURCE.write_text(TEXT.replace(*change))
    monkeypatch.setattr("nife.box.PIECE", 300)
    assert command("run p.toml --backend numpy").exit_code == 0
    with xr.open_dataset(TARGET) as data:
        xr.testing.assert_identical(data, expected())
        assert (data["u"].units, data["v"].units, data["y"].units, data["y"][1]) == ("m", "m/s", "m", 90)


@pytest.mark.slow
def test_a_run_imports_no_slow_library():
    done = process("-X", "importtime", "-m", "nife", "run", "p.toml", "--backend", "numpy")
    imported = {line.split()[-1] for line in done.stderr.splitlines() if line}
    assert "h5netcdf" in imported and not imported & {"xarray", "pandas", "matplotlib", "scipy"}


@pytest.mark.slow
def test_a_run_with_cached_kernels_starts_no_compiler():
    for name in "first", "second":
        done = process("-X", "importtime", "-m", "nife", "run", "p.toml", "--backend", "numba", "-o", f"{name}.nc")
    imported = {line.split()[-1] for line in done.stderr.splitlines() if line}
    assert "llvmlite" in imported and not imported & {"numba", "scipy"}
    xr.testing.assert_identical(xr.load_dataset("first.nc"), xr.load_dataset("second.nc"))


@pytest.mark.slow
def test_memory_does_not_grow_with_the_snapshots():
    def peak(every):
        SOURCE.write_text(TEXT.replace("13, 11, 9", "24, 24, 24").replace("every = 4", f"every = {every}"))
        tracemalloc.start()
        run_file(SOURCE, TARGET, "numpy", overwrite=True)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(12) + 2 * 6 * 24**3 * 4 > peak(1)


def test_traces_that_were_handed_on_are_not_held(monkeypatch):
    whole = expected()["traces"].values
    monkeypatch.setattr(points, "WINDOW_BYTES", 0)
    monkeypatch.setattr(points, "ROUND", 2)
    sim = nife.Simulation(read_plan(SOURCE).problem, "numpy")
    for start in 0, 5:
        sim.advance(5)
        np.testing.assert_array_equal(sim.traces(start, keep=False), whole[..., start : start + 5])
    with pytest.raises(ValueError, match="up to step 8 were not kept"):
        sim.traces()


@pytest.mark.slow
def test_a_tiny_mesh_still_reports_often():
    SOURCE.write_text(TEXT.replace("[13, 11, 9]", "[9, 6, 5]").replace("steps = 12", "steps = 300"))
    problem, heard = read_plan(SOURCE).problem, []
    driver.drive(nife.Simulation(problem, "numpy"), problem, (), None, heard.append)
    assert heard == [250, 300]


def test_nothing_is_overwritten_unless_asked_and_the_problem_is_sound():
    TARGET.write_text("precious")
    with pytest.raises(ValueError, match="pass --overwrite"):
        command("run p.toml")
    with pytest.raises(ValueError, match="an input of this run"):
        command("run p.toml -o p.toml --overwrite")
    with pytest.raises(ValueError, match="not an ordinary file"):
        command("run p.toml -o . --overwrite")
    Path("fast.toml").write_text(TEXT.replace("0.005", "0.5"))
    with pytest.raises(ValueError, match="unstable"):
        command("run fast.toml -o p.nc --overwrite --backend numpy")
    with pytest.raises(ValueError, match="threads must be at most 1024"):
        command("run p.toml --overwrite --threads 5000")
    assert (TARGET.read_text(), SOURCE.read_text()) == ("precious", TEXT)
    command("run p.toml --overwrite --backend numpy")
    assert h5py.is_hdf5(TARGET)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_snapshot_lets_it_finish(number, monkeypatch):
    read, before = nife.Simulation.read, signal.getsignal(number)

    def interrupted(sim, field, box):
        if (sim.step, field) == (8, "u"):
            os.kill(os.getpid(), number)
        return read(sim, field, box)

    with monkeypatch.context() as patch, pytest.raises(Stopped, match="holds 8 of 12 steps") as stop:
        patch.setattr(nife.Simulation, "read", interrupted)
        run_file(SOURCE, TARGET, "numpy")
    assert stop.value.status == 128 + number and signal.getsignal(number) == before
    assert_finished_up_to(8)


@pytest.mark.slow
def test_a_killed_run_leaves_a_readable_file():
    script = (
        "import os, pathlib, nife, nife.run; read = nife.Simulation.read\n"
        "nife.Simulation.read = lambda s, f, b: os._exit(9) if (s.step, f) == (8, 'v') else read(s, f, b)\n"
        "nife.run.run_file(pathlib.Path('p.toml'), pathlib.Path('p.nc'), 'numpy')"
    )
    assert process("-c", script).returncode == 9
    assert_finished_up_to(4)


@pytest.mark.slow
def test_a_full_disk_leaves_a_readable_file():
    SOURCE.write_text(TEXT.replace("13, 11, 9", "24, 24, 24"))

    def limit():  # room for one snapshot and a half
        resource.setrlimit(resource.RLIMIT_FSIZE, (620_000, 620_000))

    done = process("-B", "-m", "nife", "run", "p.toml", "--backend", "numpy", "-q", preexec_fn=limit)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert "cannot write" in line and "holds 4 of 12 steps and is marked incomplete" in line
    assert_finished_up_to(4)


def test_an_output_that_cannot_fit_is_refused_at_the_start(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=50_000))
    with pytest.raises(ValueError, match=r"needs 0\.1 MB"):
        run_file(SOURCE, TARGET, "numpy")
    assert not TARGET.exists()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_blow_up_is_never_marked_complete():
    SOURCE.write_text(TEXT.replace("3e12", "3e60"))
    with pytest.raises(FloatingPointError, match="marked incomplete"):
        run_file(SOURCE, TARGET, "numpy")
    with open_output(TARGET) as data:
        assert (data.attrs["status"], data.sizes["checkpoint"], data.sizes["step"]) == ("incomplete", 0, 0)


def test_foreign_truncated_and_newer_files_are_refused():
    run_file(SOURCE, TARGET, "numpy")
    Path("cut.nc").write_bytes(TARGET.read_bytes()[:50_000])
    xr.Dataset({"u": ("x", [1.0])}).to_netcdf("foreign.nc", engine="h5netcdf")
    with h5py.File(TARGET, "r+") as file:
        file.attrs["nife_format"] = 2
    causes = {"cut.nc": "not a readable", "p.toml": "not a readable", "foreign.nc": "not an output", "p.nc": "format 2"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=cause):
            open_output(name)


@pytest.mark.slow
def test_plot_writes_both_figures():
    run_file(SOURCE, TARGET, "numpy")
    assert command("plot p.nc -o out --format svg").output.split() == ["out/p-slices.svg", "out/p-seismograms.svg"]
    assert "Velocity at step 12" in Path("out/p-slices.svg").read_text()
    assert command("plot p.nc -o a.pdf").output.split() == ["a.pdf", "a-seismograms.pdf"]
    for options, cause in ("--checkpoint 5", r"\[4, 8, 12\]"), ("--at 0 0 9999", "outside"), ("--receiver 2", "no rec"):
        with pytest.raises(ValueError, match=cause):
            command(f"plot p.nc {options}")


@pytest.mark.slow
def test_plot_makes_no_folder_with_the_name_of_a_picture():
    run_file(SOURCE, TARGET, "numpy")
    for name in "x.jpg", "x.TIFF", "x.eps", "p.toml":
        with pytest.raises(ValueError, match=f"must be a folder or a .png, .svg or .pdf, not the file {name}"):
            command(f"plot p.nc -o {name}")
    assert sorted(Path().iterdir()) == [TARGET, SOURCE]
    assert command("plot p.nc -o run.2").output.startswith("run.2/p-slices.png")


def test_the_figures_show_the_data():
    data = expected()
    ax = figures.slice_figure(data, "u", 8, (610, 440, 300)).axes[7]
    assert ax.get_title() == "uz at y = 0.45 km" and ax.yaxis_inverted()
    np.testing.assert_array_equal(ax.images[0].get_array(), data["u"].values[1, 2, :, 5].T)
    [line] = figures.seismogram_figure(data, [1]).axes[2].lines
    np.testing.assert_array_equal(line.get_xydata().T, [data["time"], data["traces"][1, 2]])
    assert figures.seismogram_figure(data.isel(receiver=[0, 1] * 20)).axes[0].images[0].get_array().shape == (40, 12)


def test_slices_suit_a_small_or_cropped_mesh():
    data = expected()
    small = data.assign_coords({axis: data[axis] * 1e-4 for axis in "xyz"}).isel(x=slice(3, 9))
    ax = figures.slice_figure(small).axes[0]
    assert ax.get_xlabel() == "x (mm)" and ax.get_xlim() == pytest.approx((25, 85))
    with pytest.raises(ValueError, match="x = -100 m is outside the mesh"):
        figures.slice_figure(data, at=(-100, 0, 0))


def test_kernel_prints_source():
    compile(source := command("kernel --backend numba --variant fused").output, "kernel", "exec")
    assert "def " in source
