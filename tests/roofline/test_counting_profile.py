"""The profile of array code, and the ledger as a counter of compiled code uses it."""

import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline.counting.ledger import Ledger, address
from roofline.profile import Operation, Traffic

N = 1 << 16


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return pytest.importorskip(request.param)


def ones(shape, dtype="float32", xp=np):
    array = roofline.aligned_empty(shape, dtype, xp=xp)
    array[...] = 1
    return array


@pytest.mark.parametrize(("step", "share"), [(1, 1), (2, 1), (16, 1), (32, 1 / 2), (64, 1 / 4)])
def test_a_stride_moves_whole_lines(xp, step, share):
    profile = roofline.count(lambda a: float(a[::step].sum()), ones(N, xp=xp)).profile
    assert profile.compulsory == Traffic(4 * N / step, 0)
    assert (profile.lines, profile.footprint) == (Traffic(4 * N * share, 0), 4 * N * share)
    assert profile.unfused.read == pytest.approx(4 * N * share, rel=0.001)


def test_reads_and_writes_are_told_apart(xp):
    def kernel(a, b):
        a[:, 0] += 2 * b[0]

    profile = roofline.count(kernel, ones((256, 256), xp=xp), ones((256, 256), xp=xp)).profile
    assert profile.compulsory == Traffic(2048, 1024)
    assert profile.lines == Traffic(256 * 64 + 1024, 256 * 64)
    assert profile.unfused == Traffic(256 * 64 + 2048, 256 * 64 + 1024)
    assert (profile.launches, profile.temporaries) == (2, 1024)


INDICES = st.one_of(
    st.tuples(st.slices(12), st.slices(20)),
    st.tuples(st.integers(-12, 11), st.integers(-20, 19)),
    st.tuples(st.slices(12), st.lists(st.integers(-20, 19), max_size=5)),
    st.lists(st.booleans(), min_size=12, max_size=12).map(np.array),
    st.integers(1, 9).map(lambda n: np.arange(240).reshape(12, 20) % n == 0),
    st.integers(0, 11),
)


@given(st.lists(st.tuples(INDICES, st.booleans(), st.sampled_from(["whole", "real", "imag"])), max_size=6))
def test_elements_and_lines_agree_with_a_replay_on_sets_and_every_write_is_undone(accesses):
    a = roofline.aligned_empty((12, 20), "complex64", offset=3)
    a[...] = np.arange(240).reshape(12, 20) * (1 + 2j)
    before, read, written = a.copy(), set(), set()
    ledger = Ledger()
    ledger.adopt(a)
    for index, writes, part in accesses:
        view = a if part == "whole" else getattr(a, part)
        places = np.ravel(24 + 8 * np.arange(240).reshape(12, 20)[index])
        words = {place + skip for place in places for skip in {"whole": (0, 4), "real": (0,), "imag": (4,)}[part]}
        if writes:
            ledger.write(view, index)
            view[index] = -1
            written |= words
        else:
            ledger.read(view, index)
            read |= words - written
    work = ledger.close()
    ledger.undo()
    assert work.profile.compulsory == Traffic(4 * len(read), 4 * len(written))
    assert work.profile.lines == Traffic(*(64 * len({place // 64 for place in one}) for one in (read, written)))
    assert work.working_set == 4 * len(read | written)
    assert (a == before).all()


def lru_misses(lines, capacity):
    cache, misses = OrderedDict(), 0
    for line in lines.tolist():
        misses += cache.pop(line, 1)
        cache[line] = 0
        if len(cache) > capacity:
            cache.popitem(last=False)
    return misses


@pytest.mark.slow
@pytest.mark.parametrize("order", ["random", "sorted", "banded", "passes"])
def test_a_gather_misses_as_a_simulated_cache_does(xp, order):
    rng, count, size = np.random.default_rng(0), 1 << 17, 1 << 17
    index = {
        "random": rng.integers(size, size=count),
        "sorted": np.sort(rng.integers(size, size=count)),
        "banded": (np.arange(count) + rng.integers(4000, size=count)) % size,
        "passes": np.arange(count) * 8 % size,
    }[order]
    profile = roofline.count(lambda a, i: a[i], ones(size, "float64", xp), xp.asarray(index)).profile
    for cache in 1 << 17, 1 << 19, 1 << 21:
        table = profile.lines.read - index.nbytes + profile.misses(cache).read
        assert table == pytest.approx(64 * lru_misses(index // 8, cache // 64), rel=0.1)


def test_a_scatter_returns_to_written_lines():
    index = np.random.default_rng(0).integers(N, size=N)
    misses = roofline.count(np.put, ones(N), index, 0).profile.misses(1024)
    assert (misses.read, misses.written) == (0, pytest.approx(64 * (N - N / 16), rel=0.1))


def kept(a):
    b, c = a + 1, a + 2
    return (b * c).sum()


@pytest.mark.parametrize(
    "kernel",
    [
        lambda a: a + 3 * a,
        lambda a: (a * a + a * 2) * (a + 1),
        lambda a: np.sqrt(np.sin(a)),
        lambda a: (a * a).sum(),
        lambda a: np.polyval([1.0, 2.0, 3.0], a),
        lambda a: np.gradient(a),
        kept,
    ],
)
def test_temporaries_are_those_that_numpy_really_holds(kernel):
    a = ones(N, "float64")
    kernel(a)
    tracemalloc.start()
    result = kernel(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert roofline.count(kernel, a).profile.temporaries == pytest.approx(peak - result.nbytes, abs=a.nbytes / 20)


def test_operations_have_the_names_of_what_the_processor_does():
    profile = roofline.count(lambda a: (np.sin(a) - a**2 / a**0.5 + a**1.5).cumsum(), ones(N)).profile
    assert set(profile.operations) == {
        *(Operation(name, "float32", N) for name in ("sin", "multiply", "divide", "sqrt", "power")),
        Operation("add", "float32", 2 * N),
        Operation("add", "float32", N - 1, serial=True),
    }
    assert (profile.launches, profile.executed, profile.instructions) == (8, False, None)


def test_a_composite_function_has_the_traffic_of_its_steps():
    profile = roofline.count(np.polyval, [1.0] * 8, ones(N, "float64")).profile
    assert profile.unfused.total > 15 * profile.lines.total


@pytest.mark.parametrize(("first", "unit"), [(0, 4), (-32, 32), (6, 10), (40, 1), (0, 1000)])
def test_marks_by_address_are_clipped_to_the_array_and_undone(xp, first, unit):
    a, mask = ones(100, xp=xp), np.arange(30) % 3 == 0
    ledger = Ledger()
    ledger.adopt(a)
    ledger.protect(a)
    a[...] = 2
    ledger.mark(a, address(a) + first, unit, read=mask, written=~mask)
    items = [item for place in range(0, 400, 4) if 0 <= (item := (place - first) // unit) < 30]
    assert ledger.close().profile.compulsory == Traffic(4 * mask[items].sum(), 4 * (~mask[items]).sum())
    ledger.undo()
    assert (a == 1).all()


def test_arrays_that_overlap_without_a_common_base_count_once():
    memory = memoryview(bytearray(800))
    first, second = np.frombuffer(memory[:480]), np.frombuffer(memory[320:])
    ledger = Ledger()
    ledger.adopt(first)
    ledger.read(first[::2])
    ledger.adopt(second)
    ledger.read(second)
    assert ledger.close().bytes == 8 * (20 + 60)


def test_counting_holds_little_more_than_what_is_written():
    def kernel(a, b):
        for start in range(100, 0, -1):
            a[start:] += b[start:]

    a, b = ones(N, "float64"), ones(N, "float64")
    roofline.count(kernel, a[:200], b[:200])
    tracemalloc.start()
    roofline.count(kernel, a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * a.nbytes and (a == 1).all()
