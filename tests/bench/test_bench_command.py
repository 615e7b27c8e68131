import subprocess
import sys

import invented
import pandas as pd
import pytest
from typer.testing import CliRunner

import nife.workloads
from roofline.commands.console import application
from roofline.workload import Job, Workload


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [False, True])
def test_one_command_measures_draws_and_reports(tmp_path, monkeypatch, wrong):
    def prepare(n):
        return Job(lambda: 1.0, 1e9, 25e9, 10**9, self_timed=True, check=lambda: 1 / (n - wrong))

    monkeypatch.setattr(
        nife.workloads, "discover", lambda names: [Workload("toy", prepare, {"n": (1, 2)}, budget=0.002)]
    )
    monkeypatch.setattr("roofline.probes.probe", lambda device, quick: invented.roof())
    done = CliRunner().invoke(application("nife"), ["bench", "--device", "cpu", "-o", str(tmp_path)])
    assert done.exit_code == wrong
    assert "50%" in done.stdout
    assert ("toy (n=1): ZeroDivisionError" in done.stderr) == wrong
    assert {file.suffix for file in tmp_path.glob("figures/*/cpu-roofline.*")} == {".png", ".svg", ".pdf"}
    assert "2.0x" in (tmp_path / "report.html").read_text()
    assert pd.read_csv(tmp_path / "results.csv").bandwidth.iloc[1] == 25e9


def test_help_imports_nothing_heavy():
    code = "from roofline.commands.console import *; application('nife'); application('roofline'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "pandas", "matplotlib", "xarray", "cupy", "mpi4py"} & {*loaded}


@pytest.mark.slow
def test_a_source_tree_that_is_not_installed_draws_its_figures(tmp_path, monkeypatch):
    def prepare(size, method):
        return Job(lambda: 1.0, 1e9, 25e9, 10**9, self_timed=True)

    expression = Workload("expression", prepare, {"size": (10**6,), "method": ("fused",)}, budget=0.002)
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    monkeypatch.setattr(nife.workloads, "discover", lambda names: [expression])
    monkeypatch.setattr("roofline.probes.probe", lambda device, quick: invented.roof())
    assert CliRunner().invoke(application("nife"), ["bench", "--device", "cpu", "-o", str(tmp_path)]).exit_code == 0
    assert len(list(tmp_path.glob("figures/*/cpu-expression.*"))) == 3
