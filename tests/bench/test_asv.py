"""The plugin under the real asv, on toy workloads whose times are given."""

import json
import math
import os
import pstats
import shutil
import subprocess
import sys
import tomllib

import pytest
from asv_project import ROOT, Project

import roofline
from roofline.workload import Workload

pytest.importorskip("asv")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="asv needs git")
TOY = """
import os, kernels, roofline.asv, roofline.probes
from roofline.workload import Job, Skip, Workload
roofline.probes.probe = lambda device, quick: roofline.read_roof(os.environ["ROOF"])

def the_kernel(size):
    return size

def toy(size):
    if size == "absent" or os.environ.get("SKIP"):
        raise Skip("no such unit")
    if size == "crash" or os.environ.get("CRASH"):
        os._exit(9)
    check = (lambda: 1 / 0) if size == "wrong" else None
    return Job(lambda: the_kernel(size), 8e9, 2e9, 100, self_timed=True, check=check)

toys = Workload("toy", toy, {"size": kernels.SIZES}, {"size": (10,)}, budget=0.002, figures=("seconds",))
globals().update(roofline.asv.benchmarks([toys]))

def track_ordinary():
    return 7
"""
# In place of a virtual environment, this one puts each commit's kernels on the path.
COPYING = """
import os, shutil, sys
from asv import environment, util

class Copying(environment.Environment):
    tool_name = "copying"
    def __init__(self, conf, python, requirements, variables):
        self._python, self._requirements = python, requirements
        super().__init__(conf, python, requirements, variables)
    def _setup(self):
        os.makedirs(self._path)
    def find_executable(self, name):
        return sys.executable
    def install_project(self, conf, repo, commit):
        self.checkout_project(repo, commit)
        shutil.copy(f"{self._build_root}/kernels.py", os.environ["SITE"])
    def run(self, args, **options):
        return util.check_output([sys.executable, *args], **options)
"""


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, TOY)


@pytest.fixture
def installing(project, tmp_path):
    (project.folder / "copying.py").write_text(COPYING)
    (site := tmp_path / "site").mkdir()
    project.configure(plugins=[".copying", ".roofline.asv"], environment_type="copying")
    project.variables |= {"SITE": str(site), "ASV_PYTHONPATH": f"{site}:{ROOT}"}
    return project


@pytest.mark.slow
@needs_git
class TestUnderAsv:
    def test_a_case_may_be_skipped_fail_or_crash(self, project):
        commit = project.commit("SIZES = 10, 'absent', 'wrong', 'crash'")
        done = project.run()
        assert (done.returncode, "ZeroDivisionError" in done.stdout, "status 9" in done.stdout) == (2, True, True)
        assert "Cases: 1 measured, 1 failed, 1 skipped. For the roofs and the verdicts: roofline report" in done.stdout
        right, absent, wrong, crash = project.stored(commit).values()
        assert (right, math.isnan(absent), wrong, crash) == (10, True, None, None)
        [file] = project.folder.glob("results/*/*-existing-*.json")
        assert json.loads(file.read_text())["results"]["track_ordinary"][0] == [7]
        with pytest.warns(UserWarning, match="3 of 4 cases"):
            assert list(roofline.load(project.folder / "results").status) == ["ok", "skipped", "failed"]

    def test_a_time_may_be_tracked_for_each_unit_of_work(self, tmp_path):
        project = Project(tmp_path, TOY.replace("budget=0.002", "per_unit=True").replace("100, ", "100, items=4, "))
        commit = project.commit("SIZES = 10, 20")
        assert project.run("-b", "toy").returncode == 0
        assert project.stored(commit) == {"10": 2.5, "20": 5}

    def test_figures_follow_their_values_across_a_change_of_axes(self, installing):
        old, new = installing.commit("SIZES = 10, 20, 30, 40"), installing.commit("SIZES = 10, 15, 20, 40")
        assert installing.python("asv", "run", "ALL", "-b", "toy").returncode == 0
        assert installing.stored(new) == {"10": 10, "15": 15, "20": 20, "40": 40}
        assert installing.stored(old) == pytest.approx(
            {"10": 10, "15": math.nan, "20": 20, "30": 30, "40": 40}, nan_ok=True
        )

    def test_a_run_that_leaves_cases_out_keeps_their_figures(self, project):
        commit = project.commit("SIZES = 10, 20")
        for arguments, variables in ((), {}), (["--quick"], {}), ((), {"SKIP": "1"}), ((), {"CRASH": "1"}):
            done = project.run("-b", "toy", *arguments, **variables)
            assert project.stored(commit) == {"10": 10, "20": 20}
            assert ("Nothing was measured" in done.stdout) == bool(variables)

    def test_find_keeps_a_journal_of_each_commit(self, installing):
        commits = [installing.commit(f"SIZES = 10,  # {number}") for number in range(4)]
        done = installing.python("asv", "find", "HEAD~3..HEAD", "toy.track_seconds")
        assert set(roofline.load(installing.folder / "results").commit) == {*commits[1:]}, done.stdout
        assert (
            "existing environment" in installing.python("asv", "find", "-E", "existing", "HEAD~3..HEAD", "toy").stdout
        )

    def test_a_profile_is_of_the_kernel(self, project):
        project.commit("SIZES = 10, 'absent'")
        done = project.python("asv", "profile", "--python=same", "-o", "profile", "toy.track_seconds")
        assert done.returncode == 0, done.stdout
        functions = {name for _, _, name in pstats.Stats(str(project.folder / "profile")).stats}
        assert "the_kernel" in functions and "toy" not in functions

    def test_a_run_without_a_commit_says_where_it_went(self, project):
        project.commit("SIZES = 10,")
        assert "--set-commit-hash" in project.python("asv", "run", "--python=same", "-b", "toy").stdout
        assert list(roofline.load(project.folder / ".asv/env/unsaved").seconds) == [10]

    def test_the_plugin_loads_by_its_plain_name_or_says_why_not(self, project):
        """The wheel's extra file goes into a further folder of asv's plugins."""
        build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
        [(source, target)] = build["force-include"].items()
        (project.folder / target).parent.mkdir(parents=True)
        shutil.copy(ROOT / source, project.folder / target)
        code = (
            "import sys; sys.path.remove(''); from asv import main, plugin_manager, plugins;"
            "plugins.__path__ = ['asv/plugins']; plugin_manager.plugin_manager.load_plugins(plugins); main.main()"
        )
        project.commit("SIZES = 10,")
        project.configure(plugins=["roofline.asv"])
        assert project.call(sys.executable, "-c", code, "run", "-b", "just-discover").returncode == 0
        project.configure(plugins=[])
        assert "has not loaded the plugin" in project.python("asv", "check").stdout

    def test_an_installed_copy_is_not_timed_against_itself(self, project, tmp_path):
        project.commit("SIZES = 10,")
        project.commit("SIZES = 10, 20")
        (project.folder / "benchmarks/__init__.py").write_text(
            TOY.replace("kernels.SIZES", "(10,)").replace("kernels,", "")
        )
        done = project.python("roofline", "compare", "HEAD~1", "HEAD")
        assert (done.returncode, "import nothing from the commit" in done.stdout) == (2, True)


@pytest.mark.slow
def test_the_plugin_needs_nothing_that_asv_does_not():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    absent = dict.fromkeys(name.partition(">")[0].replace("-", "_") for name in required)
    code = f"import asv, sys; sys.modules.update({absent}); import roofline.asv; roofline.asv.setup()"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    ("workloads", "cause"),
    [
        ([Workload("a-b", print, {})], "identifier"),
        ([Workload("a", print, {}, figures=("watts",))], "watts"),
        ([Workload("a", print, {})] * 2, "more than one"),
    ],
)
def test_workloads_that_asv_cannot_hold_are_refused(workloads, cause):
    with pytest.raises(ValueError, match=cause):
        roofline.asv.benchmarks(workloads)


@pytest.mark.parametrize(
    ("banner", "capability", "build"),
    [
        ("Driver Version: 580.65  CUDA Version: 13.0", "9.0", "cupy-cuda13x[ctk]"),
        ("KMD Version: 610.43  CUDA UMD Version: 13.3", "10.0", "cupy-cuda13x[ctk]"),
        ("Driver Version: 580.65  CUDA Version: 13.0", "7.0", "cupy-cuda12x[ctk]"),  # a V100
        ("Driver Version: 550.54  CUDA Version: 12.4", "8.0", "cupy-cuda12x[ctk]"),
        ("Driver Version: 470.82  CUDA Version: 11.4", "3.7", None),
        ("Driver Version: 580.65  CUDA Version: N/A", "9.0", None),
    ],
)
def test_cupy_fits_the_driver_and_the_card(tmp_path, monkeypatch, banner, capability, build):
    from asv import config, util

    from roofline.asv import cupy_build

    tool = tmp_path / "nvidia-smi"
    answers = {"*cap": f"0, GPU-1, {capability}", "*name": "0, GPU-1, Card", "*": banner}
    branches = "".join(f'{query}) echo "{answer}";; ' for query, answer in answers.items())
    tool.write_text(f'#!/bin/sh\ncase "$1" in {branches} esac')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    cupy_build.add_to(conf := config.Config())
    assert list(conf.matrix) == [build] * bool(build)

    def pip(arguments):
        asked.append(arguments[-1])
        raise util.ProcessError(arguments, 1, "", "no such wheel")

    asked = []
    for name in conf.matrix:  # with its extra, and a failure leaves the environment to the CPU
        cupy_build.install_call(pip, util.ParsedPipDeclaration(f"{name} "))()
    assert asked == [f"{build}>=14"] * bool(build)
