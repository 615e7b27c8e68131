"""How often `roofline compare` is right: plants a slowdown in the example project, and times it against its parent.

    python benchmarks/gate.py --slowdown 0.1 --trials 20
    python benchmarks/gate.py --slowdown 0.2 --trials 20 --busy

One size does that much more work. The other two are unchanged, so calling one of them slower is a false alarm.
"""

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

PLANTED = 10**5
# Both commits smooth in ten pieces, of which the second commit does some twice.
KERNEL = """
import numpy as np

def smooth(field, out):
    step = len(out) // 10
    for piece in range(10 + {extra} * (len(out) == {size})):
        start = piece % 10 * step
        part = out[start : start + step]
        np.add(field[start : start + step], field[start + 2 : start + step + 2], out=part)
        part *= 0.5
"""


def plant(project: Path, slowdown: float) -> None:
    shutil.copytree(Path(__file__).parents[1] / "examples" / "project", project)
    git = ["git", "-C", str(project), "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for extra in 0, round(10 * slowdown):
        (project / "kernels.py").write_text(KERNEL.format(extra=extra, size=PLANTED))
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", f"Repeat {extra} pieces"], check=True)


@contextlib.contextmanager
def busy() -> Iterator[None]:
    """A process that streams through memory on the core that the kernels are pinned to."""
    code = "import numpy\nx = numpy.ones(2**23)\nwhile True: x += 1"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    from roofline.asv.commits import installed
    from roofline.asv.sampling import sample, table
    from roofline.runner.compare import project_commits

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slowdown", type=float, default=0.1, help="in tenths, such as 0.1")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--budget", type=float, default=300, help="seconds a trial")
    parser.add_argument("--busy", action="store_true", help="run beside a busy process")
    parser.add_argument("--alone", action="store_true", help="leave out the unchanged sizes, which is much quicker")
    args = parser.parse_args()
    planted, alarms = Counter[str](), 0
    with tempfile.TemporaryDirectory() as folder, busy() if args.busy else contextlib.nullcontext():
        plant(project := Path(folder, "project"), args.slowdown)
        if args.alone:
            suite = project / "benchmarks" / "__init__.py"
            suite.write_text(suite.read_text().replace("10**4, 10**5, 10**6", f"{PLANTED},"))
        with contextlib.chdir(project), installed(project_commits("HEAD~1", "HEAD")) as sides:
            for _ in range(args.trials):
                start = time.monotonic()
                cases = sample(sides, (), False, 0.05, args.budget)
                verdicts = table(cases, 0.05).verdict.droplevel(0).to_dict()
                rounds = [
                    f"{v} {c.change.ratio:.3f} in {len(c.ratios)}"
                    for c, v in zip(cases, verdicts.values(), strict=True)
                ]
                print(f"{time.monotonic() - start:5.1f} s:", ", ".join(rounds), flush=True)
                planted[verdicts.pop(f"size={PLANTED}")] += 1
                alarms += "slower" in verdicts.values()
    print(f"The planted case: {dict(planted)}. Trials with a false alarm: {alarms} of {args.trials}")


if __name__ == "__main__":
    main()
