import csv
import json
from pathlib import Path

import invented
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from invented import case

import roofline
from roofline.report import export, sheets
from roofline.roof_files import save_roof, to_dict
from roofline.runner import journal, run_suite, units
from roofline.workload import OVERHEAD, Job, Workload

CASES = [case("toy", seconds=n, n=n) for n in (1, 2, 4)]


def test_runs_come_in_the_order_of_their_commits(tmp_path):
    invented.write(tmp_path, CASES, commit="a" * 40, committed=2e9)
    invented.write(tmp_path, CASES[:1], commit="b" * 40, committed=1e9)
    frame = roofline.load(tmp_path)
    assert [commit[0] for commit in frame.commit] == ["b", "a", "a", "a"]
    assert list(frame.bandwidth) == [1e9, 1e9, 5e8, 2.5e8]
    assert len(sheets.gather(tmp_path)[0][0].cases) == 3
    assert len(sheets.gather(tmp_path, commit="bb")[0][0].cases) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.jsonl", b"", "empty"),
        ("binary.jsonl", bytes(range(256)), "not a table"),
        ("list.jsonl", b"[1, 2]\n", "not a table"),
        ("future.jsonl", b'{"format": "roofline-results", "version": 2}', "version 2"),
        ("bare.jsonl", b'{"format": "roofline-results", "version": 1}', "header"),
        ("cut.json", b'{"commit_hash": "12', "cut short"),
        ("other.json", b'{"name": "a package"}', "not a benchmark result"),
        ("asv.json", b'{"commit_hash": "12", "results": {}}', "asv's figures alone"),
    ],
)
def test_a_foreign_file_is_named_and_left_out(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"no benchmark results.*{name}.*{cause}"):
        roofline.load(tmp_path)
    invented.write(tmp_path, CASES)
    with pytest.warns(UserWarning, match=f"{name}.*{cause}"):
        assert len(roofline.load(tmp_path)) == 3


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(2, 900))
def test_a_file_cut_anywhere_is_named_and_keeps_its_whole_lines(tmp_path_factory, lost):
    path = invented.write(tmp_path_factory.mktemp("cut"), CASES)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.warns(UserWarning, match=path.name):
        seconds = list(roofline.load(path).seconds)
    assert seconds in ([], [1], [1, 2])


def test_an_editor_may_change_the_line_ends(tmp_path):
    path = invented.write(tmp_path, CASES)
    clean = roofline.load(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert roofline.load(path).equals(clean)


@pytest.mark.parametrize("seconds", [0, -1, None, "fast", float("nan")])
def test_a_damaged_time_is_a_failure_and_not_a_zero(tmp_path, seconds):
    row = roofline.load(invented.write(tmp_path, [CASES[0] | {"seconds": seconds}])).iloc[0]
    assert row.status == "failed"
    assert row[["seconds", "bandwidth"]].isna().all()


def test_a_later_run_of_a_commit_replaces_only_what_it_tried(tmp_path):
    invented.write(tmp_path, CASES)
    invented.write(tmp_path, [CASES[0] | {"seconds": 9}, CASES[1] | {"status": "skipped"}], scale=2)
    [sheet] = sheets.gather(tmp_path)[0]
    rows = sheet.measured["toy"].sort_values("n")
    assert list(rows.seconds) == [9, 2, 4]
    assert [verdict.limit for verdict in rows.verdict] == [100e9, 50e9, 50e9]


def test_the_table_has_the_verdicts_of_the_report(tmp_path):
    cases = [*CASES, case("toy", flops=1e12, n=8), *invented.solver(), case("toy", n=9) | {"status": "skipped"}]
    invented.write(tmp_path, cases)
    frame = roofline.load(tmp_path).set_index(["workload", "parameters"])
    assert list(frame.share["toy"][:4]) == pytest.approx([0.02, 0.01, 0.005, 5]) and frame.share.isna().sum() == 1
    for rows in sheets.gather(tmp_path)[0][0].measured.values():
        for row in rows.itertuples():
            for name in "roof", "bound", "limit", "share", "gain":
                assert frame[name][row.workload, row.parameters] == pytest.approx(getattr(row.verdict, name))


def test_exports_keep_numbers_and_defuse_formulas(tmp_path):
    names = ["=1+1", "+1", "-2", "@SUM(A1)", " =x", "plain, with a comma"]
    cases = [case(name, seconds=1 / 3, details={"=detail": -1.5}) for name in names]
    frame = roofline.load(invented.write(tmp_path, cases))
    export.write_csv(frame, tmp_path / "table.csv")
    export.write_json(frame, tmp_path / "table.json")
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert [row["workload"] for row in rows] == [f"'{name}" for name in names[:-1]] + names[-1:]
    assert (float(rows[0]["seconds"]), rows[0]["'=detail"]) == (pytest.approx(1 / 3, rel=1e-14), "-1.5")
    exported = json.loads((tmp_path / "table.json").read_text(), parse_constant=pytest.fail)
    assert ([row["workload"] for row in exported["rows"]], exported["version"]) == (names, 1)
    assert roofline.load(tmp_path).attrs["notes"] == []


def test_a_time_is_given_for_each_unit_of_work(tmp_path):
    steps = [case("toy", seconds=0.5 * n, items=100 * n, n=n) | {"unit": "node updates"} for n in (4, 40)]
    others = [
        case("copy", 2, 0, 8e9),
        case("gemm", 2, 4e9, 1e6),
        case("empty", 3e-6, items=9) | {"limited_by": OVERHEAD},
    ]
    frame = roofline.load(invented.write(tmp_path, steps + others))
    assert [units.pace(row.unit_seconds, row.work_unit) for row in frame.itertuples()] == [
        *["5 ms per node update"] * 2,
        *("250 ps per byte", "500 ps per flop", "3 µs per call"),
    ]
    rates = [units.rate(row.unit_rate, row.work_unit) for row in frame.itertuples()]
    assert rates[1:] == ["200 node updates/s", "4 GB/s", "2 GFLOP/s", "333 k calls/s"]


def test_a_job_that_no_roof_limits_gets_no_verdict(tmp_path):
    def prepare(limit_):
        return Job(lambda: 1.0, 0, 8, 8, self_timed=True, limited_by=limit_)

    path = run_suite(
        [Workload("toy", prepare, {"limit_": ("", "network")}, budget=0.001)], tmp_path, ["cpu"], roofs=False
    )
    journal.append(path, {"device": "cpu", "roof": to_dict(invented.roof())})
    frame = roofline.load(path)
    assert (list(frame.roof.notna()), list(frame.gain.notna())) == ([True, False], [True, False])
    assert frame.limited_by[1] == "network"
    assert [bool(verdict) for verdict in sheets.gather(path)[0][0].measured["toy"].verdict] == [True, False]


@pytest.mark.slow
def test_stored_transfers_messages_and_overhead_tests_have_no_roof():
    rows = roofline.load(Path(__file__).parents[2] / "results").query("status == 'ok'")
    free = rows.eval("workload == 'mpi_link' or phase == 'transfer' or (workload == 'expression' and size == 1024)")
    free |= rows.eval("workload == 'mandelbrot' and scope == 'total' and device == 'gpu'")
    assert list(rows.limited_by.notna()) == list(rows.share.isna()) == list(free)


def test_many_runs_of_one_commit_give_each_case_from_the_last_that_tried_it(tmp_path):
    failed, skipped = {"status": "failed", "reason": "ok"}, {"status": "skipped", "reason": "ok"}
    invented.write(tmp_path, [case("toy", 1, status_="ok", n=n) for n in range(5)])
    invented.write(tmp_path, [case("toy", 2, status_="ok", n=n) | (failed if n == 2 else {}) for n in (1, 2, 3)])
    invented.write(tmp_path, [case("toy", 3, status_="ok", n=n) | (skipped if n < 3 else {}) for n in range(4)])
    rows = sheets.gather(tmp_path)[0][0].cases.sort_values("n")
    assert list(rows.seconds.fillna(0)) == [1, 2, 0, 3, 1] and list(rows.status)[2] == "failed"


def test_a_line_that_is_damaged_within_is_named(tmp_path):
    path = invented.write(tmp_path, CASES)
    path.write_text(path.read_text().replace('"n":2}', '"n":2'))
    with pytest.warns(UserWarning, match="damaged line.*line 4|cut short"):
        assert list(roofline.load(path).seconds) == [1, 4]
    assert "line 4" in sheets.gather(path)[1].notes[0]


def test_a_history_has_the_chosen_cases_of_every_run_however_it_was_saved(tmp_path):
    for number in range(4):
        cases = [case(name, 10 * number + n, n=n) for n in (1, 2) for name in ("toy", "toys")]
        cases[2] |= {"status": "failed", "reason": "toy"} if number == 1 else {}
        path = invented.write(tmp_path, cases, commit=f"{number}" * 40, committed=1e9 + number)
        if number == 2:  # as another tool might write it
            lines = (json.dumps(json.loads(line), sort_keys=True) for line in path.read_text().splitlines())
            path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    [sheet], found = sheets.gather(tmp_path)
    view = sheets.View(sheet, roofline.Study("Toys", columns={"toy": ["n"]}))
    assert (list(view.history("toy", ["n=2"]).seconds), found.notes) == ([2, 22, 32], [])
    assert list(view.history("toy").seconds) == [1, 2, 11, 21, 22, 31, 32]


def test_the_page_and_an_export_judge_by_the_same_given_roof(tmp_path):
    invented.write(tmp_path / "runs", [case("copy", 1, 0, 25e9), case("half", 1, 1e9, 0) | {"dtype": "float16"}])
    save_roof(invented.roof(2), tmp_path / "faster.json")
    [sheet], found = sheets.gather(tmp_path / "runs", tmp_path / "faster.json")
    shown = [verdict and verdict.share for rows in sheet.measured.values() for verdict in rows.verdict]
    assert shown == [pytest.approx(0.25), None]
    assert list(export.everything([sheet], found).share.fillna(0)) == pytest.approx([0.25, 0])
