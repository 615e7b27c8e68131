"""Probes on performance and efficiency cores."""

import numpy as np
import pytest

from roofline.hardware.cpu import cpu
from roofline.probes import rounds
from roofline.probes.kernels import S
from roofline.probes.peaks import chain_job
from roofline.probes.streams import stream_job

# Thread 1 is so slow that it ends a round only once thread 0 has done all the others.
LOPSIDED = """
from roofline.codegen.native import fetch_add, peek, relax

def work(thread, threads, done, total):
    while thread and peek(done, 0) < total - 1:
        relax(1 << 20)
    fetch_add(done, thread, 1)
"""


@pytest.mark.slow
def test_a_fast_core_takes_the_rounds_that_a_slow_one_leaves():
    done = np.zeros(2, np.int64)
    run, _ = rounds.bind_rounds(LOPSIDED, "work", done, 20, threads=2, rounds=10)
    for _ in range(2):
        done[:] = 0
        run()
        assert done.tolist() == [19, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [lambda n: chain_job(cpu(), "FMA", "float32", n), lambda n: stream_job(cpu(), "update", 32 << 10, n)]
)
def test_only_probes_on_unequal_cores_run_in_rounds(monkeypatch, make):
    monkeypatch.setattr(cpu(), "cores", [*cpu().cores[:1]] * 2)
    monkeypatch.setattr(cpu(), "unequal", lambda threads: False)
    uniform = [make(threads).flops for threads in (1, 2)]
    monkeypatch.setattr(cpu(), "unequal", lambda threads: threads > 1)
    assert [make(threads).flops for threads in (1, 2)] == [uniform[0], 2 * uniform[1]]
    make(2).check()


@pytest.mark.slow
def test_rounds_do_the_work_that_is_claimed(monkeypatch):
    monkeypatch.setattr(cpu(), "unequal", lambda threads: True)
    memory = np.zeros(1 << 14, np.float32)
    job = stream_job(cpu(), "update", 32 << 10, 2, memory=memory)
    job.run()
    assert memory.sum(dtype=np.float64) == job.flops * S
