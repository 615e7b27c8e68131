"""`python -m nife.workloads JOURNAL NAME COPY` measures one workload for asv, in a process of its own.

COPY receives each record together with its samples, which the journal leaves out.
"""

import sys
from pathlib import Path

from nife.workloads import discover
from roofline.runner import journal
from roofline.runner.suite import measure_workload

if __name__ == "__main__":
    path, name, copy = sys.argv[1:]
    for record, timing in measure_workload(discover([name])[0], Path(path)):
        samples = {"samples": timing.samples, "number": timing.repeats} if timing else None
        journal.append(Path(copy), record | {"timing": samples})
