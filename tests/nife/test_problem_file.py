from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nife
from nife.files.layer_table import read_layers
from nife.files.problem_file import read_plan
from nife.physics.stability import survey

EXAMPLES = Path(__file__).parents[2] / "examples"
MESH = "shape = [5, 6, 7]\nspacing = [100, 100, 100]\n"
RUN = MESH + "steps = 10\n"
ROCK = "[material]\nrho = 2670\nvp = 6000\nvs = 3464\n"
SOURCE = '[[sources]]\nkind = "force"\nposition = [100, 100, 100]\namplitude = [1, 2, 3]\nperiod = 0.1\n'
LAYERS = "top,rho,vp,vs\n0,2600,4000,2000\n200,2700,6000,3464\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **files):
        for name, content in {"p.toml": text, **{f"{stem}.csv": body for stem, body in files.items()}}.items():
            (tmp_path / name).write_bytes(content.encode())
        return read_plan(tmp_path / "p.toml")

    return read


def test_the_quick_example_mirrors_its_problem():
    problem, checkpoints = read_plan(EXAMPLES / "quick.toml")[:2]
    assert (problem.shape, problem.dt, problem.steps, checkpoints) == ((61, 61, 61), 0.0075, 100, (25, 50, 100))
    assert vars(problem.material) == {"rho": 2670, "vp": 6000, "vs": 3464, "gam": 0.3}
    blast = nife.Source(kind="potency", position=(900,) * 3, amplitude=(1e6, 1e6, 1e6, 0, 0, 0), period=0.045)
    assert problem.sources == (blast,)


def test_a_missing_dt_is_stable_and_a_duration_is_covered(read):
    problem = read(MESH + "duration = 1\n" + ROCK).problem
    assert 0.85 * survey(problem).limit < problem.dt < survey(problem).limit
    assert (problem.steps - 1) * problem.dt < 1 <= problem.steps * problem.dt
    assert read(MESH + "dt = 0.005\nduration = 0.035\n" + ROCK).problem.steps == 7  # 7.000000000000001 in floats


@pytest.mark.parametrize(
    ("line", "steps"),
    [("", (10,)), ("every = 4", (4, 8, 10)), ("checkpoints = []", ()), ("checkpoints = [7, 2, 7]", (2, 7))],
)
def test_checkpoints(read, line, steps):
    assert read(f"{RUN}{line}\n{ROCK}").checkpoints == steps


def test_windows_line_ends_a_byte_order_mark_and_capitals(read):
    typed = RUN + 'boundary_low = ["Free", "FREE", "free"]\n' + ROCK + SOURCE.replace("force", "Force")
    assert read("\ufeff" + typed.replace("\n", "\r\n")).text == read(RUN + ROCK + SOURCE).text


def test_the_stored_text_reads_back_as_the_same_plan(read, tmp_path):
    np.save(tmp_path / 'g "é".npy', np.full((4, 5, 6), 0.25, np.float32))
    material = "[material]\nlayers = 'layers.csv'\ngam = 'g \"é\".npy'\n"
    plan = read(f"{RUN}receivers = 'at.csv'\n{material}{SOURCE}", layers=LAYERS, at="Name;Z (m);X;Y\nA;0;50;1,5\n")
    assert plan.problem.receivers == ((50, 1.5, 0),)
    assert plan.problem.material.vs.tolist() == [[[2000] * 2 + [3464] * 4]]
    assert isinstance(plan.problem.material.gam.base, np.memmap)
    assert read(plan.text).text == plan.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RUN + "recievers = []\n" + ROCK, "unknown key 'recievers'; did you mean 'receivers'"),
        (RUN + "DT = 0.001\n" + ROCK, "did you mean 'dt'"),
        (RUN + ROCK + "gamma = 0.1", r"'gamma' in \[material\]; did you mean 'gam'"),
        (RUN + ROCK + SOURCE + "perod = 1", "source 0: unknown key 'perod'.*'period'"),
        (RUN + ROCK + "dt = 0.001", "'dt' in .material.; it belongs at the top"),
        (RUN + ROCK + SOURCE.replace("[[sources]]", "[sources]"), "double brackets"),
        (RUN + ROCK + SOURCE.replace("period = 0.1", ""), "missing period"),
        (RUN + ROCK.replace("vs = 3464", ""), "missing vs"),
        (RUN + ROCK.replace("3464", "true"), "material vs must hold real numbers"),
        (RUN + ROCK.replace("3464", "'vs.npy'"), "material vs: there is no file"),
        (RUN + ROCK.replace("3464", "'p.toml'"), "not a whole .npy array"),
        (RUN + ROCK.replace("3464", "5999"), "material vs is 5999"),
        (RUN + ROCK + "layers = 'layers.csv'", "rho is given both"),
        (RUN + "material = 3", "expected a .material. section"),
        (RUN, "missing material"),
        (MESH + ROCK, "either steps or a duration"),
        (MESH + "duration = 1e300\n" + ROCK, "more than the limit"),
        (RUN + "every = 0\n" + ROCK, "every must be a whole number"),
        (RUN + "checkpoints = [11]\n" + ROCK, "checkpoint 11 is after the last step"),
        ("version = 2\nnovelty = 1", "version 2, but this Nife reads up to 1"),
        ("shape = [1, 2\nsteps = 3", r"p\.toml: .*line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, layers=LAYERS)


@pytest.mark.parametrize(
    "table",
    [
        "\ufeffCrust\r\n\r\nDepth (m);Vp (m/s);Vs (m/s);Density (kg/m³)\r\n0;4000;2000;2600\r\n200,0;6000;3464;2700",
        "thickness vp vs rho\n200 4000 2000 2600\n0 6000 3464 2700\n",
        LAYERS + "5000,3300,8000,4500\n",
    ],
)
def test_other_spellings_of_a_layer_table(read, table):
    text = RUN + "[material]\nlayers = 'layers.csv'"
    assert read(text, layers=table).text == read(text, layers=LAYERS).text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LAYERS.replace("\n0,", "\n50,"), "line 2: the top of the first layer must be 0"),
        (LAYERS + "150,2000,2000,1000\n", "line 4: top must be larger"),
        (LAYERS.replace("\n200,", "\n0.2,"), "line 2: this layer is 0.2 m thick"),
        (LAYERS.replace("top", "top (yd)"), "needs a column top or thickness, in m, km"),
        (LAYERS.replace(",3464", ","), "line 3: vs is missing"),
    ],
)
def test_a_bad_layer_table_is_refused(read, table, message):
    with pytest.raises(ValueError, match=message):
        read(RUN + "[material]\nlayers = 'layers.csv'", layers=table)


@pytest.mark.slow
@given(counts=st.lists(st.integers(1, 5), min_size=1, max_size=6), dz=st.floats(0.1, 300))
def test_layers_that_end_on_nodes_fill_their_own_cells(tmp_path_factory, counts, dz):
    path = tmp_path_factory.mktemp("layers") / "layers.csv"
    path.write_text(
        "thickness,rho kg/m3,vp m/s,vs m/s\n" + "".join(f"{n * dz:e},{i},2,1\n" for i, n in enumerate(counts))
    )
    assert read_layers(path, sum(counts), dz)["rho"].ravel().tolist() == np.repeat(range(len(counts)), counts).tolist()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("top,rho,vp,vs,gam\n0,2600,4000,2000\n200,2700,6000,3464,0.2\n400,2700,6000,3464\n", "line 2: gam is missing"),
        ("Depth (km),Vp (mph),Vs (km/s),Density (g/cm3)\n0,4,2,2.6\n", "the unit of 'Vp .mph.' is not one of m/s"),
    ],
)
def test_a_layer_table_is_refused_by_its_cause(read, table, message):
    with pytest.raises(ValueError, match=message):
        read(RUN + '[material]\nlayers = "crust.csv"\n', crust=table)


def test_the_home_of_an_unknown_user(read):
    with pytest.raises(ValueError, match="there is no file"):
        read(RUN + '[material]\nlayers = "~no-such-user/crust.csv"\n')
