"""Problems and kernels that several test files use."""

import json
from pathlib import Path

import numpy as np
import pytest

import nife
from nife.backends import VARIANTS

KERNELS = [
    pytest.param(backend, variant, id=f"{backend}-{variant}", marks=[pytest.mark.gpu] * (backend == "cupy"))
    for backend, variants in VARIANTS.items()
    for variant in variants
]


def reference(name):
    """A reference file's problem, its case description and its arrays."""
    data = dict(np.load(Path(__file__).parent / "data" / f"{name}.npz"))
    case = json.loads(str(data["case"]))
    keys = "shape", "spacing", "dt", "steps", "hourglass", "boundary_low", "boundary_high", "receivers", "pml_nodes"
    problem = nife.Problem(
        **{key: case[key] for key in keys},
        material=nife.Material(*(data[key] for key in ("rho", "vp", "vs", "gam"))),
        sources=[nife.Source(**case["source"])],
    )
    return problem, case, data


def misfit(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)
