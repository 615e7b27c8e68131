"""How many bytes of temporary arrays are alive at once."""

import itertools
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import Any

from roofline.counting.arrays import on_gpu, owner

LEAST = 1024  # bytes; smaller arrays are not followed
ELIDED = 256 * 1024  # from this size on, NumPy's operators write over an operand that nothing else refers to


class Life(weakref.ref):  # type: ignore[type-arg]
    """Of one allocation."""

    __slots__ = ("born", "bytes", "died", "heir", "key")
    born: int
    bytes: int
    died: int | None
    heir: "Life | None"  # the result that takes over its memory, if it dies at once
    key: int


class Temporaries:
    def __init__(self) -> None:
        self.time = 0  # advances with each operation, before its results are added
        self._lives: list[Life] = []
        self._alive: dict[int, Life] = {}

    def add(self, array: Any, operands: Iterable[Any] = ()) -> None:
        """A new array, which an operator made from `operands`."""
        base = owner(array)
        if id(base) in self._alive:
            return
        life = Life(base, self._end)
        life.born, life.bytes, life.died, life.heir, life.key = self.time, base.nbytes, None, None, id(base)
        if base.nbytes >= ELIDED and not on_gpu(base):
            for operand in operands:
                old = self._alive.get(id(operand))
                if old and (operand.shape, operand.dtype) == (array.shape, array.dtype):
                    old.heir = life
                    break
        self._lives.append(life)
        self._alive[life.key] = life

    def peak(self, outputs: Iterable[Any]) -> int:
        """The most bytes that were alive at once, beyond those of the outputs."""
        changes: Counter[int] = Counter()
        for life in self._lives:
            if life.heir and life.died == life.heir.born:
                life.heir.born = life.born
            else:
                changes[life.born] += life.bytes
                changes[(self.time if life.died is None else life.died) + 1] -= life.bytes
        most = max(itertools.accumulate((changes[time] for time in sorted(changes)), initial=0))
        kept = {id(owner(array)) for array in outputs} & self._alive.keys()
        return most - sum(self._alive[key].bytes for key in kept)

    def _end(self, life: Life) -> None:
        life.died = self.time
        del self._alive[life.key]
