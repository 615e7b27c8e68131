import re
from html.parser import HTMLParser

import invented
import pytest
import stored_runs
from invented import case
from typer.testing import CliRunner

from roofline.commands.console import application
from roofline.roof_files import save_roof

pytestmark = pytest.mark.slow

HOSTILE = '<b>$x_1 "><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(re.sub("<template>.*?</template>", "", path.read_text()))  # these get new ids when they are used
        self.text = " ".join(" ".join(self.texts).split())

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
    stored = [one for one in stored_runs.with_a_gpu().cases if one["device"] == "cpu"]
    invented.write(folder, stored, commit="0" * 40, committed=1e8)
    invented.write(folder, [*stored, case("toy", n=1) | {"status": "failed", "reason": HOSTILE}, case(HOSTILE)])
    (folder / "foreign.json").write_text("{}")
    (folder / "points.csv").write_text('name,flops,bytes,seconds\n"{}",1e9,1e9,1\n'.format(HOSTILE.replace('"', '""')))
    report(folder, "--points", folder / "points.csv")
    return Page(folder / "report.html")


def test_every_study_is_there(page):
    wanted = ["Roofline", "Cache-aware roofline", "Runtime against mesh size", "Scaling with threads"]
    wanted += ["Stress against acceleration", "Time per operator and transfer", "4K aliasing"]
    wanted += ["Runtime against offset, float32 copy"]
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
    links = [value.partition("?")[0] for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    names = [f"#{value}" for name, value in page.attributes if name == "id"]
    assert ({*links} - {*names}, len(names)) == ({"data:,"}, len({*names}))
    assert set(re.findall(r"https?://[^\s\"']+", page.text)) == {"http://www.w3.org/2000/svg"}


def test_the_licence_of_the_table_goes_with_it(page):
    assert re.search(r"Copyright \(c\) [\d-]+ Oli Folkerd Permission is hereby granted", page.text)


def test_names_stay_text(page):
    assert HOSTILE in page.texts and "alert(1)" not in page.texts


def test_the_history_names_its_commits(page):
    assert {"00000000", "aaaaaaaa"} <= {*page.texts}


def test_what_is_missing_is_named(page):
    assert any(text.startswith("foreign.json was left out") for text in page.texts)


def test_a_roof_from_a_file_is_not_said_to_be_of_the_run(page, tmp_path):
    invented.write(tmp_path / "runs", [case("toy", n=1)])
    save_roof(invented.roof(2), tmp_path / "other.json")
    report(tmp_path / "runs", "--roof", tmp_path / "other.json")
    text = Page(tmp_path / "runs/report.html").text
    assert "The roof comes from the file other.json" in text and "same run" not in text
    assert "measured in the same run" in page.text


def test_a_commit_whose_cases_all_failed_is_not_passed_over_in_silence(tmp_path):
    invented.write(tmp_path, [case("toy", n=1)], committed=1e8)
    invented.write(tmp_path, [case("toy", n=1) | {"status": "failed", "reason": "wrong"}], commit="b" * 40)
    assert "bbbbbbbb measured nothing" in report(tmp_path).stderr
    assert "bbbbbbbb measured nothing on box (1 case failed), so aaaaaaaa is" in Page(tmp_path / "report.html").text


def test_links_do_not_depend_on_other_machines_or_sections(tmp_path):
    def links():
        report(tmp_path)
        return {value for name, value in Page(tmp_path / "report.html").attributes if name == "id" and "cpu" in value}

    invented.write(tmp_path, [case("aliasing", memory="DRAM", kernel="copy", distance=0)], machine="m")
    before = links()
    invented.write(tmp_path, [case("toy")], machine="a")
    invented.write(tmp_path, invented.solver((37,)), machine="m")
    assert "m-cpu/offsets/aliasing" in before and before < links()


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
    assert "No roof was measured, so there are no verdicts." in Page(tmp_path / "report.html").texts
