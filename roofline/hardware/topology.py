"""What Linux says of the processor, and how much of it this process may use."""

import contextlib
import functools
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/")
MAX_THREADS = 1024
ALIKE = 0.85  # of the highest clock or capacity; favoured cores of one kind differ by less


def _cpu_list(text: str) -> set[int]:
    spans = [[int(end) for end in span.split("-")] for span in text.strip().split(",") if span]
    return {cpu for span in spans for cpu in range(span[0], span[-1] + 1)}


def _control_files(name: str, root: Path) -> Iterator[Path]:
    """The control file `name` in each cgroup of this process and in their parents, for cgroup versions 1 and 2."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            path = root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name
            if path.exists():
                yield path


def cpu_quota(root: Path = ROOT) -> float:
    """How many CPUs' worth of time a container allows; infinite without a limit."""
    limits = [path.read_text().split() for path in _control_files("cpu.max", root)]
    for path in _control_files("cpu.cfs_quota_us", root):
        limits.append([path.read_text().strip(), path.with_name("cpu.cfs_period_us").read_text()])
    return min((int(quota) / int(period) for quota, period in limits if quota.isdigit()), default=math.inf)


def _siblings(cpu: int, root: Path) -> set[int]:
    """The logical CPUs of the same physical core."""
    path = root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
    return _cpu_list(path.read_text()) | {cpu} if path.exists() else {cpu}


def cores(root: Path = ROOT) -> list[int]:
    """One allowed logical CPU of each physical core, with performance cores before efficiency cores."""
    allowed = os.sched_getaffinity(0)
    found = sorted({min(_siblings(cpu, root) & allowed) for cpu in allowed})
    slow = efficiency_cores(found, root)
    return sorted(found, key=lambda cpu: cpu in slow)


def efficiency_cores(cpus: list[int], root: Path = ROOT) -> set[int]:
    """Those of `cpus` that are of a slower kind than the fastest.

    Intel's are listed. Arm's have a lower capacity, and AMD's compact cores a lower clock.
    """
    if (atoms := root / "sys/devices/cpu_atom/cpus").exists():
        slow = _cpu_list(atoms.read_text()) & set(cpus)
        return slow if len(slow) < len(cpus) else set()
    for name in "cpu_capacity", "cpufreq/cpuinfo_max_freq":
        with contextlib.suppress(OSError, ValueError):  # not listed
            speeds = {cpu: int((root / f"sys/devices/system/cpu/cpu{cpu}" / name).read_text()) for cpu in cpus}
            fastest = max(speeds.values())
            if slow := {cpu for cpu in cpus if speeds[cpu] < ALIKE * fastest}:
                return slow
    return set()


def default_threads(root: Path = ROOT) -> int:
    return max(1, int(min(len(cores(root)), cpu_quota(root), MAX_THREADS)))


@functools.cache
def _may_have_private_l3(root: Path) -> bool:
    """On x86 hardware without a hypervisor, or on an EPYC with one core to each L3."""
    info = path.read_text() if (path := root / "proc/cpuinfo").exists() else ""
    flags = re.search(r"^flags.*", info, re.MULTILINE)
    return bool((flags and "hypervisor" not in flags[0]) or re.search(r"EPYC (9175F|72F3|7F[35]2|7262)\b", info))


def caches(cpus: list[int], root: Path = ROOT) -> dict[str, int]:
    """Bytes of data cache that threads on `cpus` have between them, per level. A level that is not listed is absent.

    A virtual machine may list a shared L3 once for each core. That is counted once, unless the processor is built so.
    """
    found: dict[str, dict[frozenset[int], int]] = {}
    doubtful = not _may_have_private_l3(root)
    for cpu in cpus:
        for index in sorted(root.glob(f"sys/devices/system/cpu/cpu{cpu}/cache/index*")):
            if (index / "size").exists() and (index / "type").read_text().strip() != "Instruction":
                name, size = "L" + (index / "level").read_text().strip(), int((index / "size").read_text().strip("K\n"))
                sharers = frozenset(_cpu_list((index / "shared_cpu_list").read_text()))
                if size:
                    repeated = name == "L3" and sharers <= _siblings(cpu, root) and doubtful
                    found.setdefault(name, {})[frozenset() if repeated else sharers] = size << 10
    return {name: sum(sizes.values()) for name, sizes in sorted(found.items())}


def numa_nodes(root: Path = ROOT) -> dict[int, list[int]]:
    """The usable cores of each NUMA node that has some."""
    usable = set(cores(root))
    nodes = {
        int(folder.name[4:]): sorted(_cpu_list((folder / "cpulist").read_text()) & usable)
        for folder in root.glob("sys/devices/system/node/node[0-9]*")
    }
    return {node: cpus for node, cpus in sorted(nodes.items()) if cpus}


def free_memory(root: Path = ROOT) -> int:
    """Bytes that can still be allocated, within a container's limit if there is one."""
    import psutil  # asv's plugin uses the rest of this module without it

    free = [psutil.virtual_memory().available]
    for name, key in ("memory.max", "anon|shmem"), ("memory.limit_in_bytes", "total_rss|total_shmem"):
        for path in _control_files(name, root):
            if (limit := path.read_text().strip()).isdigit():
                used = re.findall(rf"^(?:{key}) (\d+)", path.with_name("memory.stat").read_text(), re.MULTILINE)
                free.append(int(limit) - sum(map(int, used)))
    return min(free)


def cpu_name(root: Path = ROOT) -> str:
    found = re.search(r"^model name\s*: (.+)", (root / "proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(re.sub(r"\((R|TM)\)", "", found[1]).split()) if found else platform.machine()
