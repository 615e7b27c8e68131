"""The highest frequency that a mesh resolves, and the highest that its sources emit."""

import functools

import numpy as np

from nife.physics.point_source import FUNCTIONS, columns
from nife.physics.problem import Problem
from nife.physics.wavelets import TIME_FUNCTIONS

CELLS_PER_WAVELENGTH = 10
SPECTRUM_FLOOR = 0.05  # of the peak


def resolved_frequency(problem: Problem, slowest: float) -> float:
    """For waves no slower than `slowest`."""
    return slowest / (CELLS_PER_WAVELENGTH * max(problem.spacing))


def source_frequency(problem: Problem) -> float:
    """Above this, the spectrum of the rate of every source's time function stays under its floor."""
    sources = columns(problem.sources)
    function, period = sources["time_function"], sources["period"]
    return max(
        (_bandwidth(FUNCTIONS[k]) / float(period[function == k].min()) for k in set(function.tolist())), default=0.0
    )


@functools.cache
def _bandwidth(time_function: str) -> float:
    """For a period of 1."""
    count, step = 1 << 14, 1 / 64
    spectrum = abs(np.fft.rfft(np.diff(TIME_FUNCTIONS[time_function](np.arange(count + 1) * step, 1))))
    return float(np.fft.rfftfreq(count, step)[spectrum >= SPECTRUM_FLOOR * spectrum.max()][-1])
