"""The wave solver's benchmarks. Each times `Simulation.advance`, after checking the same kernel against NumPy."""

import dataclasses
import math
import weakref
from functools import partial
from typing import Any

from nife.backends import VARIANTS
from nife.experiments import noise, paper_problem, random_problem, with_random_state
from nife.solver.simulation import Simulation
from nife.verify import check
from roofline.counting import count
from roofline.hardware.cpu import cpu
from roofline.integers import round_up
from roofline.profile import Profile, Traffic
from roofline.workload import Job, Skip, Workload

PAPER_SIZES = (37, 61, 73, 85, 109, 133, 200)
COUNTED = 109, 200  # the sizes whose verdicts have causes, as counting a pass takes seconds
LARGEST = {"numpy": 200, "numba": 320, "cupy": 512}  # larger meshes take too long
UPDATES = {"numpy": 1e6, "numba": 2e7, "cupy": 2e9}  # per call and thread, roughly: slow back ends take fewer steps
PHASES = {
    **dict.fromkeys(("viscosity", "diffnc", "hooke"), "stress"),
    **dict.fromkeys(("diffcn", "hourglass-input", "hourglassnc", "hourglasscn", "update"), "acceleration"),
    **dict.fromkeys(("upload", "download"), "transfer"),
}
CUBE = (200, 200, 200)
ODD_SHAPES = (211, 187, 203), (256, 256, 256), (1000, 1000, 30), (30, 30, 4000)
LAYERS = {"boundary_low": ("pml", "pml", "free"), "boundary_high": ("pml",) * 3}
QUARTER = {"boundary_low": ("antimirror-cell", "antimirror-cell", "free"), "boundary_high": ("pml",) * 3}
PROBLEMS: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "five layers": (CUBE, LAYERS),
    "LOH.1 mesh and faces": ((100, 120, 80), QUARTER),
    "1000 sources and receivers": (CUBE, {"points": 1000}),
    "point source": (CUBE, {}),
    "float64": (CUBE, {}),
    **{"x".join(map(str, shape)): (shape, {}) for shape in ODD_SHAPES},
}

_shared: weakref.WeakValueDictionary[str, Simulation] = weakref.WeakValueDictionary()


def _job(
    sim: Simulation, run: Any, updates: int, flops: float, size: float, details: dict[str, Any], **more: Any
) -> Job:
    problem = sim.problem
    faces = "absorbing" if "pml" in problem.boundary_high else "free"
    return Job(
        run,
        flops,
        size,
        working_set=sim.memory,
        device=sim.device.kind,
        dtype=sim.dtype.name,
        threads=sim.threads if sim.device.kind == "cpu" else None,
        items=math.prod(problem.shape) * updates,
        unit="node updates",
        check=partial(check, sim.backend, sim.variant, sim.dtype.name, faces),
        details=details | {"tuning": sim.tuning.to_json()},
        **more,
    )


def _steps(sim: Simulation, scale: float = 1) -> int:
    speed = (sim.threads if sim.backend == "numba" else 1) / (4 if sim.variant == "operators" else 1)
    steps = min(math.ceil(scale * UPDATES[sim.backend] * speed / math.prod(sim.problem.shape)), 100)
    return steps if sim.backend == "numpy" else round_up(steps, 4)


def _advance(sim: Simulation) -> Job:
    steps = _steps(sim)
    work = sim.work(steps)
    counts = {"steps": steps, "one_pass_bytes": sim.work(1).bytes * steps, "chosen": sim.variant}
    return _job(sim, partial(sim.advance, steps), steps, *work, details=counts)


def solver(backend: str, variant: str, size: int) -> Job:
    if variant not in VARIANTS[backend]:
        raise Skip(f"{backend} has no {variant} variant")
    if size > LARGEST[backend]:
        raise Skip(f"{backend} takes too long at this size")
    job = _advance(with_random_state(Simulation(random_problem((size,) * 3), backend, variant=variant)))
    if backend == "numba" and variant != "operators" and size in COUNTED:
        return dataclasses.replace(job, profile=_executed(variant, size, job.flops))
    return job


def _executed(variant: str, size: int, flops: float) -> Profile:
    """What the cores execute for that many useful flops, from counting one pass. Its traffic is known without that."""
    sim = with_random_state(Simulation(random_problem((size,) * 3), "numba", variant=variant))
    steps = 2 if variant == "blocked" else 1
    counted, passes = count(sim.advance, steps).profile, flops / sim.work(steps).flops
    assert counted.instructions and counted.accessed
    return Profile(
        tuple(dataclasses.replace(one, flops=passes * one.flops) for one in counted.operations),
        executed=True,
        launches=round(passes),
        instructions=passes * counted.instructions,
        accessed=Traffic(passes * counted.accessed.read, passes * counted.accessed.written),
    )


def solver_threads(variant: str, threads: int) -> Job:
    if threads > cpu().threads:
        raise Skip(f"there are {cpu().threads} cores")
    return _advance(with_random_state(Simulation(random_problem(CUBE), "numba", variant=variant, threads=threads)))


def solver_cases(backend: str, problem: str, side: str) -> Job:
    """A problem, or beside it a random float32 cube of as many nodes with free faces."""
    shape, options = PROBLEMS[problem]
    if side == "cube":
        sim = Simulation(random_problem((round(math.prod(shape) ** (1 / 3)),) * 3), backend)
    elif problem == "point source":  # by then its front, full of denormals, is crossing the mesh
        sim = Simulation(paper_problem(shape[0]), backend)
        sim.advance(60)
        return _advance(sim)
    else:
        sim = Simulation(random_problem(shape, **options), backend, "float64" if problem == "float64" else "float32")
    return _advance(with_random_state(sim))


def paper(backend: str, size: int) -> Job:
    """The loop alone, from rest."""
    sim = Simulation(paper_problem(size), backend)
    steps = _steps(sim, scale=20)

    def run() -> float:
        sim.reset()
        return sim.device.time(partial(sim.advance, steps))

    return _job(sim, run, steps, *sim.work(steps), self_timed=True, details={"steps": steps, "chosen": sim.variant})


def operators(backend: str, operator: str) -> Job:
    """One step's launches of an operator, or the transfer of the whole state to or from the solver's arrays."""
    if (sim := _shared.get(backend)) is None:
        size = {"numpy": 109, "numba": 200, "cupy": 320}[backend]
        sim = _shared[backend] = with_random_state(
            Simulation(random_problem((size,) * 3), backend, variant="operators")
        )
        sim.advance(2)
    details = {"phase": PHASES[operator], "size": sim.problem.shape[0]}
    if PHASES[operator] == "transfer":
        u = noise((3, *sim.problem.shape), -1, 1, seed=0)
        run = partial(sim.set_state, u, u) if operator == "upload" else sim.state
        return _job(sim, run, 0, 0, 2 * u.size * u.itemsize, details=details, limited_by="host transfer")
    launches = [one for one in sim.launches if one.name == operator]

    def launch() -> None:
        for one in launches:
            one.sweep.calls[0](0)

    return _job(sim, launch, 1, sum(k.flops for k in launches), sum(k.bytes for k in launches), details=details)


BACKENDS = tuple(VARIANTS)
WORKLOADS = [
    Workload(
        "solver",
        solver,
        {"backend": BACKENDS, "variant": VARIANTS["numba"], "size": (*PAPER_SIZES, 320, 512)},
        quick={"size": (37, 61, 109)},
        rivals=("variant",),
        per_unit=True,
    ),
    Workload("paper", paper, {"backend": BACKENDS, "size": PAPER_SIZES}, quick={"size": (37,)}, per_unit=True),
    Workload(
        "solver_threads",
        solver_threads,
        {"variant": ("fused", "blocked"), "threads": (1, 2, 4, 8, 16, 32, 64)},
        quick={"variant": ("fused",)},
        rivals=("variant",),
        per_unit=True,
    ),
    Workload(
        "solver_cases",
        solver_cases,
        {"backend": BACKENDS[1:], "problem": tuple(PROBLEMS), "side": ("problem", "cube")},
        rivals=("side",),
        figures=("seconds",),
        samples=5,
        per_unit=True,
    ),
    Workload(
        "operators",
        operators,
        {"backend": BACKENDS, "operator": tuple(PHASES)},
        quick={"backend": BACKENDS[1:]},
        rivals=("operator",),
        budget=0.05,
    ),
]
