import numpy as np
from kernels import smooth

import roofline.asv
from roofline.workload import Job, Workload


def prepare(size: int) -> Job:
    field, out = np.ones(size + 2, "float32"), np.empty(size, "float32")
    return Job(lambda: smooth(field, out), flops=2 * size, bytes=8 * size, working_set=8 * size, threads=1)


WORKLOADS = [Workload("smooth", prepare, axes={"size": (10**4, 10**5, 10**6)})]
globals().update(roofline.asv.benchmarks(WORKLOADS))
