"""Graphs that come back are compiled, and those that keep changing are not."""

import ctypes
import functools
import random
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nife.workloads.arrays.cases import figure7
from roofline.device import cpu_steps, plans

LARGE = 140_000  # float32 values; too many for bytecode


@pytest.fixture
def compiled(dev, monkeypatch):
    """The formulas of several operations that the test compiles, as if in a new process."""
    monkeypatch.setattr(plans, "history", functools.cache(plans.history.__wrapped__))
    plans.plan_of.cache_clear()
    yield plans.history(dev.kind).formulas
    plans.plan_of.cache_clear()


def values(size, count=2):
    return 1 + np.random.default_rng(0).random((count, size), np.float32)


def branching(u, v, seed, steps, look_every):
    rng = random.Random(seed)
    for step in range(1, steps + 1):
        u = u * 0.5 + v if rng.random() < 0.5 else u - v * 0.25
        if step % look_every == 0:
            u[0]
    return u


@pytest.mark.parametrize("look_every", [12, 1000])
@pytest.mark.parametrize("size", [100, 40_000, LARGE])
def test_random_branches_compile_nothing(dev, compiled, size, look_every):
    hosts = values(size)
    for seed in 0, 1, 1, 1:
        found = branching(*map(dev.put, hosts), seed, 480, look_every)
        assert_array_equal(found.get(), branching(*hosts, seed, 480, look_every))
    assert not compiled


def test_an_ordinary_loop_is_fused_and_compiled_once(dev, compiled):
    u, v = map(dev.put, values(LARGE))
    with dev.record() as record:
        for _ in range(320):
            u = u * 0.5 + v
    assert len(compiled) == 1
    assert [entry.flops for entry in record.kernels][-9:] == [64 * LARGE] * 9


def test_a_repeated_expression_is_one_kernel_before_and_after_it_is_compiled(dev, compiled):
    hosts = values(LARGE, 3)
    arrays, counts = [*map(dev.put, hosts)], []
    with dev.record() as record:
        for _ in range(2):
            assert_array_equal(figure7(*arrays).get(), figure7(*hosts))
            counts.append(len(compiled))
    assert counts == [dev.kind == "gpu", 1]
    assert [(entry.flops, entry.bytes) for entry in record.kernels] == [(9 * LARGE, 16 * LARGE)] * 2


def test_beyond_the_first_few_a_kernel_must_repay_its_compiling(dev, compiled, monkeypatch):
    monkeypatch.setattr(plans, "FREE", 1)
    monkeypatch.setattr(plans, "MOST", 2)
    u, v = map(dev.put, values(LARGE))
    for repays, expected in (plans.REPAYS, 1), (LARGE, 2):
        monkeypatch.setattr(plans, "REPAYS", repays)
        for steps in 1, 2, 3:
            for _ in range(5):
                branching(u, v, 1, steps, 99).evaluate()
        assert len(compiled) == expected


def test_small_arrays_on_the_cpu_need_no_plan(dev, compiled):
    hosts = values(1024, 3)
    out = dev.empty(1024)
    arrays = [*map(dev.put, hosts)]
    out[...] = figure7(*arrays)
    assert_array_equal([out.get(), figure7(*arrays).get()], [figure7(*hosts)] * 2)
    assert plans.plan_of.cache_info().currsize == (dev.kind == "gpu")


def test_a_ufunc_struct_of_another_layout_is_not_followed(monkeypatch):
    class Shifted(ctypes.Structure):
        _fields_ = (cpu_steps._Ufunc._fields_[0], ("new", ctypes.c_void_p), *cpu_steps._Ufunc._fields_[1:])

    real = np.dtype("float32")
    assert cpu_steps.numpy_loop("sin", real, real)
    monkeypatch.setattr(cpu_steps, "_Ufunc", Shifted)
    assert cpu_steps.numpy_loop.__wrapped__("sin", real, real) is None


def test_once_cached_the_interpreter_runs_without_numba():
    program = "import roofline, sys; a = roofline.device.open('cpu').full((4, 4), 2); (a[1:, 1:] * 2.0).get()"
    exec(program)
    subprocess.run([sys.executable, "-c", program + "; assert 'numba' not in sys.modules"], check=True)
