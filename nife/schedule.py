"""The kernels of one pass, in the order that they run, and what they cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nife import stencils
from nife.backends.base import Backend, Call, Setting, Sweep, in_turn
from nife.backends.volume import Volume
from nife.box import Box, around, nodes, overlap, whole_box
from nife.part import Part
from nife.stencils import Stencil


class Kernel(NamedTuple):
    """One launch, with its useful flops and compulsory bytes."""

    name: str
    sweep: Sweep
    flops: int
    bytes: int


class Regions(NamedTuple):
    """Boxes counted from the corner of the stored box."""

    zones: dict[tuple[int, ...], list[Box]]  # by damped axes
    owned: Box
    core: Box  # the owned nodes that no neighbour needs


class Schedule:
    """A pass of `steps` steps: `passes[0]` reads the first state volume and writes the second, `passes[1]` returns."""

    def __init__(
        self,
        backend: Backend,
        setting: Setting,
        regions: Regions,
        part: Part,
        operators: Sequence[Stencil],
        tied: Kernel | None,
        steps: int,
    ) -> None:
        self.steps = steps
        self.kernels: list[Kernel] = []

        def launch(stencil: Stencil, boxes: list[Box]) -> Sweep:
            size = nodes(boxes)
            sweep = backend.sweep(stencil, boxes, setting, steps)
            words = stencil.words * size * backend.dtype.itemsize
            self.kernels.append(Kernel(stencil.name, sweep, stencil.flops * size * steps, words))
            return sweep

        def update(boxes: list[Box]) -> list[list[Sweep]]:
            sweeps = []
            for damped, zone in sorted(regions.zones.items(), reverse=True):
                if found := [box for a in zone for b in boxes if nodes([box := overlap(a, b)])]:
                    plain = operators and not damped
                    stencil = operators[-1] if plain else stencils.fused(setting.constants, backend.order, damped)
                    sweeps.append(launch(stencil, found))
            if sweeps and tied:
                self.kernels.append(tied)
            return [sweeps, [tied.sweep]] if sweeps and tied else [sweeps] * bool(sweeps)

        stored = whole_box(backend.shape)
        before = [[launch(stencil, [stored])] for stencil in operators[:-1]] + update(
            around(regions.owned, regions.core)
        )
        after = update([regions.core])

        def calls(groups: list[list[Sweep]], parity: int) -> list[Call]:
            return [backend.together([sweep.calls[parity] for sweep in group]) for group in groups]

        self.passes: list[Call] = []
        for parity, volumes in enumerate(setting.volumes):
            send, receive = ([partial(_trade, action, volumes["next"])] for action in (part.send, part.receive))
            alone = regions.core == stored
            middle = calls(after, parity) if alone else [*send, *calls(after, parity), *receive]
            self.passes.append(in_turn([*calls(before, parity), *middle]))
        self.pairs = [partial(self._pair, parity) for parity in (0, 1)]

    def _pair(self, parity: int, row: int) -> None:
        self.passes[parity](row)
        self.passes[1 - parity](row + self.steps)


def _trade(action: Callable[[Volume], None], state: Volume, row: int) -> None:
    action(state)
