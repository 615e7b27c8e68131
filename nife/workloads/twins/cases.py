"""Slow kernels with mended twins, each counted by `roofline.measure` as a user's kernel is."""

import weakref
from dataclasses import dataclass

import numpy as np

import roofline
from nife.workloads.twins import on_cpu, on_gpu
from nife.workloads.twins.pairs import Pair, Twins
from roofline.hardware.discovery import find
from roofline.workload import FOUND, Job, Skip, Workload, WrongResult

PAIRS: dict[str, dict[str, Pair]] = {"cpu": on_cpu.PAIRS, "gpu": on_gpu.PAIRS}
WATCHING = 0.1  # seconds in which `measure` finds the threads and page faults; the runner then times the twins in turn


@dataclass
class _Made:
    twins: Twins


_made: weakref.WeakValueDictionary[tuple[str, str], _Made] = weakref.WeakValueDictionary()  # twins share their arrays


def twins(device: str, pair: str, version: str) -> Job:
    if pair not in PAIRS[device]:
        raise Skip(f"this pair has no form for a {device.upper()}")
    if (made := _made.get((device, pair))) is None:
        made = _made[device, pair] = _Made(PAIRS[device][pair].make())
    run = getattr(made.twins, version)
    point = roofline.measure(run, budget=WATCHING, restore=False)

    def check() -> None:
        if version == "mended":
            slow, mended = (np.array(find(device).to_host(call())) for call in made.twins)
            if not np.allclose(slow, mended, rtol=1e-4, atol=1e-5):
                raise WrongResult(f"the twins of {pair} differ")

    return Job(
        run,
        point.flops,
        point.bytes,
        round(point.working_set or 0),
        device,
        point.dtype or "float32",
        point.threads,
        items=1,
        unit="calls",  # twins give one result, by different flops and bytes
        check=check,
        details={"planted": PAIRS[device][pair].planted},
        profile=point.profile,
        **{name: getattr(point, name) for name in FOUND},
    )


NAMES = tuple(dict.fromkeys(name for pairs in PAIRS.values() for name in pairs))
WORKLOADS = [
    Workload(
        "twins",
        twins,
        {"device": tuple(PAIRS), "pair": NAMES, "version": Twins._fields},
        rivals=("version",),
        budget=0.15,
        samples=5,
        figures=("seconds",),
    )
]
