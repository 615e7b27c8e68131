import json
import runpy
import subprocess

import invented
import pandas as pd
import pytest

import roofline
from nife.backends.tuning import NumpyTuning
from nife.workloads import discover
from nife.workloads.solver.cases import solver
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import missing
from roofline.report import export
from roofline.report.sheets import gather
from roofline.runner.suite import run_suite
from roofline.workload import Job, Skip, Workload


def job(run=lambda: 0.5, **options):
    return Job(run, flops=8e9, bytes=2e9, working_set=100, self_timed=True, **options)


def run(tmp_path, prepare, axes, devices=("cpu",), is_quick=False, **options):
    workload = Workload("toy", prepare, axes, budget=0.002, **options)
    return roofline.load(run_suite([workload], tmp_path, devices, is_quick, roofs=False))


def test_the_figures_of_a_case_come_from_one_time(tmp_path):
    frame = run(tmp_path, lambda n: job(items=n, details={"steps": 7}), {"n": (10, 20)})
    row = frame.iloc[1]
    assert (row.seconds, row.bandwidth, row.performance, row.intensity, row.rate) == (0.5, 4e9, 16e9, 4, 40)
    assert (row.workload, row.parameters, row.n, row.steps, row.status) == ("toy", "n=20", 20, 7, "ok")


def test_a_wrong_kernel_is_never_timed_and_the_rest_go_on(tmp_path):
    timed = set()

    def prepare(kind):
        def check():
            if kind == "wrong":
                raise ValueError("off by 3 in /home/someone/kernels/cache.py")

        if kind == "absent":
            raise Skip("no such unit")
        return job(lambda: timed.add(kind) or float(kind != "instant"), check=check)

    frame = run(tmp_path, prepare, {"kind": ("wrong", "absent", "instant", "right")})
    assert list(frame.status) == ["failed", "skipped", "failed", "ok"]
    assert list(frame.reason[:2]) == ["ValueError: off by 3 in cache.py", "no such unit"]
    assert frame.loc[:2, ["seconds", "bandwidth", "intensity"]].isna().all(axis=None)
    assert timed == {"instant", "right"}


def test_a_case_too_large_for_this_machine_is_skipped(tmp_path):
    assert list(run(tmp_path, lambda: cpu().require(1e18, "the mesh"), {}).status) == ["skipped"]


def test_rivals_take_turns(tmp_path):
    order = []
    run(
        tmp_path,
        lambda n, who: job(lambda: order.append((n, who)) or 1),
        {"n": (1, 2), "who": ("a", "b")},
        rivals=("who",),
    )
    turns = [one for one, before in zip(order, [None, *order], strict=False) if one != before]
    assert turns[:6] == [(1, "a"), (1, "b")] * 3
    assert [n for n, _ in turns] == sorted(n for n, _ in turns)


def test_a_gpu_case_is_not_set_up_unless_selected(tmp_path):
    frame = run(tmp_path, lambda backend: job() if backend == "numba" else 1 / 0, {"backend": ("numba", "cupy")})
    assert list(zip(frame.device, frame.status, strict=True)) == [("cpu", "ok"), ("gpu", "skipped")]


@pytest.mark.parametrize("device", ["tpu", *["gpu"] * bool(missing())])
def test_an_absent_device_is_refused_before_anything_is_written(tmp_path, device):
    with pytest.raises(ValueError, match=r"tpu|no GPU"):
        run(tmp_path, job, {}, devices=[device])
    assert not list(tmp_path.iterdir())


def test_a_quick_run_takes_the_narrow_axes(tmp_path):
    assert list(run(tmp_path, lambda n: job(), {"n": (1, 2, 3)}, is_quick=True, quick={"n": (2,)}).n) == [2]


def test_a_quick_run_says_what_it_leaves_out_and_never_all(tmp_path, capsys):
    full, narrow = (
        Workload(name, lambda n: job(), {"n": (1, 2)}, quick, budget=0.002)
        for name, quick in (("full", None), ("narrow", {}))
    )
    assert set(roofline.load(run_suite([full, narrow], tmp_path, ["cpu"], True, False)).workload) == {"narrow"}
    assert "for want of quick cases: full" in capsys.readouterr().err
    assert list(roofline.load(run_suite([full], tmp_path, ["cpu"], True, False)).n) == [1, 2]
    with pytest.raises(ValueError, match="nothing to measure"):
        run_suite([], tmp_path)


def test_a_run_is_stored_under_the_callers_commit(tmp_path):
    (script := tmp_path / "bench.py").write_text("path = run_suite([toy], folder, ['cpu'], roofs=False)")
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in ["init"], ["commit", "--allow-empty", "-m", "First"], ["rev-parse", "HEAD"]:
        head = subprocess.run([*git, *command], capture_output=True, text=True, check=True).stdout.strip()
    names = {"run_suite": run_suite, "toy": Workload("toy", job, {}, budget=0.002), "folder": tmp_path}
    assert list(roofline.load(runpy.run_path(str(script), names)["path"]).commit) == [head]


def test_a_gpu_that_cannot_compile_leaves_the_cpu_cases(tmp_path, monkeypatch):
    def probe(device, quick):
        if device == "gpu":
            raise RuntimeError("nvrtc: invalid value for --gpu-architecture")
        return invented.roof()

    monkeypatch.setattr("roofline.probes.probe", probe)
    monkeypatch.setattr("roofline.runner.suite.present", lambda: ("cpu", "gpu"))
    frame = roofline.load(
        run_suite([Workload("toy", lambda on: job(), {"on": ("gpu", "cpu")}, budget=0.002)], tmp_path)
    )
    assert (list(frame.status), "nvrtc" in frame.reason[0]) == (["skipped", "ok"], True)


def test_an_interrupted_run_keeps_what_it_finished(tmp_path):
    def prepare(n):
        if n == 3:
            raise KeyboardInterrupt
        return job()

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, prepare, {"n": (1, 2, 3, 4)})
    with pytest.warns(UserWarning, match=r"interrupted.*toy \(2 of 4 cases\)"):
        assert list(roofline.load(tmp_path).n) == [1, 2]


@pytest.mark.slow
def test_the_suite_is_one_that_asv_and_the_table_can_hold():
    workloads = discover()
    assert len({workload.name for workload in workloads}) == len(workloads)
    for workload in workloads:
        assert workload.name.isidentifier()
        assert "seconds" in workload.figures
        assert all(case in list(workload.cases()) for case in workload.cases(quick=True))
        assert json.loads(json.dumps(dict(workload.axes))) == {axis: list(v) for axis, v in workload.axes.items()}


def test_workloads_are_chosen_by_pattern():
    assert [workload.name for workload in discover(["stre*", "gemm"])] == ["stream", "gemm"]
    with pytest.raises(ValueError, match=r"'steam'.*stream"):
        discover(["steam"])


@pytest.mark.slow
@pytest.mark.parametrize(("bandwidth", "second", "roof"), [(45e9, 2, 50e9), (80e9, 2, 100e9), (80e9, 0.5, 50e9)])
def test_a_case_above_the_roof_has_it_probed_again_but_never_set(tmp_path, monkeypatch, bandwidth, second, roof):
    monkeypatch.setattr("roofline.probes.probe", lambda device, quick: invented.roof(second if quick else 1))
    workload = Workload("toy", lambda: Job(lambda: 1, 1, bandwidth, 10**9, self_timed=True), {}, budget=0.002)
    [sheet], _ = gather(run_suite([workload], tmp_path, ["cpu"]))
    assert sheet.measured["toy"].verdict.iloc[0].share == bandwidth / roof


@pytest.mark.slow
def test_a_solver_case_keeps_its_tuning_through_every_format(tmp_path):
    frame = run(tmp_path / "runs", lambda size: solver("numpy", "operators", size), {"size": (8,)})
    export.write_csv(frame, tmp_path / "table.csv")
    export.write_json(frame, tmp_path / "table.json")
    [row] = json.loads((tmp_path / "table.json").read_text())["rows"]
    assert frame.tuning[0] == pd.read_csv(tmp_path / "table.csv").tuning[0] == row["tuning"] == NumpyTuning().to_json()
