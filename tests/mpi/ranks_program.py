"""Run under mpiexec: `ranks_program.py FOLDER` runs the cases pickled there and leaves each rank's outcomes."""

import contextlib
import dataclasses
import functools
import gc
import os
import pickle
import resource
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from mpi4py import MPI

import nife
from nife.mpi import placement, split, subdomain
from nife.mpi.group import Group
from nife.mpi.placement import Placement
from nife.mpi.ranks import ranks_of
from roofline.hardware.cpu import cpu

WORLD = MPI.COMM_WORLD
FIRST = {n: WORLD.Split(0 if WORLD.rank < n else MPI.UNDEFINED) for n in range(1, WORLD.size + 1)}


def simulate(comm, problem, grid=None, ranks=None, odd_one=None, blind=False, narrow=False, hosts=None, **options):
    """`odd_one` holds the arguments that the last rank alone is given.

    `hosts` has a letter for each rank, and ranks with different letters are told that they are on different hosts.
    Only those overlap their exchange with their update.
    """
    if ranks and (comm := FIRST[ranks]) == MPI.COMM_NULL:
        return None
    with (
        mock.patch.object(split, "best_grid", (lambda *_: grid) if grid else split.best_grid),
        mock.patch.object(cpu(), "vector_bits", 128 if narrow and comm.rank == 1 else cpu().vector_bits),
        mock.patch.object(placement, "Placement", functools.partial(placed_among, hosts, comm.rank)),
    ):
        problem = without_others_material(problem, comm) if blind else problem
        own = odd_one if odd_one and comm.rank == comm.size - 1 else {}
        return nife.simulate(**{"problem": problem, **options, **own}, comm=comm)


def placed_among(hosts, rank, host, threads):
    return Placement([other for other in host if not hosts or hosts[other] == hosts[rank]], threads)


def sharing(comm, limited=None, **case):
    """A run, how many shared mappings it had, and how many are left. Rank 0 may be `limited` to small files."""
    seen, attach = [], subdomain.RankSubdomain.attach

    def mappings():
        return Path("/proc/self/maps").read_text().count("memfd:nife")

    def watched(*args):
        seen.append(mappings())
        attach(*args)

    with contextlib.ExitStack() as stack, mock.patch.object(subdomain.RankSubdomain, "attach", watched):
        if limited and comm.rank == 0:
            stack.callback(
                resource.setrlimit, resource.RLIMIT_FSIZE, before := resource.getrlimit(resource.RLIMIT_FSIZE)
            )
            resource.setrlimit(resource.RLIMIT_FSIZE, (limited, before[1]))
        gc.collect()
        earlier = mappings()  # which the tracebacks of other cases hold
        result = simulate(comm, **case)
    gc.collect()
    return result, seen[0] - earlier, mappings() - earlier


def without_others_material(problem, comm):
    """NaN in the cells that are far from this rank's nodes. Those of a layer lie further out than their indices say."""
    reach = 3 + problem.pml_nodes
    near = tuple(
        slice(min(max(s.start - reach, 0), n - reach), max(s.stop, 0) + reach)
        for s, n in zip(split.Split(problem, comm.size).owned(comm.rank), problem.cells, strict=True)
    )
    known = np.full(problem.cells, np.nan)
    known[near] = 1
    values = (known * getattr(problem.material, name) for name in ("rho", "vp", "vs", "gam"))
    return dataclasses.replace(problem, material=nife.Material(*values))


def seat(comm):
    before = os.sched_getaffinity(0)
    with ranks_of(comm) as processes:
        within = os.sched_getaffinity(0)
    return {"threads": processes.placement.threads, "within": within, "restored": os.sched_getaffinity(0) == before}


def outcome(call="simulate", env=(), **case):
    with mock.patch.dict(os.environ, env):
        try:
            return globals()[call](WORLD, **case)
        except (ValueError, FloatingPointError) as error:
            return error


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    cases = pickle.loads((folder / "cases.pickle").read_bytes())
    outcomes = {name: outcome(**case) for name, case in cases.items()}
    (folder / f"{WORLD.rank}.pickle").write_bytes(pickle.dumps(outcomes))
    Group(WORLD).agree()  # to wait asleep, and not spinning in MPI_Finalize
