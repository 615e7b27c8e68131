"""Nife's counted flops and bytes beside Nsight Compute's counters: `python benchmarks/peers/nsight.py`. Needs `ncu`."""

import csv
import json
import subprocess
import sys
from typing import Annotated

import typer

from nife.experiments import random_problem, with_random_state
from nife.solver.simulation import Simulation

STEPS = {"fused": 1, "blocked": 2}  # one launch each
INSTRUCTIONS = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum"
WEIGHTS = {
    "flops": {INSTRUCTIONS.format("fadd"): 1, INSTRUCTIONS.format("fmul"): 1, INSTRUCTIONS.format("ffma"): 2},
    "bytes": {"dram__bytes_read.sum": 1, "dram__bytes_write.sum": 1},
}


def launch(size: int) -> None:
    for variant, steps in STEPS.items():
        sim = with_random_state(Simulation(random_problem((size,) * 3), "cupy", variant=variant))
        sim.advance(steps)
        print(json.dumps(sim.work(steps)._asdict()))


def main(size: int = 512, profiled: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    if profiled:
        return launch(size)
    metrics = ",".join(name for weights in WEIGHTS.values() for name in weights)
    profiler = ["ncu", "--clock-control", "none", "--csv", "--print-units", "base", "-k", "sweep", "--metrics", metrics]
    program = [sys.executable, __file__, "--size", str(size), "--profiled"]
    lines = subprocess.run(profiler + program, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    counts = [json.loads(line) for line in lines if line.startswith("{")]
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    read = {(int(row["ID"]), row["Metric Name"]): float(row["Metric Value"].replace(",", "")) for row in rows}
    print(f"Per node and pass, {size}³ nodes\n{'':16}{'counted':>9}{'Nsight':>9}{'ratio':>7}")
    for k, variant in enumerate(STEPS):
        for what, weights in WEIGHTS.items():
            ours, theirs = counts[k][what], sum(weight * read[k, name] for name, weight in weights.items())
            print(f"{variant + ' ' + what:16}{ours / size**3:9.1f}{theirs / size**3:9.1f}{theirs / ours:7.2f}")


if __name__ == "__main__":
    typer.run(main)
