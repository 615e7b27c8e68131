import re

import numpy as np
import pytest
from sem_cases import field

from nife import sem
from nife.workloads.sem import cases as study
from roofline.hardware import topology
from roofline.hardware.cpu import cpu
from roofline.workload import Skip, WrongResult, device_of

TABLE_I = [
    (2, "direct", 7974, 2316, 3.44),
    (2, "indirect", 7974, 2424, 3.29),
    (4, "direct", 48150, 10620, 4.53),
    (4, "indirect", 48150, 11120, 4.33),
    (8, "direct", 411966, 61596, 6.69),
    (8, "indirect", 411966, 64512, 6.39),
]


@pytest.fixture(autouse=True)
def small_meshes(monkeypatch):
    monkeypatch.setattr(study, "CPU_SIDE", {4: 6})
    monkeypatch.setattr(study, "GPU_SIDE", {4: 6})


@pytest.mark.parametrize(("order", "access", "flops", "size", "intensity"), TABLE_I)
def test_the_papers_table(order, access, flops, size, intensity):
    counts = sem.paper_counts(order, access)
    assert counts == (flops, size)
    assert counts.intensity == pytest.approx(intensity, abs=0.005)


@pytest.mark.parametrize("order", [2, 4, 5, 8])
def test_our_flops_are_those_in_the_generated_source(order):
    source = sem.InternalForces(sem.box_mesh((1, 1, 1), order), 1, 1, backend="numba").source

    def flops(function):
        steps = re.findall(r"^ +t\d+ = (.*)", source.split(f"def {function}(")[1].split("def ")[0], re.MULTILINE)
        return sum(2 if step.startswith("fma") else 1 for step in steps)

    n = order + 1
    expected = 9 * n**2 * (flops("derive") + flops("transpose")) + n**3 * (flops("stress") + 9)
    shared = 9 * n**2 * (order == 2)  # there, one product serves two multiply-adds, and counts once
    assert sem.kernel_counts(order).flops == expected - shared


def test_our_bytes_are_each_array_once():
    mesh = sem.box_mesh((4, 3, 2), order=4)
    forces = sem.InternalForces(mesh, 1, 1, backend="numpy", dtype="float64")
    arrays = 2 * field(mesh).nbytes + mesh.connectivity.nbytes + 10 * 8 * mesh.connectivity.size
    assert forces.counts.bytes * mesh.elements == pytest.approx(arrays)
    assert sem.kernel_counts(4, "direct").bytes == 4 * (10 * 125 + 6 * 64)


def cases():
    for workload in study.WORKLOADS:
        for case in workload.cases():
            if case.get("order", 4) == 4 and case.get("width", "256") == "256" and case.get("threads", 1) == 1:
                marks = [pytest.mark.gpu] if device_of(case) == "gpu" else []
                yield pytest.param(workload, case, marks=marks, id="-".join([workload.name, *map(str, case.values())]))


@pytest.mark.parametrize(("workload", "case"), list(cases()))
def test_jobs_pass_their_checks(workload, case, monkeypatch):
    monkeypatch.setattr(topology, "numa_nodes", lambda: {0: cpu().cores[:1], 1: cpu().cores[-1:]})
    try:
        job = workload.prepare(**case)
    except Skip as reason:
        pytest.skip(str(reason))
    job.check()
    assert job.flops == job.items * sem.kernel_counts(4).flops
    assert not job.self_timed or job.run() > 0


def test_one_numa_node_is_a_skip(monkeypatch):
    monkeypatch.setattr(topology, "numa_nodes", lambda: {0: [0, 1]})
    with pytest.raises(Skip, match="one NUMA node"):
        study.numa("remote")


def test_the_check_notices_one_wrong_force():
    case = study.Case(sem.box_mesh((6, 6, 6), warp=0.1))
    forces = sem.InternalForces(case.mesh, case.lam, case.mu, backend="numba")(case.u)
    case.expected.verify(forces)
    for point in np.random.default_rng(0).integers(case.mesh.size, size=5):
        spoilt = forces.copy()
        spoilt[1, point] += 0.5
        with pytest.raises(WrongResult, match="forces are wrong"):
            case.expected.verify(spoilt)


@pytest.mark.parametrize("access", study.ACCESSES)
def test_the_widest_kernel_is_counted_so_that_it_has_causes(access):
    job = study.kernel(4, access, str(cpu().vector_bits), "all")
    job.check()
    assert job.profile.instructions and job.profile.compulsory.total == pytest.approx(job.bytes, rel=0.25)
