import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import roofline
from nife.workloads.arrays import mandelbrot
from nife.workloads.arrays.cases import expression, mandelbrot_set
from roofline.device.signatures import declarations

X = np.arange(1001, dtype="float32")
SCALE = {
    "gpu": """// __global__ void old(int n) {}
extern "C" __global__ void __launch_bounds__(128) scale(const float* __restrict__ x, float* y, float by, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = by * x[i];
}""",
    "cpu": """def scale(thread, threads, x, y, by, n):
    for i in range(thread, n, threads):
        y[i] = by[0] * x[i]
""",
}
SIGNATURE = "const float*, float*, float, int"
PLACES = """__global__ void places(int* out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) out[y * width + x] = 100 * y + x;
}
"""
PTX = """// by hand
.version 8.0
.visible .entry scale(.param .u64 x, .param .u64 .ptr .align 4 y, .param .f32 by, .param .u32 n)
{ mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.y; }
"""


def test_declarations_are_read():
    found = declarations(SCALE["gpu"] + PLACES + "__global__ void odd(T* a, unsigned long long, Pair p, float v[]) {}")
    assert {name: declared.rank for name, declared in found.items()} == {"scale": 1, "places": 2, "odd": 1}
    read = [(p.dtype and p.dtype.name, p.pointer, p.constant) for p in found["scale"].parameters[:3]]
    assert read == [("float32", True, True), ("float32", True, False), ("float32", False, False)]
    read = [(p.dtype and p.dtype.name, p.pointer) for p in found["odd"].parameters]
    assert read == [(None, True), ("uint64", False), (None, None), ("float32", True)]
    ptx = declarations(PTX)["scale"]
    assert ptx.rank == 2
    assert [repr(p.checked(-2)) for p in ptx.parameters[1:]] == ["np.int64(-2)", "np.float32(-2.0)", "np.int32(-2)"]


def test_a_kernel_runs_in_order_and_is_recorded(dev, tmp_path):
    path = tmp_path / "scale"
    path.write_text(SCALE[dev.kind], encoding="utf-8-sig", newline="\r\n")
    x, y = dev.put(X), dev.zeros(X.size)
    earlier = y + 1.0
    with dev.record() as record:
        dev.kernel(path)(x + x, y, 1.5, X.size, flops=X.size)
    assert_array_equal([y.get(), earlier.get()], [3 * X, 0 * X + 1])
    entry = record.entries[-1]
    assert (entry.name, entry.flops, entry.bytes, entry.dtype) == ("scale", X.size, 8 * X.size, "float32")


def test_arguments_are_checked(dev):
    scale = dev.kernel(SCALE[dev.kind], signature=SIGNATURE if dev.kind == "cpu" else None)
    x = dev.put(X)
    for cause, args in {
        "takes 4 arguments, not 3": (x, x, 1),
        "argument 2 .* array of float32, not of float64": (x, dev.zeros(3, "float64"), 1, 1),
        "device array, not a ndarray": (X, x, 1, 1),
        "a number, not an array": (x, x, x, 1),
        "int32, not 1.5": (x, x, 1, 1.5),
        "cannot hold 4294967296": (x, x, 1, 2**32),
        "contiguous": (x[::2], x, 1, 1),
    }.items():
        with pytest.raises(ValueError, match=cause):
            scale(*args)
    assert_array_equal(x.get(), X)


def test_bad_code_is_refused(dev):
    other = SCALE["gpu" if dev.kind == "cpu" else "cpu"]
    for cause, args in {"no kernel file": ["absent.cu"], "has scale": [SCALE[dev.kind], "shift"]}.items():
        with pytest.raises(ValueError, match=cause):
            dev.kernel(*args)
    with pytest.raises(ValueError, match=r"need the GPU|cannot be loaded"):
        dev.kernel(other, "scale")


@pytest.mark.gpu
def test_the_launch_shape_follows_the_array():
    dev = roofline.device.open("gpu")
    places, expected = dev.kernel(SCALE["gpu"] + PLACES, "places"), 100 * np.arange(37)[:, None] + np.arange(70)
    rows, columns, flat = dev.zeros((37, 70), "int32"), dev.zeros((70, 37), "int32", "F"), dev.zeros(2590, "int32")
    places(rows, 70, 37)
    places(columns, 70, 37)
    with pytest.raises(ValueError, match="give over="):
        places(flat, 70, 37)
    places(flat, 70, 37, over=(37, 70))
    assert_array_equal([rows.get(), columns.get().T, flat.get().reshape(37, 70)], [expected] * 3)


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("form", ["ptx", "cubin"])
def test_compiled_kernels_load(tmp_path, form):
    (tmp_path / "k.cu").write_text(SCALE["gpu"])
    subprocess.run(["nvcc", "-arch=native", f"-{form}", "k.cu"], cwd=tmp_path, check=True)
    dev, path = roofline.device.open("gpu"), tmp_path / f"k.{form}"
    x = dev.put(X)
    dev.kernel(path, "scale")(x, x, np.float32(2), np.int32(X.size))
    dev.kernel(path, "scale", SIGNATURE)(x, x, 2, X.size)
    assert_array_equal(x.get(), 4 * X)
    if form == "cubin":
        with pytest.raises(ValueError, match="give over="):
            dev.kernel(path, "scale", SIGNATURE)(x.reshape(7, -1), x, 2, X.size)
    with pytest.raises(ValueError, match="not 1.5" if form == "ptx" else "no known type"):
        dev.kernel(path, "scale")(x, x, np.float32(2), 1.5)


@pytest.mark.parametrize(("size", "limit"), [(64, 512), (101, 13)])
def test_mandelbrot_counts(dev, size, limit):
    counts = dev.full((size, size), -1, "int32")
    dev.kernel(mandelbrot.source(dev.kind))(counts, *mandelbrot.arguments(size, limit))
    assert np.mean(counts.get() == mandelbrot.reference(size, limit=limit)) > 0.995
    if size == 64:  # c = 0 and c = -1 never escape; c = 0.75 goes to 0.75, 1.31 and 2.47
        assert counts[32, [42, 22, 57]].get().tolist() == [512, 512, 3]


def test_workloads_pass_their_checks(dev):
    jobs = [expression(dev.kind, 70_000, method) for method in ("fused", "eager")]
    methods = ("scalar", "simd") if dev.kind == "cpu" else ("gpu", "cupy")
    sets = [mandelbrot_set(method, 1024, "kernel") for method in methods]
    for job in jobs + sets:
        job.check()
    assert {job.flops / job.items for job in jobs} == {9}
    assert {job.flops / job.items for job in sets} == {8}
