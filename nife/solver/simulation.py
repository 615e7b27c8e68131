"""A simulation, as users step it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nife import backends
from nife.backends.base import Volumes
from nife.backends.tuning import Tuning, tuning_for
from nife.box import Box, extents, grown, overlap, whole_box
from nife.checks import instance, one_of, whole
from nife.physics import mesh
from nife.physics.problem import FIELDS, Problem
from nife.solver.monitoring import CHECK_INTERVAL
from nife.solver.schedule import Launch
from nife.solver.setup import set_up
from nife.solver.stepping import Work
from nife.solver.subdomain import Subdomain
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import launches_only


def _chosen(variant: str, subdomain: Subdomain, backend: str, dtype: np.dtype, tuning: Tuning) -> str:
    """`variant` checked, or for "auto" the fastest. All subdomains choose alike."""
    offered = backends.VARIANTS[backend]
    one_of(f"variant of the {backend} back end", variant, ("auto", *offered))
    if variant != "auto" or len(offered) == 1:
        return offered[0] if variant == "auto" else variant
    wins = tuning.blocking_wins(extents(subdomain.owned), dtype)
    return "fused" if subdomain.maximum(np.array([not wins], float))[0] else "blocked"


class Simulation:
    """A problem set up on a device, at rest at step 0.

    Each step finds the forces of the present displacement and velocity, and then moves both.
    """

    def __init__(
        self,
        problem: Problem,
        backend: str = "auto",
        dtype: DTypeLike = "float32",
        variant: str = "auto",
        threads: int | None = None,
        subdomain: Subdomain | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.problem, self.dtype = instance(Problem, "problem", problem), backends.precision(dtype)
        self.backend, threads = backends.resolve(backend), cpu().thread_count(threads)
        extent = mesh.extent(problem)
        self._subdomain = subdomain = subdomain or Subdomain(extent)
        tuning = tuning_for(self.backend, threads, subdomain.sharers, tuning)
        self.variant = _chosen(variant, subdomain, self.backend, self.dtype, tuning)
        kind = backends.backend_class(self.backend)
        depth = kind.depth if self.variant == "blocked" else 1
        self.owned = overlap(subdomain.owned, whole_box(problem.shape))
        self.stored = overlap(grown(subdomain.owned, depth, depth), extent)
        chosen = kind(extents(self.stored), self.dtype, self.variant, threads, tuning)
        self.device, self.threads = chosen.device, chosen.threads
        parts = set_up(problem, subdomain, self.stored, chosen, self.variant, depth, threads)
        self._fields, self._points, self._stepper, self._monitor, self.resolved_frequency = parts
        self.tuning = chosen.tuning  # as any search has left it
        self.device.synchronize()

    @property
    def step(self) -> int:
        """The steps done."""
        return self._stepper.step

    @property
    def launches(self) -> list[Launch]:
        """Those of a full pass."""
        return self._stepper.schedules[0].launches

    @property
    def memory(self) -> int:
        """Bytes held on the device."""
        arrays = [array for volume in self._fields.volumes for array in volume.arrays] + self._stepper.memory
        return sum(array.nbytes for array in (*arrays, self._points.pulses, self._points.records))

    @property
    def volumes(self) -> Volumes:
        """Those of the coming step: it reads "state" and "medium", and writes "next". Operators also use "work"."""
        states, parity = self._fields.states, self._stepper.parity
        return {"state": states[parity], "next": states[1 - parity], **self._fields.shared}

    def repeater(self, volumes: Volumes, count: int = 1) -> Callable[[], None]:
        """For timing a step without sources or receivers on volumes that lie elsewhere; see `Stepper.repeater`."""
        return self._stepper.repeater(volumes, count)

    def work(self, steps: int) -> Work:
        """The useful flops and compulsory bytes of `advance(steps)`."""
        return self._stepper.work(steps)

    def source(self) -> str:
        """The generated code of every kernel of a pass."""
        return "\n\n".join(dict.fromkeys(launch.sweep.source for launch in self.launches)).strip()

    @launches_only
    def advance(self, steps: int) -> None:
        """Take `steps` steps, and return when they are done."""
        end, monitor = self.step + whole("steps", steps), self._monitor
        self._stepper.require_whole()
        while self.step < end:
            self._stepper.run(self._points.window(self.step)[: min(end - self.step, CHECK_INTERVAL)])
            monitor.sample()
        self.device.synchronize()
        monitor.check()

    def set_state(self, u: ArrayLike, v: ArrayLike) -> None:
        """Set displacement and velocity, each (3, nx, ny, nz). The step count stays."""
        given = np.asarray(u), np.asarray(v)
        for name, values in zip(FIELDS, given, strict=True):
            if values.shape != (3, *self.problem.shape) or values.dtype.kind not in "fiu":
                raise ValueError(f"{name} must be real with shape {(3, *self.problem.shape)}, not {values.shape}")
        other = 1 - self._stepper.parity  # so that a refusal changes nothing
        self._subdomain.maximum(np.zeros(1))  # waits for neighbours, which may be reading that state
        finite = self._fields.write(self._fields.states[other], given)
        for slot in np.flatnonzero(self._subdomain.maximum(1.0 - finite)):
            raise ValueError(f"{FIELDS[slot % 2]} must be finite in {self.dtype}")
        self._stepper.parity = other
        self._stepper.clear_memory()
        self._monitor.restart()
        self.device.synchronize()

    def reset(self) -> None:
        """Return to rest at step 0."""
        self._fields.clear_states()
        self._points.reset()
        self._stepper.reset()
        self._monitor.restart()
        self.device.synchronize()

    def read(self, field: str, box: Box | None = None) -> NDArray[Any]:
        """The field "u" or "v" as (3, x, y, z) on the host: in `box`, by default in all the owned nodes."""
        self._stepper.require_whole()
        field, region = one_of("field", field, FIELDS), box or self.owned
        if overlap(region, self.owned) != tuple(region):
            raise ValueError(f"{region} is not within {self.owned}")
        return self._fields.read(self._fields.states[self._stepper.parity], field, region, self._monitor.finite)

    def state(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.read("u"), self.read("v")

    def traces(self, start: int = 0, keep: bool = True) -> NDArray[Any]:
        """Velocity as (receiver, component, step), after step `start`. Those of all subdomains add up to the whole.

        Without `keep`, the steps so far may be forgotten, so that memory does not grow with the run.
        """
        return self._monitor.finite(self._points.traces(self.step, whole("start", start), keep))
