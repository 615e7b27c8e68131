"""Random programs of views, copies and in-place updates leave every variable as NumPy does."""

import random

import numpy as np
import pytest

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
