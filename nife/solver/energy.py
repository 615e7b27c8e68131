"""Sums of energy over the mesh, cheap enough to take during a run.

A node's kinetic energy is `m v² / 2`. The state of the step before gives its acceleration `a`, and as `m a` is the
elastic force, `-m u a / 2` sums to the strain energy of free waves.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.backends.volume import Volume
from nife.box import Box
from nife.physics.sources import inside
from nife.physics.stencils import STATE
from roofline.codegen import symbol
from roofline.codegen.source import CUDA, SIMD, Dialect, indent, with_real
from roofline.hardware.cpu import cpu
from roofline.hardware.gpu import Gpu
from roofline.integers import ceil_div

MOBILITY = 1  # its slot in the medium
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


def _adding(dialect: Dialect) -> str:
    names = {symbol(name): name for name in ("mass", "counted", *FIELDS)}
    lines = dialect.statements(shares := _shares(*names), names)
    return indent([*lines, *(f"sum{k} += {names[share]};" for k, share in enumerate(shares))], 3)


# Node k of plane x is described by the sum of row x of `planes` and row k of `plane`: see `_table`.
_NUMBA = f"""from numpy import float64


def energy(thread, threads, sums, planes, nx, plane, count, mobility, {", ".join(f"all_{f}" for f in FIELDS)}):
    sum0 = sum1 = sum2 = 0.0
    for x in range(3 * (nx * thread // threads), 3 * (nx * (thread + 1) // threads), 3):
        for k in range(0, 3 * count, 3):
            at, light = planes[x] + plane[k], mobility[planes[x + 1] + plane[k + 1]]
            mass, counted = 1.0 / light if light else 0.0, planes[x + 2] + plane[k + 2] == 0
{indent((f"{f} = float64(all_{f}[at])" for f in FIELDS), 3)}
{_adding(SIMD)}
    sums[3 * thread], sums[3 * thread + 1], sums[3 * thread + 2] = sum0, sum1, sum2
"""
_CUDA = f"""
extern "C" __global__ void energy(double* sums, const long long* planes, long long nx, const long long* plane,
        long long count, const real* mobility, {", ".join(f"const real* all_{f}" for f in FIELDS)}) {{
    double sum0 = 0, sum1 = 0, sum2 = 0;
    const int i = threadIdx.x;
    for (long long k = 3 * (blockIdx.x * {BLOCK} + i); k < 3 * count; k += 3 * gridDim.x * {BLOCK})
        for (long long x = 3 * blockIdx.y; x < 3 * nx; x += 3 * gridDim.y) {{
            const long long at = planes[x] + plane[k];
            const real light = mobility[planes[x + 1] + plane[k + 1]];
            const double mass = light ? 1 / light : 0, counted = planes[x + 2] + plane[k + 2] == 0;
{indent((f"const double {f} = all_{f}[at];" for f in FIELDS), 3)}
{_adding(CUDA)}
        }}
    __shared__ double total[{BLOCK}][3];
    total[i][0] = sum0, total[i][1] = sum1, total[i][2] = sum2;
    for (int gap = {BLOCK // 2}; gap; gap /= 2) {{
        __syncthreads();
        for (int j = 0; j < 3 && i < gap; ++j) total[i][j] += total[i + gap][j];
    }}
    for (int j = 0; j < 3 && !i; ++j) sums[3 * (blockIdx.y * gridDim.x + blockIdx.x) + j] = total[0][j];
}}
"""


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
            kernel = device.kernel(with_real(fields[0].dtype, _CUDA), "energy")
            launch = partial(kernel, grid, (BLOCK,), (sums, *arguments))
        else:
            sums = device.empty((threads, 3), float)
            launch = cpu().bind(_NUMBA, "energy", sums, *arguments, threads=threads)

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
