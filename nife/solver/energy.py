"""Sums of energy over the mesh, cheap enough to take during a run.

A node's kinetic energy is `m v² / 2`. The state of the step before gives its acceleration `a`, and as `m a` is the
elastic force, `-m u a / 2` sums to the strain energy of free waves.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nife.backends.volume import Volume
from nife.box import Box
from nife.physics.sources import inside
from nife.physics.stencils import MOBILITY, STATE
from roofline.codegen import symbol
from roofline.codegen.source import CUDA, SIMD, Dialect, indent, render, with_real
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import Gpu
from roofline.integers import ceil_div

BLOCK = 256  # GPU threads
CHUNK = 1 << 16  # nodes that NumPy takes at a time
FIELDS = "ux", "vx", "uy", "vy", "uz", "vz", "old_vx", "old_vy", "old_vz"
Slots = list[tuple[Volume, int]]  # mobility, then FIELDS
Reading = Callable[[], NDArray[Any]]  # waits for rows of `_shares` that add up to the sums


def _shares(mass: Any, counted: Any, *fields: Any) -> list[Any]:
    """In units of dt / 2: a node's kinetic energy if it is `counted`, the same anyhow, and dt × its strain energy."""
    nodal = list(zip(fields[0:STATE:2], fields[1:STATE:2], fields[STATE:], strict=True))
    kinetic = mass * sum(v * v for _, v, _ in nodal)
    return [counted * kinetic, kinetic, mass * sum(u * (old - v) for u, v, old in nodal)]


def _adding(dialect: Dialect) -> list[str]:
    names = {symbol(name): name for name in ("mass", "counted", *FIELDS)}
    lines = dialect.statements(shares := _shares(*names), names)
    return [*lines, *(f"sum{k} += {names[share]};" for k, share in enumerate(shares))]


def _cpu_source() -> str:
    loads = [f"{field} = float64(all_{field}[at])" for field in FIELDS]
    arrays = ", ".join(f"all_{field}" for field in FIELDS)
    return render(__file__, "energy.py.in", arrays=arrays, loads=indent(loads, 3), sums=indent(_adding(SIMD), 3))


def cuda_source(dtype: DTypeLike) -> str:
    loads = [f"const double {field} = all_{field}[at];" for field in FIELDS]
    arrays = ", ".join(f"const real* all_{field}" for field in FIELDS)
    return with_real(
        dtype,
        render(
            __file__, "energy.cu", block=BLOCK, arrays=arrays, loads=indent(loads, 3), sums=indent(_adding(CUDA), 3)
        ),
    )


def meters(
    states: Sequence[Volume], medium: Volume, box: Box, counted: Box, threads: int | None
) -> list[Callable[[], Reading]]:
    """For each of the two states, a call that starts to sum over `box`. With no `threads`, NumPy does it."""
    device = medium.device
    choices = [
        [(medium, MOBILITY), *((now, k) for k in range(STATE)), *((old, k) for k in range(1, STATE, 2))]
        for now, old in (states, states[::-1])
    ]
    planes = _table(states[0], medium, (box[0], range(1), range(1)), (counted[0], range(1), range(1)))
    plane = _table(states[0], medium, (range(1), *box[1:]), (range(1), *counted[1:]))

    def bound(slots: Slots) -> Callable[[], Reading]:
        fields = [volume.array(slot)[volume.offsets(slot, (0, 0, 0)) :] for volume, slot in slots]
        if threads is None:
            return partial(_in_numpy, planes, plane, *fields)
        arguments = planes, np.int64(len(planes)), plane, np.int64(len(plane)), *fields
        launch: Callable[[], object]
        if isinstance(device, Gpu):
            blocks = 8 * device.multiprocessors
            grid = (across := min(ceil_div(len(plane), BLOCK), blocks)), min(blocks // across, len(planes))
            sums = device.empty((grid[0] * grid[1], 3), float)
            kernel = device.kernel(cuda_source(fields[0].dtype), "energy")
            launch = partial(kernel, grid, (BLOCK,), (sums, *arguments))
        else:
            sums = device.empty((threads, 3), float)
            launch = cpu().bind(_cpu_source(), "energy", sums, *arguments, threads=threads, independent=True)

        def start() -> Reading:
            launch()
            return device.fetch(sums)

        if isinstance(device, Gpu):
            start()()  # so that compiling and allocating are part of the set-up
        return start

    return [bound(slots) for slots in choices]


def _table(state: Volume, medium: Volume, box: Box, counted: Box) -> Any:
    """For each node in the order of memory: its distance from node 0 in both volumes, and 1 if it is not counted."""
    node = np.reshape(np.meshgrid(*box, indexing="ij"), (3, -1))
    distances = [volume.offsets(0, node) - volume.offsets(0, (0, 0, 0)) for volume in (state, medium)]
    return state.device.xp.asarray(np.column_stack([*distances, ~inside(node, counted)])[distances[0].argsort()])


@np.errstate(all="ignore")
def _in_numpy(planes: NDArray[Any], plane: NDArray[Any], mobility: NDArray[Any], *fields: NDArray[Any]) -> Reading:
    sums = []
    for some in np.array_split(planes, 1 + len(planes) * len(plane) // CHUNK):
        at, in_medium, outside = some.T[:, :, None] + plane.T[:, None]
        light = mobility[in_medium].astype(float)
        mass = np.reciprocal(light, out=light, where=light != 0)
        sums.append([share.sum() for share in _shares(mass, outside == 0, *(f[at].astype(float) for f in fields))])
    return np.array(sums).copy
