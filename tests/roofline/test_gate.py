"""The gate's statistics on seeded samples, looked at after every round."""

import numpy as np
import pytest

from roofline.asv import sampling
from roofline.runner import gate

NOISES = {
    "normal": lambda chance: chance.normal(0, 0.02, 2),
    "heavy tails": lambda chance: 0.01 * chance.standard_cauchy(2).clip(-100, 100),
    "two kinds of process": lambda chance: 0.15 * (chance.random(2) < 0.2) + chance.normal(0, 0.005, 2),
}


def settle(noise, slowdown, seed, cases=10, threshold=0.05):
    chance, ratios, change = np.random.default_rng(seed), [], gate.Change()
    while not change.is_settled(threshold) and len(ratios) < gate.MOST_ROUNDS:
        before, after = noise(chance)
        ratios.append((1 + slowdown) * np.exp(after - before))
        change = gate.from_rounds(ratios, cases)
    return change.verdict(threshold)


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_a_tenth_is_caught_and_no_change_is_no_alarm(noise):
    assert [settle(NOISES[noise], 0.1, seed) for seed in range(20)].count("slower") >= 19
    unchanged = [settle(NOISES[noise], 0, seed) for seed in range(20, 40)]
    assert "slower" not in unchanged and unchanged.count("same") >= 18


@pytest.mark.slow
def test_heavy_noise_never_passes_a_fifth():
    assert "same" not in {settle(lambda chance: chance.exponential(0.5, 2), 0.2, seed) for seed in range(10)}


@pytest.mark.slow
def test_the_bounds_hold_under_repeated_looks():
    """They are widest where a change is exactly at a bound: 5% may then lie above the truth, and 1% below it."""
    trials = np.exp(np.random.default_rng(0).normal(0, 0.03, (200, 30)))
    looks = [[gate.from_rounds(ratios[:count], 1) for count in range(5, 31, 3)] for ratios in trials]
    assert sum(any(change.low > 1 for change in changes) for changes in looks) <= 10
    assert sum(any(change.high < 1 for change in changes) for changes in looks) <= 3


def test_more_cases_need_more_rounds_for_an_alarm():
    assert [gate.from_rounds([2] * 8, cases).verdict(0.05) for cases in (1, 1000)] == ["slower", "unsure"]
    assert gate.from_rounds([2] * 17, 1000).verdict(0.05) == "slower"


def test_waiting_for_a_busy_processor_does_not_dilute_a_slowdown():
    class Shared:
        """Runs for a slice of 3 ms, and then waits for four other processes."""

        def __init__(self, seconds):
            self.seconds = seconds

        def call(self, method, index, length):
            work = (repeats := max(1, round(length / self.seconds))) * self.seconds
            return (work + work // 0.003 * 0.012) / repeats, True

    case = sampling.Case("toy", {}, prepared=[{"items": 0}] * 2)
    sampling._time(case, 0, {0: Shared(0.0032), 1: Shared(0.0032 * 1.2)}, 0.25)
    assert case.ratios == [pytest.approx(1.2, abs=0.06)]  # one call a sample would give 1.04


def test_a_few_rounds_that_agree_prove_nothing():
    assert gate.from_rounds([1] * 4, 1) == gate.Change(1)
