"""Setting a problem up on a back end: checking it, allocating and filling its fields, and binding its kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nife.backends.base import Backend, Setting
from nife.backends.numpy import NumpyBackend
from nife.box import Box, extents, grown, within
from nife.physics import material, mesh, stencils
from nife.physics.problem import Problem
from nife.physics.resolution import resolved_frequency
from nife.physics.stability import Survey, survey
from nife.solver.fields import Fields
from nife.solver.monitoring import Monitor
from nife.solver.points import SparsePoints
from nife.solver.schedule import schedules
from nife.solver.stepping import Stepper
from nife.solver.subdomain import Subdomain
from roofline.hardware.device import Device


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
    constants, order, absorbs = material.constants(problem), backend.tuning.order, mesh.absorbs(problem)
    if variant == "operators":
        passes = stencils.operators(constants, order, absorbs)
    else:
        passes = [stencils.fused(constants, order, absorbs)]
    work = len({field for stencil in passes for field in stencil.fields if field.volume == "work"})
    field_bytes = backend.layout.vectors * backend.layout.lanes * backend.dtype.itemsize
    require_mesh(backend.device, extents(stored), (stencils.WORDS + absorbs + work) * field_bytes, subdomain.sharers)
    own = survey(problem, grown(stored, 1, 0), threads)  # each process reads only its own cells
    extremes = Survey(*subdomain.maximum(np.array(own)).tolist())
    extremes.admit(problem.dt)

    fields = Fields(backend, stored, stencils.MEDIUM + absorbs, work, threads)
    subdomain.place(stored, fields.states)
    fields.fill(problem)
    compiling = None if isinstance(backend, NumpyBackend) else threads
    points = SparsePoints(problem, stored, subdomain, fields.mobility, backend.device, backend.dtype, compiling)

    volumes = [{"state": a, "next": b, **fields.shared} for a, b in (fields.states, fields.states[::-1])]
    layers = material.profiles(problem, stored), within(material.interior(problem, stored), stored)
    setting = Setting(volumes, constants, *layers, points, np.zeros(1, np.int64))
    planned = schedules(problem, subdomain, stored, backend, setting, passes, depth)
    subdomain.attach(stored, depth, fields.states)

    # A pass is done whole or leaves its input intact, but a GPU runs ahead.
    stepper = Stepper(backend, planned, setting.clock, stored == subdomain.owned, backend.device.kind == "cpu")
    monitor = Monitor(stepper, subdomain, fields)
    return Parts(fields, points, stepper, monitor, resolved_frequency(problem, 1 / extremes.slowness))


def require_mesh(device: Device, shape: Sequence[int], size: int, sharers: int, part: bool = False) -> None:
    """Refuse a mesh, or a `part` of one, that takes `size` bytes for each of the ranks that share `device`."""
    what = f"{'a part of ' * part}a mesh of {' × '.join(map(str, shape))} nodes"
    device.require(size * sharers, what if sharers == 1 else f"{what} for each of {sharers} ranks")
