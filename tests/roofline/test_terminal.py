"""What `roofline plot` and `roofline report` print."""

import dataclasses
import re

import invented
import pytest
from invented import case
from typer.testing import CliRunner

from roofline import Point
from roofline.commands.console import application
from roofline.hardware.machine import this_hardware
from roofline.report import terminal
from roofline.report.sheets import Sheet, gather
from roofline.roof_files import to_dict
from roofline.runner import journal


def measured_here(folder, cases):
    hardware, cases = this_hardware(), list(cases)
    planned = {one["workload"]: sum(other["workload"] == one["workload"] for other in cases) for one in cases}
    path = journal.start(folder, journal.Origin(hardware.name, "b" * 40, 1e9, hardware), planned)
    for record in {"device": "cpu", "roof": to_dict(invented.roof())}, *cases:
        journal.append(path, record)


def unmeasured(status, count, reason, workload="toy"):
    return [case(workload, n=n) | {"status": status, "reason": reason.format(n)} for n in range(count)]


def concluded(folder, capsys):
    sheets, found = gather(folder)
    terminal.conclude(sheets, found.notes)
    return [[" ".join(line.split()) for line in text.splitlines()] for text in capsys.readouterr()]


def step(size, steps):
    """Four nanoseconds and 100 bytes a node update, which is half the roof."""
    updates, details = steps * size**3, {"steps": steps, "one_pass_bytes": 1}
    axes = {"backend": "numba", "variant": "fused", "size_": size}
    return case("solver", 4e-9 * updates, updates, 100 * updates, updates, details, **axes) | {"unit": "node updates"}


@pytest.mark.slow
def test_a_report_ends_with_this_machine_and_says_nothing_of_what_others_skipped(tmp_path):
    invented.write(tmp_path, [step(200, 1), *unmeasured("skipped", 30, "only elsewhere {}")], "other", scale=3)
    measured_here(tmp_path, [step(100, 7), step(200, 3), *unmeasured("skipped", 30, "no library")])
    done = CliRunner().invoke(application("roofline"), ["report", str(tmp_path)], catch_exceptions=False)
    lines = [" ".join(line.split()) for line in done.output.splitlines() if line.strip("─ ")]
    assert lines == [
        "Test Chip, 2 threads, at commit bbbbbbbb",
        "Bandwidth roofs: DRAM 50 GB/s, L3 120 GB/s, L2 200 GB/s, L1 400 GB/s",
        "Peak roofs: float32 200 GFLOP/s, float64 100 GFLOP/s",
        "solver",
        "node updates time per share of",
        "backend variant size per second node update GB/s its roof",
        "numba fused 200 250 M/s 4 ns 25 50% of DRAM",
        "Not run: toy (no library)",
        "2 cases measured, 0 failed, 30 skipped (the report says why)",
        f"Wrote {tmp_path / 'report.html'}",
    ]


def test_rows_have_their_keys_and_a_column_each_for_the_rate_and_the_time(tmp_path, capsys):
    counted = case("toy", 2, 1e9, 5e10, 10**6, order=4, access="direct", device="cpu") | {"unit": "elements"}
    invented.write(tmp_path, [counted, case("move", 0.1, 0, 1e9, n=1)])
    out, _ = concluded(tmp_path, capsys)
    assert "toy order=4 access=direct 500 k/s 2 µs element 50% of DRAM" in out
    assert "move n=1 10 GB/s 100 ps byte 20% of DRAM" in out


def test_any_number_of_failures_takes_a_few_lines(tmp_path, capsys):
    alike, unlike = unmeasured("failed", 594, "MemoryError:\n" + "x" * 5000), unmeasured("failed", 50, "bad {}", "odd")
    measured_here(tmp_path, [step(200, 1), *unlike, *alike])
    invented.write(tmp_path, [step(200, 1), *unmeasured("failed", 3, "not ours")], "other")
    out, err = concluded(tmp_path, capsys)
    assert out[-1] == "1 case measured, 644 failed"
    assert err[:2] == ["3 cases failed on other", f"644 cases failed on {this_hardware().name}:"]
    assert err[2].startswith("toy (n=0) and 593 more: MemoryError: xxx") and len(err[2]) < 250
    assert err[3:] == [*(f"odd (n={n}): bad {n}" for n in range(4)), "and 46 for other reasons, which the report gives"]


def test_failures_are_named_when_nothing_was_measured(tmp_path, capsys):
    invented.write(tmp_path, unmeasured("failed", 1, "\x1b[2Jgone"))
    assert concluded(tmp_path, capsys)[1] == ["1 case failed on box:", "toy (n=0): [2Jgone"]


def test_of_many_points_those_that_take_longest_are_listed(capsys):
    points = [Point(f"k{k}", 0, 25e6 * k, 1e-3 * k) for k in range(1, 5001)]
    points[-1] = dataclasses.replace(points[-1], bytes=1e15)
    terminal.show_points(Sheet("", "cpu", invented.roof(), points=points))
    out = capsys.readouterr().out
    assert len(out.splitlines()) < 50
    assert "5,000 points, of which these 40 take longest (1.6% of the time)" in out
    assert re.findall(r"^(k\d+) ", out, re.MULTILINE) == [f"k{k}" for k in range(5000, 4960, -1)]
    assert out.count("50% of DRAM") == 39 and "k5000: above the roof" in out


def test_a_roof_other_than_the_printed_one_is_explained(tmp_path, capsys):
    invented.write(tmp_path, [step(200, 1) | {"threads": 1}])
    out, _ = concluded(tmp_path, capsys)
    assert "numba fused 200 250 M/s 4 ns 25 100% of DRAM" in out
    assert "A case's roof is for its threads, working set and mix: here 25 GB/s" in out
