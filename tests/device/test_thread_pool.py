import multiprocessing
import time

import numpy as np
import pytest

from roofline.hardware.cpu import cpu

SOURCE = """
from roofline.codegen.lanes import choose, compare
from roofline.codegen.native import barrier, flush_denormals, restore_denormals
from roofline.codegen.simd import fma, load, splat, store
from roofline.codegen.sweeping import slide

def relay(thread, threads, values, gate, rounds):
    for _ in range(rounds):
        seen = values[(thread + 1) % threads]
        barrier(gate, threads)
        values[thread] = seen + 1
        barrier(gate, threads)

def vectors(thread, threads, a, out):
    low, high = load(a, 0, 4), load(a, 4, 4)
    store(out, 0, choose(compare(low, ">", splat(a[1], 4)), fma(low, high, -low), slide(low, high, 3) / high))

def halve(thread, threads, a):
    mode = flush_denormals()
    a[1] = a[0] * a[2]
    restore_denormals(mode)
"""


def relay(threads, pause=0.0):
    values = np.arange(threads)
    call = cpu().bind(SOURCE, "relay", values, np.zeros(1, np.int64), 5, threads=threads)
    for _ in range(4):
        call()
        time.sleep(pause)
    return values.tolist()


@pytest.mark.parametrize("pause", [0, 0.02], ids=["polling", "asleep"])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_threads_run_together(threads, pause):
    assert relay(threads, pause) == [(thread + 20) % threads + 20 for thread in range(threads)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_its_own_threads():
    expected = relay(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(relay, (3,)).get(60) == expected


def test_vector_arithmetic():
    out = np.zeros(4, np.float32)
    cpu().bind(SOURCE, "vectors", np.arange(8, dtype=np.float32), out, threads=1)()
    np.testing.assert_allclose(out, [3 / 4, 4 / 5, 10, 18])


def test_denormals_are_flushed_in_the_kernel_alone():
    a = np.array([np.finfo(np.float32).tiny, 1, 0.5], np.float32)
    cpu().bind(SOURCE, "halve", a, threads=1)()
    assert a[1] == 0
    assert a[0] * a[2] > 0
