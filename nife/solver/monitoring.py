"""Checking the energy of a run at intervals, for a blow-up and for growth in absorbing layers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nife.solver.energy import Reading
from nife.solver.growth import CHECK_INTERVAL, Growth
from nife.solver.stepping import Stepper
from nife.solver.subdomain import Subdomain


class Monitor:
    """`meters` start to sum the energy of each state volume. `growth` is there if the mesh has absorbing layers."""

    def __init__(
        self,
        stepper: Stepper,
        subdomain: Subdomain,
        meters: Sequence[Callable[[], Reading]],
        growth: Growth | None,
        dtype: np.dtype,
    ) -> None:
        self._stepper, self._subdomain, self._dtype = stepper, subdomain, dtype
        self.meters, self.growth = meters, growth
        self._sampled = 0  # the step of the last sample
        self._reading: Reading | None = None

    @property
    def interval(self) -> int:
        """Steps from the last sample to the next."""
        return self.growth.interval(self._sampled) if self.growth else CHECK_INTERVAL

    def due(self, step: int) -> bool:
        return step >= self._sampled + self.interval

    def sample(self) -> None:
        """Check the last sample, while a GPU works on the steps since, and start the next."""
        self.check()
        self._sampled, self._reading = self._stepper.step, self.meters[self._stepper.parity]()

    def check(self) -> None:
        """Raise if the sample that was started last shows that the solution has gone wrong."""
        reading, self._reading = self._reading, None
        if reading:
            with np.errstate(all="ignore"):
                sums = self._subdomain.total(reading().sum(axis=0))
            self.finite(sums[:2])  # the third reads the other state, which a pass in place leaves stale
            if self.growth:
                self.growth.note(self._sampled, *self.finite(sums).tolist())

    def restart(self) -> None:
        """Forget the past, because the state was set."""
        self._sampled, self._reading = self._stepper.step, None
        if self.growth:
            self.growth.restart(self._sampled)

    def finite(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values`, unless they show a blow-up."""
        if not np.isfinite(values).all():
            raise FloatingPointError(
                f"the solution blew up by step {self._stepper.step}: amplitudes overflow {self._dtype}, or dt or an "
                "absorbing layer is unstable for this material"
            )
        return values
