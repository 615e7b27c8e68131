"""Device time and cold calls. On a GPU, the truth is a kernel that spins for a known time by the card's own clock."""

import functools
import time
from types import SimpleNamespace

import numpy as np
import pytest

import roofline
from roofline import call_timing, gpu_activity
from roofline.hardware import cupti
from roofline.hardware.cupti import Activity
from roofline.hardware.gpu import Gpu, gpu
from roofline.profile import Grid

H100 = {
    "maxBlocksPerMultiProcessor": 32,
    "maxThreadsPerMultiProcessor": 2048,
    "regsPerMultiprocessor": 65536,
    "sharedMemPerMultiprocessor": 228 << 10,
    "reservedSharedMemPerBlock": 1024,
}
SPIN = """extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}"""
measure = functools.partial(roofline.measure, flops=1, bytes=1, budget=0.05)


@pytest.fixture
def card():
    card = object.__new__(Gpu)
    card.properties, card.multiprocessors = H100, 132
    return card


@pytest.mark.parametrize(
    ("threads", "registers", "shared", "blocks"),
    [(256, 32, 0, 8), (32, 16, 0, 32), (256, 33, 0, 6), (128, 242, 0, 2), (96, 168, 0, 4), (128, 32, 76 << 10, 2)],
)
def test_the_blocks_that_fit_on_a_multiprocessor(card, threads, registers, shared, blocks):
    assert card.resident_blocks(threads, registers, shared) == 132 * blocks


def test_overlapping_work_counts_once_and_copies_to_the_host_apart(card):
    sample = [
        Activity(0, 60, "kernel", 7, 0, 4, 256, 32),
        Activity(10, 30, "kernel", 9, 0, 2000, 128, 32),
        Activity(50, 80, "fill", 7, 64),
        Activity(100, 140, "kernel", 7, 0, 4, 256, 32),
        Activity(150, 400, "transfer", 7, 64),
    ]
    trace = gpu_activity.summarise([sample] * 3, 1, 1, 7, card, 2)
    assert (trace.busy, trace.transfers, trace.spans, trace.other_streams) == (124, 252, (400,) * 3, True)
    assert trace.grids == (Grid(100, 2, 4, 256, 32, 1056, 1), Grid(20, 1, 2000, 128, 32, 2112, 1))


def test_records_are_read_as_cupti_lays_them_out():
    names = "kind registers start end completed device context stream gx gy gz bx by bz static dynamic name"
    offsets = [0, 6, 16, 24, 32, *range(40, 84, 4), 104]
    formats = ["u4", "u2", "u8", "u8", "u8", *["u4"] * 11, "u8"]
    layout = np.dtype({"names": names.split(), "offsets": offsets, "formats": formats})
    record = np.array([(10, 40, 2**60, 2**60 + 5, 0, 0, 1, 7, 2, 3, 4, 32, 2, 1, 100, 28, 99)], layout)
    assert cupti.parse(bytes(8) + record.tobytes(), 8) == Activity(2**60, 2**60 + 5, "kernel", 7, 128, 24, 64, 40, 99)


def test_a_cold_call_on_the_cpu_follows_an_untimed_pass_over_more_than_the_caches(monkeypatch):
    events, sizes = [], []

    def flush():
        events.append("flush")
        time.sleep(0.02)

    def stream_job(device, name, size):
        sizes.append(size / sum(device.caches().values()))
        return SimpleNamespace(run=flush)

    monkeypatch.setattr(call_timing, "stream_job", stream_job)
    point = measure(lambda: events.append("call"), cold=True, device="cpu", restore=False)
    cold = events[events.index("flush") :]
    assert cold == ["flush", "call"] * (len(cold) // 2) and sizes[0] >= 4
    assert point.cold and point.seconds < 0.02 and len(point.samples) >= 3


@pytest.mark.slow
def test_a_cold_call_is_judged_against_dram_and_leaves_its_data_as_after_one():
    from invented import roof

    a = np.zeros(1000)
    point = roofline.measure(lambda a: np.add(a, 1, out=a), a, cold=True, budget=0.02, device="cpu")
    assert roof().verdict(point).roof == "DRAM" and (a == 1).all()


def spin(microseconds, blocks=1):
    gpu().kernel(SPIN, "spin")((blocks,), (32,), (np.int64(1000 * microseconds),))


@pytest.mark.gpu
@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("stream", ["default", "blocking", "non-blocking"])
def test_device_time_leaves_out_the_host_on_any_stream(stream, cold):
    import cupy

    stream = cupy.cuda.Stream.null if stream == "default" else cupy.cuda.Stream(non_blocking=stream != "blocking")

    def call():
        with stream:
            spin(60, 3)
            spin(40, 3)
        time.sleep(0.002)

    point = measure(call, cold=cold)
    assert point.device == "gpu" and point.device_seconds == pytest.approx(100e-6, rel=0.1) and point.seconds > 1e-3
    assert [(grid.launches, grid.blocks, grid.threads) for grid in point.profile.grids] == [(2, 3, 32)]


@pytest.mark.gpu
def test_a_call_that_waits_and_copies_to_the_host():
    import cupy

    data = cupy.zeros(1 << 22)
    point = measure(lambda: (spin(100), data.get()))
    assert point.device_seconds == pytest.approx(100e-6, rel=0.1)
    assert point.device_seconds < point.profile.transfer_seconds <= point.seconds


@pytest.mark.gpu
def test_a_call_that_uses_no_gpu_is_on_the_cpu():
    gpu()
    point = measure(sum, range(100))
    assert (point.device, point.device_seconds) == ("cpu", None)


@pytest.mark.gpu
@pytest.mark.parametrize("cold", [False, True])
def test_without_cupti_the_clock_still_times_it(monkeypatch, cold):
    monkeypatch.setattr(cupti, "_library", lambda: SimpleNamespace(cuptiActivityRegisterCallbacks=lambda *_: 39))
    point = measure(spin, 200, cold=cold, device="gpu")
    assert point.device_seconds is None and point.seconds > 200e-6 and "another profiler" in point.remarks[0]


@pytest.mark.gpu
def test_resident_blocks_agree_with_the_driver():
    import cupy

    kernel = gpu().kernel(SPIN, "spin")
    for threads, shared in (32, 0), (96, 0), (1024, 0), (128, 40_000):
        fit = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, shared)
        assert gpu().resident_blocks(threads, kernel.num_regs, shared) == fit * gpu().multiprocessors


def on_torch(n):
    torch = pytest.importorskip("torch")
    x, stream = torch.ones(n, device="cuda"), torch.cuda.Stream()

    def call():
        with torch.cuda.stream(stream):
            return x + 1

    return call


def on_jax(n):
    jax = pytest.importorskip("jax")
    return functools.partial(jax.jit(lambda x: x + 1), jax.numpy.ones(n, "float32"))


def on_numba(n):
    pytest.importorskip("numba_cuda")
    from numba import cuda

    @cuda.jit
    def add(x, y):
        y[cuda.grid(1)] = x[cuda.grid(1)] + 1

    return functools.partial(add[n // 256, 256, cuda.stream()], *(cuda.to_device(np.ones(n, "f")) for _ in range(2)))


@pytest.mark.gpu
@pytest.mark.parametrize("library", [on_torch, on_jax, on_numba])
def test_other_libraries_are_traced_on_their_own_streams(monkeypatch, library):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 needs it, and NumPy 2.5 lacks it
    n = 1 << 26
    for cold in False, True:
        point = measure(library(n), cold=cold)
        assert point.device == "gpu" and [grid.launches for grid in point.profile.grids] == [1]
        assert 8 * n / 2e13 < point.device_seconds <= point.seconds


@pytest.mark.gpu
def test_pytorchs_profiler_keeps_its_records_and_does_not_spoil_later_ones():
    torch = pytest.importorskip("torch")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        assert "profiler is running" in measure(spin, 100, device="gpu").remarks[0]
    assert "spin" in [event.key for event in profile.key_averages()]
    assert measure(spin, 100).device_seconds == pytest.approx(100e-6, rel=0.1)
