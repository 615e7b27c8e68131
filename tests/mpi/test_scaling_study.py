"""The workloads on two real ranks, and the figures on invented rows."""

import invented
import pytest

from nife.workloads.mpi import cases as mpi
from nife.workloads.mpi import figures as study
from roofline.workload import Skip

DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


def prepared(workload, **case):
    try:
        job = workload(**case)
    except Skip as reason:
        pytest.skip(str(reason))
    job.check()
    return job


def test_ranks_count_the_same_work_as_threads(monkeypatch):
    monkeypatch.setitem(mpi.SIDES, "cpu", {"weak": 32})
    monkeypatch.setitem(mpi.SAMPLE, "cpu", 1e5)
    threads, ranks, messages = (
        prepared(mpi.scaling, device="cpu", ranks=2, mode="weak", workers=w) for w in ("threads", "ranks", "messages")
    )
    assert (ranks.flops, ranks.items, ranks.details["grid"]) == (threads.flops, 4 * 64 * 32 * 32, "1×2×1")
    assert ranks.run() > 0 and messages.run() > 0 and messages.flops == ranks.flops


@pytest.mark.parametrize("device", DEVICES)
def test_a_swap_arrives_and_is_timed(device):
    job = prepared(mpi.link, device=device, message=1024)
    assert job.bytes == 1024 and job.run() > 0


def test_the_model_is_labelled_and_checked(tmp_path):
    details = {"side": 100, "halo_bytes": 24, "grid": "2×1×1"}
    timed = (1, "ranks", 1), (2, "threads", 0.5), (2, "ranks", 0.52), (2, "messages", 0.625)
    rows = [
        invented.case("mpi_scaling", seconds, items=1e6, details=details, ranks=count, mode="strong", workers=workers)
        for count, workers, seconds in timed
    ]
    rows += [
        invented.case("mpi_link", seconds, 0, size, details={"library": "MPI", "route": "one host"}, message=size)
        for size, seconds in [(8, 0.015), (240_000, 0.1)]
    ]
    invented.write(tmp_path, rows)
    view = invented.view(tmp_path, "MPI")
    *_, table = study.measured(view)
    # A half has 51 planes with its halo, for 0.51 s, and its one message takes 0.015 + 0.1 s.
    assert table.rows[-1][-4:] == ["96%", "80%", "80%", "+0%"]
    (chart,) = study.modelled(view)
    measured, overlapped, in_turn = chart.panels[0].series
    assert not measured.guide and all(s.guide and "Model" in s.name and s.x[-1] == 1024 for s in (overlapped, in_turn))
    assert (overlapped.y[1], in_turn.y[1]) == pytest.approx((100 * 0.5 / 0.51, 80))
