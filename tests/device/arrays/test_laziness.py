"""An expression has the value that NumPy would have given it when it was written."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from roofline.device import plans

X = np.arange(24.0)
LARGE = np.arange(70_000.0)  # too large for bytecode
STATEMENTS = [
    "p = q + r",
    "p = q",
    "p = q[::-1]",
    "p = q.copy()",
    "p += q",
    "p[...] = q",
    "p[...] = q + r",
    "p[1:] = q[:-1]",
    "p[3] = q[5]",
    "p[:] = X",
    "p[[1, 2]] = 7",
    "p[p > 3] = 2",
    "p.sort()",
    "np.cumsum(q.copy(), out=p)",
    "np.copyto(p, 1.0)",
]


@given(
    st.lists(st.tuples(st.sampled_from(STATEMENTS), st.lists(st.integers(0, 2), min_size=3, max_size=3)), max_size=9)
)
def test_programs_with_aliases_match_numpy(dev, program):
    hosts = [X * k for k in (1, -2, 3)]
    devices = [dev.put(x) for x in hosts]
    for variables in devices, hosts:
        for statement, picks in program:
            names = {name: variables[pick] for name, pick in zip("pqr", picks, strict=True)}
            exec(statement, {"np": np, "X": X}, names)
            variables[picks[0]] = names["p"]
    assert_array_equal([a.get() for a in devices], hosts)


@pytest.mark.parametrize("change", [*STATEMENTS[4:], "p.free()"])
def test_changing_an_operand_leaves_an_earlier_expression_alone(dev, change):
    p, q = dev.put(-X), dev.put(X)
    earlier = p + q[::-1]
    exec(change, {"np": np, "X": X, "p": p, "q": q, "r": q})
    assert_array_equal(earlier.get(), X[::-1] - X)


def test_assigning_into_an_operand_is_one_kernel_and_keeps_the_expression(dev):
    a = dev.put(X)
    double = a + a
    with dev.record() as record:
        a[...] = double
    a += 1.0
    assert len(record.kernels) == 1
    assert_array_equal([double.get(), a.get()], [2 * X, 2 * X + 1])


def test_updating_an_expression_in_place_extends_it(dev):
    a = dev.put(X)
    total = a + a
    before = total + 1.0
    with dev.record() as record:
        total += a
        total *= 2.0
    assert len(record.kernels) == 1
    a.fill(0)
    assert_array_equal([before.get(), total.get()], [2 * X + 1, 6 * X])


def test_changing_a_result_leaves_what_was_built_on_it_alone(dev):
    a = dev.put(X)
    first = a + a
    second = first + a
    first[...] = 0
    first.get()[:] = 1
    assert_array_equal([first.get(), second.get()], [0 * X, 3 * X])


def test_a_new_scalar_does_not_compile(dev):
    a = dev.put(LARGE)
    (a * 1.5 + 2).get()
    before = plans.plan_of.cache_info().misses
    for s, t in (0, 0), (1, 1), (2.5, np.float32(7)), (-3, 1e300):
        assert_array_equal((a * s + t).get(), LARGE * s + t)
    assert plans.plan_of.cache_info().misses == before


@pytest.mark.slow
def test_ten_thousand_updates_stay_bounded(dev):
    a, expected = dev.put(X), X

    def update(count):
        nonlocal a, expected
        for _ in range(count):
            a, expected = a * 0.5 + 1.0, expected * 0.5 + 1.0
        gc.collect()
        return tracemalloc.get_traced_memory()[0], plans.plan_of.cache_info().misses

    update(100)
    tracemalloc.start()
    early, late = update(1000), update(9000)
    tracemalloc.stop()
    assert late[0] < early[0] + 200_000
    assert late[1] == early[1]
    assert_array_equal(a.get(), expected)


def test_looking_at_each_update_needs_one_kernel(dev):
    a = dev.put(LARGE)
    before = plans.plan_of.cache_info().misses
    for step in range(1, 30):
        a = a - 1.0
        assert a.get()[0] == -step
    assert plans.plan_of.cache_info().misses <= before + 1


def test_an_expression_keeps_few_dropped_arrays_alive(dev):
    total, before = dev.put(LARGE), len(dev._engine.views)
    for _ in range(100):
        total = total + dev.put(LARGE)
        assert len(dev._engine.views) < before + 15
    assert_array_equal(total.get(), 101 * LARGE)


def test_many_waiting_expressions(dev):
    a = dev.put(X)
    sums = [a + float(k) for k in range(1500)]
    a[...] = 0
    assert [s.get()[1] for s in sums] == list(range(1, 1501))


def test_a_slice_that_is_asked_for_again(dev):
    a = dev.put(X)
    for _ in range(2):
        first, second = a[2:5], a[2:5]
        first += 1.0
    assert_array_equal([second.get(), a[range(2, 5, 1),].get()], [X[2:5] + 2] * 2)
    for start in range(200):
        assert a[start:].size == max(24 - start, 0)
    assert len(a._term.memory.views) < 40
    a.free()
    with pytest.raises(ValueError, match="freed"):
        a[199:]
