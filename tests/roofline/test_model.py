import pytest
from hypothesis import given
from hypothesis import strategies as st

from roofline.model import Ceiling, Point, Roof, quantity

CEILINGS = [
    Ceiling("triad", "DRAM", 40e9, 4),
    Ceiling("triad (streaming)", "DRAM", 45e9, 4),
    Ceiling("read", "DRAM", 50e9, 2, spread=0.05),
    Ceiling("read", "DRAM", 20e9, 1),
    Ceiling("read", "L2", 400e9, 4),
    Ceiling("read", "L2", 100e9, 1),
    Ceiling("FMA", "float32", 800e9, 4),
    Ceiling("FMA", "float32", 200e9, 1),
]
ROOF = Roof.over(CEILINGS, capacity={"L2": 4 << 20}, capacity_one_thread={"L2": 1 << 20}, device="cpu", threads=4)


def test_the_roof_is_the_best_over_mixes_and_thread_counts():
    assert list(ROOF.bandwidth.items()) == [("L2", 400e9), ("DRAM", 50e9)]
    assert ROOF.best("DRAM", "triad").rate == 45e9
    verdict = ROOF.verdict(Point("sum", 12e9, 48e9, 1, working_set=1e9))  # faster than triad
    assert (verdict.share, verdict.fault) == (0.96, "")


@pytest.mark.parametrize(
    ("point", "roof", "share"),
    [
        (Point("stream", 1e9, 10e9, 1), "DRAM", 0.2),
        (Point("cached", 1e9, 10e9, 1, working_set=2 << 20), "L2", 0.025),
        (Point("one thread", 1e9, 10e9, 1, working_set=2 << 20, threads=1), "DRAM", 0.5),
        (Point("dense", 400e9, 10e9, 1, dtype="float32"), "float32", 0.5),
        (Point("registers", 200e9, 0, 1), "float32", 0.25),
        (Point("copy", 0, 25e9, 1), "DRAM", 0.5),
    ],
)
def test_verdicts(point, roof, share):
    verdict = ROOF.verdict(point)
    assert (verdict.roof, verdict.share, verdict.gain) == (roof, pytest.approx(share), pytest.approx(1 / share))


@given(*[st.floats(1e-3, 1e15)] * 3)
def test_the_share_is_of_the_textbook_roofline(flops, moved, seconds):
    point = Point("k", flops, moved, seconds)
    assert ROOF.verdict(point).share == pytest.approx(point.performance / min(800e9, 50e9 * point.intensity))


@pytest.mark.parametrize(
    ("rate", "working_set", "cause"),
    [(51e9, 1e9, "spread"), (100e9, None, "may fit"), (100e9, 5 << 20, "part of it"), (100e9, 1e9, "timer")],
)
def test_a_point_above_the_roof_is_a_fault_and_is_not_clipped(rate, working_set, cause):
    verdict = ROOF.verdict(Point("k", 0, rate, 1, working_set))
    assert verdict.share == rate / 50e9
    assert "above the roof" in str(verdict) and cause in verdict.fault


def test_a_point_just_past_an_inner_cache_is_told_so():
    roof = Roof({"L1": 400e9, "L2": 120e9, "DRAM": 20e9}, {}, {"L1": 48 << 10, "L2": 2 << 20})
    assert "four times the L1 cache" in roof.verdict(Point("k", 0, 170e9, 1, 64 << 10)).fault
    assert "timer" in roof.verdict(Point("k", 0, 170e9, 1, 1 << 20)).fault


def test_remarks():
    remarks = ROOF.verdict(Point("k", 1e9, 1e9, 1, dtype="float64", spread=0.6)).remarks
    assert "no float64 peak" in remarks[0] and "spread by 60%" in remarks[1]


def test_bad_points_are_refused():
    for counts in (1, 1, 0), (-1, 1, 1), (0, 0, 1), (1, float("nan"), 1):
        with pytest.raises(ValueError, match="'k'"):
            Point("k", *counts)
    with pytest.raises(ValueError, match="ran on the gpu"):
        ROOF.verdict(Point("k", 1, 1, 1, device="gpu"))


def test_quantity():
    assert [quantity(x, "B/s") for x in (12, 999.9e9, 51.94e12)] == ["12 B/s", "1 TB/s", "51.9 TB/s"]
