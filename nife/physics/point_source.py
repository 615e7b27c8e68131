"""A point source, and many of them as columns. A finite fault has so many that each is kept as one packed record."""

import io
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.checks import one_of, positive, real, reals
from nife.physics.wavelets import TIME_FUNCTIONS

AMPLITUDES = {"potency": 6, "moment": 6, "force": 3}
KINDS, FUNCTIONS = tuple(AMPLITUDES), tuple(TIME_FUNCTIONS)
# `kind` and `time_function` are positions in those two. A force's last three amplitudes are zero.
_NUMBERS = ("position", float, 3), ("amplitude", float, 6), ("period", float), ("delay", float)
RECORD = np.dtype([*_NUMBERS, ("kind", "u1"), ("time_function", "u1")])
_PACKED = struct.Struct("=11d2B")


@dataclass(frozen=True, kw_only=True, init=False)
class _Fields:
    """For `dataclasses.replace`, `==` and `repr`."""

    __slots__ = ()
    kind: str
    position: Sequence[float]
    amplitude: Sequence[float]
    time_function: str = "brune"
    period: float
    delay: float = 0.0


def _field(read: Any) -> Any:
    return property(lambda source: read(_PACKED.unpack(source._record)))


class Source(_Fields):
    """A point source. A tensor's amplitudes are xx, yy, zz, yz, zx, xy; a force's are x, y, z.

    Its time function starts `delay` seconds into the run.
    """

    __slots__ = ("_record",)
    _record: bytes
    kind = _field(lambda values: KINDS[values[11]])
    position = _field(lambda values: values[:3])
    amplitude = _field(lambda values: values[3 : 3 + AMPLITUDES[KINDS[values[11]]]])
    time_function = _field(lambda values: FUNCTIONS[values[12]])
    period = _field(operator.itemgetter(9))
    delay = _field(operator.itemgetter(10))

    def __init__(
        self,
        *,
        kind: str,
        position: Sequence[float],
        amplitude: Sequence[float],
        time_function: str = "brune",
        period: float,
        delay: float = 0.0,
    ) -> None:
        count = AMPLITUDES[one_of("source kind", kind, AMPLITUDES)]
        one_of("source time_function", time_function, TIME_FUNCTIONS)
        numbers = *reals("source position", position, 3), *reals(f"{kind} amplitude", amplitude, count)
        period, delay = positive("source period", period), real("source delay", delay)
        if delay < 0:
            raise ValueError(f"source delay must not be negative, but is {delay}")
        codes = KINDS.index(kind), FUNCTIONS.index(time_function)
        self._record = _PACKED.pack(*numbers, *(0,) * (6 - count), period, delay, *codes)


def columns(sources: Sequence[Source]) -> NDArray[Any]:
    """A `RECORD` for each."""
    records = io.BytesIO()
    records.writelines(source._record for source in sources)  # `join` would take twice the memory
    return np.frombuffer(records.getbuffer(), RECORD)
