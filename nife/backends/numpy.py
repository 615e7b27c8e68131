"""The NumPy back end: each operator as array expressions, on tiles small enough for temporaries to stay in cache."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nife.backends.base import Backend, Setting, Sweep, TieTable, Volumes
from nife.backends.tuning import NumpyTuning
from nife.backends.volume import Layout
from nife.box import Box, extents, nodes, split
from nife.physics.sources import inside
from nife.physics.stencils import STATE, Field, Profile, Stencil
from roofline.codegen import Expr, ordered
from roofline.hardware.cpu import cpu
from roofline.integers import ceil_div

Reach = tuple[tuple[int, int], ...]  # for each axis, how far before and after a tile a value is needed


class NumpyBackend(Backend):
    tuning: NumpyTuning

    def __init__(self, shape: Sequence[int], dtype: np.dtype, variant: str, threads: int, tuning: NumpyTuning) -> None:
        super().__init__(shape, dtype, variant, 1, tuning)
        plane = shape[1] * shape[2]
        self.device, self.layout = cpu(), Layout(shape, 1, (plane, shape[2], 1), 2 * plane)

    def sweep(self, stencil: Stencil, boxes: list[Box], setting: Setting, steps: int = 1) -> Sweep:
        program = _Program(stencil, setting, self.dtype)
        tiles = [tile for box in boxes for tile in _tiles(box, self.tuning)]
        serve = _points(setting, boxes) if stencil.advances else None

        @np.errstate(all="ignore")
        def run(volumes: Volumes, row: int) -> None:
            for tile in tiles:
                program.run(tile, volumes)
            if serve:
                serve(volumes, row)

        bound = partial(partial, run)
        return Sweep([bound(volumes) for volumes in setting.volumes], bind=bound)

    def reflect(self, ties: TieTable, setting: Setting) -> Sweep:
        @np.errstate(all="ignore")
        def run(volumes: Volumes, row: int) -> None:
            for slot in range(STATE):
                field = volumes["state"].field(slot)
                field[ties.node] = ties.sign[:, slot // 2] * field[ties.image]

        return Sweep([partial(run, volumes) for volumes in setting.volumes])


def _tiles(box: Box, tuning: NumpyTuning) -> list[Box]:
    count = ceil_div(nodes([box]), tuning.tile_nodes)
    along_x = min(count, ceil_div(len(box[0]), tuning.tile_planes))
    return list(itertools.product(split(box[0], along_x), split(box[1], ceil_div(count, along_x)), [box[2]]))


def _points(setting: Setting, boxes: list[Box]) -> Callable[[Volumes, int], None]:
    points, node = setting.points, setting.points.node
    here = np.any([inside(node, box) for box in boxes], axis=0)
    at = setting.volumes[0]["next"].offsets(0, node[:, here])
    injection, pulse, record = points.injection[here], points.pulse[here], points.record[here]

    def serve(volumes: Volumes, row: int) -> None:
        for i in range(3):
            u, v = volumes["next"].arrays[2 * i : 2 * i + 2]
            change = injection[:, i] * points.pulses[row, pulse]
            np.add.at(v, at, change)
            np.add.at(u, at, setting.constants.dt * change)
            points.records[row, record[record >= 0], i] = v[at[record >= 0]]

    return serve


class _Program:
    """A stencil as a list of ufunc calls on slices. Each value covers its tile and as much around as is read of it."""

    def __init__(self, stencil: Stencil, setting: Setting, dtype: np.dtype) -> None:
        self.scalars = setting.constants._asdict()
        self.profiles = [np.pad(profile, ((0, 0), (1, 1))).astype(dtype) for profile in setting.profiles]
        self.outputs = stencil.outputs
        self.nodes = ordered(self.outputs.values())
        self.reach: dict[Expr, Reach] = dict.fromkeys(self.outputs.values(), ((0, 0),) * 3)
        self.last_use: dict[Expr, Expr] = {}
        self._spread()
        self.cuts = {node: [self._cut(arg, self._read(node)) for arg in node.args] for node in self.nodes}

    def _spread(self) -> None:
        for node in reversed(self.nodes):
            for arg in node.args:
                wanted, so_far = self._read(node), self.reach.get(arg, self._read(node))
                self.reach[arg] = tuple((min(a, c), max(b, d)) for (a, b), (c, d) in zip(wanted, so_far, strict=True))
                self.last_use.setdefault(arg, node)

    def _read(self, node: Expr) -> Reach:
        """The reach that `node` reads of its arguments."""
        axis, by = node.attr if node.op == "shift" else (0, 0)
        return tuple((a + by * (i == axis), b + by * (i == axis)) for i, (a, b) in enumerate(self.reach[node]))

    def _cut(self, node: Expr, wanted: Reach) -> tuple[slice, ...]:
        return tuple(slice(c - a, d - b or None) for (a, b), (c, d) in zip(self.reach[node], wanted, strict=True))

    def _region(self, node: Expr, tile: Box) -> Box:
        return tuple(range(span.start + a, span.stop + b) for span, (a, b) in zip(tile, self.reach[node], strict=True))

    def _array(self, array: Field | Profile, region: Box, volumes: Volumes) -> Any:
        if isinstance(array, Field):
            return volumes[array.volume].view(array.slot, region)[..., 0]
        span = region[array.axis]
        values = self.profiles[array.axis][array.slot, span.start + 1 : span.stop + 1]
        return np.broadcast_to(values.reshape(-1, *[1] * (2 - array.axis)), extents(region))

    def run(self, tile: Box, volumes: Volumes) -> None:
        values: dict[Expr, Any] = {}
        results = set(self.outputs.values())
        for node in self.nodes:
            args = [
                values[a][cut] if a.varies else values[a] for a, cut in zip(node.args, self.cuts[node], strict=True)
            ]
            if node.op == "symbol":
                values[node] = self._array(node.attr, self._region(node, tile), volumes)
            elif not args:
                values[node] = self.scalars[node.attr] if node.op == "scalar" else node.attr
            else:
                value = args[0] if node.op == "shift" else getattr(np, node.op)(*args)
                values[node] = value if node.varies else float(value)
            for arg in set(node.args) - results:
                if self.last_use[arg] is node:
                    del values[arg]
        for target, node in self.outputs.items():
            self._array(target, tile, volumes)[...] = values[node][self._cut(node, ((0, 0),) * 3)]
