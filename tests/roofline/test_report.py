import re
from html.parser import HTMLParser
from pathlib import Path

import invented
import pytest
from invented import case
from typer.testing import CliRunner

from roofline.commands.console import application
from roofline.roof_files import save_roof
from roofline.runner import journal

pytestmark = pytest.mark.slow

HOSTILE = '<b>$x_1 "><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


def report(*arguments):
    return CliRunner().invoke(application("roofline"), ["report", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The cases of a real run under two commits, with a failure, a foreign file and hostile names added."""
    folder = tmp_path_factory.mktemp("results")
    stored = journal.read(min(Path(__file__).parents[2].glob("results/amd-epyc-2cpu-256bit-*/*.jsonl")))
    invented.write(folder, stored.cases, commit="0" * 40, committed=1e8)
    gaps = [case("toy", n=1) | {"status": "failed", "reason": HOSTILE}, case("toy", n=2) | {"status": "skipped"}]
    invented.write(folder, [*stored.cases, *gaps, case(HOSTILE)])
    (folder / "foreign.json").write_text("{}")
    (folder / "points.csv").write_text('name,flops,bytes,seconds\n"{}",1e9,1e9,1\n'.format(HOSTILE.replace('"', '""')))
    report(folder, "--points", folder / "points.csv")
    return Page(folder / "report.html")


def test_every_study_is_there(page):
    wanted = ["Roofline", "Cache-aware roofline", "Runtime against mesh size", "Scaling with threads"]
    wanted += ["Stress against acceleration", "Time per operator and transfer", "4K aliasing"]
    wanted += ["Runtime against offset, float32 copy", "Runtime against offset, float64 copy"]
    wanted += ["Spectral elements per second", "A fused expression", "Mandelbrot", "Throughput by commit", "Verdicts"]
    assert [heading for heading in wanted if heading not in page.texts] == []
    assert not any("which lack" in text for text in page.texts)


def test_the_published_times_stand_beside_todays(page):
    cells = [text for text in page.texts if text]
    row = cells[cells.index("597.46 s") - 1 :][:6]
    assert row[:4] == ["200³", "597.46 s", "894.26 s", "53.934 s"]
    seconds, speedup = re.fullmatch(r"([\d.]+) s \(([\d.]+)×, from \d+ steps?\)", row[4]).groups()
    assert float(seconds) * float(speedup) == pytest.approx(597.46, rel=0.05)
    assert "Fortran (2009 hardware)" in cells


def test_the_page_needs_no_other_file(page):
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    names = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {*links} - names == {"data:,"}


def test_points_have_details_to_hover_over(page):
    tips = [value for name, value in page.attributes if name == "data-tip"]
    assert any(
        re.match(r"solver \(backend=numba, variant=fused, size=200\)\n(.*\n)+.*GB/s.*\n\d+% of the", t) for t in tips
    )
    assert any(tip.startswith(HOSTILE) for tip in tips)


def test_names_stay_text(page):
    assert HOSTILE in page.texts
    assert (page.tags.count("script"), page.tags.count("b")) == (1, 2)  # the page's own


def test_what_is_missing_is_named(page):
    assert {"toy (n=1)", "toy (n=2)", "failed", "skipped"} <= {*page.texts}
    assert any(text.startswith("foreign.json was left out") for text in page.texts)


def test_points_export_with_their_verdicts_but_not_over_their_own_file(tmp_path):
    points, roof = tmp_path / "points.csv", tmp_path / "roof.json"
    points.write_text("name,flops,bytes,seconds\n=1+1,1e9,25e9,1\n")
    save_roof(invented.roof(), roof)
    report(points, "--roof", roof, "-o", tmp_path / "out.csv")
    assert re.fullmatch(
        r"'=1\+1,ok,.*,DRAM,memory,50000000000,0.5,2", (tmp_path / "out.csv").read_text().splitlines()[1]
    )
    with pytest.raises(ValueError, match="also an input"):
        report(points, "--roof", roof, "-o", points)


def test_an_export_replaces_an_earlier_one_but_no_roof(tmp_path):
    save_roof(invented.roof(), tmp_path / "roof-cpu.json")
    with pytest.raises(ValueError, match="not an earlier export"):
        report(tmp_path, "-o", tmp_path / "roof-cpu.json")
    assert [report(tmp_path, "-o", tmp_path / "table.json").exit_code for _ in range(2)] == [0, 0]


def test_a_run_without_a_roof_is_reported_without_verdicts(tmp_path):
    path = invented.write(tmp_path, [case("toy", n=1)])
    header, _, row = path.read_text().splitlines(keepends=True)
    path.write_text(header + row)
    report(tmp_path)
    assert "toy: 1 case" in Page(tmp_path / "report.html").texts
