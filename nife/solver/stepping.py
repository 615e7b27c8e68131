"""Running passes, and keeping count of the steps and of the volume that holds the state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nife.backends.base import Backend, Volumes, in_turn
from nife.solver.schedule import Schedule


class Work(NamedTuple):
    flops: int
    bytes: int


class Stepper:
    """`schedules` are in falling order of their steps. `clock` holds the steps done, where kernels can add to it.

    Passes that exchange halos cannot be replayed from a graph. Ctrl-C does no harm to `interruptible` ones.
    """

    def __init__(
        self, backend: Backend, schedules: Sequence[Schedule], clock: NDArray[Any], replays: bool, interruptible: bool
    ) -> None:
        self._backend, self.schedules, self._clock = backend, schedules, clock
        self._replays, self._interruptible = replays, interruptible
        self.parity = 0  # the index of the volume that holds the state
        self._interrupted = False

    @property
    def step(self) -> int:
        return int(self._clock[0])

    @property
    def memory(self) -> list[Any]:
        """The kernels' own arrays: scratch, and ghost rows."""
        sweeps = {launch.sweep for schedule in self.schedules for launch in schedule.launches}
        return [array for sweep in sweeps for array in sweep.memory]

    def work(self, steps: int) -> Work:
        total = Work(0, 0)
        for schedule in self.schedules:
            passes, steps = divmod(steps, schedule.steps)
            for launch in schedule.launches:
                total = Work(total.flops + passes * launch.flops, total.bytes + passes * launch.bytes)
        return total

    def run(self, rows: range) -> None:
        """A step for each of these rows of the points' tables."""
        self._interrupted = not self._interruptible  # stays set if Ctrl-C strikes here
        for schedule in self.schedules:
            rows = self._run(schedule, rows)
        self._interrupted = False

    def _run(self, schedule: Schedule, rows: range) -> range:
        """As many passes as fit in `rows`; returns the rows left."""
        if self._replays:
            for count in self._backend.replay(schedule.pairs[self.parity], rows, 2 * schedule.steps):
                self._clock[0], rows = self.step + count, rows[count:]
        while len(rows) >= schedule.steps:
            schedule.passes[self.parity](rows.start)
            if not schedule.in_place:
                self._clock[0], self.parity = self.step + schedule.steps, 1 - self.parity
            rows = rows[schedule.steps :]
        return rows

    def repeater(self, volumes: Volumes, count: int) -> Callable[[], None]:
        """A call that takes the same step `count` times, from the "state" of `volumes` to their "next"."""
        binds = [launch.sweep.bind for launch in self.schedules[-1].launches]
        if None in binds:
            raise ValueError("a problem with symmetry faces cannot be stepped on other volumes")
        call = in_turn([bind(volumes) for bind in binds if bind])

        def run() -> None:
            for _ in range(sum(self._backend.replay(call, range(count), 1)), count):
                call(0)

        return run

    def require_whole(self) -> None:
        if self._interrupted:
            raise ValueError("this simulation was interrupted within a step; call reset() to start again")

    def clear_memory(self) -> None:
        for array in self.memory:
            array.fill(0)

    def reset(self) -> None:
        self.clear_memory()
        self._clock[0], self._interrupted = 0, False
