from xml.etree import ElementTree

import invented
import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import roofline
from nife.workloads.solver import figures, paper_figures
from roofline import Point, Roof
from roofline.commands.console import application
from roofline.report import sheets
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
