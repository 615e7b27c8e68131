import invented
import pytest
from invented import case, compare

import roofline


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "scale", "verdict", "status"),
    [
        (case("k", 1.3), 1, "slower", 1),
        (case("k", 0.5), 1, "faster", 0),
        (case("k", 1.0), 1, "same", 0),
        (case("k", 1.06), 1, "unsure", 0),
        (case("k", 1.3, spread=0.6), 1, "unsure", 3),
        (case("k", 2.0, spread=1.9), 1, "unsure", 3),
        (case("k", 1.0, spread=0) | {"samples": 1}, 1, "unsure", 0),
        (case("k", 1.3) | {"best": 1.0}, 1, "unsure", 3),  # disturbed, but as fast as ever at best
        (case("k", 1.3), 0.75, "unsure", 3),  # the whole machine was slower
        (case("k", 2.0), 0.75, "slower", 1),
        (case("k", 0.5, size=1e8), 1, "faster", 0),  # less bandwidth, as it moves fewer bytes
        (case("k") | {"status": "failed"}, 1, "failed", 0),
    ],
)
def test_a_case_is_the_same_only_if_a_slowdown_is_ruled_out(tmp_path, after, scale, verdict, status):
    invented.write(tmp_path, [case("k", 1.0)], commit="a" * 40)
    invented.write(tmp_path, [after], commit="b" * 40, scale=scale)
    done = compare(tmp_path, "aaaa", "bbbb")
    assert (done.exit_code, f"1 {verdict}" in done.stdout) == (status, True)
    assert ("shows no change under" in done.stdout) == (verdict == "unsure")


def test_files_of_points_are_compared_by_name_and_order(tmp_path):
    before, after, bare = (tmp_path / f"{name}.csv" for name in ("before", "after", "bare"))
    for path, times in (before, {"a": [1, 2], "gone": [1]}), (after, {"b": [1], "a": [1, 3]}):
        roofline.save([roofline.Point(name, 1, 1, t, spread=0.01) for name in times for t in times[name]], path)
    done = compare(tmp_path, before, after)
    assert (done.exit_code, "1 slower, 1 same, 1 new, 1 missing" in done.stdout) == (1, True)
    bare.write_text("name,flops,bytes,seconds\na,1,1,1\n")
    assert "1 unsure" in compare(tmp_path, bare, bare).stdout  # its noise is not known


def test_more_steps_in_a_call_are_no_slowdown(tmp_path):
    before = invented.write(tmp_path, [case("k", 1.0, items=10)])
    assert "1 same" in compare(tmp_path, before, invented.write(tmp_path, [case("k", 3.0, items=30)])).stdout


def test_a_slower_machine_is_not_excused_by_its_roof(tmp_path):
    invented.write(tmp_path, [case("k", 1.0), case("gone")], machine="big-16cpu")
    invented.write(tmp_path, [case("k", 4.0), case("added")], machine="small-2cpu", scale=0.25)
    done = compare(tmp_path, "big", "small-2cpu:aaa")
    assert (done.exit_code, "1 slower, 1 new, 1 missing" in done.stdout) == (1, True)
    assert compare(tmp_path, "small", "big").exit_code == 0


def test_two_commits_are_compared_on_each_machine(tmp_path):
    for machine, seconds in ("one", 1), ("two", 10):
        for commit in "ab":
            invented.write(tmp_path, [case("k", seconds)], machine, commit * 40)
    assert compare(tmp_path, "aaa", "bbb").stdout.count("1 same") == 2


@pytest.mark.parametrize(("after", "cause"), [("fff", "no commit or machine"), ("ab", "several"), ("ab2", "in common")])
def test_a_side_that_cannot_be_compared_is_an_error(tmp_path, after, cause):
    invented.write(tmp_path, [case("k")], commit="ab1")
    invented.write(tmp_path, [case("other")], commit="ab2")
    with pytest.raises(ValueError, match=cause):
        raise compare(tmp_path, "ab1", after).exception


def test_many_cases_that_are_all_the_same_are_still_counted(tmp_path):
    run = invented.write(tmp_path, [case("k", n=n) for n in range(50)])
    assert "50 same" in compare(tmp_path, run, run).stdout


def test_times_are_shown_for_a_unit_of_work(tmp_path):
    for commit, seconds, items in ("a", 1, 1000), ("b", 2, 8000):
        invented.write(tmp_path, [case("toy", seconds, items=items, n=1) | {"unit": "cells"}], commit=commit * 40)
    assert "1 ms 250 µs cell" in " ".join(invented.compare(tmp_path, "aaaa", "bbbb").output.split())
