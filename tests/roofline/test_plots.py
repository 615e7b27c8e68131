from xml.etree import ElementTree

import invented
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import roofline
from nife.workloads.mpi import figures as mpi_figures
from nife.workloads.solver import figures, paper_figures
from roofline import Point, Roof
from roofline.commands.console import application
from roofline.model import Ceiling
from roofline.report import alignment, roof_lines, sheets
from roofline.roof_files import save_roof

HOSTILE = "<b>$x_1 and $\\frac{"


def draw(points, roof=None, **options):
    return roofline.plot(points, roof or invented.roof(), Figure(figsize=(7.2, 4.8)).subplots(), **options)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def command(*arguments):
    return CliRunner().invoke(application("roofline"), ["plot", *map(str, arguments)], catch_exceptions=False)


def test_the_roofs_and_a_point_are_where_the_model_puts_them():
    ax = draw([Point("k", flops=4e9, bytes=2e9, seconds=0.5)])
    lines = [np.array(line.get_xydata()) for line in ax.lines]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert any(np.array_equal(line, [[2, 8]]) for line in lines)
    assert any(np.allclose(line[:, 1], 50 * line[:, 0]) and np.allclose(line[-1], [4, 200]) for line in lines)
    assert {"STREAM triad 40 GB/s", "SGEMM 180 GFLOP/s", "DGEMM 88 GFLOP/s", "DRAM bandwidth 50 GB/s", "k"} <= {
        *texts(ax)
    }
    assert "L2 cache 200 GB/s" not in texts(ax)
    assert "L2 cache 200 GB/s" in texts(draw([], cache_aware=True))


def test_points_beyond_the_roof_or_off_the_log_scale_are_not_hidden():
    ax = draw([Point("impossible", 1e15, 1e9, 1), Point("copy", 0, 1e9, 1)], Roof({"DRAM": 5e10}, {}))
    assert ax.get_ylim()[1] > 1e6
    assert {"Not shown, having no flops or no bytes: copy", "This roof gives bandwidth only, and no peak"} <= {
        *texts(ax)
    }


def test_a_point_of_another_device_is_refused():
    with pytest.raises(ValueError, match="ran on the gpu"):
        draw([Point("k", 1, 1, 1, device="gpu")])


@pytest.mark.slow
def test_a_name_stays_text(tmp_path):
    draw([Point(HOSTILE, 1e9, 1e9, 1)]).figure.savefig(tmp_path / "own.png")
    (tmp_path / "points.csv").write_text(f"name,flops,bytes,seconds\n{HOSTILE},1e9,25e9,1\n[red]x,1e9,1e9,1\n")
    save_roof(invented.roof(), tmp_path / "roof.json")
    done = command(tmp_path / "points.csv", "--roof", tmp_path / "roof.json", "-o", tmp_path, "--format", "svg")
    assert HOSTILE in ElementTree.parse(tmp_path / "cpu-roofline.svg").getroot().itertext()
    assert all(text in done.stdout for text in (HOSTILE, "[red]x", "50%"))


@pytest.mark.slow
def test_a_failed_case_is_named_and_not_drawn(tmp_path):
    cases = list(invented.solver((37, 61)))
    cases[0] |= {"status": "failed", "reason": "wrong at node 5"}
    invented.write(tmp_path, cases)
    assert (
        "solver (backend=numpy, variant=operators, size=37): wrong at node 5"
        in command(tmp_path, "--format", "svg").stderr
    )
    assert {"cpu-roofline", "cpu-runtime", "cpu-bandwidth"} <= {
        file.stem for file in tmp_path.glob("figures/box/*.svg")
    }
    runtime = next(figures.sizes(invented.view(tmp_path, "Wave solver")))
    assert {series.name: list(series.x) for series in runtime.panels[0].series}["NumPy operators"] == [61]


def test_another_roof_needs_one_device_to_apply_to(tmp_path):
    for machine in "one", "two":
        invented.write(tmp_path / "results", invented.solver((37,)), machine)
    save_roof(invented.roof(scale=2), tmp_path / "roof.json")
    with pytest.raises(ValueError, match="one cpu, two cpu"):
        sheets.gather(tmp_path / "results", tmp_path / "roof.json")
    [sheet], _ = sheets.gather(tmp_path / "results/two", tmp_path / "roof.json")
    assert sheet.measured["solver"].verdict.iloc[0].limit == 2 * invented.roof().bandwidth["L3"]


def test_a_folder_from_probe_can_be_drawn(tmp_path):
    for device in "cpu", "gpu":
        save_roof(invented.roof(device=device), tmp_path / f"roof-{device}.json")
    assert [sheet.roof.device for sheet in sheets.gather(tmp_path)[0]] == ["cpu", "gpu"]
    assert [sheet.roof.device for sheet in sheets.gather(tmp_path / "roof-gpu.json")[0]] == ["gpu"]


def test_the_2009_times_are_set_against_a_hundred_steps(tmp_path):
    invented.write(tmp_path, [invented.case("paper", 8, details={"steps": 5}, backend="numpy", size_=200)])
    _, table = paper_figures.experiment(invented.view(tmp_path, "The 2009 experiment"))
    assert (table.columns[-1], table.rows[-1][-1]) == ("NumPy", "160 s (3.7×, from 5 steps)")


def test_a_rate_has_the_time_for_one_unit_beside_it_whatever_the_steps_in_a_call(tmp_path):
    cases = list(invented.solver((100,)))[-1:]
    cases[0] |= {"seconds": 0.028, "q25": 0.028, "q75": 0.028, "items": 7e6}
    cases[0]["details"]["steps"] = 7
    invented.write(tmp_path, cases)
    runtime, _, throughput = figures.sizes(invented.view(tmp_path, "Wave solver"))
    for chart, value, beside in (runtime, 4, "250"), (throughput, 250, "4 ns"):
        [panel] = chart.panels
        assert (list(panel.series[0].y), panel.inverse(value)) == ([pytest.approx(value)], beside)
    [ax] = throughput.figure("").axes
    [right] = ax.child_axes
    assert dict(zip(right.get_yticks(), (t.get_text() for t in right.get_yticklabels()), strict=True))[200] == "5 ns"


def test_latency_is_the_time_of_the_shortest_message(tmp_path):
    times, details = {32768: 31e-6, 8: 270e-6, 10**7: 1e-3}, {"library": "MPI", "route": "one host"}
    invented.write(tmp_path, [invented.case("mpi_link", t, 0, n, 0, details, message=n) for n, t in times.items()])
    [sheet], _ = sheets.gather(tmp_path)
    [chart] = mpi_figures.messages(next(view for view in sheet.views.values() if "mpi_link" in view.measured))
    assert "Latency is 270 µs, for 8 B, and bandwidth 10 GB/s each way, for 10 MB." in chart.caption
    assert chart.caption.endswith("A message of 32.8 kB is quicker, at 31 µs.")


def test_the_legend_says_what_each_variant_of_the_copy_does(tmp_path):
    invented.write(tmp_path, invented.offsets())
    [legend] = next(alignment.offsets(invented.view(tmp_path, "Offsets"))).figure("").legends
    said = dict(text.get_text().split(": ") for text in legend.get_texts() if ": " in text.get_text())
    assert [*said] == ["plain", "peeled", "staged"] and "stores are aligned" in said["peeled"]


def test_a_roof_is_named_for_what_it_limits_and_not_for_its_probe():
    ceilings = [Ceiling("sum of 3", "DRAM", 3.12e12), Ceiling("triad", "DRAM", 3e12), Ceiling("FMA", "float32", 6e13)]
    roof = Roof.over(ceilings, name="H100 HBM3")
    assert {"HBM bandwidth 3.12 TB/s", "STREAM triad 3 TB/s", "float32 peak\n60 TFLOP/s"} <= {*texts(draw([], roof))}
    assert "HBM by adding three arrays into a fourth" in roof_lines.origins(roof, cache_aware=False)


@pytest.mark.slow
def test_a_crowd_of_points_is_an_image_within_the_vector_file(tmp_path):
    rows = (f"k{k},{1e6 * (1 + k % 97)},{1e6 * (1 + k % 89)},{1 + k % 83}\n" for k in range(5000))
    (tmp_path / "points.csv").write_text("name,flops,bytes,seconds\n" + "".join(rows))
    save_roof(invented.roof(), tmp_path / "roof.json")
    done = command(tmp_path / "points.csv", "--roof", tmp_path / "roof.json", "-o", tmp_path, "--format", "svg")
    svg = (tmp_path / "cpu-roofline.svg").read_text()
    assert "5,000 points, too many to name" in svg and svg.count("<use") < 100 and "<image" in svg
    assert len(done.output.splitlines()) < 60


@pytest.mark.slow
def test_a_report_says_which_of_many_points_it_lists_and_an_export_has_all(tmp_path, monkeypatch):
    monkeypatch.setattr("roofline.report.page.cases.MOST_POINTS", 2)
    monkeypatch.setattr("roofline.report.export.SHARE", 2)
    roofline.save([Point(f"k{k}", 0, 25e9, k) for k in (1, 5, 2, 4, 3)], tmp_path / "points.csv")
    save_roof(invented.roof(), tmp_path / "roof.json")
    for output in "report.html", "all.csv":
        arguments = "report", tmp_path / "points.csv", "--roof", tmp_path / "roof.json", "-o", tmp_path / output
        CliRunner().invoke(application("roofline"), list(map(str, arguments)), catch_exceptions=False)
    page, table = (tmp_path / "report.html").read_text(), pd.read_csv(tmp_path / "all.csv")
    assert "all 5 of your kernels" in page and '"values":["k5","k4"]' in page
    assert list(table.share) == pytest.approx([0.5 / k for k in (1, 5, 2, 4, 3)])


def test_a_width_that_text_cannot_fit_is_refused(tmp_path):
    save_roof(invented.roof(), tmp_path / "roof.json")
    with pytest.raises(ValueError, match=r"from 3\.5 to 20 inches"):
        command("--roof", tmp_path / "roof.json", "-o", tmp_path, "--width", "2")
