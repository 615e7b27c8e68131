"""The example project under the real asv, over three commits, of which the last makes one size 10% slower."""

import json
import platform
import shutil
import sys

import pytest
from asv_project import Project

import roofline

pytest.importorskip("asv")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="asv needs git")]
TIMES = ["size * 2e-9", "size * 1e-9", "size * 1e-9 * (1.1 if size == 10**5 else 1)"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("example"))
    project.commits = []
    for seconds in TIMES:
        project.commits.append(project.commit(f"def seconds(size): return {seconds}"))
        done = project.run()
        assert done.returncode == 0, done.stdout
    return project


def test_asv_and_the_table_hold_the_same_measurement(project):
    second, table = project.commits[1], roofline.load(project.folder / "results")
    figures = [project.stored(second, name)["1000000"] for name in ("seconds", "bandwidth", "intensity", "share")]
    assert figures == pytest.approx([1e-3, 8, 0.25, 100 * 8 / 60], rel=1e-4)  # one thread gets 60 GB/s from L3
    [row] = table[(table.commit == second) & (table["size"] == 10**6)].itertuples()
    assert (row.seconds, row.roof, row.share) == (1e-3, "L3", pytest.approx(8 / 60))
    assert (len(table), table.attrs["notes"]) == (9, [])


def test_results_name_no_host_and_no_path(project):
    for file in project.folder.glob("results/**/*.json*"):
        text = f"{file.relative_to(project.folder)} {file.read_text()}"
        for private in f'"{platform.node()}"', str(project.folder), sys.executable, sys.executable.replace("/", "_"):
            assert private not in text


def test_asv_takes_no_gain_in_bandwidth_for_a_regression(project):
    assert project.python("asv", "publish").returncode == 0
    regressions = json.loads((project.folder / ".asv/html/regressions.json").read_text())["regressions"]
    assert all("track_seconds" in entry[0] for entry in regressions)
    compared = project.python("asv", "compare", "--split", "HEAD~2", "HEAD~1").stdout
    assert "have improved" in compared and "got worse" not in compared


def test_the_report_has_the_projects_cases(project):
    assert project.python("roofline", "report").returncode == 0
    assert "<b>3</b> measured" in (project.folder / "results/report.html").read_text()


def test_the_gate_catches_the_planted_slowdown(project):
    done = project.python("roofline", "compare", "HEAD~1", "HEAD", "--budget", "3000")
    assert (done.returncode, "timed in turn" in done.stdout, "1 slower, 2 same" in done.stdout) == (1, True, True)


def test_a_budget_that_ends_first_passes_nothing(project):
    done = project.python("roofline", "compare", "HEAD~2", "HEAD~1", "--budget", "0.01")
    assert (done.returncode, "3 could hide" in done.stdout) == (3, True)
    done = project.python("roofline", "compare", "HEAD~2", "HEAD~1", "--stored")
    assert (done.returncode, "3 faster" in done.stdout) == (0, True)
