"""Tables of layers, receivers and points, as people keep them."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import nife
from nife.files.figures import seismogram_figure
from nife.files.layer_table import read_layers
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from nife.run import run_file
from roofline.point_files import read_points
from roofline.tables import UnusedInput

TABLES = Path(__file__).parents[1] / "data" / "tables"
CLEAN = {
    "rho": [2600] * 3 + [2650] * 3 + [2700] * 4,
    "vp": [4000] * 3 + [5000] * 3 + [6000] * 4,
    "vs": [2000] * 3 + [2500] * 3 + [3464] * 4,
}
ROWS = "0,2600,4000,2000\n300,2650,5000,2500\n600,2700,6000,3464\n"
IN_KM = "0 2.6 4 2\n0.3 2.65 5 2.5\n0.6 2.7 6 3.464\n"
RUN = "shape = [9, 9, 9]\nspacing = [100, 100, 100]\nsteps = 3\nreceivers = 't.csv'\n"
RUN += "[material]\nrho = 2e3\nvp = 3e3\nvs = 1e3"
pytestmark = pytest.mark.filterwarnings("ignore::roofline.tables.UnusedInput")


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "p.toml").write_text(RUN)
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return write


def layers(path):
    return {name: values.ravel().tolist() for name, values in read_layers(path, 10, 100).items()}


@pytest.mark.parametrize("name", ["clean.csv", "commented-row.csv", "km-headings.txt", "total-row.csv"])
def test_each_sample_gives_the_clean_model(name):
    assert layers(TABLES / name) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "# top[km] rho[g/cm³] vp[km/s] vs[km/s]\n" + IN_KM.replace("\n0.6", "\n# 0.45 2.68 5.5 2.9\n0.6"),
        "h,rho,vp,vs,unit\n300,2600,4000,2000,a\n300,2650,5000,2500,b\n9,2700,6000,3464,c\n609,,,,Total\n",
        "MODEL.01\nISOTROPIC\n H(KM) RHO(GM/CC) VP(KM/S) VS(KM/S)\n0.3 2.6 4 2\n0.3 2.65 5 2.5\n0 2.7 6 3.464\n",
        "depth_km rho_gcc v_p_kms v_s_kms\n" + IN_KM,
        "z (km)  ρ (g cm⁻³)  α (km s⁻¹)  β (km s⁻¹)\n" + IN_KM,
        "# top rho vp vs\n# km g/cm3 km/s km/s\n" + IN_KM,
        "# columns are depth, rho, vp, vs\ntop rho vp vs\n" + ROWS.replace(",", " "),
        "top,rho,vp,vs\n# top (km),rho,vp,vs\n" + ROWS,
        "top\trho vp\t\tvs\n0.d0\t2600 4.0D+03\t2000 # soil, wet\n300 2650 5000 2500\n600 2700 6000 3464 ! Moho\n",
        "# top rho vp vs\n1 0 2600 4000 2000\n2 300 2650 5000 2500\n3 600 2700 6000 3464\n",
        "top,rho,vp,vs\n" + ROWS.replace("\n300", "\n300,2600,4000,2000\n300"),
        "top,rho,vp,vs,depth,note\n" + ROWS.replace("\n", ",7,average\n"),
        "top rho vp vs\nkm g/cc km/s km/s\n" + IN_KM,
        "top,rho,vp,vs\n" + ROWS.replace("\n600", "\n#450,2680,5500,2900\n% note\n600"),
        'top,rho,vp,vs,note\n0,2600,4000,2000,"two\nlines"\n' + ROWS.partition("\n")[2],
        "unit,h,rho,vp,vs\na,300,2600,4000,2000\nb,300,2650,5000,2500\nc,300,2700,6000,3464\nMean,300,2650,5000,\n",
    ],
)
def test_other_forms_give_the_clean_model(table, text):
    assert layers(table(text)) == CLEAN


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bare-g-per-cm3.csv", r"line 2: rho 2.6 is too small .* rho \(g/cm3\)"),
        ("bare-km-per-s.csv", r"line 2: vp 4.0 is too small .* vp \(km/s\)"),
        ("lone-quote.csv", "line 3: a lone quote"),
    ],
)
def test_a_doubtful_sample_is_refused_by_line_and_cause(name, message):
    with pytest.raises(ValueError, match=message):
        layers(TABLES / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('top,rho,vp,vs,note\n0,2600,4000,2000,"\n300,2650,5000,2500,"\n600,2700,6000,3464\n', "line 2: a lone quote"),
        ("h rho vp vs qs\n300 2600 4000 2000 50\n    2700 6000 3464 70\n", "line 3: a cell is missing"),
        ("depth,rho,vp (km/s),vs (km/s)\n0,2600,4,2\n410,2700,6,3\n", "the unit of top is unclear"),
        ("top (m),rho,vp (km/s),vs (km/s)\n" + ROWS, "line 2: vp 4000 is too large"),
        ("top,rho,vp,vs\n" + ROWS.replace("\n300", "\n300,2600,4500,2000\n300"), "line 4: top must be larger"),
        ("h,rho,vp,vs\n300,2600,4000,2000\n300,2650,5000,2500\n600,5250,9000,4500\n", "line 4: .* totals"),
        ("name,h,rho,vp,vs\na,300,2600,4000,2000\nTotal,1,2650,5000,2500\n", "line 3: .* totals"),
    ],
)
def test_other_doubtful_tables_are_refused(table, text, message):
    with pytest.raises(ValueError, match=message):
        layers(table(text))


def test_unused_columns_are_named(table):
    with pytest.warns(UnusedInput, match="not used: Qs, Qp$"):
        found = layers(table("top,rho,vp,vs,Qs,Viscosity (gam),Qp,empty\n0,2600,4000,2000,40,0.2,80,\n"))
    assert found["gam"] == [0.2] * 10
    with warnings.catch_warnings(action="error"):
        layers(TABLES / "clean.csv")


def test_station_names_reach_the_output(table):
    path = table(
        "Station;X (km);Y (km);Z (m)\n#1;0,1;0,2;0\n# old;0,3;0,3;0\n$Zürich$;0,25;0,5;10\nTotal;0,35;0,7;10\n"
    )
    run_file(path.with_name("p.toml"), path.with_name("p.nc"), "numpy", quiet=True)
    with open_output(path.with_name("p.nc")) as data:
        assert data["traces"]["receiver_name"].values.tolist() == ["#1", "$Zürich$"]
        assert data["receiver_x"].values.tolist() == [100, 250]
        assert seismogram_figure(data).axes[3].get_title("left").startswith("$Zürich$ at")
        path.with_name("again.toml").write_text(data.attrs["problem"], encoding="utf-8")
    again = nife.simulate(read_plan(path.with_name("again.toml")).problem, "numpy")
    assert again["receiver_name"].values.tolist() == ["#1", "$Zürich$"]


def test_a_numbered_receiver_can_be_commented_out(table):
    path = table("name,x,y,z\n1,100,0,0\n#2,200,0,0\n3,300,0,0\n")
    assert read_plan(path.with_name("p.toml")).problem.receiver_names == ("1", "3")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("sta,x,y,z\nA,1,2,3\nAVG,1,2,3\n", ("A", "AVG")),
        ("station,name,x,y,z\nPAS,Pit #2,1,2,3\n", ("Pit #2",)),
        ("x,y,z,name\n1,2,3,Well 4 #2\n", ("Well 4 #2",)),
    ],
)
def test_stations_keep_their_names(table, text, names):
    assert read_plan(table(text).with_name("p.toml")).problem.receiver_names == names


def test_a_kernel_named_sum_is_left_out_only_if_it_is_one_and_then_with_a_warning(table):
    text = "name,flops,bytes,seconds\nadd,1,8,1\nmul,1,8,1\n"
    assert len(read_points(table(text + "sum,1,8,1\n"))) == 3
    with pytest.warns(UnusedInput, match="line 4: sum sums up"):
        assert len(read_points(table(text + "sum,2,16,2\n"))) == 2


def test_points_with_units_comments_and_totals(table):
    text = 'name,flops,bytes (MB),time (ms)\nsum,1e6,8,2\n# old,1,1,1\n"# mine",3e6,2,0.5\nTotal,4e6,10,2.5\n'
    points = read_points(table(text))
    assert [point.name for point in points] == ["sum", "# mine"]
    np.testing.assert_array_equal([(p.bytes, p.seconds) for p in points], [(8e6, 2e-3), (2e6, 5e-4)])
