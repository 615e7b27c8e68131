"""Starting `worker.py` in one of asv's environments, and calling it."""

import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

HOUR = 3600
WORKER = Path(__file__).with_name("worker.py")


class Crashed(ValueError):
    """A worker ended, or stopped answering."""


@dataclass(frozen=True)
class Installation:
    """One commit of a project, ready to run."""

    python: str
    suite: str  # asv's benchmark folder
    variables: Mapping[str, str]
    timeout: float = HOUR  # seconds that one reply may take
    checkout: Path | None = None  # where the commit is, if it is only on the path

    @classmethod
    def of(
        cls,
        env: Any,
        suite: str,
        path: Sequence[str] | None = None,
        checkout: Path | None = None,
        timeout: float = HOUR,
    ) -> Self:
        """As asv would run a benchmark in `env`. `path` takes the place of ASV_PYTHONPATH."""
        variables = {**os.environ, **env.env_vars, **env._global_env_vars}
        own, inherited = variables.pop("ASV_PYTHONPATH", ""), variables.pop("PYTHONPATH", "")
        folders = [own] if path is None else list(path)
        if env.can_install_project():
            python = env.find_executable("python")
            variables["PATH"] = f"{Path(python).parent}{os.pathsep}{variables.get('PATH', '')}"
        else:
            python, folders = env._executable, folders + [inherited] * any(folders)
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        return cls(python, os.path.abspath(suite), variables, timeout, checkout)

    def check_imports(self, worker: "Process") -> None:
        """Refuse to time one installed copy against itself, which would pass for no change."""
        if self.checkout and not any(file.startswith(f"{self.checkout}{os.sep}") for file in worker.call("files")):
            raise ValueError("the benchmarks import nothing from the commit; put its source folder in ASV_PYTHONPATH")


class Process:
    """A fresh worker, in a working folder of its own. Leaving the `with` block ends it and all that it started."""

    def __init__(self, installation: Installation) -> None:
        self._timeout, self._unread, self.has_crashed = installation.timeout, b"", False
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "output.txt")
        self._replies, writing = os.pipe()
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                [installation.python, "-P", str(WORKER), installation.suite, str(writing)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=self._folder.name,
                env=installation.variables,
                pass_fds=[writing],
                process_group=0,
            )
        os.close(writing)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.finish()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(0 if error else 10)
        for stop in signal.SIGTERM, signal.SIGKILL:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._child.pid, stop)
                self._child.wait(1)
        os.close(self._replies)
        self._folder.cleanup()

    def finish(self) -> None:
        """Let it begin to exit."""
        assert self._child.stdin
        self._child.stdin.close()

    @property
    def output(self) -> str:
        """What it has printed."""
        return self._log.read_text(errors="replace").strip()

    def call(self, method: str, *arguments: object) -> Any:
        self._send(method, *arguments)
        return self._receive()["reply"]

    def stream(self, method: str, *arguments: object) -> Iterator[Any]:
        """The values of a method that is a generator."""
        self._send(method, *arguments)
        while "part" in (message := self._receive()):
            yield message["part"]

    def _send(self, *call: object) -> None:
        assert self._child.stdin
        with contextlib.suppress(BrokenPipeError):  # reading the reply reports it
            self._child.stdin.write(json.dumps(call).encode() + b"\n")

    def _receive(self) -> dict[str, Any]:
        self.has_crashed = True
        while b"\n" not in self._unread:
            if not select.select([self._replies], [], [], self._timeout)[0]:
                raise Crashed(f"the measuring process gave no answer for {self._timeout:g} s")
            if not (more := os.read(self._replies, 2**16)):
                status, last = self._child.wait(), self.output.rpartition("\n")[2]
                raise Crashed(f"the measuring process ended with status {status}" + f": {last}" * bool(last))
            self._unread += more
        self.has_crashed = False
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)
