"""The order and the reloads chosen for a loop body, and its compilation by tracing."""

import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from roofline.codegen import ordered, symbol
from roofline.codegen.ordering import program
from roofline.hardware.cpu import cpu

OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


@given(seed=st.integers(0, 999), registers=st.integers(2, 16))
def test_a_program_reads_each_input_before_overwriting_it(seed, registers):
    rng = np.random.default_rng(seed)
    values = [symbol(f"in{k}") for k in range(8)]
    loads = {value: value.attr for value in values}
    for _ in range(40):
        a, b = rng.integers(len(values), size=2)
        values.append(OPERATIONS[rng.choice(list(OPERATIONS))](values[a], values[b]))
    # Places are overwritten with new values, or with an earlier input, as a chain of delays does.
    stores = {f"in{k}": values[rng.choice([k - 1, rng.integers(8, 48)])] for k in range(1, 7)} | {"out": values[-2]}
    results = [values[-1], values[20], values[3]]

    memory = {place: int(rng.integers(1, 99)) for place in loads.values()}
    truth = {value: memory[place] for value, place in loads.items()}
    for node in ordered(values, loads):
        truth[node] = OPERATIONS[node.op](*map(truth.get, node.args)) % 1000003
    held, computed = {}, []
    for action, value, place in program(results, stores, loads, registers, stagger=seed % 9):
        if action == "store":
            memory[place] = held[value]
        elif action == "load":
            held[value] = memory[place]
        else:
            held[value] = OPERATIONS[value.op](*(held[arg] for arg in value.args)) % 1000003
            computed.append(value)
    assert [held[value] for value in results] == [truth[value] for value in results]
    assert {place: memory[place] for place in stores} == {place: truth[value] for place, value in stores.items()}
    assert len(computed) == len(set(computed))


def test_a_traced_function_stores_under_its_condition():
    source = """
from roofline.codegen.simd import fma, load, splat, store
from roofline.codegen.traced import traced, when

@traced
def body(a, out, i, first):
    x = load(a, i * 4, 4)
    with when((i >= first) & (i < 3)):
        store(out, i * 4, fma(-x, x, splat(a[1 + i], 4)))

def run(thread, threads, a, out):
    for i in range(4):
        body(a, out, i, 1)
"""
    a, out = np.arange(16.0), np.zeros((4, 4))
    cpu().bind(source, "run", a, out, threads=1)()
    np.testing.assert_array_equal(out, (a[1:5, None] - a.reshape(4, 4) ** 2) * [[0], [1], [1], [0]])
