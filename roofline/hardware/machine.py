"""Naming a machine after its hardware, so that results hold no host name.

asv's plugin runs this file where only asv is installed: it may import nothing but the standard library.
"""

import os
import re
import shutil
import subprocess

FILLER = re.compile(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core|with .*)\b")


def nvidia_smi(*arguments: str) -> str:
    """What NVIDIA's tool prints, or nothing on a machine without a working GPU."""
    if not shutil.which("nvidia-smi"):
        return ""
    done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True)
    return "" if done.returncode else done.stdout


def machine_name(cpu: str) -> str:
    """The processor `cpu`, the number of CPUs allowed and the first GPU, such as "intel-xeon-16cpu-nvidia-h100"."""
    gpu = nvidia_smi("--query-gpu=name", "--format=csv,noheader").partition("\n")[0]
    words = f"{FILLER.sub(' ', cpu.lower())} {len(os.sched_getaffinity(0))}cpu {gpu.lower()}"
    return "-".join(re.findall(r"[a-z0-9]+", words))
