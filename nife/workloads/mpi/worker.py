"""The ranks of a benchmark. Rank 0 reads requests from its input and prints the answers, a line of JSON each.

Between requests all ranks sleep, so a rival can be timed on the same cores.
"""

import dataclasses
import itertools
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from nife.box import grown, slices
from nife.experiments import random_problem, random_state, with_random_state
from nife.mpi import exchange
from nife.mpi.distributed import DistributedSimulation
from nife.mpi.ranks import Ranks, ranks_of
from nife.physics.problem import PROPERTIES, Material
from nife.solver.simulation import Simulation
from nife.workloads.mpi.starting import ANSWER
from roofline.hardware.discovery import find

CHECK_STEPS, WINDOW = 4, 6  # the check covers this many nodes each way from where the first cuts meet
POOL = 64 << 20  # bytes that messages cycle through, so that they come from memory as halos do


class Worker:
    def __init__(self, processes: Ranks) -> None:
        self.processes, self.group = processes, processes.group
        self.sims: dict[bool, DistributedSimulation] = {}  # by whether the ranks may share memory

    def prepare(self, shape: Sequence[int], backend: str, steps: int, share: bool, **options: Any) -> dict[str, Any]:
        """Set up a random simulation with one thread to a CPU rank, and give its counts for `steps` steps."""
        self.sims.pop(share, None)
        settings: dict[str, Any] = {"variant": "auto", "threads": 1 if backend == "numba" else None} | options
        sim = self.processes.simulation(random_problem(shape), (), backend, "float32", share=share, **settings)
        self.sims[share] = sim
        local = with_random_state(sim.local)
        flops, size, memory = self.group.comm.allreduce(np.array([*local.work(steps), local.memory])).tolist()
        grid = "×".join(map(str, sim.split.grid))
        return {"flops": flops, "bytes": size, "memory": memory, "grid": grid, "variant": local.variant}

    def misfit(self, share: bool) -> float:
        """Of the first steps around the cuts, against NumPy in float64 on a piece that holds all that reaches there."""
        sim, problem = self.sims[share], self.sims[share].local.problem
        middle = (spans[0].stop if len(spans) > 1 else spans[0].stop // 2 for spans in sim.split.spans)
        window = tuple(range(at - WINDOW, at + WINDOW) for at in middle)
        piece, inner = grown(window, CHECK_STEPS + 1, CHECK_STEPS + 1), slice(CHECK_STEPS + 1, -CHECK_STEPS - 1)
        sim.advance(CHECK_STEPS)
        found = sim.read("v", window)
        if not self.processes.is_root:
            return 0.0
        material = Material(*(getattr(problem.material, name)[slices(grown(piece, 0, -1))] for name in PROPERTIES))
        truth = Simulation(dataclasses.replace(problem, shape=[*map(len, piece)], material=material), "numpy", float)
        truth.set_state(*(field[:, *slices(piece)] for field in random_state(problem.shape, sim.dtype)))
        truth.advance(CHECK_STEPS)
        expected = truth.read("v")[:, inner, inner, inner]
        return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))

    def advance(self, steps: int, share: bool) -> float:
        return self._seconds(lambda: self.sims[share].advance(steps))

    def connect(self, size: int, device: str) -> dict[str, Any]:
        """Make ready to swap `size` bytes between two ranks, and say whether a trial swap arrives intact."""
        group, other, count = self.group, 1 - self.group.rank, size // 4
        sent, due = (np.arange(count, dtype=np.int32) * 2 + rank for rank in (group.rank, other))
        if device == "gpu":
            sharers = self.processes.use_gpu()
            link = exchange.GpuExchange(group, {other: count}, sent.dtype, self.processes.placement.host)
            link.out.set(sent)

            def swap() -> None:
                link.send()
                link.receive()

            route = "CUDA-aware" if link.aware else "shared " * link.shared + "pinned buffers"
            route, back, memory = route + ", one GPU" * (sharers > 1), link.back, 2 * size
        else:
            out = np.tile(sent, (min(max(POOL // size, 1), 1024), 1))
            into = out.copy()
            messages = [[exchange.Message(other, *pair)] for pair in zip(out, into, strict=True)]
            turns = itertools.cycle(messages)

            def swap() -> None:
                group.wait(exchange.start(group, next(turns)))

            route, back, memory = "one host", into[0], 2 * out.nbytes
        swap()
        self._swap, self._device = swap, find(device)
        wrong = self.processes.maximum(int((self._device.to_host(back) != due).sum()))
        name, version = MPI.get_vendor()
        library = f"{name} {'.'.join(map(str, version))}"
        return {"intact": not wrong, "route": route, "library": library, "memory": 2 * memory}

    def swap(self, count: int) -> float:
        return self._seconds(lambda: self._device.time(self._swap, count)) / count

    def _seconds(self, call: Callable[[], object]) -> float:
        self.group.comm.Barrier()
        start = time.perf_counter()
        call()
        return self.group.comm.allreduce(time.perf_counter() - start, MPI.MAX)

    def serve(self) -> None:
        while True:
            line = sys.stdin.readline() if self.processes.is_root else None
            self.group.wait([self.group.comm.Ibarrier()], idle=True, timeout=math.inf)
            if not (line := self.group.comm.bcast(line)):
                return
            name, arguments = json.loads(line)
            answer = getattr(self, name)(**arguments)
            if self.processes.is_root:
                print(ANSWER + json.dumps(answer), flush=True)


if __name__ == "__main__":
    with ranks_of(MPI.COMM_WORLD) as ranks, ranks.group.committed():
        if len(ranks.placement.host) < ranks.size:
            raise RuntimeError("mpiexec spread the ranks over several hosts, but the benchmark is of this one")
        Worker(ranks).serve()
