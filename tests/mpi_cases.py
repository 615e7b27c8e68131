"""Starting ranks from a test, and problems whose every feature meets a cut."""

import dataclasses
import itertools
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from solver_cases import clear_of_layers

import nife
from nife.verify.cases import rough_problem
from nife.workloads.mpi.starting import environment, python_on
from roofline.workload import Skip

PROGRAM = Path(__file__).parent / "mpi" / "ranks_program.py"
LIMIT = 600  # seconds after which a job has hung


def start(ranks, *arguments, env=None):
    try:
        command = [*python_on(ranks), *map(str, arguments)]
    except Skip as reason:
        pytest.skip(str(reason))
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment() | (env or {}), text=True, **pipes)


def finish(job):
    try:
        out, err = job.communicate(timeout=LIMIT)
    finally:
        job.terminate()
    return subprocess.CompletedProcess(job.args, job.returncode, out, err)


def on_ranks(ranks, cases, folder):
    """For each case, what every rank returned or raised. One job runs them all."""
    (folder / "cases.pickle").write_bytes(pickle.dumps(cases))
    done = finish(start(ranks, "-m", "mpi4py", PROGRAM, folder))
    assert done.returncode == 0, done.stderr
    found = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(ranks)]
    return {name: [outcomes[name] for outcomes in found] for name in cases}


def crowded(low=("free",) * 3, high=("free",) * 3, shape=(13, 11, 19), steps=9):
    """Sources and receivers all over the mesh, on nodes and between them, so that any cut runs through some."""
    base, rng = rough_problem(shape=shape), np.random.default_rng(3)
    width = min(5, (min(shape) - 1) // 2) or 1
    first, last = np.multiply(clear_of_layers(base.cells, low, high, width), base.spacing)
    places = first + [*rng.uniform(0, 1, (21, 3)), *np.linspace((0, 0, 0), 1, 9)] * (last - first)
    sources = [dataclasses.replace(s, position=at) for s, at in zip(itertools.cycle(base.sources), places)]
    receivers = [*np.linspace(first, last, 2 * max(shape)), *itertools.product(*zip(first, last, strict=True))]
    faces = {"boundary_low": low, "boundary_high": high, "pml_nodes": width}
    return dataclasses.replace(base, steps=steps, sources=sources, receivers=receivers, **faces)


def alone(cases):
    """What one process gets. Called before the ranks start, it saves each of them from compiling the kernels."""
    keys = "problem", "backend", "dtype", "variant", "checkpoints"
    return {name: nife.simulate(**{key: case[key] for key in keys if key in case}) for name, case in cases.items()}


def assert_as_alone(truth, outcomes):
    """Rank 0 has what a single process gets, to rounding, and the others have nothing."""
    result, *others = outcomes
    assert not isinstance(result, Exception), result
    assert all(other is None for other in others)
    assert_close(result, truth)


def assert_close(result, truth):
    for name in "u", "v", "traces":
        scale = abs(truth[name].values).max()
        assert scale > 0 and result[name].dtype == truth[name].dtype
        np.testing.assert_allclose(result[name], truth[name], rtol=0, atol=30 * np.finfo(scale.dtype).eps * scale)
    assert result.drop_vars(["u", "v", "traces"]).equals(truth.drop_vars(["u", "v", "traces"]))
    assert all(result.attrs[key] == truth.attrs[key] for key in ("status", "steps_done", "dt", "problem"))
