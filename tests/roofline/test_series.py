"""Users' points in several series, on the roofline and against size."""

from xml.etree import ElementTree

import invented
import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import roofline
from roofline import Point
from roofline.commands.console import application
from roofline.report import own_points
from roofline.roof_files import save_roof

ROOF = invented.roof()
BEFORE = [Point("a", 1e9, 4e9, 1), Point("b", 8e9, 1e9, 4), Point("gone", 1e9, 1e9, 9), Point("copy", 0, 1e9, 1)]
AFTER = [Point("b", 8e9, 1e9, 0.5), Point("a", 1e9, 1e9, 0.1), Point("copy", 0, 1e9, 0.5)]


def axes():
    return Figure(figsize=(7.2, 4.8)).subplots()


def arrows(ax):
    drawn = (text for text in ax.texts if (getattr(text, "arrowprops", None) or {}).get("arrowstyle") == "-|>")
    return [(text.xyann, text.xy) for text in drawn]


def texts(ax):
    return sorted(text.get_text() for text in ax.texts)


def markers(ax):
    return {
        tuple(xy): line.get_color() for line in ax.lines if line.get_linestyle() == "None" for xy in line.get_xydata()
    }


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def sweep(name, seconds=1e-9):
    return [Point(name.format(n), n, 8 * n, n * seconds, 4 * n) for n in (1 << 24, 1 << 10, 1 << 18)]


def test_arrows_join_points_of_one_name_from_before_to_after():
    ax = roofline.plot({"_before $": BEFORE, "after": iter(AFTER)}, ROOF, axes())
    assert arrows(ax) == [((0.25, 1), (1, 10)), ((8, 2), (8, 16))]
    assert legend(ax) == ["_before $", "after"]
    assert [texts(ax).count(name) for name in ("a", "b", "gone")] == [1, 1, 1]
    assert not arrows(roofline.plot({"one": BEFORE, "other": AFTER}, ROOF, axes(), arrows=False))
    assert arrows(roofline.plot({"naive": BEFORE[0], "fused": AFTER[0]}, ROOF, axes())) == [((0.25, 1), (8, 16))]


def test_two_calls_draw_what_one_would():
    once = roofline.plot({"before": BEFORE, "after": AFTER}, ROOF, axes())
    twice = roofline.plot({"after": AFTER}, invented.roof(), roofline.plot({"before": BEFORE}, ROOF, axes()))
    for look in texts, markers, arrows, legend, lambda ax: (len(ax.lines), ax.get_xlim(), ax.get_ylim()):
        assert look(once) == look(twice)
    assert np.allclose(once.get_position().bounds, twice.get_position().bounds)


def test_a_second_call_keeps_the_first_points_in_view_and_the_users_own_lines():
    ax = roofline.plot(Point("far", 1e5, 1e9, 1), ROOF, axes())
    [own] = ax.plot([1, 2], [3, 4])
    roofline.plot(Point("near", 1e12, 1e9, 1), invented.roof(scale=10), ax)
    assert own in ax.lines and len({*markers(ax).values()}) == 2
    assert all(ax.viewLim.contains(*place) for place in markers(ax))
    assert [texts(ax).count(text) for text in ("far", "STREAM triad 40 GB/s", "STREAM triad 400 GB/s")] == [1, 1, 1]
    ax.clear()
    assert len(markers(roofline.plot(BEFORE[0], ROOF, ax))) == 1


def test_a_refused_call_leaves_the_axes_as_they_were():
    ax = roofline.plot(BEFORE, ROOF, axes())
    children = ax.get_children()
    for bad in {"a": [1]}, "before.csv", Point("k", 1, 1, 1, device="gpu"):
        with pytest.raises(ValueError):
            roofline.plot(bad, ROOF, ax)
    with pytest.raises(ValueError, match="axes of its own"):
        roofline.plot_sweep(BEFORE, ROOF, ax)
    assert ax.get_children() == children


def test_a_sweep_is_bandwidth_against_size():
    ax = roofline.plot_sweep({"before": sweep("triad")}, ROOF, axes())
    roofline.plot_sweep({"after": sweep("triad n={}", 0.5e-9)}, ROOF, ax)
    curves = [line.get_xydata() for line in ax.lines if line.get_marker() in ("o", "s")]
    assert np.allclose(curves, [[(size, rate) for size in (1 / 256, 1, 64)] for rate in (8, 16)])
    assert legend(ax) == ["before: triad", "after: triad n=N", "Roof: Test Chip"]
    [roof] = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "--"]
    assert roof[1:-1].tolist() == [[1 / 16, 400], [1 / 16, 200], [1, 200], [1, 120], [32, 120], [32, 50]]


@pytest.mark.parametrize(
    ("names", "kernels"),
    [
        (["3D float32 8", "3D float32 16", "3D float64 8"], ["3D float32 N", "3D float64 8"]),
        (["sum_1e3", "sum_1e6", "stencil7", "stencil27"], ["sum_N", "stencil7", "stencil27"]),
        (["order 2", "order 2", "order 4", "order 4"], ["order 2", "order 4"]),
    ],
)
def test_the_points_of_a_kernel_are_told_by_their_names(names, kernels):
    assert [*own_points.sweeps([Point(name, 1, 1, 1) for name in names])] == kernels


@pytest.mark.slow
def test_saved_points_are_drawn_and_reported_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_roof(ROOF, "roof.json")
    roofline.save(BEFORE + sweep("triad"), "before.csv")
    roofline.save(AFTER + sweep("triad", 0.5e-9), "after.csv")

    def run(line):
        return CliRunner().invoke(application("roofline"), line.split(), catch_exceptions=False).stdout

    assert "after: b" in run("plot before.csv after.csv --roof roof.json --format svg")
    assert {"before", "after", "gone"} <= {*ElementTree.parse("figures/cpu-roofline.svg").getroot().itertext()}
    assert {"before: triad", "after: triad"} <= {*ElementTree.parse("figures/cpu-sweep.svg").getroot().itertext()}
    run("report --points before.csv --points after.csv --roof roof.json")
    assert "Arrows lead from each file" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="also an input"):
        run("report before.csv after.csv --roof roof.json -o after.csv")
