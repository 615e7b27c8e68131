"""No text of a figure touches another, a line or a point, and each label is plainly that of its own point."""

import dataclasses
from pathlib import Path

import drawn
import invented
import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from shapely import LineString, Polygon
from shapely import Point as Spot

import roofline
from nife.workloads import studies
from roofline import Point, Roof
from roofline.report import geometry
from roofline.report.layout import NARROW, WIDE
from roofline.report.rooflines import Roofline
from roofline.report.sections import charts, sections
from roofline.report.sheets import gather
from roofline.report.style import RC

MACHINES = sorted({file.parent for file in Path(__file__).parents[2].glob("results/*/*.jsonl")})


@pytest.fixture(autouse=True)
def style():
    with matplotlib.rc_context(RC):
        yield


@pytest.fixture(scope="module", params=MACHINES, ids=lambda folder: folder.name)
def stored(request):
    """The title and the charts of each device of one machine."""
    sheets = (dataclasses.replace(sheet, studies=studies()) for sheet in gather(request.param)[0])
    return [(sheet.title, chart) for sheet in sheets for chart in charts(sections(sheet))]


def unlabelled(figure):
    return [text.get_text() for ax in figure.axes for text in ax.texts if text.get_text().startswith("No room")]


def is_roofline(chart):
    return isinstance(chart.panels[0], Roofline)


def scattered(count, seed, name="kernel {}"):
    random = np.random.default_rng(seed)
    intensity, slowdown = 10 ** random.normal(0, 0.7, count), 1 + 10 ** random.normal(0, 0.6, count)
    seconds = slowdown * np.maximum(1 / 50, intensity / 200)
    return [Point(name.format(k), 1e9 * intensity[k], 1e9, seconds[k], dtype="float32") for k in range(count)]


def axes(width=WIDE):
    return Figure(figsize=(width, 4.8)).add_axes((0.9 / width, 0.11, 1 - 1.05 / width, 0.82))


@pytest.mark.slow
@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_the_figures_of_each_stored_machine(stored, width):
    assert any(is_roofline(chart) for _, chart in stored)
    for title, chart in stored:
        figure = chart.figure(title, width=width)
        assert drawn.faults(figure) == [], (title, chart.name)
        assert width == NARROW or not unlabelled(figure), (title, chart.name)


def disturbed(panel, random):
    """With each ceiling, time and count of bytes changed, as on another day or by another kernel."""

    def factor(spread):
        return float(np.exp(random.normal(0, spread)))

    ceilings = [dataclasses.replace(one, rate=one.rate * factor(0.1)) for one in panel.roof.ceilings]
    known = {name: getattr(panel.roof, name) for name in ("name", "device", "threads", "capacity")}
    moved = {}
    for group in panel.groups.values():
        slower, traffic = factor(0.25), factor(0.2)
        for point in group:
            seconds = point.seconds * slower * factor(0.08)
            moved[point] = dataclasses.replace(point, seconds=seconds, bytes=point.bytes * traffic)
    return dataclasses.replace(
        panel,
        roof=Roof.over(ceilings, **known),
        groups={name: [moved[point] for point in group] for name, group in panel.groups.items()},
        labels={moved[point]: text for point, text in panel.labels.items()},
        ladders=[[moved[point] for point in ladder] for ladder in panel.ladders],
        minor={moved[point] for point in panel.minor},
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_rooflines_of_each_stored_machine_with_other_figures(stored, seed):
    random = np.random.default_rng(seed)
    for title, chart in (pair for pair in stored if is_roofline(pair[1])):
        changed = dataclasses.replace(chart, panels=[disturbed(panel, random) for panel in chart.panels])
        figure = changed.figure(title, width=WIDE if seed % 3 else NARROW)
        assert drawn.faults(figure) == [], (title, chart.name)
        assert not (seed % 3 and unlabelled(figure)), (title, chart.name)


def test_a_series_has_one_colour_in_all_figures_and_whichever_others_were_measured(stored):
    looks = {}
    for _, chart in stored:
        alone = [
            dataclasses.replace(chart, panels=[dataclasses.replace(panel, series=[one])])
            for panel in chart.panels
            for one in (() if is_roofline(chart) else panel.series)
        ]
        for name, style in (pair for each in (chart, *alone) for pair in each.styles.items()):
            looks.setdefault(name, set()).add(style["color"])
    assert {name: colours for name, colours in looks.items() if len(colours) > 1} == {}


@pytest.mark.slow
@pytest.mark.parametrize(("count", "seed"), [(1, 0), (5, 1), (12, 2), (20, 3), (30, 4)])
def test_each_of_a_users_points_gets_its_label(count, seed):
    ax = roofline.plot(scattered(count, seed), invented.roof(), axes(), cache_aware=seed % 2)
    assert drawn.faults(ax.figure) + unlabelled(ax.figure) == []


@pytest.mark.slow
@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_labels_keep_clear_of_arrows_bars_and_the_legend(width):
    before = scattered(8, 5)
    after = [dataclasses.replace(point, bytes=point.bytes / 2, seconds=point.seconds / 1.5) for point in before]
    ax = roofline.plot({"before the change": before, "after the change": after}, invented.roof(), axes(width))
    assert drawn.faults(ax.figure) == []


def test_the_legend_of_a_sweep_covers_no_line():
    sweeps = {f"version {k}": [Point("triad", n, n, n / 1e10 / k, n) for n in (1e4, 1e6, 1e9)] for k in range(1, 6)}
    assert drawn.faults(roofline.plot_sweep(sweeps, invented.roof(), axes(NARROW)).figure) == []


def test_points_in_one_place_all_get_labels():
    ax = roofline.plot([Point(f"twin {k}", 1e9, 1e9, 0.2) for k in range(5)], invented.roof(), axes())
    assert drawn.faults(ax.figure) + unlabelled(ax.figure) == []


def test_labels_move_when_the_user_resizes_or_zooms():
    ax = roofline.plot(scattered(8, 6), invented.roof(), axes())
    ax.figure.set_size_inches(9, 4.2)
    assert drawn.faults(ax.figure) == []
    ax.set(xlim=(0.5, 30), ylim=(1, 150))
    assert drawn.faults(ax.figure) == []


def test_of_too_many_labels_those_of_the_longest_kernels_stay_and_the_figure_says_so():
    points = scattered(60, 7)
    said = {
        text.get_text().replace("\n", " ") for text in drawn.shown(roofline.plot(points, invented.roof(), axes()).texts)
    }
    by_time = sorted(points, key=lambda point: -point.seconds)
    assert {by_time[0].name, "Labels are for the 30 kernels that take longest"} <= said
    assert not {point.name for point in by_time[30:]} & said


def test_the_check_finds_each_kind_of_fault():
    ax = roofline.plot([Point("near", 1e9, 1e9, 1), Point("far", 1e10, 1e9, 1)], invented.roof(), axes())
    [label] = [text for text in ax.texts if text.get_text() == "near"]
    assert drawn.faults(ax.figure) == []
    for place, fault in ((0.9, 45), "a line crosses"), ((10, 10), "covers a point"), ((4, 1), "is not beside its own"):
        label.xyann = np.diff(ax.transData.transform([label.xy, place]), axis=0)[0]
        assert any(fault in found for found in drawn.faults(ax.figure))


coordinates = st.tuples(st.integers(-40, 40), st.integers(-40, 40))


@settings(max_examples=100)
@given(coordinates, st.floats(0, 7), st.tuples(st.integers(1, 30), st.integers(1, 9)), coordinates, coordinates)
def test_distances_and_crossings_agree_with_shapely(centre, angle, half, start, end):
    box = geometry.boxes(np.array([centre], float), (np.cos(angle), np.sin(angle)), half)
    shape = Polygon(box.corners()[0])
    assert box.distances(np.array([start], float))[0, 0] == pytest.approx(shape.distance(Spot(start)), abs=1e-9)
    segment = LineString([start, end]) if start != end else Spot(start)
    crosses = box.crossings(np.array([[start, end]], float))[0, 0]
    assert shape.buffer(-1e-6).intersects(segment) <= crosses <= shape.buffer(1e-6).intersects(segment)
