"""The one timing routine, behind `measure`, the probes and the benchmarks."""

import math
import random
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from roofline.hardware.device import Device

Key = TypeVar("Key", bound=Hashable)
SAMPLES = 20  # that a budget is divided into
MOST_SAMPLES = 100
SHORTEST_SAMPLE = 2e-4  # seconds; keeps the cost of reading the clock and of synchronising to a few percent
BRIEF = 2e-3  # seconds; after a rival, a shorter call runs once untimed to refill the caches and wake the threads


@dataclass(frozen=True)
class Timing:
    """Seconds per call. Each sample is the mean of `repeats` calls in a row."""

    samples: tuple[float, ...]
    repeats: int = 1

    @property
    def best(self) -> float:
        return min(self.samples)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The range of the middle 80% of the samples, as a fraction of the median."""
        if len(self.samples) < 2:
            return 0.0
        deciles = statistics.quantiles(self.samples, n=10, method="inclusive")
        return (deciles[-1] - deciles[0]) / self.median


def time_call(
    call: Callable[[], Any], device: Device, budget: float = 1.0, least: int = 3, self_timed: bool = False
) -> Timing:
    """Time one call; see `interleave`."""
    return interleave({0: call}, device, budget, least, self_timed)[0]


def interleave(
    calls: Mapping[Key, Callable[[], Any]],
    device: Device,
    budget: float = 1.0,
    least: int = 3,
    self_timed: bool = False,
    shortest: float = SHORTEST_SAMPLE,
    shuffled: bool = False,
) -> dict[Key, Timing]:
    """Time rivals in turn, round after round, so that a machine that drifts treats them alike.

    Each is called once untimed, which may compile it. Then all of them share `budget` seconds, exceeded only to take
    `least` samples of each. A sample repeats its call for about `shortest` seconds or more, and ends when `device` has
    finished. A `self_timed` call returns its own seconds. If `shuffled`, each round has an order of its own, so that
    no rival always follows the same one or meets a periodic disturbance.
    """
    if not 0 < budget < math.inf:
        raise ValueError(f"the time budget must be a positive number of seconds, not {budget}")

    def sample(call: Callable[[], Any], repeats: int) -> float:
        return statistics.fmean(call() for _ in range(repeats)) if self_timed else device.time(call, repeats)

    for call in calls.values():
        call()
    device.synchronize()
    deadline = time.perf_counter() + budget
    length = max(shortest, budget / SAMPLES / max(len(calls), 1))
    repeats: dict[Key, int] = {}
    samples: dict[Key, list[float]] = {}
    for key, call in calls.items():
        count = 1
        while True:
            start = time.perf_counter()
            seconds = sample(call, count)
            if (took := time.perf_counter() - start) > length / 2:
                break
            count = math.ceil(count * min(length / took, 10))
        repeats[key], samples[key] = count, [seconds]
    order, chance = list(calls.items()), random.Random(0)
    for done in range(1, max(least, MOST_SAMPLES)):
        if done >= least and time.perf_counter() > deadline:
            break
        if shuffled:
            chance.shuffle(order)
        for key, call in order:
            if len(calls) > 1 and min(samples[key]) < BRIEF:
                call()
            samples[key].append(sample(call, repeats[key]))
    return {key: Timing(tuple(samples[key]), repeats[key]) for key in calls}
