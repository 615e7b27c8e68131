"""Telling a slowdown from noise: bounds on a ratio of times, and the verdict that they allow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SERIOUS = 0.25  # a slowdown that no case may be able to hide, if the gate is to pass
FALSE_ALARM = 0.05  # the most chance that any case at all is wrongly called slower
MISS = 0.01  # the most chance that a slower case is called same
MOST_ROUNDS = 100
# The bets of `_least`: each stakes a share of its wealth on a round, in proportion to the distance within its scale.
STAKES, SCALES = np.array([[1, 0.002], [1, 0.02], [0.7, 0.005], [0.7, 0.05], [0.4, 0.02], [0.4, 0.2]]).T[..., None]
WEIGHTS = np.array([0.4, 0.15, 0.15, 0.1, 0.1, 0.1])


@dataclass(frozen=True)
class Change:
    """The time after over the time before, for the same work, and the bounds on it."""

    ratio: float = math.nan
    low: float = 0
    high: float = math.inf

    def verdict(self, threshold: float) -> str:
        if self.low > 1 + threshold:
            return "slower"
        if self.high < 1 / (1 + threshold):
            return "faster"
        return "same" if self.high <= 1 + threshold and self.ratio >= 1 / (1 + threshold) else "unsure"

    def is_settled(self, threshold: float) -> bool:
        """Whether it has a verdict, or is known to lie too near the threshold to get one."""
        return self.verdict(threshold) != "unsure" or self.high <= self.low * (1 + threshold / 2)

    def least_shown(self, threshold: float) -> float:
        """The least slowdown that would have been called one, with this much noise."""
        return (1 + threshold) * self.ratio / self.low - 1 if self.low else math.inf


def from_rounds(ratios: Sequence[float], cases: int) -> Change:
    """The change of one of `cases` cases, from the ratio of times in each independent round.

    The bounds hold however often they are looked at, and ask only that noise treats both sides alike.
    """
    if not len(ratios):
        return Change()
    logs = np.log(ratios)
    low, high = _least(logs, FALSE_ALARM / cases), -_least(-logs, MISS)
    return Change(math.exp(min(max(np.median(logs), low), high)), math.exp(low), math.exp(high))


def _least(values: np.ndarray, risk: float) -> float:
    """The least centre that symmetric `values` can have.

    Bet that each value lies above a supposed centre. At the true centre the bets are fair, so by Ville's inequality
    the chance that wealth ever grows to 1 / `risk` is at most `risk`. A centre at which it does is ruled out.
    """

    def ruled_out(centre: float) -> bool:
        return WEIGHTS @ np.prod(1 + STAKES * np.clip((values - centre) / SCALES, -1, 1), axis=1) >= 1 / risk

    low, high = values.min() - SCALES.max(), values.max()
    if not ruled_out(low):
        return -math.inf
    while high - low > 1e-4:
        low, high = (middle, high) if ruled_out(middle := (low + high) / 2) else (low, middle)
    return low
