"""The taps as a CUDA kernel's `Cursor` reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.taps import Taps

NEVER = np.iinfo(np.int32).max


def tap_tables(
    taps: Taps, shape: Sequence[int], lanes: int, groups: int, planes: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each of `planes` and each column of `lanes` nodes, its first `Tap` from there on, or -1; and the `Tap`s.

    There is one for each column, plane and pulse, in that order, and after those one for the records.
    """
    x, y, z = taps.node
    sizes = shape[1] * groups, shape[0], taps.pulses.shape[1] + 1
    turn = np.where(taps.record < 0, taps.pulse, sizes[2] - 1)
    keys, at = np.unique(np.ravel_multi_index((y * groups + z // lanes, x, turn), sizes), return_inverse=True)
    column, plane, _ = np.unravel_index(keys, sizes)

    fields = [
        ("kick", taps.kick.dtype, (3, lanes)),
        ("x", "i4"),
        ("next_x", "i4"),
        ("pulse", "i4"),
        ("record", "i4", (lanes,)),
    ]
    table = np.zeros(len(keys), [*fields, ("padding", "u1", (-np.dtype(fields).itemsize % 16,))])
    table["x"], table["next_x"] = plane, np.where(np.diff(column, append=-1), NEVER, np.roll(plane, -1))
    table["record"] = -1
    table["kick"][at, :, z % lanes], table["pulse"][at], table["record"][at, z % lanes] = (
        taps.kick,
        taps.pulse,
        taps.record,
    )

    used = np.unique(column)
    first = np.searchsorted(keys, (used * sizes[1] + planes[:, None]) * sizes[2])
    starts = np.full((len(planes), sizes[0]), -1, np.int32)
    starts[:, used] = np.where(np.append(column, -1)[first] == used, first, -1)
    return starts, table.view(np.uint8)
