"""Making two commits of an asv project ready to run at the same time."""

import contextlib
import copy
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.config import Config
from asv.repo import get_repo

from roofline.asv import plugin
from roofline.asv.process import Installation


@contextlib.contextmanager
def installed(commits: Sequence[str], env_spec: str | None = None) -> Iterator[list[Installation]]:
    """Each commit in an environment of its own, as `asv run` builds it, or checked out for an existing environment.

    The project is the one in the working folder. As in asv, its present benchmark folder serves for every commit.
    """
    plugin.install()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            conf = Config.load()
            sides = [_install(conf, commit, side, env_spec, Path(scratch)) for side, commit in enumerate(commits)]
        except (util.UserError, util.ProcessError, environment.EnvironmentUnavailable) as error:
            raise ValueError(f"asv could not set up the commits: {error}") from None
        yield sides


def _install(conf: Any, commit: str, side: int, env_spec: str | None, scratch: Path) -> Installation:
    conf, repo = copy.copy(conf), get_repo(conf)
    if side:  # the first commit takes the environment of `asv run`
        conf.env_dir = os.path.join(conf.env_dir, "rival")
    if not (env := next(iter(environment.get_environments(conf, [env_spec] if env_spec else None)), None)):
        raise ValueError(f"asv finds no environment for {env_spec or 'its configuration'}")
    if env.can_install_project():
        print(f"Building {commit[:8]} for {env.name}", file=sys.stderr)
        env.create()
        env.install_project(conf, repo, commit)
        return Installation.of(env, conf.benchmark_dir)
    tree, checkout = Path(conf.repo).resolve(), scratch / str(side)
    repo.checkout(str(checkout), commit)
    given = [Path(entry).resolve() for entry in os.environ.get("ASV_PYTHONPATH", "").split(os.pathsep) if entry]
    project = checkout / conf.repo_subdir
    moved = [checkout / entry.relative_to(tree) for entry in given if entry.is_relative_to(tree)]
    return Installation.of(
        env, conf.benchmark_dir, list(map(str, [*moved, project / "src", project, *given])), checkout
    )
