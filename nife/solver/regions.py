"""How the stored box is divided among kernels."""

from nife.backends.base import Backend
from nife.box import Box, around, grown, nodes, overlap, within
from nife.physics import boundaries
from nife.physics.problem import Problem
from nife.physics.stencils import LAYER_MEMORIES, STATE
from nife.solver.subdomain import Subdomain
from roofline.integers import round_up


class Regions:
    """Boxes count from the corner of the stored box.

    Time blocking covers plain nodes only. Those near layers and symmetries are `unblocked`, and take single steps.
    They overlap the `blocked` box, since their first step must reach a node further than their second.
    """

    def __init__(self, problem: Problem, subdomain: Subdomain, stored: Box, backend: Backend, depth: int) -> None:
        self._backend = backend
        overlaps = [(depth - 1) * unit for unit in (1, 1, backend.tuning.pack(backend.dtype))]
        margins = [depth + count for count in overlaps]
        interior = boundaries.clear_of(problem, stored, ["pml"], margins, backend.layout.lanes)
        self.zones = boundaries.zones(problem, stored, interior, backend.tuning.deep_layers)
        self.owned = within(subdomain.owned, stored)
        inner = boundaries.clear_of(problem, stored, boundaries.UNBLOCKED, margins, backend.layout.lanes)
        self.unblocked = around(self.owned, overlap(inner, self.owned)) if depth > 1 else []
        wider = (range(span.start - count, span.stop + count) for span, count in zip(inner, overlaps, strict=True))
        self.blocked = overlap(tuple(wider), self.owned) if nodes([inner]) else inner
        core = []
        for axis, span in enumerate(self.owned):
            shell, unit = max(depth, subdomain.shell[axis]), backend.layout.lanes if axis == 2 else 1
            start = round_up(span.start + shell, unit) if span.start else 0
            core.append(
                range(start, (span.stop - shell) // unit * unit if span.stop < len(stored[axis]) else span.stop)
            )
        self.core = tuple(core)  # the owned nodes that no neighbour needs

    def size(self, fields: int) -> int:
        """Bytes for `fields`, the spare state of unblocked nodes and, generously, the absorbing layers' memory."""
        layout = self._backend.layout
        padded = (len(zone.damped) * nodes([grown(box, 1, 1)]) for zone, boxes in self.zones.items() for box in boxes)
        words = (fields + STATE * bool(self.unblocked)) * layout.vectors * layout.lanes + 2 * LAYER_MEMORIES * sum(
            padded
        )
        return words * self._backend.dtype.itemsize
