"""Files written by release 0.1.0 must open whole in every later one. A new version of a format adds a file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nife
import roofline
from nife.files.problem_file import read_plan
from nife.output_reader import open_output
from roofline.report import export
from roofline.roof_files import to_dict
from roofline.runner import results

FORMATS = Path(__file__).parent / "data" / "formats"


def test_the_journal():
    table = roofline.load(FORMATS / "journal.jsonl")
    assert table.attrs["notes"] == []
    assert (list(table.kind), list(table.status)) == (["right", "absent", "wrong"], ["ok", "skipped", "failed"])
    row = table.iloc[0]
    assert (row.seconds, row.flops, row.bytes, row.intensity, row.factor) == (1.27811e-05, 1e5, 8e5, 0.125, 2)
    assert (row.commit[:8], table.reason[1]) == ("33038f59", "no such unit")
    found = results.read(FORMATS / "journal.jsonl")
    assert found.roofs(found.runs[0]) == {"cpu": roofline.read_roof(FORMATS / "roof.json")}


def test_the_json_table(tmp_path):
    """No command reads it back. It must be known for an export, and the same journal must still give all its cells."""
    for name in "journal.jsonl", "table.json":
        shutil.copy(FORMATS / name, tmp_path)
    table = roofline.load(tmp_path)
    assert table.attrs["notes"] == [] and export.is_export(tmp_path / "table.json")
    export.write_json(table, tmp_path / "table.json")
    then, now = (json.loads((folder / "table.json").read_text()) for folder in (FORMATS, tmp_path))
    assert (now["format"], now["version"]) == (then["format"], then["version"]) == ("roofline-table", 1)
    rows = pd.DataFrame(then["rows"])
    pd.testing.assert_frame_equal(pd.DataFrame(now["rows"])[rows.columns], rows)


def holds(whole, part):
    """Whether every value of the JSON `part` is in `whole`, whose objects may have gained keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(holds(*pair) for pair in zip(whole, part, strict=True))
    return whole == part


def test_the_roof_file():
    roof = roofline.read_roof(FORMATS / "roof.json")
    assert (roof.bandwidth["DRAM"], roof.peak["float32"]) == (90633658324.3371, 204775669695.21677)
    assert (roof.capacity["L3"], roof.capacity_one_thread["L1"], roof.threads) == (2**25, 2**15, 2)
    assert holds(to_dict(roof) | {"version": 1}, json.loads((FORMATS / "roof.json").read_text()))


def test_the_problem_file():
    problem, checkpoints, *_ = read_plan(FORMATS / "problem.toml")
    assert (problem.shape, problem.spacing, problem.dt, problem.steps) == ((7, 6, 5), (100, 100, 50), 0.004, 6)
    assert (checkpoints, problem.hourglass, problem.pml_nodes) == ((3, 6), (1, 1), 10)
    assert problem.boundary_low == problem.boundary_high == ("free",) * 3
    np.testing.assert_array_equal(problem.receivers, [[300, 200, 0], [400, 300, 100]])
    assert [getattr(problem.material, name) for name in ("rho", "vp", "vs", "gam")] == [2670, 6000, 3464, 0.3]
    [source] = problem.sources
    assert (source.kind, source.time_function, source.period) == ("potency", "brune", 0.045)
    assert (source.position, source.amplitude) == ((250, 250, 75), (1e6, 2e6, 3e6, 0, 0, 0))


def test_the_netcdf_output():
    """It is the output of the problem file, so today's solver must give the same fields."""
    problem, checkpoints, *_ = read_plan(FORMATS / "problem.toml")
    today = nife.simulate(problem, backend="numpy", checkpoints=checkpoints)
    with open_output(FORMATS / "output.nc") as stored:
        assert (stored.status, stored.steps_done, stored.dt, stored.nife_version) == ("complete", 6, 0.004, "0.1.0")
        assert stored.problem == (FORMATS / "problem.toml").read_text()
        assert (stored.u.shape, stored.traces.shape, len(stored.coords)) == ((2, 3, 7, 6, 5), (2, 3, 6), 13)
        for name, coordinate in stored.coords.items():
            np.testing.assert_array_equal(coordinate, today[name])
        for name in "u", "v", "traces":
            assert (largest := float(abs(stored[name].values).max())) > 0
            assert stored[name].values == pytest.approx(today[name].values, abs=1e-5 * largest)
