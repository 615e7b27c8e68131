"""The runs in results/, whichever they are, and a real run with failures to put beside them."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from nife.workloads import discover
from roofline.runner import journal, results, suite

RESULTS = Path(__file__).parents[1] / "results"
REASON = "MemoryError"


def with_a_gpu():
    """The newest stored run that measured both a CPU and a GPU."""
    return [run for run in results.read(RESULTS).runs if run.roofs.keys() == {"cpu", "gpu"}][-1]


def copy(run, folder, keep=lambda case: True, **header):
    """`run` under `folder`, with the cases that `keep` accepts and any other values in its header."""
    first, *records = map(json.loads, run.path.read_text().splitlines())
    records = [record for record in records if "workload" not in record or keep(record)]
    names = [record["workload"] for record in records if "workload" in record]
    first |= {"planned": {name: names.count(name) for name in {*names}}} | header
    path = folder / first["machine"] / f"{first['commit'][:8]}-copy.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in (first, *records)))
    return path


def out_of_memory(**case):
    return np.empty(2**60, np.uint8)


def fail(run, folder, name, **axes):
    """Run the workload `name` again for the machine and commit of `run`, with an allocation that cannot succeed."""
    [workload] = discover([name])
    broken = dataclasses.replace(workload, prepare=out_of_memory, axes={**workload.axes, **axes})
    origin = journal.Origin(run.header["stored_as"], run.header["commit"])
    path = suite.begin([broken], folder, origin, ["cpu"], quick=False)
    list(suite.measure_workload(broken, path))
    first, *cases = path.read_text().splitlines(keepends=True)
    same = {key: run.header[key] for key in ("hardware", "committed") if key in run.header}
    header = json.loads(first) | same | {"started": max(run.header["started"], json.loads(first)["started"]) + "0"}
    roofs = [json.dumps({"device": device, "roof": roof}) + "\n" for device, roof in run.roofs.items()]
    path.write_text("".join([json.dumps(header) + "\n", *roofs, *cases]))
    return path
