"""Setting a problem up on a back end: checking it, allocating and filling its fields, and binding its kernels."""

from typing import NamedTuple

import numpy as np

from nife.backends.base import Backend, Setting
from nife.backends.numpy import NumpyBackend
from nife.box import Box, extents, grown
from nife.physics import boundaries, material, stencils
from nife.physics.problem import Problem
from nife.physics.resolution import resolved_frequency
from nife.physics.stability import Survey, survey
from nife.solver import energy
from nife.solver.fields import Fields
from nife.solver.growth import Growth
from nife.solver.monitoring import Monitor
from nife.solver.points import SparsePoints
from nife.solver.regions import Regions
from nife.solver.schedule import Planner, reflection, routes
from nife.solver.stepping import Stepper
from nife.solver.subdomain import Subdomain

SAMPLING = 16  # nodes between the samples that show a blow-up; NaN spreads by a node a step


class Parts(NamedTuple):
    fields: Fields
    points: SparsePoints
    stepper: Stepper
    monitor: Monitor
    resolved_frequency: float


def set_up(
    problem: Problem, subdomain: Subdomain, stored: Box, backend: Backend, variant: str, depth: int, threads: int
) -> Parts:
    """For passes of `depth` steps over the nodes of `stored`. The host's share of the work is done on `threads`."""
    constants = material.constants(problem)
    operators = stencils.operators(constants, backend.tuning.order) if variant == "operators" else []
    work = len({field for stencil in operators for field in stencil.fields if field.volume == "work"})
    regions = Regions(problem, subdomain, stored, backend, depth)
    _require_memory(backend, regions.size(stencils.WORDS + work), stored, subdomain.sharers)
    extremes = _survey(problem, subdomain, stored, threads)
    profiles = boundaries.layer_profiles(problem, extremes)

    fields = Fields(backend, stored, 3 if regions.unblocked else 2, work, threads)
    subdomain.place(stored, fields.states[:2])
    fields.fill(problem)
    points = SparsePoints(problem, stored, subdomain, profiles, fields.mobility, backend.device, backend.dtype)

    local = [profile[:, span.start : span.stop] for profile, span in zip(profiles, stored, strict=True)]
    setting = Setting(routes(fields.states, fields.shared), constants, local, points, np.zeros(1, np.int64))
    tied = reflection(problem, subdomain.owned, stored, backend, setting)
    schedules = Planner(backend, setting, regions, operators, tied).schedules(subdomain, depth)
    subdomain.attach(stored, depth, fields.states[:2])

    # A pass is done whole or leaves its input intact, but layers renew their memory piecemeal and a GPU runs ahead.
    absorbs = boundaries.has_faces(problem, ["pml"])
    interruptible = backend.device.kind == "cpu" and not absorbs
    stepper = Stepper(backend, schedules, setting.clock, stored == subdomain.owned, interruptible)

    summed = tuple(span[:: 1 if absorbs else SAMPLING] for span in regions.owned)
    counted = boundaries.clear_of(problem, stored, ["pml"], (0, 0, 0))
    meters = energy.meters(
        fields.states[:2],
        fields.medium,
        summed,
        counted,
        None if isinstance(backend, NumpyBackend) else backend.threads,
    )
    growth = Growth(problem, -extremes.minus_slowest_vs) if absorbs else None
    monitor = Monitor(stepper, subdomain, meters, growth, backend.dtype)
    return Parts(fields, points, stepper, monitor, resolved_frequency(problem, 1 / extremes.slowness))


def _require_memory(backend: Backend, size: int, stored: Box, sharers: int) -> None:
    what = f"a mesh of {' × '.join(map(str, extents(stored)))} nodes"
    backend.device.require(size * sharers, what if sharers == 1 else f"{what} for each of {sharers} ranks")


def _survey(problem: Problem, subdomain: Subdomain, stored: Box, threads: int) -> Survey:
    """Check the material and the time step. Each process reads only its own cells."""
    own = survey(problem, grown(stored, 1, 0), threads)
    extremes = Survey(*subdomain.maximum(np.array(own)).tolist())
    extremes.admit(problem.dt)
    return extremes
