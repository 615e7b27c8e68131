"""Two more views of a call than the clock gives: a GPU's own time, and the time from empty caches."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from roofline.gpu_activity import Trace, trace
from roofline.hardware.cupti import Unavailable
from roofline.hardware.device import Device
from roofline.hardware.gpu import Gpu, gpu
from roofline.probes.gpu_operations import GRAPH, brief_launches
from roofline.probes.streams import stream_job
from roofline.profile import Profile
from roofline.timing import Timing, time_call

FLUSH = {"cpu": 4, "gpu": 5}  # times the size of the caches, which do not simply drop their oldest lines
UNLISTED = 64 << 20  # bytes taken for an L3 that the system does not list
HIDDEN = 1e-4  # seconds of launching that pass while a GPU's caches are emptied
BRIEF = 5e-4  # seconds of a cold call on a CPU, below which the interpreter's share matters
SAMPLE = 2e-3, 50  # the most seconds and calls of a sample


class CallTimes(NamedTuple):
    timing: Timing
    trace: Trace | None = None
    remarks: tuple[str, ...] = ()

    @property
    def device_seconds(self) -> float | None:
        return min(self.trace.busy, self.timing.median) if self.trace and self.trace.busy else None

    def added_to(self, profile: Profile | None) -> Profile | None:
        if not self.trace:
            return profile
        transfers = min(self.trace.transfers, self.timing.median)
        return replace(profile or Profile(), grids=self.trace.grids, transfer_seconds=transfers)


def call_times(call: Callable[[], object], device: Device, warm: Timing, budget: float, cold: bool) -> CallTimes:
    """Add a GPU's trace to `warm`, the times of calls in a row. If `cold`, time it anew for `budget` seconds."""
    if not isinstance(device, Gpu):
        timing = _cold_by_clock(call, device, budget) if cold else warm
        remark = "Python's own code left the caches too, which adds tens of µs to a call"
        return CallTimes(timing, remarks=(remark,) * (cold and timing.median < BRIEF))
    flush = _flush_array(device) if cold else None
    repeats = max(1, min(int(SAMPLE[0] / warm.median), SAMPLE[1]))
    try:
        seen = trace(call, device, budget / 5, 1 if cold else repeats, flush, _gap(device))
    except Unavailable as reason:
        timing = _cold_by_clock(call, device, budget) if cold else warm
        return CallTimes(timing, remarks=(f"its time on the GPU is not known apart from its launches: {reason}",))
    if cold and seen.other_streams:  # events would not wait for those
        return CallTimes(Timing(tuple(max(span, warm.median - HIDDEN) for span in seen.spans)), seen)
    return CallTimes(_cold_by_events(call, device, flush, budget, repeats) if cold else warm, seen)


def device_at_work(call: Callable[[], object]) -> str | None:
    """For a call that shows no array of a GPU: "gpu" if it uses one, "cpu" if not, and None if that cannot be told."""
    try:
        return "gpu" if trace(call, gpu(), 0).spans else "cpu"
    except Unavailable:
        return None


@functools.cache
def _gap(device: Gpu) -> float:
    """The seconds that a kernel takes in a long graph beyond those that a trace shows, to hand over to the next.

    The graph is made after the trace, so that CUPTI is attached whichever call comes first. Both times are the least
    of many, since other work on the GPU only adds to them.
    """
    shape = device.multiprocessors, 128
    traced = min(trace(brief_launches(device, *shape)["launch"], device, 0.005).spans)
    launches = brief_launches(device, *shape)
    return max(min(device.time(launches["graph"]) for _ in range(10)) / GRAPH - traced, 0)


def _flush_array(device: Gpu) -> Any:
    size = FLUSH["gpu"] * device.caches()["L2"] + 4  # unlike any array of the user's, so that a trace tells its fills
    device.require(size, "emptying the caches")
    return device.xp.empty(size, "uint8")


def _cold_by_events(call: Callable[[], object], device: Gpu, flush: Any, budget: float, repeats: int) -> Timing:
    """Calls are launched while the GPU still writes over its caches, as in Triton's `do_bench`."""
    cuda, words = device.xp.cuda, flush.view("int32")
    events = [(cuda.Event(), cuda.Event()) for _ in range(repeats)]

    def sample() -> float:
        for start, end in events:
            words.fill(1)
            start.record()
            call()
            end.record()
        device.synchronize()
        return statistics.median(cuda.get_elapsed_time(*pair) for pair in events) / 1e3

    return time_call(sample, device, budget, self_timed=True)


def _cold_by_clock(call: Callable[[], object], device: Device, budget: float) -> Timing:
    """Every core writes over its caches. The call must then evict written lines, as it would in a long stream."""
    caches = device.caches()
    size = FLUSH[device.kind] * (sum(caches.values()) + (device.kind == "cpu" and "L3" not in caches) * UNLISTED)
    device.require(size, "emptying the caches")
    flush = stream_job(device, "update", size).run

    def once() -> float:
        flush()
        return device.time(call)

    return time_call(once, device, budget, self_timed=True)
