"""Adding the build of CuPy that suits this machine's GPU to asv's environments."""

import functools
import re
from collections.abc import Callable
from typing import Any

from asv import util
from asv.console import log

from roofline.hardware import nvidia_smi

OLDEST_CARD = {13: 7.5, 12: 5.0}  # by release of CUDA, the lowest compute capability that it compiles for
pip_call = util.construct_pip_call
added: set[str] = set()


def requirement() -> str | None:
    """The newest build that the driver runs and that compiles for the card."""
    if not (driver := nvidia_smi.driver_cuda()) or not (card := nvidia_smi.query("name")):
        return None
    capability = re.fullmatch(r"\d+\.\d+", nvidia_smi.query("compute_cap"))
    for cuda, oldest in OLDEST_CARD.items():
        if cuda <= driver and oldest <= (float(capability[0]) if capability else OLDEST_CARD[12]):
            return f"cupy-cuda{cuda}x[ctk]"
    log.warning(f"CuPy has no build for the {card} under a driver for CUDA {driver}, so only the CPU is measured")
    return None


def add_to(conf: Any) -> None:
    """Unless the project has chosen a CuPy itself."""
    grouped = conf.matrix.keys() & {"req", "env", "env_nobuild"}
    required = conf.matrix.setdefault("req", {}) if grouped else conf.matrix
    if not any("cupy" in name for name in required) and (build := requirement()):
        required[f"pip+{build}" if conf.environment_type in ("conda", "rattler") else build] = [""]
        added.add(build)


def install_call(pip: Callable[..., Any], declaration: Any) -> Callable[[], Any]:
    """asv's own call would drop the extra, which holds the compiler, and give up the environment if pip failed."""
    build = f"{declaration.pkgname}[ctk]"
    return functools.partial(_install, pip, build) if build in added else pip_call(pip, declaration)


def _install(pip: Callable[..., Any], build: str) -> None:
    try:
        pip(["install", "-v", f"{build}>=14"])
    except util.ProcessError:
        log.warning(f"{build} was not installed, so only the CPU is measured. Delete asv's env_dir to try again")
