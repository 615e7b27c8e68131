import numpy as np
import pytest

import roofline
from roofline.hardware.gpu import gpu
from roofline.model import PRECISIONS, TENSOR_PRECISIONS
from roofline.probes import cublas, gpu_operations
from roofline.workload import WrongResult

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", cublas.FORMATS)
def test_a_product_validates_unless_it_skips_some_terms(monkeypatch, dtype):
    from cupy_backends.cuda.libs import cublas as library

    if dtype in TENSOR_PRECISIONS and dtype not in cublas.tensor_precisions(gpu()):
        pytest.skip(f"this card has no {dtype}")
    monkeypatch.setattr(gpu(), "free_memory", lambda: 64 * 1024**2)
    job, whole = cublas.cublas_job(gpu(), dtype), library.gemmEx
    job.check()
    assert job.flops == 2 * 1024**3

    def short(handle, first, second, m, n, k, *rest):  # the check's own products with a vector come here too
        whole(handle, first, second, m, n, k - 8 * (m == n), *rest)

    monkeypatch.setattr(library, "gemmEx", short)
    with pytest.raises(WrongResult, match=dtype):
        job.check()


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_functions_validate_unless_one_is_another(monkeypatch, dtype):
    monkeypatch.setitem(gpu_operations.FUNCTIONS, "tan", "sin(x)")
    jobs = gpu_operations.function_jobs(gpu(), dtype)
    with pytest.raises(WrongResult, match="tan"):
        jobs.pop("tan").check()
    for job in jobs.values():
        job.check()


def test_the_roof_has_tensor_peaks_functions_and_launches():
    roof = roofline.probe("gpu", quick=True)
    assert {*roof.peak} == {*PRECISIONS, *cublas.tensor_precisions(gpu())}
    assert len(roof.operations) == 2 * len(gpu_operations.FUNCTIONS) and {*roof.overheads} == {"launch", "kernel"}
    assert np.isfinite([ceiling.rate for ceiling in roof.operations]).all()
