"""The split and the model, which need no MPI."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nife
from nife.box import extents, slices, within
from nife.mpi.split import Split
from nife.physics.mesh import extent
from roofline.scaling import Link, best_grid, model, weak_shape


def mesh(shape, **options):
    return nife.Problem(shape=shape, spacing=(1, 1, 1), dt=1e-5, steps=1, material=nife.Material(1, 2, 1), **options)


@pytest.mark.slow
@given(st.tuples(*[st.integers(5, 24)] * 3), st.integers(1, 40), st.sampled_from(["free", "pml", "mirror"]))
def test_each_node_has_one_owner_or_the_advice_works(shape, count, face):
    problem = mesh(shape, boundary_low=(face,) * 3, pml_nodes=4)
    try:
        split = Split(problem, count)
    except ValueError as error:
        split = Split(problem, count := int(str(error).split()[-1]))
    owners = np.full(extents(extent(problem)), -1)
    boxes = [within(split.owned(rank), extent(problem)) for rank in range(count)]
    for rank, box in enumerate(boxes):
        assert (owners[slices(box)] == -1).all()
        owners[slices(box)] = rank
    assert owners.min() == 0 and split.thinnest >= 2
    for rank in range(count):
        near = owners[tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in boxes[rank])]
        assert {other.rank for other in split.neighbours(rank)} == set(near.flat) - {rank}


def test_ranks_share_the_nodes_outside_an_absorbing_face_too():
    split = Split(mesh((200, 20, 20), boundary_low=("pml", "free", "free")), 4)
    assert split.spans[0] == [range(start, start + 52) for start in range(-8, 200, 52)]


def test_ranks_that_share_memory_cut_mostly_along_y():
    assert [Split(mesh((256,) * 3), 16, shared=shared).grid for shared in (False, True)] == [(8, 2, 1), (2, 8, 1)]


def test_cuts_avoid_z_unless_the_mesh_is_long_there():
    assert best_grid((256,) * 3, 2) == (2, 1, 1)
    assert best_grid((256,) * 3, 16)[2] == 1
    assert best_grid((8, 8, 4096), 4) == (1, 1, 4)


@pytest.mark.parametrize(("side", "count"), [(5, 1), (5, 6), (128, 1024)])
def test_weak_meshes_keep_each_share(side, count):
    assert math.prod(weak_shape(side, count)) == count * side**3


def test_model_by_hand():
    link = Link(latency=1e-3, bandwidth=2400)
    assert model((30, 2, 5), 1, 100, link, 24) == (3, 0)
    step = model((30, 2, 5), 3, 100, link, 24)  # the middle third: 10 planes of 10 nodes, and a halo plane each side
    assert step == pytest.approx((1.2, 2 * 1e-3 + 20 * 24 / 2400))
    assert (step.overlapped, step.in_turn) == pytest.approx((1.2, 1.402))
