"""Looking at a sample of the nodes at intervals, to notice a blow-up."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.box import within
from nife.solver.fields import Fields
from nife.solver.stepping import Stepper
from nife.solver.subdomain import Subdomain

CHECK_INTERVAL = 240  # steps between samples; a whole number of passes and of a GPU's graphs
SAMPLING = 16  # nodes between those of a sample; NaN spreads by a node a step, and to every field


class Monitor:
    def __init__(self, stepper: Stepper, subdomain: Subdomain, fields: Fields) -> None:
        self._stepper, self._subdomain, self._states = stepper, subdomain, fields.states
        sampled = np.ix_(*(span[::SAMPLING] for span in within(subdomain.owned, fields.stored)))
        self._offsets = self._states[0].device.xp.asarray(self._states[0].offsets(0, sampled).ravel())
        self._start()()  # so that a GPU's compiling and allocating are part of the set-up
        self._sampled = 0  # the step of the last sample
        self._reading: Callable[[], NDArray[Any]] | None = None

    def _start(self) -> Callable[[], NDArray[Any]]:
        state = self._states[self._stepper.parity]
        return state.device.fetch(state.array(0).take(self._offsets))

    def sample(self) -> None:
        """If it is time: check the last sample, while a GPU works on the steps since, and start the next."""
        if self._stepper.step >= self._sampled + CHECK_INTERVAL:
            self.check()
            self._sampled, self._reading = self._stepper.step, self._start()

    def check(self) -> None:
        """Raise in every process if the sample that was started last shows a blow-up in any."""
        reading, self._reading = self._reading, None
        if reading:
            self.finite(self._subdomain.maximum(np.array([0 if np.isfinite(reading()).all() else np.inf])))

    def restart(self) -> None:
        """Forget the past, because the state was set."""
        self._sampled, self._reading = self._stepper.step, None

    def finite(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, unless they show a blow-up."""
        if not np.isfinite(values).all():
            raise FloatingPointError(
                f"the solution blew up by step {self._stepper.step}: amplitudes overflow "
                f"{self._states[0].array(0).dtype}, or dt is unstable for this material"
            )
        return values
