"""Problems with every kind of source, and their check against the oracle."""

import dataclasses
import itertools

import numpy as np
from cases import misfit
from oracle import evolve

import nife
from nife.backends.cpu.tiling import REUSED_WORDS
from nife.backends.tuning import cpu_tuning


def tuned(area=9999, **changes):
    """This processor's tuning, with room for `area` rows times vectors in a blocked pass's tiles, and no bands."""
    usual = cpu_tuning(1)
    tiles = {"tile_bytes": area * REUSED_WORDS * 2 * usual.vector_bits // 8, "band_bytes": 0}
    return dataclasses.replace(usual, **tiles | changes)


def clear_of_layers(cells, low, high, pml_nodes):
    """The first and last nodes at which sources and receivers may lie."""
    return pml_nodes * np.equal(low, "pml"), cells - pml_nodes * np.equal(high, "pml")


def problem_of(shape, low=("free",) * 3, high=("free",) * 3, seed=0, **options):
    rng, cells, spacing = np.random.default_rng(seed), np.subtract(shape, 1), (100, 90, 110)
    spans = (2e3, 3e3), (5e3, 6e3), (2e3, 3e3), (0, 0.4)
    material = nife.Material(*(rng.uniform(*span, cells) for span in spans))
    first, last = clear_of_layers(cells, low, high, options.get("pml_nodes", 10))
    places = (first + [*rng.uniform(0, 1, (3, 3)), (0, 0, 0), (1, 1, 1)] * (last - first)) * spacing
    kinds = ("potency", 6, 1e6, "brune"), ("moment", 6, 1e17, "ricker2"), ("force", 3, 1e13, "gaussian")
    sources = [
        nife.Source(kind=kind, position=at, amplitude=rng.uniform(-size, size, n), time_function=pulse, period=0.01)
        for at, (kind, n, size, pulse) in zip(places, itertools.cycle(kinds))
    ]
    return nife.Problem(
        shape=shape, spacing=spacing, dt=0.005, steps=7, material=material, sources=sources, receivers=places,
        boundary_low=low, boundary_high=high, **options,
    )  # fmt: skip


def start_of(problem):
    u, v = np.random.default_rng(1).standard_normal((2, 3, *problem.shape), np.float32)
    return u, 100 * v


def outcome(problem, backend, variant, dtype="float32", batches=(3, 4), **options):
    sim = nife.Simulation(problem, backend, dtype, variant, **options)
    sim.set_state(*start_of(problem))
    for steps in batches:
        sim.advance(steps)
    return *sim.state(), sim.traces()


def assert_right(problem, backend, variant, dtype="float32", **options):
    truths = evolve(problem, *start_of(problem), steps=7)
    for values, truth in zip(outcome(problem, backend, variant, dtype, **options), truths, strict=True):
        assert misfit(values, truth) < (3e-6 if dtype == "float32" else 1e-13)
