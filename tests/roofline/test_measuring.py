import itertools
import mmap
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import roofline
from roofline.hardware import concurrency
from roofline.hardware.concurrency import WatchedCpu
from roofline.hardware.cpu import Cpu, cpu
from roofline.timing import Timing, interleave, time_call


class Queued(Cpu):
    """A device whose calls only queue work, on a clock of its own."""

    now = queued = 0.0

    def launch(self, seconds):
        self.now += 1e-6
        self.queued += seconds

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0.0


@pytest.fixture
def queued(monkeypatch):
    device = Queued()
    monkeypatch.setattr(time, "perf_counter", lambda: device.now)
    return device


def test_the_work_is_timed_and_not_its_launch_or_its_compilation(queued):
    costs = itertools.chain([5.0], itertools.repeat(1e-3))
    timing = time_call(lambda: queued.launch(next(costs)), queued, budget=1)
    assert timing.samples == pytest.approx([1e-3] * len(timing.samples), rel=0.01)
    assert len(timing.samples) >= 10 and queued.now < 6.1


def test_a_slow_call_gets_its_least_samples(queued):
    assert len(time_call(lambda: queued.launch(2), queued, budget=0.1, least=3).samples) == 3


def test_rivals_share_a_drift(queued):
    calls = {cost: lambda cost=cost: queued.launch(cost * 1e-4 * (1 + queued.now)) for cost in (1, 2)}
    timings = interleave(calls, queued, budget=1)
    assert timings[2].median / timings[1].median == pytest.approx(2, rel=0.05)
    assert timings[1].spread > 0.3


def test_a_self_timed_call_gives_its_own_seconds():
    assert time_call(lambda: 0.25, cpu(), 0.002, self_timed=True).median == 0.25


def test_one_outlier_is_no_spread():
    assert Timing((1.0,) * 19 + (9.0,)).spread == 0


def test_array_code_is_counted():
    a, b = np.ones((2, 5000), np.float32)
    point = roofline.measure(lambda a, b: a + 3 * b, a, b, budget=0.01)
    assert (point.flops, point.bytes, point.working_set) == (10_000, 60_000, pytest.approx(60_000, abs=256))
    assert (point.dtype, point.device, point.intensity) == ("float32", "cpu", 1 / 6)
    assert point.bandwidth == 60_000 / point.seconds


def test_compiled_code_ends_as_after_one_call():
    @numba.njit
    def double(a):
        a *= 2

    a = np.ones(100)
    point = roofline.measure(double, a, flops=100, bytes=1600, budget=0.01)
    assert (point.name, point.working_set, point.dtype) == ("double", 800, "float64")
    assert (a == 2).all()


@pytest.mark.parametrize(
    "bad", [{"flops": -1}, {"bytes": np.nan}, {"budget": 0}, {"device": "tpu"}, {"threads": 0}, {"working_set": -1}]
)
def test_bad_values_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        roofline.measure(np.sqrt, np.ones(4), **bad)


def test_the_kernels_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        roofline.measure(lambda: 1 / 0)


@pytest.mark.gpu
def test_gpu_work_is_awaited_wherever_its_arrays_hide():
    import cupy

    a = cupy.ones(1 << 26, np.float32)
    hidden = iter(lambda: cupy.add(a, a, out=a) is None, True).__next__
    points = (
        roofline.measure(lambda x: x + x, a, budget=0.05),
        roofline.measure(lambda: a + a, flops=a.size, bytes=2 * a.nbytes, budget=0.05),
        roofline.measure(hidden, flops=a.size, bytes=2 * a.nbytes, budget=0.05),
    )
    assert [point.device for point in points] == ["gpu"] * 3
    assert all(point.bandwidth < 2e13 for point in points)  # the launch alone would give more than any memory can


def test_the_working_set_is_what_the_kernel_touches_and_not_what_it_is_passed():
    matrix, x = np.ones((100, 100)), np.ones(100)
    held = SimpleNamespace(matrix=matrix)

    def working_set(kernel, *args, bytes):
        return roofline.measure(kernel, *args, flops=1, bytes=bytes, budget=0.001).working_set

    assert working_set(lambda x: matrix @ x, x, bytes=81_600) == 81_600
    assert working_set(lambda x: held.matrix @ x, x, bytes=81_600) == 81_600
    assert working_set(lambda m: m[0].sum(), matrix, bytes=800) == 800
    assert working_set(np.vdot, x[1:], x[:-1], bytes=1584) == 800


def test_device_arrays_are_computed_in_each_call_and_end_as_after_one():
    calls = itertools.count(1)
    with roofline.device.open("cpu") as dev:
        a = dev.zeros(100)
        with dev.record() as record:
            point = roofline.measure(lambda a: a + next(calls), a, flops=100, bytes=800, budget=0.01)
        assert (len(record.kernels), point.dtype) == (next(calls) - 2, "float32")  # all but the last, untimed one
        roofline.measure(lambda a: np.add(a, 1, out=a), a, flops=100, bytes=800, budget=0.01)
        assert (a.get() == 1).all()
        with pytest.raises(ValueError, match="record"):
            roofline.measure(lambda a: a + 1, a)


@pytest.mark.parametrize(
    ("busy", "given", "threads"), [(1.0, None, 1), (1.1, 4, 1), (1.9, 1, 2), (1.5, 2, 2), (0.01, 3, 3)]
)
def test_threads_are_found_from_the_cpu_time(monkeypatch, busy, given, threads):
    """A process that only waits, as for other processes, keeps the count that was given."""
    clock = itertools.count()
    now = [0]
    monkeypatch.setattr(concurrency, "_busy", lambda: now.__setitem__(0, next(clock)) or busy * now[0])
    monkeypatch.setattr(concurrency, "_running", lambda: now[0])
    monkeypatch.setattr(concurrency.os, "sched_getaffinity", lambda _: {0, 1, 2, 3})
    point = roofline.measure(np.sqrt, np.ones(4), threads=given, budget=0.002)
    assert (point.threads, bool(point.remarks)) == (threads, given not in (None, threads))


@pytest.mark.parametrize(("dtype", "precision"), [("complex128", "float64"), ("complex64", "float32"), ("int32", None)])
def test_the_precision_is_that_of_the_arrays(dtype, precision):
    assert roofline.measure(np.copy, np.ones(8, dtype), flops=1, bytes=1, budget=0.001).dtype == precision


def test_a_tensors_precision_is_found_too():
    torch = pytest.importorskip("torch")
    a = torch.ones(4, 4, dtype=torch.float64)
    assert roofline.measure(torch.mm, a, a, flops=128, bytes=256, budget=0.001).dtype == "float64"


def test_keywords_a_given_precision_and_new_results():
    a, out = np.ones((2, 100), np.float32)
    point = roofline.measure(np.add, a, a, kwargs={"out": out}, dtype=np.float64, budget=0.001)
    assert (out == 2).all() and point.profile.allocated == 0
    assert {point.dtype, *(one.dtype for one in point.profile.operations)} == {"float64"}
    assert roofline.measure(np.add, a, a, budget=0.001).profile.allocated == 400


def test_written_gives_the_mix_of_a_kernel_that_is_not_counted():
    point = roofline.measure(int, flops=0, bytes=300, written=100, budget=0.001)
    assert (point.profile.lines.read, point.profile.lines.written) == (200, 100)
    for bad in {"written": 1}, {"written": 9, "bytes": 8}, {"dtype": "int8"}, {"dtype": "x"}, {"kwargs": [1]}:
        with pytest.raises(ValueError, match=next(iter(bad))):
            roofline.measure(np.sqrt, np.ones(4), **bad)


@pytest.mark.slow
def test_page_faults_of_a_worker_thread_are_found():
    def touch():
        with mmap.mmap(-1, 2**24) as memory:
            memory[:: mmap.PAGESIZE] = bytes(2**24 // mmap.PAGESIZE)

    timer = WatchedCpu()
    with ThreadPoolExecutor(1) as pool:
        timer.time(lambda: pool.submit(touch).result(), 30)
    assert timer.paging > 0.3
