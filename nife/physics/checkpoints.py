"""The steps that get a snapshot. Millions of them are counted without being listed, so that a refusal is quick."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nife.checks import listed, whole

FEW = 1 << 16  # so many are a tuple


@dataclass(frozen=True)
class Every(Sequence[int]):
    """The multiples of `interval` before the step `last`, and that step."""

    interval: int
    last: int

    @property
    def _rounded(self) -> range:
        return range(self.interval, max(self.last, 1) + self.interval, self.interval)

    def __len__(self) -> int:
        return len(self._rounded)

    def __getitem__(self, index: Any) -> Any:
        found = self._rounded[index]
        return [min(step, self.last) for step in found] if isinstance(index, slice) else min(found, self.last)

    def __iter__(self) -> Iterator[int]:
        return itertools.chain(self._rounded[:-1], [self.last])


def checkpoint_steps(last: int, checkpoints: Iterable[int] | None) -> Sequence[int]:
    """`checkpoints` checked and in rising order: by default, only the step `last`."""
    if checkpoints is None:
        return (last,)
    steps: Any = checkpoints
    if isinstance(steps, range) and steps and min(steps[0], steps[-1]) >= 0:
        steps = steps if steps.step > 0 else steps[::-1]
    elif not isinstance(steps, Every):
        steps = _sorted(steps, last)
    _check(steps[-1] if len(steps) else 0, last)
    return tuple(steps) if len(steps) <= FEW else steps


def _check(step: int, last: int) -> None:
    if step > last:
        raise ValueError(f"checkpoint {step} is after the last step, {last}")


def _sorted(checkpoints: Any, last: int) -> Sequence[int]:
    if isinstance(checkpoints, np.ndarray) and checkpoints.ndim == 1 and checkpoints.dtype.kind in "iu":
        pieces: Iterable[Any] = [checkpoints] * (checkpoints.size > 0)
    else:  # a piece at a time, since it may have no end
        items = iter(listed("checkpoints", checkpoints))
        pieces = iter(lambda: list(itertools.islice(items, FEW)), [])
    steps = array.array("q")
    for piece in pieces:
        is_array = isinstance(piece, np.ndarray)
        if not (is_array or set(map(type, piece)) == {int}) or (found := np.asarray(piece)).min() < 0:
            found = np.array([whole(f"checkpoints[{i}]", step) for i, step in enumerate(piece, len(steps))])
        _check(found.max(), last)
        steps.frombytes(found.astype(np.int64, copy=False).tobytes())
    values = np.frombuffer(steps, np.int64)
    return steps if (values[1:] > values[:-1]).all() else array.array("q", np.unique(values).tobytes())
