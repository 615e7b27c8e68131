import os

import pytest

from roofline.hardware import topology

MIB = 1 << 20


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Builds the files in which Linux describes a machine of `cpus`; each argument gives one CPU's entry."""

    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")

    def build(cpus, siblings=str, l3=lambda cpu: [], files=()):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)))
        for path, text in {"proc/self/cgroup": "0::/", **dict(files)}.items():
            write(path, text)
        for cpu in range(cpus):
            folder, own = f"sys/devices/system/cpu/cpu{cpu}", siblings(cpu)
            write(f"{folder}/topology/thread_siblings_list", own)
            caches = [(1, "Data", "32K", own), (1, "Instruction", "64K", own), (2, "Unified", "1024K", own)]
            for index, cache in enumerate(caches + [(3, "Unified", "32768K", shared) for shared in l3(cpu)]):
                for name, value in zip(("level", "type", "size", "shared_cpu_list"), cache, strict=True):
                    write(f"{folder}/cache/index{index}/{name}", value)
        return tmp_path

    return build


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        ({"proc/self/cgroup": "0::/pod/box", "sys/fs/cgroup/pod/cpu.max": "200000 100000"}, 2),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/docker/abc",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            2,
        ),
    ],
)
def test_a_quota_on_a_large_host_limits_the_threads(host, files, threads):
    assert topology.default_threads(host(64, files=files)) == threads


def test_no_two_threads_get_one_physical_core(host):
    assert topology.cores(host(8, siblings=lambda cpu: f"{cpu & ~1}-{cpu | 1}")) == [0, 2, 4, 6]
    assert topology.cores(host(8, siblings=lambda cpu: f"{cpu % 4},{cpu % 4 + 4}")) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("l3", "size"),
    [
        (lambda cpu: ["0-3"], 32),
        (lambda cpu: ["0-3", "0,1,2,3"], 32),  # listed twice
        (lambda cpu: [cpu], 32),  # listed once for each CPU
        (lambda cpu: ["0-1" if cpu < 2 else "2-3"], 64),  # two real ones
        (lambda cpu: [], None),
    ],
)
def test_each_real_cache_counts_once(host, l3, size):
    expected = {"L1": 128 << 10, "L2": 4 * MIB} | ({"L3": size * MIB} if size else {})
    assert topology.caches([0, 1, 2, 3], host(4, l3=l3)) == expected


@pytest.mark.parametrize(
    ("info", "size"),
    [
        ("model name : AMD EPYC 9999\nflags : fpu avx", 128),
        ("model name : AMD EPYC 9175F 16-Core Processor\nflags : fpu hypervisor", 128),
        ("model name : AMD EPYC\nflags : fpu hypervisor", 32),
    ],
)
def test_a_real_l3_for_each_core_counts_for_each(host, info, size):
    root = host(4, l3=lambda cpu: [cpu], files={"proc/cpuinfo": info})
    assert topology.caches([0, 1, 2, 3], root)["L3"] == size * MIB


@pytest.mark.parametrize(
    ("limit", "stat"),
    [
        ("memory.max", "anon 100\nfile 700\nshmem 300\nshmem_thp 9"),
        ("memory.limit_in_bytes", "total_rss 100\ntotal_shmem 300"),
    ],
)
def test_shared_memory_is_not_free(host, limit, stat):
    assert (
        topology.free_memory(host(1, files={f"sys/fs/cgroup/{limit}": 1000, "sys/fs/cgroup/memory.stat": stat})) == 600
    )


def each_cpu(name, *values):
    return {f"sys/devices/system/cpu/cpu{cpu}/{name}": value for cpu, value in enumerate(values)}


@pytest.mark.parametrize(
    ("files", "order", "slow"),
    [
        ({"sys/devices/cpu_atom/cpus": "2-7"}, [0, 1, 2, 3], {2, 3}),
        ({"sys/devices/cpu_atom/cpus": "0-7"}, [0, 1, 2, 3], set()),
        (each_cpu("cpu_capacity", 414, 414, 1024, 1024), [2, 3, 0, 1], {0, 1}),
        (
            each_cpu("cpu_capacity", *[1024] * 4) | each_cpu("cpufreq/cpuinfo_max_freq", 5157, 3289, 5157, 3289),
            [0, 2, 1, 3],
            {1, 3},
        ),
        (each_cpu("cpufreq/cpuinfo_max_freq", 5000, 5300, 5000, 5300), [0, 1, 2, 3], set()),
        ({}, [0, 1, 2, 3], set()),
    ],
)
def test_performance_cores_come_first(host, files, order, slow):
    root = host(4, files=files)
    assert (topology.cores(root), topology.efficiency_cores(order, root)) == (order, slow)
