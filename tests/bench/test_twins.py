"""The causes of verdicts, against what mended twins gained in a recorded run."""

from collections import Counter
from pathlib import Path

from nife.workloads.twins.figures import gains
from nife.workloads.twins.on_cpu import PAIRS
from roofline.report.sheets import gather


def test_the_first_cause_is_the_planted_one_and_its_gain_is_the_twins():
    sheet = next(one for one in gather(Path(__file__).parents[1] / "data" / "twins.jsonl")[0] if one.device == "cpu")
    [table] = gains(sheet)
    assert [row[0] for row in table.rows] == list(PAIRS)
    for name, planted, first, *_, ratio in table.rows:
        assert first == planted and 1 / 1.5 < float(ratio) < 1.5, name
    kinds = "temporaries", "stride", "scalar", "functions", "threads", "overhead"
    assert Counter(row[1] for row in table.rows) == dict.fromkeys(kinds, 2)
