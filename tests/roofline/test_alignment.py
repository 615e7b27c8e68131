"""The figures and the table of the offset experiment, on invented times."""

import invented
import numpy as np
import pandas as pd
import pytest

from roofline.hardware.cpu import cpu
from roofline.report import alignment
from roofline.timing import interleave

NONE = "none beyond the noise"


def drawn(folder, cases):
    invented.write(folder, cases)
    return list(alignment.offsets(invented.view(folder, "Offsets")))


def scaled(cases, factor):
    for case in cases:
        yield case | {key: case[key] * factor(**case["axes"]) for key in ("seconds", "best", "q25", "q75")}


@pytest.mark.slow
def test_a_run_without_the_axis_dtype_is_drawn_as_float32(tmp_path):
    chart, table = drawn(tmp_path, invented.offsets())
    assert (chart.name, chart.panels[0].title) == ("offsets", "Stores shifted, in cache")
    assert list(chart.panels[0].series[0].y)[7:10] == [1.3, 1, 1.3]
    assert list(chart.panels[0].marks["Cache-line boundary"]) == [0, 16, 32]
    assert {(row[1], row[2], row[4]) for row in table.rows if row[1] != "staged"} == {
        ("plain", "+30.0%", "slower"),
        ("peeled", "+0.0%", NONE),
    }


@pytest.mark.slow
def test_float64_has_a_figure_and_boundaries_of_its_own(tmp_path):
    wide = [
        case | {"dtype": "float64", "axes": case["axes"] | {"dtype": "float64"}, "details": {"word": 8, "line": 64}}
        for case in scaled(invented.offsets(), lambda **_: 2)
    ]
    narrow, _, chart, _ = drawn(tmp_path, [*invented.offsets(), *wide])
    assert (chart.name, list(chart.panels[0].marks["Cache-line boundary"])) == ("offsets-float64", [0, 8, 16, 24, 32])
    assert list(chart.panels[0].series[0].y) == list(narrow.panels[0].series[0].y)


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [0.7, 1.11, 3])
def test_one_noisy_case_at_offset_0_moves_nothing(tmp_path, outlier):
    _, table = drawn(tmp_path, scaled(invented.offsets(), lambda offset, **_: 1 if offset else outlier))
    assert {(row[1], row[2]) for row in table.rows} == {("plain", "+30.0%"), ("peeled", "+0.0%"), ("staged", "+0.0%")}


@pytest.mark.slow
@pytest.mark.parametrize("axes", [{}, {"dtype": "float32"}])
def test_two_slow_aligned_cases_do_not_make_misalignment_a_gain(tmp_path, axes):
    cases = scaled(invented.offsets(), lambda offset, access, **_: 1.12 if access == "both" and offset % 32 == 0 else 1)
    _, table = drawn(tmp_path, [case | {"axes": case["axes"] | axes} for case in cases])
    assert {row[4] for row in table.rows if row[1] != "plain"} == {NONE}
    assert not axes or {row[2] for row in table.rows if row[1] != "plain"} == {"+0.0%"}


@pytest.mark.slow
def test_drift_between_the_accesses_of_an_old_run_is_no_effect(tmp_path):
    _, table = drawn(tmp_path, scaled(invented.offsets(), lambda access, **_: 1.2 if access == "load" else 1))
    assert {row[2] for row in table.rows if row[1] != "plain"} == {"+0.0%"}


def test_what_staging_costs_is_no_cost_of_misalignment(tmp_path):
    chart, table = drawn(tmp_path, scaled(invented.offsets(), lambda variant, **_: 2.08 if variant == "staged" else 1))
    assert {*chart.panels[0].series[2].y} == {1}
    assert {(row[2], *row[4:]) for row in table.rows if row[1] == "staged"} == {("+0.0%", NONE, "+108.0%", "+60.0%")}


@pytest.mark.slow
@pytest.mark.parametrize(("cost", "effect"), [(0, NONE), (0.2, "slower")])
def test_noise_is_seldom_called_an_effect_and_hides_no_large_one(cost, effect):
    """Each case has nine samples that scatter by 10%, and one sample in twenty is stalled."""
    chance, offset = np.random.default_rng(0), np.tile(np.arange(33), 100)
    samples = chance.lognormal(0, 0.1, (9, offset.size)) * (1 + cost * (offset % 8 != 0))
    low, seconds, high = np.quantile(
        samples * np.where(chance.random(samples.shape) < 0.05, 3, 1), [0.25, 0.5, 0.75], 0
    )
    rows = pd.DataFrame({"offset": offset, "seconds": seconds, "q25": low, "q75": high})
    rows = rows.assign(access=rows.index // 33, memory="DRAM", variant="plain", word=4, samples=9)
    table = alignment.costs("", alignment.with_baselines(rows, ["access"]), "{access}", "variant", "plain")
    assert len(table.rows) == 100 and sum(row[4] == effect for row in table.rows) >= 95


def test_shuffled_rivals_each_take_one_turn_a_round_in_changing_order():
    turns = []
    calls = {key: lambda key=key: turns.append(key) or 1.0 for key in range(6)}
    timings = interleave(calls, cpu(), 1e-9, least=9, self_timed=True, shortest=1e-12, shuffled=True)
    rounds = np.reshape(turns[-48:], (8, 6))
    assert {len(timing.samples) for timing in timings.values()} == {9}
    assert (np.sort(rounds) == np.arange(6)).all() and len({*map(tuple, rounds)}) > 4
