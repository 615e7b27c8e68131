"""The example project as a repository, with commits whose times are given, and the real asv to run on it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import invented

ROOT = Path(__file__).parents[1]
# The example's own suite is kept, but its kernel reports a given time, and the roof is invented.
GIVEN_TIMES = """
import dataclasses, functools, os, kernels, roofline.probes
roofline.probes.probe = lambda device, quick: roofline.read_roof(os.environ["ROOF"])

def timed(prepare, size):
    (job := prepare(size)).run()
    return dataclasses.replace(job, run=lambda: kernels.seconds(size), self_timed=True)

WORKLOADS = [dataclasses.replace(w, prepare=functools.partial(timed, w.prepare), budget=0.002) for w in WORKLOADS]
globals().update(roofline.asv.benchmarks(WORKLOADS))
"""


class Project:
    def __init__(self, folder, suite=None):
        self.folder = Path(shutil.copytree(ROOT / "examples/project", folder / "project"))
        own = self.folder / "benchmarks/__init__.py"
        own.write_text(suite or own.read_text() + GIVEN_TIMES)
        self.configure(plugins=[".roofline.asv"])
        path = f"{self.folder}:{ROOT}"
        self.variables = {
            "HOME": str(folder),
            "ASV_PYTHONPATH": path,
            "PYTHONPATH": str(ROOT),
            "ROOFLINE_DEVICES": "cpu",
        }
        self.variables["ROOF"] = str(roof := folder / "roof.json")
        roof.write_text(json.dumps(invented.to_dict(invented.roof())))
        self.call("git", "init")

    def configure(self, **settings):
        conf = self.folder / "asv.conf.json"
        conf.write_text(json.dumps(json.loads(conf.read_text()) | settings))

    def call(self, *command, **variables):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.folder, env=os.environ | self.variables | variables, **options)

    def python(self, module, *arguments, **variables):
        return self.call(sys.executable, "-m", module, *arguments, **variables)

    def commit(self, code):
        """Add `code` to the kernels."""
        (self.folder / "kernels.py").write_text(f"{(ROOT / 'examples/project/kernels.py').read_text()}\n{code}\n")
        self.call("git", "add", "kernels.py", "pyproject.toml")
        self.call("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", code)
        return self.call("git", "rev-parse", "HEAD").stdout.strip()

    def run(self, *arguments, **variables):
        return self.python("asv", "run", "-E", "existing", "--set-commit-hash", "HEAD", *arguments, **variables)

    def stored(self, commit, figure="seconds"):
        """The figures in asv's file, by the values of the axes."""
        from asv.results import Results

        [file] = self.folder.glob(f"results/*/{commit[:8]}-*.json")
        results = Results.load(str(file))
        [name] = [name for name in results.get_all_result_keys() if name.endswith(f"track_{figure}")]
        [axis] = params = results.get_result_params(name)
        return dict(zip(axis, results.get_result_value(name, params), strict=True))
