"""The shapes of a GPU's thread blocks change the speed, and nothing else."""

import dataclasses
from collections import Counter

import numpy as np
import pytest
from solver_cases import assert_right, outcome, problem_of

import nife
from nife.backends.cuda import search
from nife.backends.cuda.patches import Chunk, finish, patches
from nife.backends.cuda.source import Lowered
from nife.backends.tuning import Shape, gpu_tuning, guessed_shapes
from nife.backends.volume import Layout
from nife.box import whole_box
from roofline import choices

LAYERS = {"low": ("pml", "free", "pml"), "high": ("free", "pml", "pml"), "pml_nodes": 3}


@pytest.mark.parametrize("seed", range(40))
def test_patches_own_each_node_once_and_keep_copies_aligned(seed):
    rng = np.random.default_rng(seed)
    size, (lanes, halo) = rng.integers(3, 90, 3).tolist(), rng.integers(1, 3, 2).tolist()
    blocks, staged = -(-size[2] // (4 * lanes)), seed % 2
    layout = Layout(size, 4 * lanes, (size[1] * blocks, blocks, 1), 0)
    shape, code = Shape(lanes, 2, 32, 8, staged=staged, planes=20), Lowered("", 3, (2, 2), (halo, halo), 0)
    x, y, z = (range(*sorted(rng.choice(n + 1, 2, replace=False))) if rng.random() < 0.6 else range(n) for n in size)
    interior = [range(*sorted(rng.integers(0, n + 1, 2))) if rng.random() < 0.6 else range(n) for n in size]

    owners, table = Counter(), patches([(x, y, z)], layout, shape, code, 9, interior)
    for x0, x1, y0, y1, first, last, origin, width, column, _, _ in table:
        assert x1 - x0 <= shape.planes
        assert not staged or origin % 2 == width % 2 == column % 2 == 0
        assert column + width >= 0  # the kernel's division rounds towards zero
        for lane in range(halo, 32 - halo):
            band, group = divmod(column + lane, width)
            if band >= 0 and first <= origin + group < last:
                rows = range(y0 + 12 * band, min(y0 + 12 * band + 12, y1))
                owners.update({(row, origin + group): x1 - x0 for row in rows})
    wanted = {(row, node // lanes) for row in y for node in z}
    assert {key for key in owners if key[1] * lanes < size[2]} == wanted
    assert set(owners.values()) == {len(x)}


@pytest.mark.parametrize("seed", range(20))
def test_the_finish_of_chunks_is_that_of_their_blocks_one_by_one(seed):
    rng = np.random.default_rng(seed)
    chunks = [Chunk(rng.uniform(1, 50), range(1), [()] * rng.integers(1, 30)) for _ in range(rng.integers(1, 9))]
    ends = np.zeros(slots := rng.integers(1, 40))
    for chunk in chunks:
        for _ in chunk.patches:
            ends[ends.argmin()] += chunk.time
    assert finish(chunks, slots) == pytest.approx(ends.max())


def test_blocks_between_the_layers_keep_clear_of_them():
    size, code = (216, 216, 208), Lowered("", 3, (2, 2), (2, 2), 0)
    interior, layout = (range(19, 197), range(19, 197), range(189)), Layout(size, 8, (216 * 26, 26, 1), 0)
    table = patches([whole_box(size)], layout, Shape(2, 2, 32, 8, planes=96), code, 132, interior)
    x0, x1 = table[table[:, -3] == 28 * 30 - 2, :2].T  # a patch in the middle along y
    clear = (x0 - 3 >= 19) & (x1 + 3 < 197)  # as the kernel's survey has it
    assert (x1 - x0)[clear].sum() == 197 - 19 - 7 and (x1 - x0).sum() == 216


def test_a_shape_that_cannot_be_staged_is_refused():
    shapes = guessed_shapes(2, stages=True)
    for change in {"fused": shapes.blocked}, {"blocked": shapes.blocked._replace(unaligned=True)}:
        with pytest.raises(ValueError, match="only a blocked shape can be staged"):
            dataclasses.replace(shapes, **change)


@pytest.mark.gpu
@pytest.mark.parametrize("variant", ["fused", "blocked"])
@pytest.mark.parametrize(("dtype", "faces"), [("float32", {}), ("float32", LAYERS), ("float64", {})])
def test_every_candidate_gives_the_same_bits(dtype, faces, variant, monkeypatch, tmp_path):
    problem, usual, tried = problem_of((45, 50, 131), **faces), gpu_tuning(), []

    def recorded(key, candidates, device):
        tried.extend(candidates)
        return choices.fastest(key, candidates, device, 0.01)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(search, "LEAST_NODES", 0)
    monkeypatch.setattr(search, "fastest", recorded)
    searched = nife.Simulation(problem, "cupy", dtype, variant)
    assert repr(getattr(getattr(searched.tuning, dtype), variant)) in tried and len(tried) > 1
    assert not any(values.any() for values in searched.state())  # the trials have left it at rest
    assert_right(problem, "cupy", variant, dtype)

    truth, shapes, count = outcome(problem, "cupy", variant, dtype), getattr(usual, dtype), len(tried)
    for k, shape in enumerate(search.candidates(getattr(shapes, variant), 1 + (variant == "blocked"))):
        chosen = dataclasses.replace(shapes, **{variant: shape._replace(planes=3 + 2 * k)})
        found = outcome(problem, "cupy", variant, dtype, tuning=dataclasses.replace(usual, **{dtype: chosen}))
        for values, expected in zip(found, truth, strict=True):
            np.testing.assert_array_equal(values, expected)
    assert len(tried) == count  # a given tuning is obeyed
