"""JAX code against counts made by hand."""

import numpy as np
import pytest

from roofline import count, measure
from roofline.counting import Uncountable

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax
pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def ones(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if request.param == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return lambda *shape, dtype="float32": jnp.ones(shape, dtype, device=jax.devices(request.param)[0])


@pytest.mark.parametrize("wrap", [jax.jit, lambda fn: fn], ids=["jit", "eager"])
def test_a_stencil_reads_each_element_once(ones, wrap):
    a = ones(102, 102)
    work = count(wrap(lambda a: 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])), a)
    assert (work.flops, work.bytes) == (40_000, 4 * (102**2 - 4 + 100**2))
    assert (work.device, work.profile.temporaries == 0) == (a.device.platform, wrap is jax.jit)


def test_loops_and_branches_run_as_often_as_the_data_says(ones):
    def halve(x):
        return lax.while_loop(lambda x: x[0] > 1, lambda x: x * 0.5, x)

    def alternate(x):
        return lax.scan(lambda x, i: (lax.cond(i % 5 == 0, jnp.sin, lambda x: x + x * x, x), None), x, jnp.arange(10))[
            0
        ]

    x = ones(100)
    assert count(jax.jit(halve), 1024 * x).flops == 10 * 100
    assert count(jax.vmap(halve), jnp.stack([4 * x, 16 * x])).flops == 4 * 200
    work = count(alternate, x)
    assert (work.operations["sin"], work.flops, work.bytes) == (200, 200 + 8 * 200, 800)
    assert count(lambda x: lax.fori_loop(0, 7, lambda i, x: x * 3, x), x).flops == 700


def test_products_gradients_and_transforms(ones):
    w, x = ones(32, 16), ones(64, 32)
    gradient = jax.jit(jax.grad(lambda w, x: jax.nn.relu(x @ w).sum()))
    work = count(gradient, w, x)
    assert work.operations["dot_general"] == 2 * 2 * 64 * 32 * 16
    assert work.dtype == ("tf32" if x.device.platform == "gpu" else "float32")
    assert count(lambda: jnp.dot(x, w, precision="highest")).dtype == "float32"
    assert count(jnp.matmul, x.astype("bfloat16"), w.astype("bfloat16")).dtype == "bfloat16"
    assert count(jnp.fft.fft, ones(4, 1024, dtype="complex64")).flops == 5 * 4 * 1024 * 10
    assert count(lax.conv, ones(2, 3, 10, 10), ones(8, 3, 3, 3), (1, 1), "VALID").flops == 2 * 2 * 8 * 64 * 27
    assert count(jnp.linalg.solve, ones(60, 60), ones(60)).flops == pytest.approx(2 * 60**3 / 3 + 2 * 60**2, rel=0.01)


def test_what_has_no_rule_is_refused_by_name(ones):
    with pytest.raises(Uncountable, match="pure_callback"):
        count(lambda x: jax.pure_callback(np.sin, x, x), ones(4))
    with pytest.raises(Uncountable, match="branches in Python"):
        count(lambda x: x if x[0] > 0 else -x, ones(4))


def test_numpy_beside_it_is_counted_in_its_own_precision():
    x, a = jnp.ones(1000), np.ones(1000)
    for work in count(lambda: (2 * x, 2 * a + 1)), count(lambda x, a: (2 * x, 2 * a + 1), x, a):
        assert (work.flops, work.bytes, work.dtype) == (3000, 8000 + 16000, "float64")
    assert count(lambda: a * jnp.sin(2 * a) * a).flops == 4000
    index = np.arange(500)
    for work in count(lambda x: x.at[index].add(a[:500]) * 2, x), count(lambda: (x[index] + a[:500], 2 * x)):
        assert work.flops == 1500
    assert count(jax.jit(lambda x: x + 2 * np.ones(1000)), x).flops == 1000  # NumPy runs only when it is compiled


def test_waiting_for_the_result_changes_nothing():
    assert count(lambda x: (2 * x).block_until_ready(), jnp.ones(1000)).flops == 1000


@pytest.mark.parametrize("factor", [2.0, np.array(2.0)])
def test_results_that_are_kept_are_written(factor):
    def step(state):
        state["u"] = state["u"] * float(factor)
        return state["u"].sum()

    assert count(step, {"u": jnp.ones(1000)}).bytes == pytest.approx(8004, abs=8)


def test_donated_arrays_are_not_lost():
    increment, state = jax.jit(lambda u: u + 1, donate_argnums=0), {"u": jnp.zeros(1000)}
    assert measure(lambda: state.update(u=increment(state["u"])), budget=0.01).flops == 1000
    assert (state["u"] == 1).all()
    with pytest.raises((RuntimeError, ValueError), match="deleted"):  # it cannot be called twice on one array
        measure(increment, state["u"])
    assert (state["u"] == 1).all()
