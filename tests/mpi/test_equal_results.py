"""Many ranks against one process. One job of eight ranks runs every case, some on fewer."""

import dataclasses
import functools

import numpy as np
import pytest
from cases import misfit, reference
from mpi_cases import alone, assert_as_alone, crowded, on_ranks

from nife.physics.problem import BOUNDARIES
from nife.verify.cases import FACES

pytestmark = pytest.mark.slow

PROBLEMS = {name: crowded(*faces) for name, faces in FACES.items()}
exact = functools.partial(dict, backend="numpy", dtype="float64", checkpoints=[0, 4, 9])


def on(grid, **case):
    return {"grid": grid, "ranks": int(np.prod(grid)), **case}


def kernel_cases(backend, grids, hosts=None):
    """The mesh has room for a core within the shell along every axis."""
    kinds = [
        ("free", "fused"),
        ("free", "blocked"),
        ("walls", "operators"),
        ("absorbing", "fused"),
        ("absorbing", "blocked"),
    ]
    return {
        f"{backend} {variant} {faces} {grid}" + f" on {hosts}" * bool(hosts): on(
            grid, problem=crowded(*FACES[faces], (13, 43, 67)), backend=backend, variant=variant, hosts=hosts
        )
        for faces, variant in kinds
        for grid in grids
    }


CASES = {f"{n} ranks": exact(problem=PROBLEMS["absorbing"], ranks=n) for n in (1, 2, 3, 4, 8)}
CASES["walls"] = exact(problem=PROBLEMS["walls"], hosts="abababab")
CASES["layers on every face"] = on((2, 2, 2), **exact(problem=crowded(("pml",) * 3, ("pml",) * 3), hosts="abababab"))
CASES["cuts within a layer"] = on((1, 1, 8), **exact(problem=PROBLEMS["absorbing"]))
for k in range(len(BOUNDARIES)):  # each kind of boundary on each face, beside ranks as thin as they may be
    faces = [BOUNDARIES[(k + face) % len(BOUNDARIES)] for face in range(6)]
    CASES[f"thin {faces}"] = exact(problem=crowded(faces[:3], faces[3:], (4, 5, 4)))
CASES |= kernel_cases("numba", [(2, 1, 1), (1, 3, 1), (1, 1, 3), (2, 2, 2)], hosts="abcdefgh")
for low, high in ("mirror-cell", "antimirror"), ("mirror", "antimirror-cell"):
    walled = crowded((low,) * 3, (high,) * 3, (4, 5, 4))
    CASES[f"blocked thin between {low} and {high}"] = {"problem": walled, "backend": "numba", "variant": "blocked"}
CASES["blocked thin"] = {"problem": crowded(shape=(4, 5, 4)), "backend": "numba", "variant": "blocked"}
CASES |= kernel_cases("numba", [(2, 2, 2)])
for hosts in "aaaaaaaa", "aaabbbbc", "abababab":  # shared memory alone, and beside messages
    CASES |= kernel_cases("numba", [(4, 2, 1)], hosts)
    thin = {"problem": crowded(shape=(8, 4, 19)), "backend": "numba", "variant": "blocked", "hosts": hosts}
    CASES[f"blocked thin on {hosts}"] = on((4, 2, 1), **thin)
    CASES[f"walls on {hosts}"] = on((2, 4, 1), **exact(problem=PROBLEMS["walls"], hosts=hosts))
for hosts in "aaaa", "abab":
    large = {"problem": crowded(shape=(70, 30, 130)), "backend": "numba", "variant": "blocked", "threads": 2}
    CASES[f"long faces on {hosts}"] = on((1, 4, 1), **large, hosts=hosts)
CASES["unlike vector widths"] = on((2, 2, 2), problem=PROBLEMS["free"], backend="numba", variant="fused", narrow=True)
CASES["own material only"] = on((4, 2, 1), **exact(problem=crowded(*FACES["absorbing"], (23, 21, 9)), blind=True))
CASES["many batches and pieces"] = exact(
    problem=crowded(shape=(130, 65, 64)), dtype="float32", ranks=3, checkpoints=[9]
)
# So many receivers on one rank that its window of steps ends in the run, within a pass and between two energy checks.
LOPSIDED = dataclasses.replace(crowded(shape=(16, 16, 17)), steps=800)
LOPSIDED = dataclasses.replace(LOPSIDED, receivers=(2 * np.argwhere(np.ones((4, 8, 8))) + 0.5) * LOPSIDED.spacing)
for variant in "fused", "blocked":
    CASES[f"{variant} with receivers on one rank"] = on(
        (2, 1, 1), problem=LOPSIDED, backend="numba", dtype="float64", variant=variant, checkpoints=[1, 800]
    )


@pytest.fixture(scope="module")
def truths():
    return alone(CASES)


@pytest.fixture(scope="module")
def outcomes(truths, tmp_path_factory):
    problem, case, _ = reference("cell-symmetry")
    published = exact(problem=dataclasses.replace(problem, steps=case["checkpoints"][0]), checkpoints=None, ranks=3)
    return on_ranks(8, CASES | {"sord": published}, tmp_path_factory.mktemp("ranks"))


@pytest.mark.parametrize("name", CASES)
def test_ranks_match_one_process(truths, outcomes, name):
    assert_as_alone(truths[name], outcomes[name])


def test_ranks_match_sord(outcomes):
    _, case, data = reference("cell-symmetry")
    every = slice(None, None, case["stride"])
    assert misfit(outcomes["sord"][0]["v"].values[0, :, every, every, every], data["v"][0]) < 1e-8


@pytest.mark.gpu
def test_ranks_that_share_a_gpu(tmp_path):
    cases = kernel_cases("cupy", [(2, 1, 1), (1, 2, 1), (1, 1, 2), (1, 2, 2)])
    cases["pinned"] = cases["cupy fused free (2, 1, 1)"] | {"env": {"NIFE_CUDA_AWARE": "0"}, "dtype": "float64"}
    cases["two hosts"] = cases["cupy blocked free (1, 2, 2)"] | {"env": {"NIFE_CUDA_AWARE": "0"}, "hosts": "aaab"}
    truths = alone(cases)
    for name, found in on_ranks(4, cases, tmp_path).items():
        assert_as_alone(truths[name], found)
