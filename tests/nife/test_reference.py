"""Every kernel against the fields of the original SORD."""

import pytest
from cases import KERNELS, misfit, reference

import nife

TOLERANCE = {"float32": 2e-5, "float64": 1e-8}
NAMES = ["paper-61", "quick-test", "mixed-material", "walls", "cell-symmetry"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("backend", "variant"), KERNELS)
def test_matches_sord(backend, variant, dtype, name):
    problem, case, data = reference(name)
    sim = nife.Simulation(problem, backend, dtype, variant)
    every = slice(None, None, case["stride"])
    for k, step in enumerate(case["checkpoints"]):
        sim.advance(step - sim.step)
        for field in "uv":
            assert misfit(sim.read(field)[:, every, every, every], data[field][k]) < TOLERANCE[dtype], (field, step)
    assert misfit(sim.traces(), data["traces"]) < TOLERANCE[dtype]
