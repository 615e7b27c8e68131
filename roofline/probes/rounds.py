"""Probes on cores of unequal speed, where equal shares would leave the fast ones waiting.

The work is cut into rounds, each on a thread's own data, and threads take rounds until none is left.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from roofline.codegen.source import render
from roofline.hardware.cpu import cpu

ROUNDS = 64  # for each thread; the wait for the last one costs a few percent
FEWEST = 8  # repeats; a probe with fewer waits for DRAM more than for its core


def cut(repeats: int, threads: int) -> tuple[int, int]:
    """For a kernel that repeats its work: the repeats of a round, and the mean rounds of a thread."""
    if repeats < FEWEST or not cpu().unequal(threads):
        return repeats, 1
    return max(1, 2 * repeats // ROUNDS), ROUNDS


def bind_rounds(
    source: str, name: str, *args: Any, threads: int, rounds: int
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Two calls, as from `Cpu.bind`: one that runs all rounds, and for validation one round on each thread."""
    if rounds == 1:
        once = cpu().bind(source, name, *args, threads=threads)
        return once, once
    source += render(__file__, "rounds.py.in", name=name, arguments=", ".join(f"a{i}" for i in range(len(args))))
    left = np.zeros(1, np.int64)
    launch = cpu().bind(source, "in_rounds", left, *args, threads=threads)

    def run(count: int = rounds) -> None:
        left[0] = (count - 1) * threads
        launch()

    return run, lambda: run(1)
