"""The real asv, configuration, plugin and suite, on a toy workload whose times are given."""

import json
import math
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import roofline
from roofline.hardware.machine import machine_name

pytest.importorskip("asv")
pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="asv needs git")
ROOT = Path(__file__).parents[2]
TOY = """
import os
import invented, roofline
from roofline.workload import Job, Skip, Workload

def prepare(kind):
    if kind == "absent":
        raise Skip("no such unit")
    if kind == "crash":
        os._exit(9)
    check = (lambda: 1 / 0) if kind == "wrong" else None
    return Job(lambda: float(os.environ["TOY_SECONDS"]), 8e9, 2e9, 100, self_timed=True, check=check)

def discover(patterns=()):
    return [Workload("toy", prepare, {"kind": ("right", "absent", "wrong", "crash")}, budget=0.002)]

import roofline.probes
roofline.probes.probe = lambda device, quick: invented.roof()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A repository with two measured commits, of which the second is twice as fast."""
    folder, home = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("home")
    shutil.copy(ROOT / "asv.conf.json", folder)
    for part in "benchmarks", "roofline", "nife":
        shutil.copytree(ROOT / part, folder / part)
    (folder / "nife/workloads/__init__.py").write_text(TOY)
    environment = os.environ | {
        "HOME": str(home),
        "ASV_PYTHONPATH": f"{folder}:{ROOT / 'tests'}",
        "NIFE_DEVICES": "cpu",
    }

    def call(*command, **variables):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(command, cwd=folder, env=environment | variables, **options)

    def asv(*arguments, **variables):
        return call(sys.executable, "-m", "asv", *arguments, **variables)

    call("git", "init")
    for seconds in "1", "0.5":
        call(
            "git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--allow-empty", "-m", seconds
        )
        done = asv("run", "-E", "existing", "--set-commit-hash", "HEAD", TOY_SECONDS=seconds)
        assert "toy.track_seconds" in done.stdout, done.stdout + done.stderr
    return folder, asv, call("git", "rev-parse", "HEAD").stdout.strip()


def test_asv_and_the_table_hold_the_same_measurement(project):
    folder, _, head = project
    [saved] = folder.glob(f"results/*/{head[:8]}-existing-py3.*.json")
    results = {name.rpartition("_")[2]: row[0] for name, row in json.loads(saved.read_text())["results"].items()}
    assert [results[figure][0] for figure in ("seconds", "bandwidth", "intensity")] == [0.5, 4, 4]
    assert all(math.isnan(skipped) and wrong is crash is None for _, skipped, wrong, crash in results.values())
    with pytest.warns(UserWarning, match="3 of 4 cases"):
        frame = roofline.load(folder / "results")
    assert list(frame.status) == ["ok", "skipped", "failed"] * 2
    assert list(frame[frame.commit == head].bandwidth.dropna()) == [4e9]
    assert len(frame.attrs["notes"]) == 2


def test_results_name_no_host_and_no_path(project):
    folder = project[0]
    for file in folder.glob("results/**/*.json*"):
        text = f"{file.relative_to(folder)} {file.read_text()}"
        for private in f'"{platform.node()}"', str(folder), sys.executable, sys.executable.replace("/", "_"):
            assert private not in text


def test_a_gain_in_bandwidth_is_no_regression(project):
    folder, asv, _ = project
    assert asv("publish").returncode == 0
    assert json.loads((folder / ".asv/html/regressions.json").read_text())["regressions"] == []
    compared = asv("compare", "--split", "HEAD~1", "HEAD").stdout
    assert "have improved" in compared
    assert "got worse" not in compared


def test_a_machine_is_named_after_its_hardware():
    assert machine_name("Intel(R) Xeon(R) CPU E5410 @ 2.33GHz").startswith("intel-xeon-e5410-")
    assert machine_name("AMD EPYC 7763 64-Core Processor").startswith(
        f"amd-epyc-7763-{len(os.sched_getaffinity(0))}cpu"
    )
