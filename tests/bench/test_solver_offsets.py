import dataclasses
import itertools

import invented
import numpy as np
import pytest

from nife.backends.tuning import cpu_tuning
from nife.experiments import random_problem, with_random_state
from nife.solver.simulation import Simulation
from nife.workloads import studies
from nife.workloads.solver_offsets import cases, figures, shifting
from roofline.hardware.memory import address
from roofline.probes.offsets import ACCESSES
from roofline.report.sheets import gather
from roofline.workload import Skip, WrongResult

SHAPE = (6, 7, 32)
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow), pytest.param("cupy", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """A small mesh, which Numba writes with streaming stores all the same."""
    monkeypatch.setattr(cases, "mesh", lambda *_: SHAPE)
    monkeypatch.setattr(cases, "check", lambda *_: None)
    streaming = dataclasses.replace(cpu_tuning(1), streaming_bytes=0)
    monkeypatch.setattr("nife.backends.tuning.cpu_tuning", lambda *_: streaming)
    cases._steps.clear()


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_case_that_can_run_is_right_and_does_the_same_work(backend):
    jobs, offsets = {}, (0, 1, 2, 16, 31, 32) if backend == "numpy" else range(33)
    for case in itertools.product(ACCESSES, ("unaligned", "aligned"), offsets):
        try:
            jobs[case] = cases.solver_offsets(backend, "DRAM", *case)
        except Skip:
            assert case[1] == "aligned"
        else:
            jobs[case].check()
    lanes = cpu_tuning(1).pack(np.dtype("float32"))
    allowed = {"numpy": (), "numba": range(0, 33, lanes), "cupy": range(0, 33, 2)}[backend]
    assert [offset for *kind, offset in jobs if kind == ["store", "aligned"]] == [*allowed]
    assert (("load", "aligned", 1) in jobs) == (backend == "numba")
    [(flops, moved, items)] = {(job.flops, job.bytes, job.items) for job in jobs.values()}
    assert backend == "numpy" or (flops / items, moved / items) == (148, 64)
    assert len(cases._steps) == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_stores_stay_stores_however_often_the_step_runs(backend):
    step = shifting.ShiftedStep(backend, SHAPE)
    volumes = step.volumes(stores=3, loads=5)
    words = {name: {address(array) % 256 // 4 for array in volume.arrays} for name, volume in volumes.items()}
    assert (words["next"], words["state"], words["medium"]) == ({3}, {5}, {5})
    step.check(step.unaligned.repeater(volumes, 14), 3, 5)
    true = with_random_state(Simulation(random_problem(SHAPE), "numpy", "float64"))
    true.advance(1)
    velocity = true.read("v")[0]
    assert np.allclose(volumes["next"].read(1, tuple(map(range, SHAPE))), velocity, 0, 1e-5 * abs(velocity).max())


def test_a_step_at_another_offset_or_none_fails_its_check():
    step = shifting.ShiftedStep("numpy", SHAPE)
    step.check(step.usual.repeater(step.volumes(1, 0)), 1, 0)
    for run in lambda: None, step.usual.repeater(step.volumes(2, 0)), step.usual.repeater(step.volumes(1, 1)):
        with pytest.raises(WrongResult, match="stores 1"):
            step.check(run, 1, 0)


def test_the_figures_set_each_form_against_itself_and_name_the_extremes(tmp_path):
    def invent():
        details = {"word": 4, "line": 64, "mesh": "8×8×32", "steps": 1}
        for form, offset in itertools.product(("unaligned", "aligned"), range(33)):
            seconds = {"unaligned": 1, "aligned": 0.8}[form] * {5: 1.5, 8: 0.9}.get(offset, 1.25 if offset % 8 else 1)
            axes = {"backend": "numba", "memory": "DRAM", "access": "load", "form": form, "offset": offset}
            yield invented.case("solver_offsets", seconds, items=1e6, details=details, **axes)

    invented.write(tmp_path, [*invent(), *invented.offsets()])
    [sheet], _ = gather(tmp_path)
    sheet.studies = studies()
    [view] = [view for view in sheet.views.values() if "solver_offsets" in view.measured]
    times, rates, table = figures.curves(view)
    assert {one.name: list(one.y)[1] for one in times.panels[0].series} == pytest.approx(
        {"Numba, unaligned form": 1.25, "Numba, aligned form": 1.25, "Plain copy": 1.3}
    )
    assert [next(iter(one.y)) for one in rates.panels[0].series] == pytest.approx([1, 1.25])
    assert [(row[1], row[2], row[5]) for row in table.rows] == [
        ("unaligned", "+25.0%", ""),
        ("aligned", "+25.0%", "-20.0%"),
    ]
    [chart] = figures.roofline(view)
    assert {label: point.seconds for point, label in chart.panels[0].labels.items()} == {
        "best: load +8": 0.9,
        "worst: load +5": 1.5,
    }
    assert figures.overlay(view).groups == {"Numba, best and worst offset": [*chart.panels[0].labels]}
