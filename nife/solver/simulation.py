"""The time loop."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nife import backends
from nife.backends import precision
from nife.backends.base import Setting
from nife.backends.tuning import Tuning, tuning_for
from nife.box import Box, extents, grown, nodes, overlap, slices, whole_box, within
from nife.checks import instance, one_of, whole
from nife.physics import boundaries, material, stencils
from nife.physics.boundaries import has_faces
from nife.physics.problem import Problem
from nife.physics.stability import Survey, survey
from nife.physics.stencils import MEDIUM, STATE, WORDS
from nife.solver import energy, variants
from nife.solver.growth import CHECK_INTERVAL, Growth
from nife.solver.points import SparsePoints
from nife.solver.regions import Regions
from nife.solver.schedule import Kernel, Planner, Schedule, reflection, routes
from nife.solver.subdomain import Subdomain
from roofline.hardware.cpu import cpu
from roofline.integers import ceil_div

T = TypeVar("T")
COPIERS = 8  # threads that copy to or from a GPU, each through page-locked memory of its own
SAMPLING = 16  # nodes between the samples that show a blow-up; NaN spreads by a node a step


class Work(NamedTuple):
    flops: int
    bytes: int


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
        part: Subdomain | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self.problem, self.dtype = instance(Problem, "problem", problem), precision(dtype)
        self.backend = backends.resolve(backend)
        self._helpers = cpu().thread_count(threads)
        mesh = whole_box(problem.shape)
        self._part = part or Subdomain(mesh)
        self.owned = self._part.owned
        kind = backends.backend_class(self.backend)
        self.tuning = tuning = tuning_for(self.backend, self._helpers, self._part.sharers, tuning)
        self.variant = variants.choose(variant, problem, self._part, self.backend, self.dtype, self._helpers, tuning)
        depth = kind.depth if self.variant == "blocked" else 1
        self.stored = overlap(grown(self.owned, depth, depth), mesh)
        self._engine = engine = kind(extents(self.stored), self.dtype, self.variant, self._helpers, tuning)
        self.device, self.threads = engine.device, engine.threads

        constants = material.constants(problem)
        operators = stencils.operators(constants, tuning.order) if self.variant == "operators" else []
        work = len({field for stencil in operators for field in stencil.fields if field.volume == "work"})
        regions = Regions(problem, self._part, self.stored, engine, depth)
        self._require_memory(regions.size(WORDS + work))
        found = Survey(*self._part.maximum(np.array(survey(problem, grown(self.stored, 1, 0), self._helpers))).tolist())
        found.admit(problem.dt)
        profiles = boundaries.layer_profiles(problem, found)

        self._states = [engine.volume(STATE), engine.volume(STATE)]
        self._part.place(self.stored, self._states)
        shared = {"medium": engine.volume(MEDIUM)} | ({"work": engine.volume(work)} if work else {})
        spare = [engine.volume(STATE)] if regions.unblocked else []
        self._volumes = [*self._states, *shared.values(), *spare]
        material.in_slabs(self.device.in_any_thread(self._fill), self.stored, self._helpers)
        medium = shared["medium"]

        def mobility(node: NDArray[Any]) -> NDArray[Any]:
            return self.device.to_host(medium.array(1)[self.device.xp.asarray(medium.offsets(1, node))])

        self._points = SparsePoints(problem, self.stored, self._part, profiles, mobility, self.device, self.dtype)
        self._clock = np.zeros(1, np.int64)
        setting = Setting(
            routes(self._states + spare, shared),
            constants,
            [profile[:, span.start : span.stop] for profile, span in zip(profiles, self.stored, strict=True)],
            self._points,
            self._clock,
        )
        tied = reflection(problem, self.owned, self.stored, engine, setting)
        self._schedules = Planner(engine, setting, regions, operators, tied).schedules(self._part, depth)
        self._part.attach(self.stored, depth, self._states)
        absorbs, counted = has_faces(problem, ["pml"]), boundaries.clear_of(problem, self.stored, ["pml"], (0, 0, 0))
        compiled = None if self.backend == "numpy" else self.threads
        summed = tuple(span[:: 1 if absorbs else SAMPLING] for span in regions.owned)
        self._meters = energy.meters(self._states, medium, summed, counted, compiled)
        self._growth = Growth(problem, -found.minus_slowest_vs) if absorbs else None
        self._parity = self._looked = 0
        self._reading: energy.Reading | None = None
        # A pass is done whole or leaves its input intact, but layers renew their memory piecemeal and a GPU runs ahead.
        self._fragile, self._torn = self.device.kind == "gpu" or absorbs, False
        self.device.synchronize()

    def _require_memory(self, size: int) -> None:
        what, sharers = f"a mesh of {' × '.join(map(str, extents(self.stored)))} nodes", self._part.sharers
        self.device.require(size * sharers, what if sharers == 1 else f"{what} for each of {sharers} ranks")

    def _transfer(self, copy: Callable[[Box], T], box: Box) -> list[T]:
        """Copies to or from a GPU are slow to start, so they go in a few large slabs."""
        threads, size = self._helpers, None
        if self.device.kind == "gpu":
            threads = min(threads, COPIERS)
            size = min(max(ceil_div(nodes([box]), threads), material.SLAB), 4 * material.SLAB)
        return material.in_slabs(self.device.in_any_thread(copy), box, threads, size)

    def _fill(self, slab: Box) -> None:
        local = within(slab, self.stored)
        for volume in self._volumes:
            volume.clear(local[0])
        medium = material.medium(self.problem, slab, self.dtype)
        # Where the mesh goes on past the stored box, its last cells too must have no stiffness.
        medium.modulus[:, -1] = medium.modulus[:, :, -1] = 0
        for slot, values in enumerate(medium):
            self._volumes[2].write(slot, local, values)

    @property
    def step(self) -> int:
        """The steps done."""
        return int(self._clock[0])

    @property
    def kernels(self) -> list[Kernel]:
        """The launches of a full pass."""
        return self._schedules[0].kernels

    @property
    def memory(self) -> int:
        """Bytes held on the device."""
        arrays = [array for volume in self._volumes for array in volume.arrays] + self._kernel_memory()
        tables = self._points.pulses.nbytes + self._points.records.nbytes
        return sum(array.nbytes for array in arrays) + tables

    def _kernel_memory(self) -> list[Any]:
        sweeps = {kernel.sweep for schedule in self._schedules for kernel in schedule.kernels}
        return [array for sweep in sweeps for array in sweep.memory]

    def work(self, steps: int) -> Work:
        """The useful flops and compulsory bytes of `advance(steps)`."""
        total = Work(0, 0)
        for schedule in self._schedules:
            passes, steps = divmod(steps, schedule.steps)
            for kernel in schedule.kernels:
                total = Work(total.flops + passes * kernel.flops, total.bytes + passes * kernel.bytes)
        return total

    def source(self) -> str:
        """The generated code of every kernel of a pass."""
        return "\n\n".join(dict.fromkeys(kernel.sweep.source for kernel in self.kernels)).strip()

    def advance(self, steps: int) -> None:
        """Take `steps` steps, and return when they are done."""
        end = self.step + whole("steps", steps)
        self._require_whole()
        while self.step < end:
            interval = self._growth.interval(self._looked) if self._growth else CHECK_INTERVAL
            rows = self._points.window(self.step)[: min(end - self.step, interval)]
            self._torn = self._fragile  # stays set if Ctrl-C strikes here
            looks = self.step + len(rows) >= self._looked + interval
            # A look at the layers compares the two states, which must then be one step apart.
            last = rows[-1:] if looks and self._growth and self.variant == "blocked" else rows[:0]
            rows = rows[: len(rows) - len(last)]
            for schedule in self._schedules:
                rows = self._run(schedule, rows)
            self._run(self._schedules[-1], last)
            self._torn = False
            if looks:
                self._judge()  # the last look, while a GPU works on the steps since
                self._looked, self._reading = self.step, self._meters[self._parity]()
        self.device.synchronize()
        self._judge()

    def _run(self, schedule: Schedule, rows: range) -> range:
        """As many passes as fit in `rows`; returns the rows left."""
        if self.stored == self.owned:
            for count in self._engine.replay(schedule.pairs[self._parity], rows, 2 * schedule.steps):
                self._clock[0], rows = self.step + count, rows[count:]
        while len(rows) >= schedule.steps:
            schedule.passes[self._parity](rows.start)
            if not schedule.in_place:
                self._clock[0], self._parity = self.step + schedule.steps, 1 - self._parity
            rows = rows[schedule.steps :]
        return rows

    def _start_watching(self) -> None:
        self._looked, self._reading = self.step, None
        if self._growth:
            self._growth.restart(self.step)

    def _judge(self) -> None:
        """Raise if the look that was started last shows that the solution has gone wrong."""
        reading, self._reading = self._reading, None
        if reading:
            with np.errstate(all="ignore"):
                sums = self._part.total(reading().sum(axis=0))
            self._finite(sums[:2])  # the third reads the other state, which a pass in place leaves stale
            if self._growth:
                self._growth.note(self._looked, *self._finite(sums).tolist())

    def _finite(self, values: NDArray[Any]) -> NDArray[Any]:
        if not np.isfinite(values).all():
            raise self._blown_up()
        return values

    def _blown_up(self) -> FloatingPointError:
        return FloatingPointError(
            f"the solution blew up by step {self.step}: amplitudes overflow {self.dtype}, or dt or an absorbing "
            "layer is unstable for this material"
        )

    def _require_whole(self) -> None:
        if self._torn:
            raise ValueError("this simulation was interrupted within a step; call reset() to start again")

    def set_state(self, u: ArrayLike, v: ArrayLike) -> None:
        """Set displacement and velocity, each (3, nx, ny, nz), and empty the absorbing layers. The step count stays."""
        fields = {"u": np.asarray(u), "v": np.asarray(v)}
        for name, values in fields.items():
            if values.shape != (3, *self.problem.shape) or values.dtype.kind not in "fiu":
                raise ValueError(f"{name} must be real with shape {(3, *self.problem.shape)}, not {values.shape}")

        spare = self._states[1 - self._parity]  # so that a refusal changes nothing

        def write(slab: Box) -> list[bool]:
            parts = (fields["uv"[slot % 2]][slot // 2][slices(slab)] for slot in range(STATE))
            return [np.isfinite(spare.write(k, within(slab, self.stored), part)).all() for k, part in enumerate(parts)]

        self._part.maximum(np.zeros(1))  # waits for neighbours, which may be reading the spare state
        finite = np.all(self._transfer(write, self.stored), axis=0)
        for slot in np.flatnonzero(self._part.maximum(1.0 - finite)):
            raise ValueError(f"{'uv'[slot % 2]} must be finite in {self.dtype}")
        self._parity = 1 - self._parity
        for array in self._kernel_memory():
            array.fill(0)
        self._start_watching()
        self.device.synchronize()

    def reset(self) -> None:
        """Return to rest at step 0."""
        for volume in self._states:
            volume.clear(range(len(self.stored[0])))
        for array in self._kernel_memory():
            array.fill(0)
        self._points.reset()
        self._clock[0], self._torn = 0, False
        self._start_watching()
        self.device.synchronize()

    def read(self, field: str, box: Box | None = None) -> NDArray[Any]:
        """The field "u" or "v" as (3, x, y, z) on the host: in `box`, by default in all the owned nodes."""
        self._require_whole()
        first = "uv".index(one_of("field", field, ("u", "v")))
        region = box or self.owned
        if overlap(region, self.owned) != tuple(region):
            raise ValueError(f"{region} is not within {self.owned}")
        values = np.empty((3, *extents(region)), self.dtype)

        def fetch(slab: Box) -> None:
            for i in range(3):
                part = self._states[self._parity].read(2 * i + first, within(slab, self.stored))
                values[i][slices(within(slab, region))] = self._finite(part)

        self._transfer(fetch, region)
        return values

    def state(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.read("u"), self.read("v")

    def traces(self, start: int = 0, keep: bool = True) -> NDArray[Any]:
        """Velocity as (receiver, component, step), after step `start`. The parts of a mesh add up to the whole.

        Without `keep`, the steps so far may be forgotten, so that memory does not grow with the run.
        """
        return self._finite(self._points.traces(self.step, whole("start", start), keep))
