"""After `measure` the user's data is as after one call, and after `count`, or an error, as it was."""

import array
import functools
import os
import pickle
import signal
import tracemalloc
import types
from collections import OrderedDict, UserDict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr

import nife
import roofline
from nife.experiments import random_problem, with_random_state
from roofline.counting.snapshot import Snapshot, uninterrupted

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
N = 100
Named = namedtuple("Named", "u")


@dataclass
class Plain:
    u: np.ndarray
    time: float = 0

    def step(self):
        self.u = self.u + 1
        self.time += 0.5


@dataclass(slots=True)
class Slotted:
    u: np.ndarray


def zeros(*shape):
    return np.zeros(shape or N)


# What to make, and a statement that changes it, as `a`.
CASES = {
    "array": (zeros, "a += 1"),
    "twice is nothing": (lambda: zeros() + 1, "a *= -1"),
    "masked": (lambda: np.ma.array(zeros(), mask=np.arange(N) % 2), "a += 1"),
    "mask": (lambda: np.ma.array(zeros(), mask=False), "a[int(a.mask.sum())] = np.ma.masked; a += 1"),
    "matrix": (lambda: np.asmatrix(zeros(10, 10)), "a += 1"),
    "structured": (lambda: np.zeros(N, "f8,i1"), "a['f0'] += 1"),
    "DataArray": (lambda: xr.DataArray(zeros(), {"t": range(N)}), "a += 1"),
    "Dataset": (lambda: xr.Dataset({"u": ("t", zeros())}), "a += 1"),
    "variable": (lambda: xr.Dataset({"u": ("t", zeros())}), "a['u'] = a.u + 1"),
    "Series": (lambda: pd.Series(zeros()), "a += 1"),
    "nullable Series": (lambda: pd.Series(zeros(), dtype="Float64"), "a += 1"),
    "DataFrame": (lambda: pd.DataFrame(zeros(N, 2)), "a += 1"),
    "column": (lambda: pd.DataFrame({"u": zeros(), "v": 1}), "a['u'] += 1"),
    "new column": (lambda: pd.DataFrame({"u": zeros()}), "a[f'c{a.shape[1]}'] = a.u + 1"),
    "rows": (lambda: pd.DataFrame({"u": zeros()}), "a.loc[10:20, 'u'] += 1"),
    "sparse": (lambda: scipy.sparse.eye_array(N, format="csr"), "a *= 1.0001"),
    "sparse data": (lambda: scipy.sparse.eye_array(N, format="coo"), "a.data += 1"),
    "field": (lambda: Plain(zeros()), "a.u += 1"),
    "rebound field": (lambda: Plain(zeros()), "a.step()"),
    "slot": (lambda: Slotted(zeros()), "a.u = a.u + 1"),
    "namespace": (lambda: types.SimpleNamespace(inner=Slotted(zeros())), "a.inner.u += 1"),
    "UserDict": (lambda: UserDict(u=zeros()), "a['u'] += 1"),
    "OrderedDict": (lambda: OrderedDict(u=zeros(), v=zeros()), "a['u'] = a.pop('u') + 1"),
    "deque": (lambda: deque([zeros(), zeros()], 2), "a.append(a[-1] + 1)"),
    "list": (lambda: [zeros()], "a.append(a[-1] + 1)"),
    "namedtuple": (lambda: Named(zeros()), "a.u[...] += 1"),
    "array.array": (lambda: (zeros(), array.array("d", [0])), "a[0][:] += 1; a[1][0] += 1"),
}


def function(statement, **scope):
    exec(f"def kernel(a):\n {statement}", scope | {"np": np}, scope)
    return scope["kernel"]


def state(value):
    if isinstance(value, pd.Series | pd.DataFrame | xr.DataArray | xr.Dataset):
        return value.to_dict()
    return (value.toarray() if scipy.sparse.issparse(value) else value).__repr__()


def measure(*args, **options):
    return roofline.measure(*args, budget=0.002, device="cpu", **options)


@pytest.mark.parametrize("case", CASES)
def test_an_argument(case):
    make, statement = CASES[case]
    kernel, a, once = function(statement), make(), make()
    kernel(once)
    assert roofline.count(kernel, a).flops > 0
    assert state(a) == state(make())
    measure(kernel, a)
    assert state(a) == state(once) != state(make())


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("case", CASES)
def test_an_error_leaves_it_as_it_was(case, error):
    make, statement = CASES[case]
    kernel, a = function(f"{statement}; raise error", error=error), make()
    with pytest.raises(error):
        measure(kernel, a)
    with pytest.raises(ValueError if error is ZeroDivisionError else error):
        roofline.count(kernel, a)
    assert state(a) == state(make())


def test_what_is_no_argument():
    settings = types.ModuleType("settings")
    settings.u = zeros()
    scope = {"changed": zeros(), "rebound": zeros(), "settings": settings}
    exec("def helper():\n global rebound; changed[:] += 1; rebound = rebound + 1; settings.u = settings.u + 1", scope)
    closed, bound, keyword, helper = zeros(), Plain(zeros()), zeros(), scope["helper"]

    class Holder:
        shared = zeros()

    def kernel(step, *, keyword, default=zeros()):  # noqa: B008
        nonlocal closed
        closed = closed + 1
        keyword += 1
        default += 1
        Holder.shared = Holder.shared + 1
        helper()
        step()

    def values():
        arrays = closed, bound.u, keyword, Holder.shared, kernel.__kwdefaults__["default"], settings.u
        return {*np.concatenate([*arrays, scope["changed"], scope["rebound"]]), 2 * bound.time}

    call = functools.partial(kernel, bound.step, keyword=keyword)
    assert roofline.count(call).flops == 8 * N
    assert values() == {0}
    measure(call)
    assert values() == {1}


def test_a_random_generator_advances_once():
    rng, a = np.random.default_rng(0), zeros()
    measure(lambda: rng.random(out=a), flops=0, bytes=a.nbytes)
    assert (np.r_[a, rng.random(N)] == np.random.default_rng(0).random(2 * N)).all()


def test_a_file_that_is_only_read_is_not_written(tmp_path):
    zeros().tofile(path := tmp_path / "data")
    mapped = np.memmap(path, float, "r+")
    os.utime(path, (0, 0))
    measure(np.sum, mapped)
    mapped.flush()
    assert path.stat().st_mtime == 0


def test_ctrl_c_waits_until_the_data_is_back():
    done = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        done.append(True)
    assert done


@pytest.mark.slow
def test_tensors_and_their_gradients():
    torch = pytest.importorskip("torch")
    model, a, half = torch.nn.Linear(4, 1), torch.zeros(4), torch.zeros(4, dtype=torch.bfloat16)
    weights = pickle.loads(pickle.dumps(model.weight.detach()))

    def kernel():
        a.add_(1), half.add_(1)
        model(a).sum().backward()
        model.weight.data = model.weight.data + 1

    measure(kernel, flops=1, bytes=1)
    assert (a == 1).all() and (half == 1).all() and (model.weight.grad == 1).all()
    assert torch.equal(model.weight.detach(), weights + 1)


@pytest.mark.gpu
def test_arrays_on_a_gpu():
    import cupy
    import cupyx.scipy.sparse

    held, matrix = UserDict(u=cupy.zeros(N)), cupyx.scipy.sparse.identity(N, format="csr")
    snapshot = Snapshot(held, matrix)
    held["u"][::2] += 1
    matrix.data *= 2
    snapshot.restore()
    assert not held["u"].any() and (matrix.data == 1).all()
    roofline.measure(function("a['u'] += 1"), held, budget=0.01)
    assert (held["u"] == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_a_simulation_advances_once(backend):
    measured, plain = (with_random_state(nife.Simulation(random_problem((12, 12, 12)), backend)) for _ in range(2))
    measure(measured.advance, 2, flops=1, bytes=1)
    measured.advance(1)
    plain.advance(2)
    plain.advance(1)
    assert all(map(np.array_equal, measured.state(), plain.state()))


def test_measuring_keeps_one_copy_of_the_data():
    def increment(a):
        a += 1

    a = np.zeros(1 << 21)
    roofline.measure(increment, a[:8], budget=0.001)  # imports
    tracemalloc.start()
    roofline.measure(increment, a, budget=0.001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert a.nbytes < peak < 1.5 * a.nbytes and a[-1] == 1
