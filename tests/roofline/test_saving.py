import csv
import dataclasses

import invented
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline import Point
from roofline.point_files import csv_file
from roofline.profile import Grid, Operation, Profile, Traffic

PROFILE = Profile(
    (Operation("fma", "float32", 2e9, 8), Operation("sin", "float32", 1e6, serial=True)),
    compulsory=Traffic(3e9, 1e9),
    lines=Traffic(6e9, 1e9),
    unfused=Traffic(9e9, 4e9),
    accessed=Traffic(1, 2),
    launches=3,
    grids=(Grid(**dict.fromkeys(Grid.__annotations__, 2)),),
    revisits=((4096, Traffic(64, 0)),),
)
FULL = Point(
    "größe, in µm", 2e9, 4e9, 1.234, 1e9, "float32", "cpu", 2, 0.03, PROFILE,
    device_seconds=0.5, concurrency=1.875, paging=0.25,
    cold=True, remarks=('a, "b"', "c"), samples=(1.2, 1.234, 1.3),
)  # fmt: skip
POSITIVE = st.floats(1e-12, 1e18) | st.integers(1, 999_999).map(lambda n: n / 1000)
NAMES = st.text("ab1,.;\"'=+-@# \n\té|", min_size=1).map(str.strip).filter(bool)


def test_every_field_of_a_point_has_a_column():
    assert set(csv_file.FIELDS.values()) == {field.name for field in dataclasses.fields(Point)}


def test_a_point_comes_back_whole_and_gets_the_same_verdict(tmp_path):
    roofline.save(FULL, tmp_path / "a.csv")
    [back] = roofline.read_points(tmp_path / "a.csv")
    assert back == FULL and hash(back) == hash(FULL)
    assert invented.roof().verdict(back) == invented.roof().verdict(FULL)


def test_a_file_as_it_was_first_written_still_opens(tmp_path):
    (tmp_path / "a.csv").write_text(
        "name,flops,bytes,seconds,working_set,dtype,device,threads,spread,device_seconds,concurrency,paging,cold,"
        "remarks_json,samples_json,profile_json\n"
        '"k",1,2,3,4,"float32","cpu",2,0.1,"",1.5,0,False,"[""r""]","[3, 3.5]","{""operations"":[],""launches"":7}"'
    )
    more = {"concurrency": 1.5, "remarks": ("r",), "samples": (3, 3.5), "profile": Profile(launches=7)}
    assert roofline.read_points(tmp_path / "a.csv") == [Point("k", 1, 2, 3, 4, "float32", "cpu", 2, 0.1, **more)]


def test_a_measured_point_keeps_its_samples(tmp_path):
    point = roofline.measure(np.add, np.ones(999), np.ones(999), budget=0.01)
    roofline.save([point], tmp_path / "a.csv")
    assert roofline.read_points(tmp_path / "a.csv") == [point]
    assert np.median(point.samples) == pytest.approx(point.seconds)


@given(st.lists(st.builds(Point, NAMES, POSITIVE, POSITIVE, POSITIVE, st.none() | POSITIVE), min_size=1, max_size=4))
def test_any_names_and_figures_come_back_exactly(tmp_path_factory, points):
    points.append(Point("1,5", np.int64(3), np.float32(0.5), 1.234))  # a name that looks like a decimal comma
    roofline.save(iter(points), path := tmp_path_factory.getbasetemp() / "a.csv")
    assert roofline.read_points(path) == points


@pytest.mark.parametrize("name", ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\tx", "'=1", "''-1"])
def test_a_spreadsheet_finds_no_formula(tmp_path, name):
    roofline.save(Point(name, 1, 2, 3), tmp_path / "a.csv")
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["name"] == f"'{name}"
    assert roofline.read_points(tmp_path / "a.csv")[0].name == name


@pytest.mark.parametrize(
    ("points", "name", "cause"),
    [
        ([], "a.csv", "no points"),
        ([FULL, "k"], "a.csv", "points from `measure`"),
        ([FULL, Point("", 1, 1, 1)], "a.csv", "not written: the table, line 3: name is missing"),
        (Point("k", 1, 1, 1, dtype="int8"), "a.csv", "dtype must be"),
        (Point("\ud800", 1, 1, 1), "a.csv", "utf-8"),
        (FULL, "roof.json", "must end in .csv"),
        (FULL, "absent/a.csv", "no folder"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, points, name, cause):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ValueError, match=cause):
        roofline.save(points, tmp_path / name)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("a.csv")
    roofline.save(FULL, tmp_path / "link.csv")
    assert roofline.read_points(tmp_path / "a.csv") == [FULL]
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("column", "cell"),
    [("samples_json", "20"), ("samples_json", "[1"), ("samples_json", "[-1]"), ("profile_json", "[]"), ("cold", "so")],
)
def test_a_damaged_cell_is_named(tmp_path, column, cell):
    (tmp_path / "a.csv").write_text(f"name,flops,bytes,seconds,{column}\nk,1,2,3,{cell}\n")
    with pytest.raises(ValueError, match=f"line 2: .*{column.removesuffix('_json')}"):
        roofline.read_points(tmp_path / "a.csv")


def test_users_own_columns_of_like_names_are_passed_over(tmp_path):
    (tmp_path / "a.csv").write_text("name,flops,bytes,seconds,samples,remarks,profile\nk,1,2,3,20,slow,release\n")
    with pytest.warns(UserWarning, match="not used: samples, remarks, profile"):
        assert roofline.read_points(tmp_path / "a.csv") == [Point("k", 1, 2, 3)]
