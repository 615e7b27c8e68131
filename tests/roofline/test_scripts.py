"""Names in other scripts, with and without a font that has their letters."""

import io
import warnings
from xml.etree import ElementTree

import invented
import numpy as np
import pypdfium2
import pytest
from matplotlib.figure import Figure

import roofline
from roofline import Point
from roofline.report import fonts
from roofline.report.files import save_sheets
from roofline.report.saving import save_figure
from roofline.report.sheets import Sheet

BARE = roofline.Roof({"DRAM": 5e10}, {"float32": 2e11})


@pytest.fixture
def no_fonts(monkeypatch):
    monkeypatch.setattr(fonts, "_family_with", lambda letter: None)


def saved(name, folder):
    save_sheets([Sheet("", "", BARE, points=[Point(name, 1e9, 1e9, 1)], studies=[])], folder)
    return pypdfium2.PdfDocument(folder / "roofline.pdf")[0]


def ink(page):
    return (255 - page.render(2, grayscale=True).to_numpy()).sum(dtype=float)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["умножение", "ضرب", "⌚⌛", "行列積カーネル", "행렬곱"]
)  # the third is not in DejaVu Sans
def test_letters_that_a_font_has_are_drawn_in_every_format(name, tmp_path, capfd):
    if fonts.lettering(name).text != name:
        pytest.skip("no installed font has these letters")
    with warnings.catch_warnings(action="error", category=UserWarning):  # JAX, if other tests load it, warns of a fork
        page = saved(name, tmp_path / "named")
        roofline.plot(Point(name, 1e9, 1e9, 1), BARE, Figure().subplots()).figure.savefig(io.BytesIO())
    assert capfd.readouterr().err == ""
    assert name in ElementTree.parse(tmp_path / "named/roofline.svg").getroot().itertext()
    assert ink(page) - ink(saved(".", tmp_path / "blank")) > 4000 * len(name)


@pytest.mark.slow
def test_without_a_font_names_are_spelt_in_latin_with_one_warning(no_fonts, tmp_path, capfd):
    with pytest.warns(UserWarning, match="no installed font has '行列'.*Install a font") as caught:
        page = saved("行列 2", tmp_path)
    assert (sum(one.category is not RuntimeWarning for one in caught), capfd.readouterr().err) == (1, "")
    assert "XingLie 2" in page.get_textpage().get_text_bounded()
    assert "行列 2" in ElementTree.parse(tmp_path / "roofline.svg").getroot().itertext()


@pytest.mark.parametrize("plot", [roofline.plot, roofline.plot_sweep])
def test_python_draws_no_boxes_without_a_font(no_fonts, plot):
    points = [Point("カーネル", size, size, 1) for size in np.logspace(6, 9, 3)]
    with pytest.warns(UserWarning, match="no installed font") as caught:
        ax = plot({"前": points}, invented.roof(), Figure().subplots())
        ax.figure.savefig(io.BytesIO())
    assert len(caught) == 1
    assert ax.get_legend().get_texts()[0].get_text().startswith("Qian")


def test_a_name_on_an_axis_is_spelt_too(no_fonts, tmp_path):
    ax = Figure().subplots()
    ax.set(yticks=[0, 1], yticklabels=["東京", "Oslo"])
    ax.set_title("大阪", loc="left")
    assert {*save_figure(ax.figure, tmp_path / "stations.pdf")} == {*"東京大阪"}
    text = pypdfium2.PdfDocument(tmp_path / "stations.pdf")[0].get_textpage().get_text_bounded()
    assert all(name in text for name in ("DongJing", "Oslo", "DaBan"))
