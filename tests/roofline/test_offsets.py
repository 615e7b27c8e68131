"""`roofline.offsets` on users' kernels. Time comes from a clock that the kernel sets, so nothing depends on speed."""

import collections
import itertools
import time

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline.hardware.discovery import find
from roofline.hardware.memory import address
from roofline.relocating import Arguments

QUICK = {"offsets": (1, 16), "budget": 1e-3}


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def xp(request):
    return find(request.param).xp


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    return now


def test_the_argument_that_costs_is_found_despite_stalls(clock):
    chance = np.random.default_rng(0)

    def kernel(out, scale, x):
        clock[0] += 0.01 * (1.5 if address(out) % 64 else 1) * (3 if chance.random() < 0.03 else 1)

    table = roofline.offsets(kernel, np.zeros(9, "f4"), 2.0, np.ones(9))
    assert list(table) == ["argument", "offset", "seconds", "relative"]
    assert list(zip(table.argument, table.offset, strict=True)) == [*itertools.product(["out", "x", "all"], range(33))]
    slow = (table.argument != "x") & (table.offset % 16 != 0)
    assert np.allclose(table.relative, np.where(slow, 1.5, 1)) and np.allclose(table.seconds, table.relative / 100)
    assert table.attrs["noise"] < 1e-6


def test_each_call_has_the_users_values_at_the_offset_asked_for(xp, clock):
    x, index, seen = xp.arange(50.0), xp.arange(50, dtype="i4")[::-1].copy(), set()

    def kernel(x, index):
        assert (x[index] == xp.arange(50.0)[::-1]).all()
        x += 1
        seen.add((address(x) % 256 // 8, address(index) % 256 // 4))
        clock[0] += 0.01

    roofline.offsets(kernel, x, kwargs={"index": index}, offsets=[3, 31], budget=0.01)
    assert seen == {(0, 0), (3, 0), (31, 0), (0, 3), (0, 31), (3, 3), (31, 31)}
    assert (x == xp.arange(50.0)).all()


def test_arrays_that_are_no_arguments_are_put_back_and_an_error_changes_nothing(xp):
    x, total = xp.ones(8), xp.zeros(8)

    def kernel(x):
        total[...] += x
        x *= 2
        if address(x) % 16:
            raise RuntimeError("misaligned address")

    roofline.offsets(kernel, x, offsets=[2], budget=1e-3)
    with pytest.raises(ValueError, match=r"kernel raised RuntimeError with x at offset 1: misaligned.*`offsets`"):
        roofline.offsets(kernel, x, **QUICK)
    assert (x == 1).all() and not total.any()


def test_an_object_with_arrays_is_put_back_whole():
    class Model:
        def __init__(self):
            self.fields, self.steps = [np.zeros(3), np.ones(3)], 0

        def step(self, x):
            self.fields.reverse()
            self.fields[0] += x
            self.steps += 1

    model = Model()
    roofline.offsets(model.step, np.ones(3), **QUICK)
    assert (model.steps, *map(sum, model.fields)) == (0, 0, 3)


def test_library_functions_and_containers(xp):
    a, pair = xp.ones(99, "f4"), collections.namedtuple("pair", "u v")
    assert [*roofline.offsets(lambda *a: xp.add(*a), a, a.copy(), **QUICK).argument.unique()] == ["0", "1", "all"]
    assert [*roofline.offsets(xp.dot, a, a, **QUICK).argument.str.count(r"\+").unique()] == [1]
    table = roofline.offsets(lambda s: s["f"].u.fill(s["f"].v[0].sum()), {"f": pair(a, [a.copy()])}, **QUICK)
    assert [*table.argument.unique()] == ["s['f'][0]", "s['f'][1][0]", "all"]
    assert (a == 1).all() and (table.seconds > 0).all()


@pytest.mark.slow
def test_a_numba_kernel():
    @numba.njit
    def gather(out, x, index):
        for i in range(out.size):
            out[i] = x[index[i]]

    out = np.zeros(999)
    table = roofline.offsets(gather, out, np.ones(999), np.arange(999), **QUICK)
    assert [*table.argument.unique()] == ["out", "x", "index", "all"]
    assert not out.any() and len(gather.signatures) == 1


SLICES = st.tuples(st.slices(6), st.slices(5))


@given(SLICES, SLICES, st.booleans(), st.integers(0, 32))
def test_copies_keep_strides_and_overlaps(xp, first, second, transposed, offset):
    whole = xp.arange(30.0).reshape(6, 5)
    a, b = whole[first].T if transposed else whole[first], whole[second]
    arguments = Arguments({"a": a, "b": b, "c": xp.broadcast_to(xp.arange(3), (4, 3))}, {})
    arguments.allocate(32)
    (new_a, new_b, new_c), _ = arguments.placed(dict.fromkeys(arguments.blocks, offset))
    assert (new_a.strides, new_b.strides, new_c.strides) == (a.strides, b.strides, (0, 8))
    assert (new_a == a).all() and address(new_c) % 256 == 8 * offset % 256
    new_a[...] = -1
    assert (whole == xp.arange(30.0).reshape(6, 5)).all()
    a[...] = -1
    assert (new_b == b).all()


def test_a_kernel_that_relies_on_alignment_earns_a_warning(xp):
    def kernel(out):
        out[-address(out) % 64 // 4 :] = 1

    with pytest.warns(UserWarning, match="other results in 1 of 2 cases, first with out at offset 1"):
        roofline.offsets(kernel, xp.zeros(99, "f4"), **QUICK)


@pytest.mark.filterwarnings("error")
def test_rounding_nan_and_random_numbers_do_not(xp):
    x = xp.array([1, 2, np.nan, np.inf], "f4")
    roofline.offsets(lambda x: x * (1 + 1e-6 * (address(x) % 64 > 0)), x, **QUICK)
    roofline.offsets(lambda x: x + np.random.default_rng().random(), x, **QUICK)


@pytest.mark.parametrize(
    ("fn", "args", "options", "cause"),
    [
        (np.ones(3), [], {}, "callable"),
        (np.sum, [[1.0, 2.0]], {}, "no array"),
        (np.sum, [np.ones(0)], {}, "no array"),
        (np.sum, [np.ma.ones(3)], {}, "a is a MaskedArray"),
        (np.sum, [np.array([None])], {}, "Python objects"),
        (np.sum, [np.ones(3)], {"offsets": [-1]}, "from 0 to 4096, not -1"),
        (np.sum, [np.ones(3)], {"offsets": [0.5]}, "whole number"),
        (np.sum, [np.ones(3)], {"offsets": range(10**12)}, "not 4097"),
        (np.sum, [np.ones(3)], {"offsets": 8}, "a list or a range"),
        (np.sum, [np.ones(3)], {"budget": 0}, "budget"),
        (np.sum, [np.ones(3)], {"kwargs": [1]}, "kwargs must map"),
        (np.dot, [np.ones(3), np.ones(4)], {}, "dot raised ValueError with aligned arrays"),
        (np.sum, [np.lib.stride_tricks.as_strided(np.ones(1), (2,), (1 << 50,))], {}, "GB of CPU memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_the_cause(fn, args, options, cause):
    with pytest.raises(ValueError, match=cause):
        roofline.offsets(fn, *args, **options)
