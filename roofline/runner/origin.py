"""The commit of the code that asks for a run."""

import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from roofline.hardware.machine import this_hardware
from roofline.runner.journal import Origin


def git(*arguments: str, folder: Path = Path()) -> str:
    """What git prints, or nothing if it fails or is not installed."""
    try:
        return subprocess.check_output(["git", *arguments], cwd=folder, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


def commit_of(name: str, folder: Path = Path()) -> str:
    """The hash that git has for a name such as HEAD~1, or nothing."""
    return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", folder=folder)


def origin_of(module: Mapping[str, Any]) -> Origin:
    """This machine, and the commit of the module with these globals, or the release if it was installed.

    A notebook, or a script outside any repository, counts as part of the working folder.
    """
    hardware, file = this_hardware(), Path(module.get("__file__") or "-").absolute()
    folders = [] if {"site-packages", "dist-packages"} & {*file.parts} else [file.parent]
    package = module.get("__package__", "") or ""
    for folder in folders + [Path()] * (not package):
        if log := git("log", "-1", "--no-show-signature", "--format=%H %at", folder=folder):
            commit, date = log.split()
            return Origin(hardware.name, commit, int(date), hardware)
    releases = metadata.packages_distributions().get(package.partition(".")[0])
    return Origin(hardware.name, f"v{metadata.version(releases[0])}" if releases else "unknown", None, hardware)
