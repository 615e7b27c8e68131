"""A GPU's matrix product in each precision, through cuBLAS itself, so that no setting of CuPy changes the precision."""

import math
from typing import Any, NamedTuple

import numpy as np

from roofline.hardware.gpu import Gpu
from roofline.model import TENSOR_PRECISIONS
from roofline.probes.arena import fill
from roofline.profile import Operation, Profile
from roofline.workload import Job, WrongResult


class Format(NamedTuple):
    storage: str  # NumPy has no bfloat16, so that is kept as the upper half of a float32's bits
    data_type: int  # a cudaDataType
    compute_type: int  # a cublasComputeType_t
    epsilon: float
    since: int  # the first major compute capability with hardware for it


FORMATS = {
    "float64": Format("float64", 1, 70, 2.0**-52, 0),
    "float32": Format("float32", 0, 68, 2.0**-23, 0),
    "tf32": Format("float32", 0, 77, 2.0**-10, 8),
    "float16": Format("float16", 2, 68, 2.0**-10, 7),
    "bfloat16": Format("uint16", 14, 68, 2.0**-7, 8),
}
PLAIN, TRANSPOSED, ANY_ALGORITHM = 0, 1, -1


def tensor_precisions(device: Gpu) -> list[str]:
    return [name for name in TENSOR_PRECISIONS if device.properties["major"] >= FORMATS[name].since]


def cublas_job(device: Gpu, dtype: str) -> Job:
    """C = A B on square matrices. For tensor cores B is stored transposed, which is how they read it fastest."""
    from cupy_backends.cuda.libs import cublas

    xp, form, tensor = device.xp, FORMATS[dtype], dtype in TENSOR_PRECISIONS
    n = min(4096 if dtype == "float64" else 8192, math.isqrt(device.free_memory() // 64)) // 8 * 8
    a, b, c = (device.empty((n, n), form.storage) for _ in range(3))
    real, random = np.dtype("float64" if dtype == "float64" else "float32"), np.random.default_rng(0)
    for matrix in a, b:  # zeros would draw less power, and so run faster than real data
        values = random.uniform(-1, 1, 2 * 50_021).astype(real)
        stored = (values.view(np.uint32) >> 16 if dtype == "bfloat16" else values).astype(form.storage)
        fill(device, matrix.reshape(-1), stored)
    one, zero = np.ones(1, real), np.zeros(1, real)

    def run() -> None:
        handle = xp.cuda.Device().cublas_handle
        cublas.setStream(handle, xp.cuda.get_current_stream().ptr)
        # cuBLAS is column-major, so it is asked for the transposed product.
        first, second, result = ((matrix.data.ptr, form.data_type, n) for matrix in (b, a, c))
        shape = TRANSPOSED if tensor else PLAIN, PLAIN, n, n, n
        operands = one.ctypes.data, *first, *second, zero.ctypes.data, *result
        cublas.gemmEx(handle, *shape, *operands, form.compute_type, ANY_ALGORITHM)

    def widened(matrix: Any) -> Any:
        if dtype == "bfloat16":
            halves = xp.zeros((n, n, 2), np.uint16)
            halves[:, :, 1] = matrix
            matrix = halves.view(np.float32).reshape(n, n)
        return matrix.astype(np.float64, copy=False)

    def check() -> None:
        """Freivalds' test, C x = A (B x). Tensor cores sum in float32, so only their inputs and results round."""
        run()
        x = xp.asarray(random.standard_normal((n, 1)))
        found, inner = device.to_host(widened(c) @ x), (widened(b).T if tensor else widened(b)) @ x
        expected = device.to_host(widened(a) @ inner)
        tolerance = form.epsilon * (2 if tensor else 8 * math.sqrt(n))
        if not np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected):
            raise WrongResult(f"the {dtype} GEMM probe failed validation")

    flops, size = 2 * n**3, 3 * a.nbytes
    profile = Profile((Operation("matmul", dtype, flops),))
    return Job(run, flops, size, size, "gpu", dtype, check=check, details={"n": n}, profile=profile)
