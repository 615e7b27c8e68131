"""Random programs of views, copies and in-place updates leave every variable as NumPy does."""

import random

import numpy as np
import pytest

import roofline

UNARY = [
    *("{a}", "{a}.T", "{a}.copy()", "{a}.copy('F')", "{a}.copy('K')", "np.copy({a})", "{a}.astype('f8')", "-{a}"),
    *("{a}.reshape(-1)", "{a}.reshape(-1, order='F')", "{a}.ravel()", "{a}.flatten()", "{a}.real", "{a}.clip(-9, 9)"),
    *(
        "{a}[0]",
        "{a}[-1]",
        "{a}[..., 0]",
        "{a}[...]",
        "{a}[::-1]",
        "{a}[1:]",
        "{a}[:, ::2]",
        "{a}[1, 2]",
        "{a}[[1, 0]]",
    ),
    *("{a}.max()", "{a}[None].sum(axis=-1)", "np.ones_like({a})", "np.where({a} > 0, {a}, 1)", "{a}[None].squeeze()"),
]
UNARY += ["{a}.conj()", "{a}.copy('A')", "{a}[{b}.argmax() % 2]", "{a}[{a} > 0]", "{a}.reshape(2, 2, -1)"]
STATEMENTS = [
    *(f"{{c}} = {expression}" for expression in UNARY),
    *("{c} = {a} + {b}", "{c} = {a} * 2", "{a} += {b}", "{a} *= 2", "{a} -= 1", "{a} += 3", "{a}[1:] += {a}[:-1]"),
    *("{a}[{a} > 0] *= 2", "{a}[[0, 0, 1]] += 1", "{a}[{b}.argmin() % 2] += 1"),
    *("{a}[0] = 7", "{a}[0] -= 2", "{a}[:] = {b}", "{a}.reshape(-1)[:] = 5", "{a}.ravel()[::2] += 1"),
]


def start(put):
    x = np.arange(16.0).reshape(4, 4) - 5
    return {"np": np, "p": put(x), "q": put(np.asfortranarray(x)), "r": put(x[1]), "s": put(np.array(3.0))}


def assert_same(dev, lines):
    ours, truth, done = start(dev.put), start(lambda values: values.copy("K")), []
    for line in lines:
        try:
            exec(line, truth)
        except (IndexError, TypeError, ValueError):
            continue
        exec(line, ours)
        done.append(line)
    for name in "pqrs":
        np.testing.assert_array_equal(ours[name].get(), truth[name], "; ".join([*done, name]), strict=True)


@pytest.mark.parametrize(
    "program",
    [
        "r = q.copy(); r.reshape(-1)[:] = 0",
        "s = p.max(); r = s; s *= 2",
        "s = r[0]; p = s; s *= 2",
        "s = r[0] + 1; p = s; s += r",
        "s = p.max(); r = s.reshape(-1); r[0] = 1",
        "s = r[..., 0]; p = s; s *= 2",
        "r = s; s *= 2",
        "r = p[r.argmax()]; r *= 2",
        "r = p[:, r.argmin()]; p[0] = 9",
        "r = p.conj(); r += 1",
        "r = p.astype('f8', 'C', copy=False); r += 1",
        "r = q.astype('f8', 'C', copy=False); r += 1",
        "r = q.copy('A'); r.T.reshape(-1)[:] = 0",
    ],
)
def test_copies_and_scalars(dev, program):
    assert_same(dev, program.split("; "))


@pytest.mark.slow
def test_random_programs(dev):
    rng = random.Random(0)
    for _ in range(400 if dev.kind == "cpu" else 25):
        names = (dict(zip("abc", rng.choices("pqrs", k=3), strict=True)) for _ in range(10))
        assert_same(dev, [rng.choice(STATEMENTS).format(**chosen) for chosen in names])


@pytest.mark.parametrize("dtype", "?bhfdFD")
def test_strided_and_broadcast_operands_into_a_strided_target(dtype, monkeypatch):
    monkeypatch.setattr("roofline.device.plans.Plan._is_due", lambda plan: not plan._rules)
    dev, rng = roofline.device.open("cpu"), np.random.default_rng(0)
    steps = [np.s_[:], np.s_[1:], np.s_[::2], np.s_[::-1], np.s_[2::3]]

    def operand(shape, order):
        host = rng.integers(0, 9, [3 * n + 3 for n in shape]).astype(dtype, order=order)
        key = (*(steps[rng.integers(len(steps))] for _ in shape), ...)
        return [(whole, whole[key][*map(slice, shape), ...]) for whole in (dev.put(host), host)]

    for shape in [(2100,), (37, 64), (700, 2), (1, 5), (9, 11, 13), (3, 1, 4)] * 4:
        fewer = [rng.choice([1, n]) for n in shape][rng.integers(len(shape) + 1) :]
        operands, results = map(operand, (shape, fewer, shape, shape), 4 * rng.choice(["C", "F"])), []
        for (_, a), (_, b), (_, c), (whole, out) in zip(*operands, strict=True):
            out[...] = a * b + c
            out += b * a
            out[1:] = out[:-1] * c[1:]
            out[:1] = out[-1:]
            results.append([whole, (b + c).copy("K") + b])
        for found, expected in zip(*results, strict=True):
            np.testing.assert_array_equal(found.get(), expected, strict=True)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("size", [32, 1024, 2049, 8192])
def test_arithmetic_in_whole_vectors_has_numpys_bits(dev, dtype, size):
    hosts = np.random.default_rng(0).standard_normal((2, size)).astype(dtype)
    hosts[0, :3] = np.nan, 1e-40, -0.0
    found, expected = ((0.1 - a) * b - (b * 0.3 + a) for a, b in (map(dev.put, hosts), hosts))
    np.testing.assert_array_equal(found.get(), expected, strict=True)
