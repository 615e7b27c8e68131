"""What kind of hardware a machine is, and a name for it that holds no host name.

asv's plugin imports this where only asv is installed, so it needs nothing beyond the standard library.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from roofline.hardware import nvidia_smi, topology

FILLER = re.compile(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core|with .*)\b")
BRANDS = re.compile(r"\b(nvidia|geforce|tesla)\b")
# Linux gives an Arm core no name, only the numbers of its implementer and part.
ARM_CORES = {
    "41-d08": "cortex-a72",
    "41-d0b": "cortex-a76",
    "41-d0c": "neoverse-n1",
    "41-d40": "neoverse-v1",
    "41-d49": "neoverse-n2",
    "41-d4f": "neoverse-v2",
    "41-d84": "neoverse-v3",
    "41-d8e": "neoverse-n3",
    "46-001": "a64fx",
}


@dataclass(frozen=True)
class Hardware:
    """A field is None where a stored run did not record it."""

    processor: str | None = None  # its name, which a virtual machine may cut down to "amd-epyc"
    model: str | None = None  # the family and model of CPUID, or an Arm core's implementer and part
    cpus: int | None = None  # the logical ones that a run may use
    vector_bits: int | None = None
    caches: tuple[int, ...] | None = None  # bytes at each level, as one core sees them
    gpu: str | None = None  # empty if there is none

    @property
    def name(self) -> str:
        """Such as "amd-epyc-2cpu-256bit-32k-512k-32m"."""
        sizes = [f"{size >> 10}k" if size % 2**20 else f"{size >> 20}m" for size in self.caches or ()]
        cpus, vectors = self.cpus and f"{self.cpus}cpu", self.vector_bits and f"{self.vector_bits}bit"
        return "-".join(map(str, filter(None, (self.processor or "aarch64", cpus, vectors, *sizes, self.gpu))))

    @property
    def known(self) -> dict[str, object]:
        return {field: value for field, value in vars(self).items() if value is not None}


def slug(name: str) -> str:
    """The words that tell a processor or a GPU from others, such as "intel-xeon-e5410"."""
    return "-".join(re.findall(r"[a-z0-9]+", BRANDS.sub(" ", FILLER.sub(" ", name.lower()))))


def this_hardware(root: Path = topology.ROOT) -> Hardware:
    allowed = os.sched_getaffinity(0)
    listing = [
        dict(re.findall(r"^(.+?)[ \t]*:[ \t]*(.*)", block, re.MULTILINE))
        for block in (root / "proc/cpuinfo").read_text().split("\n\n")
    ]
    core = next((entry for entry in listing if entry.get("processor") == str(min(allowed))), listing[0])
    if "CPU part" in core:
        model = f"{int(core['CPU implementer'], 16):02x}-{int(core['CPU part'], 16):03x}"
        processor, sve = ARM_CORES.get(model, f"arm-{model}"), root / "proc/sys/abi/sve_default_vector_length"
        vector_bits = 8 * int(sve.read_text()) if sve.exists() else 128
    else:
        model = f"f{core['cpu family']}m{core['model']}" if "cpu family" in core else slug(core.get("cpu", ""))
        processor, flags = slug(topology.cpu_name(root)), core.get("flags", "").split()
        vector_bits = 512 if "avx512f" in flags else 256 if "avx" in flags else 128
    caches = tuple(topology.caches([min(allowed)], root).values())
    return Hardware(processor, model, len(allowed), vector_bits, caches, slug(nvidia_smi.query("name")))
