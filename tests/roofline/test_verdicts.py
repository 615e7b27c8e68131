"""Verdicts and causes on an imagined machine, whose rates are round enough to work out the answers by hand."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline.model import Ceiling, Point, Roof
from roofline.profile import Grid, Operation, Profile, Traffic

KIB, MIB, G = 1 << 10, 1 << 20, 1e9
SPEEDS = {
    "read": (200, 100, 60, 20),
    "triad": (300, 90, 48, 15),
    "copy": (200, 80, 40, 10),
    "update": (200, 160, 100, 40),
}
SIZES = {"L1": (16 * KIB,), "L2": (96 * KIB, 384 * KIB), "L3": (6 * MIB, 24 * MIB), "DRAM": (96 * MIB, 1024 * MIB)}


def machine():
    """Eight cores with 256-bit vectors, of which three saturate DRAM."""
    sweep = [
        Ceiling(name, level, G * rates[k] * (min(n, 3) if level == "DRAM" else n), n, 0, size * (n if k < 2 else 1))
        for n in (1, 8)
        for name, rates in SPEEDS.items()
        for k, (level, sizes) in enumerate(SIZES.items())
        for size in sizes
    ]
    peaks = [
        Ceiling(name, dtype, G * rate * n / width, n)
        for n in (1, 8)
        for dtype, width in (("float32", 1), ("float64", 2))
        for name, rate in (("FMA", 96), ("add", 48), ("FMA and add", 144), ("GEMM", 90))
    ]
    rates = {"sin": 0.5, "sin (scalar)": 0.1, "divide (vector)": 4, "divide (scalar)": 0.5, "add (serial)": 1, "sum": 4}
    return Roof.over(
        sweep + peaks,
        sweep=tuple(sweep),
        capacity={"L1": 256 * KIB, "L2": 4 * MIB, "L3": 32 * MIB},
        capacity_one_thread={"L1": 32 * KIB, "L2": 512 * KIB, "L3": 32 * MIB},
        operations=tuple(Ceiling(name, "float32", G * rate, 1) for name, rate in rates.items()),
        overheads={"launch": 5e-7, "threads": 2e-6},
        hardware={"vector_bits": 256},
        name="Imagined",
        device="cpu",
        threads=8,
    )


ROOF = machine()
CARD = Roof.over(
    [
        Ceiling("triad", "DRAM", 3000 * G),
        *(Ceiling("FMA", dtype, rate * G) for dtype, rate in (("float32", 66_000), ("float64", 33_000))),
        *(Ceiling("GEMM", dtype, rate * G) for dtype, rate in (("float64", 60_000), ("bfloat16", 700_000))),
    ],
    operations=(Ceiling("sin", "float32", 1000 * G),),
    overheads={"launch": 5e-6, "kernel": 1e-6},
    device="gpu",
)


def point(seconds, read, written=0, operations=(), threads=1, in_place=False, details=None, **counted):
    used = Traffic(read, written)
    lines = counted.pop("lines", used)
    size = lines.read if in_place else lines.total
    profile = Profile(tuple(operations), compulsory=used, lines=lines, footprint=size, **{"launches": 1} | counted)
    flops, dtype = sum(one.flops for one in operations), operations[0].dtype if operations else None
    return Point("k", flops, used.total, seconds, size, dtype, None, threads, profile=profile, **details or {})


def gains(point, roof=ROOF):
    return {cause.kind: cause.gain for cause in roof.verdict(point).causes}


def near(value):
    return pytest.approx(value, rel=0.03)


@pytest.mark.parametrize(
    ("read", "written", "in_place", "rate"),
    [(6, 0, False, 100), (4, 2, False, 90), (3, 3, False, 80), (3, 3, True, 160)],
)
def test_each_mix_is_judged_by_its_own_probe(read, written, in_place, rate):
    verdict = ROOF.verdict(point(6 * 32 * KIB / (rate * G), read * 32 * KIB, written * 32 * KIB, in_place=in_place))
    assert (verdict.roof, verdict.share, verdict.fault) == ("L2", pytest.approx(1), "")


def test_an_unknown_mix_is_judged_by_the_best_and_told_so():
    verdict = ROOF.verdict(Point("k", 0, 100 * G, 1, 200 * KIB, threads=1))
    assert verdict.limit == 160 * G and "reads alone reach 100 GB/s" in str(verdict)


def test_beating_the_probe_of_one_mix_is_no_fault_but_beating_all_is():
    assert [bool(ROOF.verdict(point(200 * KIB / (rate * G), 200 * KIB)).fault) for rate in (110, 170)] == [False, True]


def test_whole_lines_are_judged_and_the_stride_is_the_cause():
    strided = point(256 * MIB / (14 * G), 16 * MIB, lines=Traffic(256 * MIB))
    verdict = ROOF.verdict(strided)
    assert (verdict.roof, verdict.share, verdict.causes[0].kind) == ("DRAM", pytest.approx(0.7), "stride")
    assert verdict.causes[0].gain == near(16 * 60 / 20)  # what is used would fit in L3
    assert "whole cache lines" in verdict.remarks[0]


def test_a_gather_pays_for_the_lines_that_it_fetches_again():
    again = ((8 * KIB, Traffic(G)), (128 * MIB, Traffic(768 * MIB)))
    verdict = ROOF.verdict(point(1024 * MIB / (20 * G), 256 * MIB, revisits=again))
    assert (verdict.share, gains(verdict.point)["stride"]) == (near(1), near(4))


def test_lines_in_no_order_are_judged_by_the_gather_probe_unless_they_evidently_come_faster():
    roof = dataclasses.replace(ROOF, operations=(Ceiling("gather", "lines", 5 * G, 1, 0, 256 * MIB),))
    slow, fast = (point(256 * MIB / (rate * G), 256 * MIB, scattered=256 * MIB) for rate in (3.5, 14))
    assert [roof.verdict(one).share for one in (slow, fast)] == [near(0.7), near(0.7)]
    assert 4 < gains(slow, roof)["stride"] < 20 / 3.5 and "stride" not in gains(fast, roof)


def test_counting_tells_a_random_gather_from_an_ordered_one():
    table, index = np.ones(1 << 20), np.random.default_rng(0).integers(0, 1 << 20, 1 << 14)
    random, ordered = (roofline.count(lambda t, i: t[i], table, i).profile for i in (index, np.sort(index) // 8))
    assert random.scattered == pytest.approx(64 * np.unique(index // 8).size, rel=0.1) and not ordered.scattered


@pytest.mark.parametrize(
    ("kernel", "crossed"),
    [
        (lambda a, b: a + b.T, True),
        (lambda a, b: np.add(a, b.T, out=a), True),
        (lambda a, b: a.T.copy(), True),
        (lambda a, b: np.ascontiguousarray(a.T), True),
        (lambda a, b: a.__setitem__(..., b.T), True),
        (lambda a, b: a.T + b.T, False),
        (lambda a, b: a @ b.T, False),
        (lambda a, b: a + b[:, :1], False),
    ],
)
def test_counting_sees_numpy_go_across_the_lines_of_a_transposed_array(kernel, crossed):
    profile = roofline.count(kernel, *np.ones((2, 128, 128))).profile
    assert profile.revisits == ((128 * 64, Traffic(7 * 8 * 128**2)),) * crossed


@given(st.floats(4 * KIB, 2048 * MIB), st.floats(0, 1), st.sampled_from([1, 3, 8]))
def test_the_roof_never_jumps_or_rises_with_the_working_set(size, written, threads):
    near_, far = (
        ROOF.verdict(point(1, s * (1 - written), s * written, threads=threads)).limit for s in (size, size * 1.001)
    )
    assert 0.99 * near_ < far <= near_ * (1 + 1e-9)


@pytest.mark.parametrize("roof", [ROOF, roofline.read_roof(Path(__file__).parents[1] / "data/formats/roof.json")])
def test_there_is_no_jump_at_the_end_of_a_cache(roof):
    for size in roof.capacity_one_thread.values():
        inside, outside = (roof.verdict(Point("k", 0, G, 1, size + more, threads=1)) for more in (0, 128))
        assert inside.roof != outside.roof and outside.share == pytest.approx(inside.share, rel=0.01)


@pytest.mark.parametrize(("threads", "memory", "peak"), [(1, 20, 96), (2, 40, 192), (4, 60, 384), (None, 60, 768)])
def test_the_roof_is_that_of_the_threads_at_work(threads, memory, peak):
    assert ROOF.verdict(point(1, G, threads=threads)).limit == near(memory * G)
    assert ROOF.verdict(point(1, KIB, 0, [Operation("matmul", "float32", G)], threads)).limit == near(peak * G)


@pytest.mark.parametrize(
    ("flops", "peak"), [({"add": 1}, 48), ({"multiply": 1}, 48), ({"fma": 2}, 96), ({"fma": 2, "add": 1}, 144)]
)
def test_the_peak_is_that_of_the_balance_of_multiplies_and_adds(flops, peak):
    operations = [Operation(name, "float32", n * G, 8) for name, n in flops.items()]
    assert ROOF.verdict(point(1, KIB, 0, operations)).limit == near(peak * G)


def test_a_function_in_cache_is_bound_by_its_rate():
    verdict = ROOF.verdict(point(25_000 / (0.45 * G), 100_000, 100_000, [Operation("sin", "float32", 25_000)]))
    assert (verdict.roof, verdict.bound, verdict.share) == ("sin", "compute", pytest.approx(0.9))
    assert verdict.causes[0].kind == "functions" and "of the sin rate (500 M/s)" in str(verdict)


def test_a_function_in_a_loops_body_and_in_its_remainder_is_named_once():
    sines = [Operation("sin", "float32", count, lanes) for count, lanes in ((9e6, 8), (1e6, 1))]
    assert "computes 10 million float32 sin at 100 million a second." in str(ROOF.verdict(point(0.1, KIB, 0, sines)))


def test_a_faster_version_of_a_function_is_not_blamed_or_called_a_fault():
    verdict = ROOF.verdict(point(25_000 / (2 * G), 100_000, 100_000, [Operation("sin", "float32", 25_000)]))
    assert (verdict.roof, verdict.fault) == ("L2", "") and "functions" not in gains(verdict.point)
    assert "its sin beats the probed one" in str(verdict)


def test_temporaries():
    unfused = point(4 * 3 * G / (15 * G), 2 * G, G, launches=4, unfused=Traffic(8 * G, 4 * G), temporaries=G)
    assert gains(unfused) == {"temporaries": near(4), "threads": near(3)}


def test_page_faults_go_with_the_temporaries_but_not_with_a_new_result():
    counted = {"launches": 2, "unfused": Traffic(4 * G, 2 * G), "temporaries": G, "details": {"paging": 0.5}}
    assert gains(point(0.8, 2 * G, G, **counted))["temporaries"] == near(4)
    found = gains(point(0.8, 2 * G, G, **counted, allocated=G))
    assert (found["temporaries"], found["allocation"]) == (near(0.8 / 0.6), near(2))


def test_scalar_code_and_a_serial_sum():
    assert gains(point(1, KIB, 0, [Operation("fma", "float32", 12 * G, 1)]))["scalar"] == near(8)
    serial = point(2e-3, 8e6, 0, [Operation("add", "float32", 2e6, 1, serial=True)])
    assert gains(serial)["scalar"] == near(2e-3 / (8e6 / (60 * G)))


def test_threads_gain_what_the_cores_or_the_bandwidth_allow():
    product = [Operation("matmul", "float32", 90 * G)]
    assert gains(point(1, KIB, 0, product))["threads"] == near(8)
    assert gains(point(1, 20 * G))["threads"] == near(3)
    assert gains(point(1, KIB, 0, product, 4, details={"concurrency": 3.3}))["threads"] == near(8 / 3.3)
    assert "threads" not in gains(point(1e-6, 16 * KIB))  # starting them would take longer


@pytest.mark.parametrize("each", [5e-7, 2e-6])
def test_overhead_is_found_also_in_a_library_whose_calls_cost_more(each):
    work = 200 * KIB / (100 * G)
    first = ROOF.verdict(point(work + 1000 * each, 200 * KIB, launches=1000)).causes[0]
    assert first.kind == "overhead" and 1 / 1.6 < first.gain * work / (1000 * each) < 1.05


def test_time_that_nothing_accounts_for_is_not_blamed_on_what_is_at_hand():
    """Scalar code that takes fifty times as long as scalar code should."""
    found = gains(point(50, KIB, 0, [Operation("fma", "float32", 12 * G, 1)]))
    assert found == {"unexplained": near(50), "threads": near(8)}


def test_executed_flops_beyond_the_useful_ones_and_other_instructions():
    executed = point(1, KIB, 0, [Operation("fma", "float32", 96 * G, 8)], executed=True)
    assert "as executed" in str(ROOF.verdict(executed))
    useful = dataclasses.replace(executed, flops=48 * G)
    assert gains(useful)["redundant"] == near(2) and "as executed" not in str(ROOF.verdict(useful))
    crowded = point(3, KIB, 0, [Operation("fma", "float32", 96 * G, 8)], executed=True, instructions=36 * G)
    assert gains(crowded)["instructions"] == near(3)


def test_multiplies_and_adds_that_are_not_fused_cost_only_where_they_share_pipes():
    apart = [Operation(name, "float32", 33_000 * G) for name in ("multiply", "add")]
    assert gains(point(2, KIB, 0, apart, None, executed=True), CARD) == {"fma": near(2)}
    apart = [Operation(name, "float32", 48 * G, 8) for name in ("multiply", "add")]
    assert "fma" not in gains(point(1, KIB, 0, apart, executed=True))


@pytest.mark.parametrize(
    ("name", "dtype", "roof", "limit"),
    [("matmul", "bfloat16", "bfloat16", 700), ("matmul", "float64", "float64", 60), ("fma", "float64", "float64", 33)],
)
def test_only_matrix_products_are_judged_by_tensor_cores(name, dtype, roof, limit):
    verdict = CARD.verdict(point(1, KIB, 0, [Operation(name, dtype, 1000 * G)], None))
    assert (verdict.roof, verdict.limit) == (roof, near(limit * 1e12))


def test_a_brief_gpu_kernel_waits_for_its_launch():
    brief = point(15e-6, 1e5, threads=None, details={"device_seconds": 1.3e-6})
    verdict = CARD.verdict(dataclasses.replace(brief, spread=0.4))
    assert [(cause.kind, cause.gain) for cause in verdict.causes] == [("overhead", near(15 / 1.3))]
    assert "1.3 µs on the GPU" in str(verdict) and "something else" not in str(verdict)


def test_a_cold_point_is_judged_against_dram():
    assert ROOF.verdict(point(1e-3, 16 * KIB, details={"cold": True})).limit == 20 * G


def test_a_version_1_roof_gives_the_causes_that_it_has_rates_for():
    roof = roofline.read_roof(Path(__file__).parents[1] / "data/formats/roof.json")
    verdict = roof.verdict(point(1e-4, 100_000, 100_000, [Operation("sin", "float32", 25_000)]))
    assert (verdict.roof, verdict.causes[0].kind) == ("L2", "unexplained") and "no rate for sin" in str(verdict)
    assert "stride" in gains(point(0.01, 16 * MIB, lines=Traffic(256 * MIB)), roof)


AMOUNTS = st.just(0) | st.floats(1, 1e12)
TRAFFIC = st.builds(Traffic, AMOUNTS, AMOUNTS)
NAMES = st.sampled_from(["add", "multiply", "fma", "divide", "sin", "erf", "gamma", "matmul", "fft"])
DTYPES = st.sampled_from(["float32", "float64", "bfloat16"])
OPERATIONS = st.builds(Operation, NAMES, DTYPES, AMOUNTS, st.sampled_from([None, 1, 4, 32]), st.booleans())
PROFILES = st.builds(
    Profile,
    st.lists(OPERATIONS, max_size=4).map(tuple),
    st.booleans(),
    *(TRAFFIC, TRAFFIC, AMOUNTS, TRAFFIC, AMOUNTS, st.integers(0, 1000), st.none() | AMOUNTS, st.none() | TRAFFIC),
)


@given(PROFILES, AMOUNTS, st.floats(1e-7, 100), st.sampled_from([ROOF, CARD]), st.sampled_from([None, 1, 5, 9]))
def test_any_profile_gives_causes_in_order_and_survives_the_journal(profile, flops, seconds, roof, threads):
    verdict = roof.verdict(Point("k", flops, 1e6, seconds, 1e6, threads=threads, profile=profile))
    found = [cause.gain for cause in verdict.causes]
    assert found == sorted(found, reverse=True) and all(1.1 <= gain < float("inf") for gain in found)
    assert "nan" not in str(verdict) and Profile.from_json(profile.to_json()) == profile


@pytest.mark.parametrize("damage", ["-1", "NaN", '"7"', "null", "[7]"])
def test_a_damaged_profile_is_refused(damage):
    stored = Profile((Operation("add", "float32", 7),)).to_json()
    with pytest.raises(ValueError, match="flops"):
        Profile.from_json(stored.replace(":7", f":{damage}"))


@pytest.mark.parametrize(("spread", "shown"), [(0.01, "1.23 ms"), (0.1, "1.2 ms"), (0.8, "1 ms")])
def test_a_time_has_no_more_digits_than_are_known(spread, shown):
    assert f"\n  {shown} a call" in str(ROOF.verdict(Point("k", 1, 1e6, 1.23456e-3, spread=spread)))


def test_the_roofs_remarks_are_passed_on():
    verdict = dataclasses.replace(ROOF, remarks=("A quota applies.",)).verdict(Point("k", 1, 1, 1))
    assert verdict.remarks == ("A quota applies.",) and "A quota applies." in str(verdict)


def test_all_three_print_briefly_and_keep_users_text_as_text():
    name = "<script>\x1b[2J$x$\n"
    named = dataclasses.replace(point(1, G), name=name, remarks=(name,))
    roof = dataclasses.replace(ROOF, name=name, remarks=(name,))
    for shown in named, roof, roof.verdict(named):
        assert len(repr(shown)) < 160 and repr(shown).isprintable() and "\x1b" not in str(shown)
        assert "<script>" not in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_()


def test_the_plot_draws_the_roof_that_the_verdict_is_against():
    own = point(1, 8 * G, 0, [Operation("add", "float32", G)])
    ax = roofline.plot(own, ROOF)
    [bar] = [line for line in ax.lines if line.get_marker() == "_"]
    assert bar.get_ydata()[0] / bar.get_ydata()[1] == pytest.approx(ROOF.verdict(own).share)
    assert any("40 GB/s" in text.get_text() for text in ax.texts)  # one thread's, and not the 120 of all


def test_many_brief_launches_gain_most_from_batching():
    grids = (Grid(1e-4, 100, 2, 256, 32, 1056),)
    verdict = CARD.verdict(point(1e-3, 1e5, threads=None, grids=grids, details={"device_seconds": 1.25e-4}))
    assert [(cause.kind, cause.gain) for cause in verdict.causes] == [("overhead", near(100))]
    assert "into 1; replaying them from a CUDA graph gains 8.0x" in str(verdict)


def test_copies_to_the_host_are_named():
    copying = point(1e-3, 3e8, threads=None, transfer_seconds=8e-4, details={"device_seconds": 1e-4})
    [cause] = CARD.verdict(copying).causes
    assert cause.gain == near(10) and "the host take 800 µs" in cause.evidence


@pytest.mark.parametrize(("blocks", "gain"), [(264, 4), (8, 10), (1056, None)])
def test_too_few_blocks_gain_up_to_the_roof(blocks, gain):
    grids = (Grid(1e-2, 1, blocks, 256, 32, 1056),)
    found = gains(point(1e-2, 3e9, threads=None, grids=grids, details={"device_seconds": 1e-2}), CARD)
    assert found.get("threads") == (gain and pytest.approx(gain, rel=0.01))


@pytest.mark.parametrize(("rate", "limit"), [(20e12, 33e12), (50e12, 60e12)])
def test_given_float64_flops_meet_the_tensor_peak_only_if_they_need_it(rate, limit):
    assert CARD.verdict(Point("k", rate, 1, 1, dtype="float64")).limit == near(limit)


def test_low_occupancy_explains_a_compiled_kernel_but_not_a_matrix_product():
    timed = {"grids": (Grid(4e-3, 1, 9999, 128, 242, 264, 0.125),), "details": {"device_seconds": 4e-3}}
    [cause] = CARD.verdict(point(4e-3, 3e9, threads=None, executed=True, **timed)).causes
    assert (cause.kind, cause.gain) == ("occupancy", pytest.approx(4, rel=0.01)) and "242 registers" in cause.evidence
    product = point(4e-3, 3e9, 0, [Operation("matmul", "bfloat16", G)], None, executed=True, **timed)
    assert list(gains(product, CARD)) == ["unexplained"]


def test_the_refinement_of_a_gpus_division_goes_with_it():
    card = dataclasses.replace(CARD, operations=(Ceiling("divide", "float32", 3300 * G),))
    dividing = [Operation("divide", "float32", 3300 * G), Operation("fma", "float32", 9 * 3300 * G)]
    assert gains(point(1, KIB, 0, dividing, None, executed=True), card) == {"functions": near(10)}


@pytest.mark.parametrize(("uncoalesced", "expected"), [(9e9, {"stride": 4, "unexplained": 2}), (99e9, {"stride": 8})])
def test_uncoalesced_warps_gain_up_to_the_roof(uncoalesced, expected):
    scattered = point(8e-3, 3e9, threads=None, executed=True, accessed=Traffic(3e9), uncoalesced=uncoalesced)
    assert gains(scattered, CARD) == pytest.approx(expected, rel=0.05)


def test_further_passes_count_at_the_level_that_holds_their_data():
    again = point(1024 * MIB / (20 * G), 256 * MIB, repeats=((256 * MIB, Traffic(768 * MIB)),))
    verdict = ROOF.verdict(again)
    assert (verdict.roof, verdict.share, verdict.fault) == ("DRAM", near(1), "")
    assert (verdict.causes[0].kind, verdict.causes[0].gain) == ("reuse", near(4))


def test_passes_that_the_time_rules_out_are_dropped_and_no_fault():
    verdict = ROOF.verdict(point(256 * MIB / (16 * G), 256 * MIB, repeats=((256 * MIB, Traffic(8 * G)),)))
    assert (verdict.share, verdict.fault) == (near(0.8), "") and "reuse" not in gains(verdict.point)


def test_passes_within_the_first_cache_are_judged_by_their_loads():
    verdict = ROOF.verdict(point(1600 * KIB / (180 * G), 16 * KIB, accessed=Traffic(1600 * KIB)))
    assert (verdict.roof, verdict.share) == ("L1", near(0.9))


@pytest.mark.parametrize(
    ("core", "seconds", "gain"), [(1, 1.05, None), (1, 2.2, 2), (0.5, 1.65, 1.5), (0.1, 1.5, None)]
)
def test_a_core_and_memory_that_need_about_as_long_may_take_turns(core, seconds, gain):
    work = [Operation("fma", "float32", core * 96 * G, 8)]
    found = gains(point(seconds, 20 * G, operations=work, executed=True, instructions=core * 6 * G))
    assert found.get("overlap") == (gain and near(gain))
