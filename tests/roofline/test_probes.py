import dataclasses
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roofline
from roofline.commands.console import run
from roofline.hardware.cpu import Cpu, cpu
from roofline.hardware.discovery import find
from roofline.model import Ceiling, Roof
from roofline.probes import circumstances, gathers, levels, offsets, operations, peaks, streams, survey
from roofline.probes.copies import VARIANTS
from roofline.probes.workloads import ALIASING, OFFSETS
from roofline.timing import Timing
from roofline.workload import WrongResult

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return find(request.param)


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """Little memory and few passes; nothing here depends on speed."""
    monkeypatch.setitem(streams.TRAFFIC, "cpu", MIB)
    monkeypatch.setitem(streams.TRAFFIC, "gpu", MIB)
    monkeypatch.setitem(peaks.ITERATIONS, "gpu", 70)
    monkeypatch.setattr(offsets, "memory_size", lambda *_: 24 * MIB)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "flops", "words"),
    [
        ("read", 2, 2),
        ("copy", 0, 2),
        ("scale", 1, 2),
        ("add", 1, 3),
        ("triad", 2, 3),
        ("update", 1, 2),
        ("sum of 3", 2, 4),
    ],
)
def test_streams_are_right_and_counted_as_stream_counts_them(device, name, flops, words):
    for size, beyond in (48 * KIB * getattr(device, "threads", 1), False), (3 * MIB, True):
        job = streams.stream_job(device, name, size, streaming=beyond and name == "triad", sectioned=beyond)
        job.check()
        assert job.flops / job.bytes == flops / (4 * words)
        assert 0.6 * size < job.working_set <= size


def test_a_float32_sum_of_many_terms_is_still_exact():
    job = streams.stream_job(cpu(), "read", 160 * MIB, threads=1)
    job.check()
    assert job.flops > 2**25  # where a sum of ones would have stalled


@pytest.mark.parametrize("name", ["read", "triad", "update"])
def test_a_kernel_that_skips_work_fails_validation(monkeypatch, name):
    bind = Cpu.bind
    monkeypatch.setattr(Cpu, "bind", lambda *args, **kw: bind(*args[:-2], args[-2] - 1024, args[-1], **kw))
    with pytest.raises(WrongResult, match=name):
        streams.stream_job(cpu(), name, MIB).check()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_peaks_are_right(device, dtype, monkeypatch):
    fma, add = (peaks.chain_job(device, name, dtype) for name in ("FMA", "add"))
    monkeypatch.setattr(device, "free_memory", lambda: 64 * 200**2)
    gemm = peaks.gemm_job(device, dtype)
    for job in fma, add, gemm:
        job.check()
    assert (fma.flops, gemm.flops) == (2 * add.flops, 2 * 200**3)


def test_a_product_in_a_lower_precision_fails_validation(monkeypatch):
    monkeypatch.setattr(cpu(), "free_memory", lambda: 64 * 200**2)
    gemm = peaks.gemm_job(cpu(), "float32")
    monkeypatch.setattr(np, "matmul", lambda a, b, out: out.__setitem__(..., a.astype("float16") @ b))
    with pytest.raises(WrongResult, match="GEMM"):
        gemm.check()


def copies_exactly(device, variant, store, load, n, dtype, threads=1):
    before = np.arange(2 * n + 2048, dtype=dtype) / 3
    data, to, at = device.empty(before.size, dtype), 64 + store, (n // 64 + 4) * 64 + load
    data[:] = device.xp.asarray(before)
    offsets.copier(device, variant, data, to, at, n, threads=threads)(0)
    before[to : to + n] = before[at : at + n]
    return np.array_equal(device.to_host(data), before)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_remedy_copies_at_every_offset_and_length(device, variant, dtype):
    """Every length up to two lines, and those around a tile."""
    for n in *range(67), 511, 512, 513, 1023, 1024, 1025, 2079:
        for offset in range(33):
            for store, load in (offset, 0), (0, offset), (offset, offset):
                assert copies_exactly(device, variant, store, load, n, dtype), (store, load, n)


@given(st.sampled_from(VARIANTS), st.integers(0, 32), st.integers(0, 32), st.integers(0, 9000), st.integers(1, 3))
def test_copies_with_unequal_offsets_on_any_threads(device, variant, store, load, n, threads):
    assert copies_exactly(device, variant, store, load, n, "float64" if n % 2 else "float32", threads)


@pytest.mark.parametrize("memory", ["cache", "DRAM"])
def test_rival_offsets_do_equal_work(device, memory):
    cases = ("store", "plain", 0), ("load", "staged", 7), ("both", "peeled", 32)
    jobs = [OFFSETS.prepare(device.kind, memory, *case, dtype) for dtype in ("float32", "float64") for case in cases]
    for job in jobs:
        job.check()
    assert len({job.bytes for job in jobs}) == 1


def test_aliasing_keeps_the_work_and_moves_the_arrays():
    jobs = [ALIASING.prepare(memory="cache", kernel="sum of 15", distance=distance) for distance in (0, 64, 4032)]
    for job in jobs:
        job.check()
    assert len({job.bytes for job in jobs}) == 1


@pytest.fixture
def imagined(monkeypatch):
    """Runs `probe` on a machine of 8 cores whose speeds are made up, and whose listed caches are given."""

    def rate(name, size, threads, hidden_siblings):
        if name in ("FMA", "add", "FMA and add", "GEMM"):
            return 1e11 * (max(1, threads / 2) if hidden_siblings else threads)
        for each, speed in (32 * KIB * threads, 200e9), (MIB * threads, 90e9), (64 * MIB, 30e9):
            if size <= each:
                return speed * threads
        return {1: 12e9, 2: 24e9, 4: 50e9, 6: 47e9, 8: 44e9}[threads] * (1 if name == "read" else 0.8)

    def probe(listed, hidden_siblings=False, samples=(1, 1.01, 1.02)):
        def job(name, size, threads):
            work = rate(name, size, threads, hidden_siblings)
            return survey.Job(None, work, work, size, threads=threads, check=lambda: None)

        machine = Cpu()
        machine.cores, machine.threads = list(range(8)), 8
        sizes = {"L1": lambda n: 32 * KIB * n, "L2": lambda n: MIB * n, "L3": lambda n: 64 * MIB}
        machine.caches = lambda threads=None: {name: sizes[name](threads or 8) for name in listed}
        machine.pinned = lambda threads: survey.contextlib.nullcontext()
        machine.free_memory = lambda: 1 << 36
        for name, stub in {
            "find": lambda kind: machine,
            "arena": lambda *args: None,
            "stream_job": lambda _, name, size, threads, **options: job(name, size, threads),
            "chain_job": lambda _, name, dtype, threads: job(name, 0, threads),
            "probe_operations": lambda *args: ((), {}),
            "probe_gathers": lambda *args: (),
            "gemm_job": lambda _, dtype, threads: job("GEMM", 0, threads),
            "interleave": lambda calls, *args, **options: dict.fromkeys(calls, Timing(samples)),
        }.items():
            monkeypatch.setattr(survey, name, stub)
        monkeypatch.setattr(survey.time, "thread_time", survey.time.monotonic)
        monkeypatch.setattr(survey.time, "perf_counter", survey.time.monotonic)
        return roofline.probe()

    return probe


@pytest.mark.parametrize("listed", [("L1", "L2", "L3"), ("L1", "L2"), ()])
def test_levels_are_found_whether_listed_or_not(imagined, listed):
    roof = imagined(listed)
    assert roof.bandwidth == {"L1": 1600e9, "L2": 720e9, "L3": 240e9, "DRAM": 50e9}
    assert roof.one_thread().bandwidth == {"L1": 200e9, "L2": 90e9, "L3": 30e9, "DRAM": 12e9}
    assert roof.capacity["L3"] == pytest.approx(64 * MIB, rel=0.3)
    assert any("does not list" in remark for remark in roof.remarks) == ("L3" not in listed)
    assert any("fastest on 4 of 8 threads" in remark for remark in roof.remarks)


def test_hidden_siblings_and_a_noisy_neighbour_are_remarked_on(imagined):
    assert "share physical cores" in imagined(("L1", "L2", "L3"), hidden_siblings=True).remarks[-1]
    roof = imagined(("L1", "L2", "L3"), samples=(1, 1.1, 2, 2.2))
    assert roof.bandwidth["DRAM"] == 50e9 and roof.best("DRAM").spread > 0.5
    assert roof.remarks[0].startswith("Something else was using this machine")


def test_a_gpu_roof_covers_three_reads_to_a_write_and_leaves_out_the_wait(monkeypatch):
    """On an imagined card, whose clock runs only when it works, and which takes 12 µs to report that it is done."""
    now = [0.0]

    def spend(seconds):
        now[0] += seconds

    def job(work, rate, size=0):
        return survey.Job(lambda: spend(work / rate), work, work, size, "gpu", check=lambda: None)

    card = Cpu()
    card.kind, card.synchronize = "gpu", lambda: spend(12e-6)
    for name, stub in {
        "find": lambda kind: card,
        "arena": lambda *args: None,
        "stream_job": lambda _, name, size, *args, **options: job(3e9, 3.1e12 if name == "sum of 3" else 3e12, size),
        "chain_job": lambda *args: job(7e10, 66e12),
        "gemm_job": lambda *args: job(1e12, 50e12),
    }.items():
        monkeypatch.setattr(survey, name, stub)
    monkeypatch.setattr(survey.time, "perf_counter", lambda: now[0])
    roof = roofline.probe("gpu", quick=True, threads=1)
    assert roof.bandwidth["DRAM"] == pytest.approx(3.1e12, rel=0.0015)
    assert roof.peak["float32"] == pytest.approx(66e12, rel=0.0015)


def test_a_steady_neighbour_and_a_quota_are_remarked_on():
    roof = Roof.over([Ceiling("read", "DRAM", 1e10, 1)], device="cpu", threads=1)
    assert list(circumstances.remarks(roof)) == []
    assert "50% of the time" in next(circumstances.remarks(roof, running=0.5))
    roof = dataclasses.replace(roof, hardware={"cpu_quota": 1.5, "usable_cores": 64})
    assert "1.5 of 64 cores" in next(circumstances.remarks(roof))


@given(st.integers(16, 128), st.integers(256, 4096), st.integers(1024, 1 << 18), st.integers(1, 128))
def test_every_cache_has_a_working_set_of_its_own(l1, l2, l3, threads):
    capacity = levels.reach({"L1": l1 * KIB * threads, "L2": l2 * KIB * threads, "L3": l3 * KIB})
    sizes = levels.ladder(12 * KIB * threads, 8 * capacity["L3"], capacity, factor=4)
    assert {level for level, clear in (levels.level_of(size, capacity) for size in sizes) if clear} == {*capacity}


def command(monkeypatch, *words):
    monkeypatch.setattr(sys, "argv", ["roofline", *map(str, words)])
    with pytest.raises(SystemExit) as end:
        run("roofline")
    return end.value.code


@pytest.mark.slow
def test_the_command_saves_a_whole_roof(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(survey, "memory_size", lambda *_: 64 * MIB)
    monkeypatch.setitem(survey.SECONDS, "cpu", 0.05)
    monkeypatch.setattr(cpu(), "caches", lambda threads=None: {"L1": 32 * KIB, "L2": MIB, "L3": 8 * MIB})
    assert command(monkeypatch, "probe", "--quick", "--threads", 1, "-o", tmp_path / "new" / "roof.json") == 0
    roof = roofline.read_roof(tmp_path / "new" / "roof.json")
    assert list(roof.bandwidth) == ["L1", "L2", "L3", "DRAM"] and list(roof.peak) == ["float32", "float64"]
    assert all(roof.best(dtype, name) for dtype in roof.peak for name in ("GEMM", "FMA", "add"))
    assert roof.date and roof.hardware and roof.versions["numpy"] == np.__version__
    assert "DRAM" in capsys.readouterr().out


def test_the_command_refuses_bad_input_and_keeps_other_files(tmp_path, monkeypatch, capsys):
    (tmp_path / "notes.json").write_text("{}")
    outputs = (("-o", tmp_path / name) for name in ("notes.json", "roof.png"))
    for words in *outputs, ("--device", "tpu"), ("--threads", 0), ("--threads", 10_000):
        assert command(monkeypatch, "probe", *words) == 2
        assert capsys.readouterr().err.count("\n") == 1
    assert (tmp_path / "notes.json").read_text() == "{}"


@pytest.mark.slow
def test_the_offsets_command_draws_and_says_what_it_found(tmp_path, monkeypatch, capsys):
    few = {
        "dtype": ("float64",),
        "memory": ("cache",),
        "access": ("store",),
        "variant": ("plain",),
        "offset": (0, 1, 8),
    }
    monkeypatch.setattr("roofline.probes.workloads.OFFSETS", dataclasses.replace(OFFSETS, quick=few))
    monkeypatch.setattr("roofline.probes.workloads.ALIASING", dataclasses.replace(ALIASING, quick=None))
    assert command(monkeypatch, "offsets", "--quick", "--device", "cpu", "-o", tmp_path) == 0
    assert "The cost of misalignment" in capsys.readouterr().out
    assert list(roofline.load(tmp_path).query("status == 'ok'").offset) == [0, 1, 8]
    assert list(tmp_path.glob("figures/*/cpu-offsets-float64.png"))


def test_fmas_with_adds_and_the_functions_are_right(monkeypatch):
    fma, both = (peaks.chain_job(cpu(), name, "float32") for name in ("FMA", "FMA and add"))
    jobs = operations.operation_jobs()
    walk = gathers.gather_job(np.arange(MIB), 4 * MIB)
    for job in both, walk, walk, *jobs.values():
        job.check()
    assert both.flops / both.bytes == 1.5 * fma.flops / fma.bytes
    monkeypatch.setattr(operations, "SECOND", 2.0)
    with pytest.raises(WrongResult, match="power"):
        jobs["power (scalar)", "float64"].check()


@pytest.mark.parametrize(
    ("library", "gemm", "remark"),
    [
        ({"openblas": "0.3.30 Haswell"}, 47, "256-bit vectors (Haswell kernels"),
        ({"openblas": "0.3.30 SkylakeX"}, 47, None),
        ({"mkl": "2025.1"}, 47, "may run narrower"),
        ({"mkl": "2025.1"}, 90, None),
    ],
)
def test_a_blas_with_narrow_vectors_is_remarked_on(library, gemm, remark):
    ceilings = [
        Ceiling("read", "DRAM", 1e10, 1),
        Ceiling("FMA", "float32", 100, 1),
        Ceiling("GEMM", "float32", gemm, 1),
    ]
    roof = Roof.over(ceilings, device="cpu", threads=1, hardware={"vector_bits": 512}, versions=library)
    assert [remark in found for found in circumstances.remarks(roof)] == [True] * bool(remark)
