"""`probe`: measuring the whole roof of a device."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from roofline.hardware import topology
from roofline.hardware.cpu import Cpu
from roofline.hardware.device import Device
from roofline.hardware.discovery import find
from roofline.hardware.gpu import Gpu
from roofline.model import MEMORY, PRECISIONS, Ceiling, Roof
from roofline.probes import circumstances, levels
from roofline.probes.arena import arena, memory_size
from roofline.probes.cublas import tensor_precisions
from roofline.probes.gathers import probe_gathers
from roofline.probes.gpu_operations import probe_functions, probe_launches
from roofline.probes.kernels import CHAINS, CPU_CHAINS
from roofline.probes.operations import probe_operations
from roofline.probes.peaks import chain_job, gemm_job
from roofline.probes.streams import stream_job
from roofline.timing import SHORTEST_SAMPLE, interleave
from roofline.workload import Job

MIXES = ("read", "copy", "triad", "update")
# More ways to reach DRAM. Stores may bypass the caches, some processors update fastest in one plain run, and a GPU's
# memory gains from every read that comes between two writes.
STREAMING = {f"{name} (streaming)": {"streaming": True} for name in ("copy", "triad")}
FORMS: dict[str, dict[str, dict[str, Any]]] = {
    "cpu": STREAMING | {"update (sequential)": {"sectioned": False}},
    "gpu": STREAMING | {"sum of 3": {}},
}
# Seconds. Starting a GPU and waiting for it take 10 µs or more, which would hold a roof below a kernel that runs on.
SHORTEST = {"cpu": SHORTEST_SAMPLE, "gpu": 0.012}
SECONDS = {"cpu": 7.0, "gpu": 3.0}  # of timing, besides set-up and validation; a quick probe takes a fifth
DEADLINE = 9.0  # seconds that compiling and timing share, which leaves half of the 20 for validation
BRIEF = {"cpu": 40 << 20, "gpu": 256 << 20}  # working sets, in bytes
REST, BURST = 0.1, 0.08  # seconds


class Case(NamedTuple):
    name: str
    level: str  # empty in the sweep, until the levels are known
    threads: int | None
    size: int = 0


def probe(device: str = "cpu", quick: bool = False, threads: int | None = None) -> Roof:
    """Measure the bandwidth of each memory level and the peaks of "cpu" or "gpu", in at most 20 seconds.

    A CPU is measured on one thread and on `threads`, by default one for each core that this process may use.
    """
    deadline, found = time.perf_counter() + DEADLINE, find(device)
    counts = _thread_counts(found, threads, quick)
    ends = list(dict.fromkeys((counts[0], counts[-1])))
    capacity = {count: levels.reach(found.caches(count)) for count in ends}
    seconds = SECONDS[found.kind] / (5 if quick else 1)

    jobs = dict(_streams(found, counts, capacity, quick))
    chains = CPU_CHAINS if found.kind == "cpu" else CHAINS
    jobs |= {Case(k, real, n): chain_job(found, k, real, n) for k in chains for real in PRECISIONS for n in ends}
    operations, overheads = probe_operations(counts[-1] or 1, 0.03 * seconds) if found.kind == "cpu" else ((), {})
    seconds = max(seconds / 3, min(seconds, deadline - time.perf_counter()))  # compiling may have taken some
    # Brief calls are timed apart from the long ones, which would leave time for only a few samples of each.
    brief = {case: job for case, job in jobs.items() if job.working_set < BRIEF[found.kind]}
    measured, running = _measure(found, brief, 0.35 * seconds, counts[-1], pin=True)
    jobs = {case: job for case, job in jobs.items() if case not in brief}
    measured += _measure(found, jobs, 0.45 * seconds, counts[-1], pin=True)[0]
    if found.kind == "cpu":
        del jobs, brief  # to free their memory
        operations += probe_gathers(memory_size(found, 1), 0.03 * seconds)
        # Again, since a shared core may have been slow throughout so brief a probe.
        operations, overheads = probe_operations(counts[-1] or 1, 0.03 * seconds, (operations, overheads))
    # BLAS has threads of its own, which would inherit a pinned caller's core and which spin on after their work.
    jobs = {Case("GEMM", real, n): gemm_job(found, real, n) for real in PRECISIONS for n in ends}
    measured += _measure(found, jobs, 0.15 * seconds, counts[-1], pin=False)[0]
    if isinstance(found, Gpu):
        adds = {c.level: c.rate for c in measured if c.name == "add"}
        operations, overheads = probe_functions(found, adds, 0.03 * seconds), probe_launches(found, 0.02 * seconds)
        doubles = max((c for c in measured if c.level == "float64"), key=lambda c: c.rate)
        measured += _tensor_peaks(found, ["float64"] * (doubles.name == "GEMM") + tensor_precisions(found))

    inferred = {}
    if isinstance(found, Cpu) and "L3" not in found.caches():
        for count in ends:
            inferred = levels.unlisted((c for c in measured if c.threads == count), capacity[count])
            capacity[count] |= inferred
    best: dict[Case, Ceiling] = {}
    sweep = []
    for ceiling in measured:
        level, clear = ceiling.level, True
        if not level:
            level, clear = levels.level_of(ceiling.working_set or 0, capacity[ceiling.threads])
            ceiling = dataclasses.replace(ceiling, level=level)
        if not ceiling.is_peak:
            sweep.append(ceiling)
        key = Case(ceiling.name, level, ceiling.threads)
        if clear and (key not in best or ceiling.rate > best[key].rate):
            best[key] = ceiling
    roof = Roof.over(
        best.values(),
        sweep=tuple(sweep),
        operations=operations,
        overheads=overheads,
        capacity=capacity[counts[-1]],
        capacity_one_thread=capacity.get(1, {}),
        name=found.name,
        device=found.kind,
        threads=counts[-1],
        source="roofline probe --quick" if quick else "roofline probe",
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        hardware=circumstances.hardware(found),
        versions=circumstances.versions(found),
    )
    return dataclasses.replace(roof, remarks=tuple(circumstances.remarks(roof, running, list(inferred))))


def _tensor_peaks(device: Gpu, precisions: list[str]) -> Iterator[Ceiling]:
    """Last, and each after a rest: tensor cores reach the card's power limit, which then lowers every clock."""
    for dtype in precisions:
        job = gemm_job(device, dtype)
        assert job.check
        job.check()
        time.sleep(REST)
        timing = interleave({dtype: job.run}, device, BURST, shortest=SHORTEST["gpu"] / 2)[dtype]
        yield Ceiling("GEMM", dtype, job.flops / timing.best, None, timing.spread, job.working_set)


def _thread_counts(device: Device, threads: int | None, quick: bool) -> list[int | None]:
    """One, all and some between: bandwidth often peaks below the full count."""
    if not isinstance(device, Cpu):
        if threads is not None:
            raise ValueError("threads applies to the CPU only")
        return [None]
    most = device.thread_count(threads)
    if most > len(device.cores):
        raise ValueError(f"threads must be at most {len(device.cores)}, the physical cores at hand, not {most}")
    between = [most // 2] if quick else [most // 4, most // 2, most * 3 // 4]
    return [*sorted({1, *between, most} - {0})]


def _streams(
    device: Device, counts: list[int | None], capacity: Mapping[int | None, dict[str, int]], quick: bool
) -> Iterator[tuple[Case, Job]]:
    """Every mix at every size for the thread counts that have a `capacity`; for the others, the fastest in DRAM."""
    sizes, forms = {count: memory_size(device, count) for count in counts}, FORMS[device.kind]
    numa = device.kind == "cpu" and len(topology.numa_nodes()) > 1  # then each count needs pages near its own threads
    for count in reversed(counts):
        largest = min(sizes[count], device.free_memory() // 2)
        memory = arena(device, largest, count if numa else None)
        for name in (*MIXES, *forms) if count in capacity else ("read", "triad (streaming)", "update"):
            job = stream_job(device, name.split(" (")[0], largest, count, memory=memory, **forms.get(name, {}))
            yield Case(name, MEMORY, count), job
        if count in capacity:
            coarse = quick and "L3" in capacity[count]
            smallest = levels.SMALLEST[device.kind] * (count or 1)
            for size in levels.ladder(smallest, largest, capacity[count], 4 if coarse else 2)[:-1]:
                for name in MIXES:
                    yield Case(name, "", count, size), stream_job(device, name, size, count, memory=memory)


def _measure(
    device: Device, jobs: Mapping[Case, Job], seconds: float, threads: int | None, pin: bool
) -> tuple[list[Ceiling], float]:
    """Validate and time `jobs`. Also gives the share of the time for which this thread had a processor."""
    for job in jobs.values():
        assert job.check
        job.check()
    with device.pinned(threads) if pin and isinstance(device, Cpu) else contextlib.nullcontext():
        wall, own = time.perf_counter(), time.thread_time()
        order = sorted(jobs, key=lambda case: case.threads or 0)  # a core that has idled takes a while to speed up
        timings = interleave({case: jobs[case].run for case in order}, device, seconds, shortest=SHORTEST[device.kind])
        running = (time.thread_time() - own) / (time.perf_counter() - wall)
    ceilings = []
    for case, job in jobs.items():
        rate = (job.flops if case.level in PRECISIONS else job.bytes) / timings[case].best
        ceilings.append(Ceiling(case.name, case.level, rate, case.threads, timings[case].spread, job.working_set))
    return ceilings, running
