"""Which variant a simulation runs."""

import math

import numpy as np

from nife import backends
from nife.backends.base import Backend
from nife.backends.tuning import Tuning
from nife.box import extents, nodes, whole_box
from nife.checks import one_of
from nife.physics import boundaries
from nife.physics.problem import Problem
from nife.physics.stencils import WORDS
from nife.solver.regions import Regions
from nife.solver.subdomain import Subdomain

MARGIN = 8  # how many times larger a mesh must be for blocking to pay for the launches of unblocked nodes too


def choose(
    variant: str, problem: Problem, subdomain: Subdomain, backend: str, dtype: np.dtype, threads: int, tuning: Tuning
) -> str:
    """`variant` checked, or for "auto" the fastest. All subdomains choose alike."""
    offered, kind = backends.VARIANTS[backend], backends.backend_class(backend)
    one_of(f"variant of the {backend} back end", variant, ("auto", *offered))
    partly, alone = boundaries.has_faces(problem, boundaries.UNBLOCKED), subdomain.owned == whole_box(problem.shape)
    if variant == "blocked" and partly and not alone:
        raise ValueError("on several ranks the blocked variant needs free or rigid faces; use fused")
    if variant != "auto" or len(offered) == 1:
        return offered[0] if variant == "auto" else variant
    if partly:
        wins = alone and _partial_blocking_wins(
            problem, subdomain, kind(problem.shape, dtype, "blocked", threads, tuning)
        )
    else:
        wins = tuning.blocking_wins(extents(subdomain.owned), dtype)
    return "fused" if subdomain.maximum(np.array([not wins], float))[0] else "blocked"


def _partial_blocking_wins(problem: Problem, subdomain: Subdomain, backend: Backend) -> bool:
    """It needs a third state, which must not cost a mesh its place in memory."""
    regions, (nx, *rest) = Regions(problem, subdomain, subdomain.owned, backend, backend.depth), problem.shape
    return (
        nodes(regions.unblocked) < backend.tuning.most_unblocked * math.prod(problem.shape)
        and backend.tuning.blocking_wins((nx // MARGIN, *rest), backend.dtype)
        and regions.size(WORDS) < 0.8 * backend.device.free_memory()
    )
