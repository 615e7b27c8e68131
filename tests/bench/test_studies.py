"""The registered studies, on rows that the real workloads stored in results/ or make now."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import invented
import pytest
import stored_runs
from hypothesis import given, settings
from hypothesis import strategies as st

import nife.workloads
from nife.workloads import discover, studies
from roofline import Study
from roofline.report import summary
from roofline.report.sections import charts, sections
from roofline.report.sheets import gather
from roofline.runner import study as registry
from roofline.runner.results import STANDARD
from roofline.workload import FOUND, Skip

ROOT = Path(__file__).parents[2]
COLUMNS = {workload: {*columns} for study in studies() for workload, columns in study.columns.items()}


@pytest.fixture(scope="module")
def stored():
    """The CPU and the GPU of the stored run that has both."""
    found = gather(stored_runs.with_a_gpu().path)[0]
    return {sheet.device: dataclasses.replace(sheet, studies=studies()) for sheet in found}


def drawn(sheet):
    return {chart.name for chart in charts(sections(sheet))}


@pytest.mark.slow
def test_the_declared_columns_are_enough_for_every_figure(stored):
    shared = "roofline roofline-cache-aware working-set runtime bandwidth throughput phases operators cases paper "
    shared += "mpi-link mpi-model offsets sem-roofline sem-speed expression mandelbrot "
    only = {"cpu": "threads mpi-scaling aliasing sem-roofline-one-core sem-threads sem-locality", "gpu": ""}
    for device, whole in stored.items():
        sheet = dataclasses.replace(whole)
        sheet.measured = {
            name: rows.filter([*{*STANDARD, *COLUMNS.get(name, ())}, "point", "verdict", "tip"])
            for name, rows in whole.measured.items()
        }
        assert drawn(sheet) >= {*(shared + only[device]).split()}
        assert summary.undrawn([sheet]) == []


# For each workload that is drawn: its smallest case, and the settings of its module that make it smaller still.
SMALL = {
    "solver": ({"backend": "numpy", "variant": "operators", "size": 8}, {}),
    "paper": ({"backend": "numpy", "size": 37}, {}),
    "solver_threads": ({"variant": "fused", "threads": 1}, {"CUBE": (16, 16, 16)}),
    "solver_cases": ({"backend": "numpy", "problem": "a", "side": "problem"}, {"PROBLEMS": {"a": ((8, 8, 8), {})}}),
    "operators": ({"backend": "numpy", "operator": "hooke"}, {}),
    "offsets": ({"device": "cpu", "memory": "cache", "access": "store", "variant": "plain", "offset": 1}, {}),
    "solver_offsets": ({"backend": "numpy", "memory": "cache", "access": "both", "form": "unaligned", "offset": 1}, {}),
    "aliasing": ({"memory": "cache", "kernel": "copy", "distance": 0}, {}),
    "expression": ({"device": "cpu", "size": 1024, "method": "eager"}, {}),
    "mandelbrot": ({"method": "simd", "size": 128, "scope": "kernel"}, {}),
    "mpi_scaling": (
        {"device": "cpu", "ranks": 1, "mode": "weak", "workers": "ranks"},
        {"SIDES": {"cpu": {"weak": 16}}},
    ),
    "mpi_link": ({"device": "cpu", "message": 8}, {}),
    "sem": ({"order": 2, "access": "indirect", "width": "256", "cores": "one"}, {"CPU_SIDE": {2: 2}}),
    "sem_gpu": ({"device": "gpu", "order": 2, "access": "indirect"}, {"GPU_SIDE": {2: 2}}),
    "sem_peak": ({"order": 2, "cores": "one"}, {}),
    "sem_scaling": ({"order": 2, "access": "indirect", "threads": 1}, {"CPU_SIDE": {2: 2}}),
    "sem_ordering": ({"ordering": "natural"}, {"CPU_SIDE": {4: 2}}),
    "twins": ({"device": "cpu", "pair": "sine", "version": "slow"}, {"WATCHING": 0.01}),
    "sem_numa": ({"placement": "local"}, {"CPU_SIDE": {4: 2}}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.gpu] * n.endswith("gpu")) for n in COLUMNS])
def test_a_workload_still_makes_the_columns_that_it_stored(name, stored, monkeypatch):
    [workload], (case, constants) = discover([name]), SMALL[name]
    for constant, value in constants.items():
        monkeypatch.setattr(sys.modules[workload.prepare.__module__], constant, value)
    try:
        made = {*STANDARD, *workload.axes, *workload.prepare(**case).details}
    except Skip as reason:
        pytest.skip(str(reason))
    assert made >= COLUMNS[name]
    rows = stored["cpu"].cases.query("workload == @name and status == 'ok'")
    if len(rows):
        optional = {"paper_seconds", "profile", *FOUND}  # which only some cases have
        assert made >= {*rows.dropna(axis=1, how="all")} - optional


@pytest.mark.slow
@settings(max_examples=16)
@given(st.sampled_from(["cpu", "gpu"]), st.sampled_from([0.02, 0.1, 0.3, 0.7]), st.integers(0, 1000))
def test_any_part_of_a_run_can_be_shown(stored, device, share, seed):
    whole = stored[device]
    sheet = dataclasses.replace(whole, cases=whole.cases.sample(frac=share, random_state=seed).sort_index())
    for chart in charts(sections(sheet)):
        assert all(panel.room()[1] > 0 for panel in chart.panels), chart.name
    assert {*summary.highlighted(sheet)} >= sheet.measured.keys() - {"offsets", "solver_offsets", "aliasing", "twins"}


def test_rows_that_lack_a_column_are_named_and_keep_their_verdicts(tmp_path):
    invented.write(tmp_path, [invented.case("solver", n=1), invented.case("aliasing", memory="DRAM", distance=0)])
    sheet = dataclasses.replace(gather(tmp_path)[0][0], studies=studies())
    assert drawn(sheet) == {"roofline", "roofline-cache-aware", "working-set"}
    solver, aliasing = summary.undrawn([sheet])
    assert "cases of solver, which lack backend" in solver and aliasing.endswith("which lack kernel")
    assert [rows.verdict.iloc[0].roof for rows in sheet.measured.values()] == ["DRAM", "DRAM"]
    assert [(row.workload, row.parameters) for row in summary.best(sheet)] == [("solver", "n=1")]


@pytest.mark.slow
def test_a_bug_in_a_figure_is_raised(stored):
    study = Study("Buggy", columns={"gemm": ()}, exhibits={lambda view: view.measured["gemm"]["typo"]: ["gemm"]})
    with pytest.raises(KeyError, match="typo"):
        sections(dataclasses.replace(stored["cpu"], studies=[study]))


def test_a_study_declares_the_columns_of_what_it_draws():
    with pytest.raises(ValueError, match="draws gemm"):
        Study("Careless", exhibits={print: ["gemm"]})


PLUGIN = """
from roofline import Study
from roofline.workload import Job, Workload

def prepare(n):
    return Job(lambda: 0.5 * n, 1e9, 1e9, 10**9, self_timed=True)

def times(view):
    from roofline.report.summary import Table
    yield Table("Times", "", ["n", "s"], [[row.n, row.seconds] for row in view.measured["toy"].itertuples()])

STUDIES = [Study("Toys", [Workload("toy", prepare, {"n": (1, 2)}, budget=0.001, packages=("Toys",))],
                 columns={"toy": ["n"]}, exhibits={"toys:times": ["toy"]})]
"""


@pytest.mark.slow
@pytest.mark.parametrize("installed", [True, False])
def test_another_package_registers_a_study(tmp_path, monkeypatch, installed):
    from roofline.runner import run_suite

    (tmp_path / "toys.py").write_text(PLUGIN)
    if installed:
        (info := tmp_path / "toys-2.5.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 2.5\n")
        (info / "entry_points.txt").write_text("[roofline.studies]\ntoys = toys:STUDIES\n")
    else:
        monkeypatch.setenv("ROOFLINE_STUDIES", "toys:STUDIES")
    monkeypatch.syspath_prepend(tmp_path)
    [sheet], _ = gather(run_suite(discover(["toy"]), tmp_path / "results", ["cpu"], roofs=False))
    [section] = sections(sheet)
    assert (section.heading, section.exhibits[0].rows) == ("Toys", [[1, 0.5], [2, 1.0]])
    assert sheet.runs[0].header["versions"].get("toys") == ("2.5" if installed else None)


@pytest.mark.parametrize(("reference", "cause"), [("absent:STUDIES", "cannot be loaded"), ("math:pi", "list of")])
def test_a_bad_registration_is_named(monkeypatch, reference, cause):
    monkeypatch.setenv("ROOFLINE_STUDIES", reference)
    with pytest.raises(ValueError, match=f"{reference}.*{cause}"):
        studies()


def test_nife_needs_no_entry_point_to_find_its_own_studies(monkeypatch):
    installed = studies()
    monkeypatch.setattr(registry.metadata, "entry_points", lambda group: [])
    assert studies() == installed and "Wave solver" in [study.heading for study in installed]


def test_a_plain_module_adds_a_workload(tmp_path, monkeypatch):
    (tmp_path / "plain.py").write_text("from roofline.workload import *\nWORKLOADS = [Workload('double', print, {})]")
    monkeypatch.setattr(nife.workloads, "__path__", [*nife.workloads.__path__, str(tmp_path)])
    declared = list(nife.workloads._declared())
    assert [workload.name for workload in registry.workloads(declared, ["dou*"])] == ["double"]
    with pytest.raises(ValueError, match="more than one workload is called 'double'"):
        registry.workloads([*declared, declared[-1]])


@pytest.mark.slow
def test_listing_workloads_imports_no_figures_and_registering_imports_no_cases():
    code = "import sys, nife.workloads as w; w.studies(); print(*sys.modules); w.discover(); print(*sys.modules)"
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    registering, listing = subprocess.check_output([sys.executable, "-c", code], **options).splitlines()
    assert not {"numpy", "numba"} & {*registering.split()}
    assert not {"matplotlib", "pandas", "cupy", "mpi4py"} & {*listing.split()}


def test_roofline_names_none_of_nifes_workloads():
    names = {workload.name for workload in registry.workloads(nife.workloads.STUDIES)} | {"backend"}
    for folder in "report", "runner", "commands":
        for file in (ROOT / "roofline" / folder).glob("*.py"):
            assert not names & {*re.findall(r'["{](\w+)["}]', file.read_text())}, file
