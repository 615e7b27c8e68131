"""What `simulate` raises on every rank, and that the ranks can go on afterwards."""

import dataclasses
import os

import numpy as np
import pytest
from mpi_cases import alone, assert_as_alone, crowded, on_ranks

import nife
from roofline.hardware import topology

pytestmark = pytest.mark.slow

GOOD = crowded()


def changed(**fields):
    return dataclasses.replace(GOOD, **fields)


def with_last_cell(name, value):
    values = getattr(GOOD.material, name).copy()
    values[-1, -1, -1] = value
    return changed(material=dataclasses.replace(GOOD.material, **{name: values}))


LOUD = dataclasses.replace(GOOD.sources[2], amplitude=(1e60,) * 3, position=(1150, 850, 1900))
HUGE = changed(shape=(40000, 4000, 4000), material=nife.Material(2670, 6000, 3000))
REFUSALS = {
    "material vs is -1 in cell (11, 9, 17)": {"problem": with_last_cell("vs", -1)},
    "dt = 0.005 is unstable": {"problem": with_last_cell("vp", 5e4)},
    "cannot be cut into 3 boxes that are 2 nodes thick; use 2": {"problem": crowded(shape=(5, 3, 3))},
    "they differ in steps, checkpoints": {"odd_one": {"problem": changed(steps=10)}},
    "they differ in dtype": {"odd_one": {"dtype": "float64"}},
    "threads must be a whole number": {"odd_one": {"threads": 0}},
    "backend must be one of": {"odd_one": {"backend": "fortran"}},
    "checkpoint 99 is after the last step": {"odd_one": {"checkpoints": [99]}},
    "for each of 3 ranks needs": {"problem": HUGE},
    "blew up by step 9": {"problem": changed(sources=[LOUD])},
    "NIFE_MPI_TIMEOUT must be a positive number": {"env": {"NIFE_MPI_TIMEOUT": "soon"}},
}
PLAIN = {"problem": GOOD, "backend": "numpy"}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    cases = {message: PLAIN | case for message, case in REFUSALS.items()}
    cases |= {f"limit {size}": PLAIN | {"call": "sharing", "grid": (3, 1, 1), "limited": size} for size in (None, 4096)}
    return on_ranks(3, cases | {"afterwards": PLAIN, "seat": {"call": "seat"}}, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("message", REFUSALS)
def test_every_rank_raises_the_same_error(outcomes, message):
    assert len({repr(error) for error in outcomes[message]}) == 1
    assert isinstance(outcomes[message][0], FloatingPointError if "blew" in message else ValueError)
    assert message in str(outcomes[message][0])


def test_ranks_work_after_errors(outcomes):
    assert_as_alone(alone({"": PLAIN})[""], outcomes["afterwards"])


@pytest.mark.parametrize(("size", "mapped"), [(None, 1), (4096, 0)])
def test_ranks_share_memory_unless_it_is_refused_and_give_it_back(outcomes, size, mapped):
    results, during, after = zip(*outcomes[f"limit {size}"], strict=True)
    assert_as_alone(alone({"": PLAIN})[""], results)
    assert (during, after) == ((mapped,) * 3, (0,) * 3)


def test_ranks_share_the_cores_and_give_them_back(outcomes):
    seats = outcomes["seat"]
    assert all(seat["restored"] and seat["within"] <= os.sched_getaffinity(0) for seat in seats)
    assert 3 <= sum(seat["threads"] for seat in seats) <= max(topology.default_threads(), 3)


def test_comm_must_be_a_communicator():
    with pytest.raises(ValueError, match="comm must be an mpi4py communicator"):
        nife.simulate(GOOD, comm=np.ones(3))
