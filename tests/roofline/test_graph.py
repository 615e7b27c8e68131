import numpy as np

from roofline.codegen import flops, ordered, scalar, shift, symbol
from roofline.codegen.pipeline import depth, pipelined
from roofline.codegen.source import CUDA, contract

a, b, c = map(symbol, "abc")


def test_shared_and_invariant_work_is_not_counted_again():
    assert flops([(a + b) * (a + b), np.sqrt(a + b)]) == 3
    assert flops([scalar("s") * scalar("t") * -shift(a, 0, 1)]) == 1


def test_only_integer_identities_fold():
    assert 0 + 1 * a is a
    assert flops([0.0 + 1.0 * a]) == 2


def test_products_fold_into_sums_unless_they_are_results():
    def spelt(outputs):
        return CUDA.statements(contract(outputs), {a: "a", b: "b", c: "c"})

    assert spelt([c - a * b]) == ["const auto t3 = fma(-a, b, c);"]
    assert spelt([a * b, c - a * b]) == ["const auto t3 = a * b;", "const auto t4 = c - t3;"]


def test_a_shifted_result_is_carried_and_a_shifted_array_is_read_again():
    across = shift(a, 0, 1) - a
    [body] = pipelined([shift(across, 1, 1) + across], swept=(0, 1))
    assert {node.attr.offset for node in ordered([body]) if node.op == "symbol"} == {(0, 1, 0), (1, 1, 0)}
    assert (depth([body], "delay", 0), depth([body], "delay", 1)) == (0, 1)
