"""Telling when absorbing layers have begun to feed energy into the mesh.

The scheme's layers are not stable for ever. Beyond what the sources add, a mesh cannot hold more energy than it did
earlier, so a run in which it does is wrong.
"""

import collections
import math

import numpy as np

from nife.physics.problem import Problem
from nife.physics.wavelets import TIME_FUNCTIONS

CHECK_INTERVAL = 240  # steps between samples of the energy; a whole number of passes and of a GPU's graphs
EARLY_INTERVAL = 48  # the same at the start of a long run, since the first waves may be gone by CHECK_INTERVAL
PATIENCE = 4 * CHECK_INTERVAL  # steps before a first verdict
RISE = 2  # how far the energy may exceed its bound
FLOOR = 1e-3  # of the peak energy; growth that leaves less than this outside the layers does no harm yet
TIMES = np.geomspace(1e-6, 12, 2000)  # in periods; by the last, every pulse has settled


class Unstable(FloatingPointError):
    """Absorbing layers made the solution grow, from about step `since`."""

    def __init__(self, message: str, since: int = 0) -> None:
        super().__init__(message)
        self.since = since


class Growth:
    """Follows a run with absorbing layers, whose `slowest` wave has that speed."""

    def __init__(self, problem: Problem, slowest: float) -> None:
        self._problem = problem
        self._patience = max(PATIENCE, 8 * max(problem.spacing) / slowest / problem.dt)
        self._pulses = []  # for each time function in use: periods and delays, and the log of its total variation
        for name, function in TIME_FUNCTIONS.items():
            if periods := {(source.period, source.delay) for source in problem.sources if source.time_function == name}:
                variation = abs(np.diff(function(TIMES, 1), prepend=0)).cumsum()
                self._pulses.append((np.transpose([*periods]), np.log(variation)))
        forces = [source for source in problem.sources if source.kind == "force"]
        ends = (
            math.inf if force.time_function == "brune" else force.delay + TIMES[-1] * force.period for force in forces
        )
        self._pushed_until = max(ends, default=0) / problem.dt
        self.restart(0)

    def restart(self, step: int) -> None:
        """Forget the past, because the state was set."""
        self._start = self._last = self._lowest = step
        self._recent: collections.deque[tuple[int, float]] = collections.deque(maxlen=16)
        self._bound, self._peak = math.inf, 0.0

    def interval(self, step: int) -> int:
        """Steps from a sample at `step` to the next."""
        return (
            EARLY_INTERVAL if step < self._start + CHECK_INTERVAL and self._problem.steps > PATIENCE else CHECK_INTERVAL
        )

    def note(self, step: int, inner: float, kinetic: float, strain: float) -> None:
        """Take the sums of `energy.meters` at `step`, and raise if they show growth."""
        if self._bound < math.inf:
            self._bound *= self._allowance(self._last, step)
        self._last, self._peak = step, max(self._peak, kinetic)
        if kinetic > RISE * self._bound and inner > FLOOR * self._peak:
            raise Unstable(
                f"the absorbing layers are unstable: they have been feeding energy into the mesh since about step "
                f"{self._lowest}, and the solution at step {step} is wrong. End the run sooner, or try a larger "
                "pml_nodes, more hourglass viscosity or faces further from the sources",
                self._lowest,
            )
        # A lasting load adds a term of either sign to the strain energy, so the bound is the most of several samples.
        self._recent.append((step, kinetic + abs(strain) / self._problem.dt))
        highest = max(energy for at, energy in self._recent if 2 * at >= step + self._start)
        if step >= self._start + self._patience and 0 < highest < self._bound:
            self._bound, self._lowest = highest, step

    def _allowance(self, before: int, step: int) -> float:
        """A generous factor by which the sources may raise the energy between two steps."""
        factor = 1.0
        for (periods, delays), variation in self._pulses:
            old, new = np.interp((np.array([[before], [step]]) * self._problem.dt - delays) / periods, TIMES, variation)
            factor = max(factor, math.exp(4 * (new - old).max()))
        pushed = before < self._pushed_until  # a body that is free to move then gains speed steadily
        return factor * ((step - self._start) / (before - self._start)) ** (2 * pushed)
