"""Nife beside other elastic solvers, interleaved in one run: `python benchmarks/peers/elastic.py --size 200`.

Needs the `peers` extra. All run float32 on random fields and a random material, on the same mesh and threads. Devito
and Deepwave solve the second-order staggered scheme, without viscosity or hourglass control. With `--layers`,
Nife and Deepwave have 10-node absorbing layers on five faces, around the same interior.
`torch` is Nife's own scheme under `torch.compile`. Set-up, compilation and autotuning are not timed.
"""

import os
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer

from nife.box import whole_box
from nife.experiments import noise, random_problem, with_random_state
from nife.physics import material, operators, scheme
from nife.physics.problem import Problem
from nife.solver.simulation import Simulation
from nife.workloads.solver.cases import LAYERS
from roofline.hardware.cpu import cpu
from roofline.hardware.device import Device
from roofline.hardware.discovery import find
from roofline.timing import interleave

Timed = Callable[[], float]  # takes the steps, and returns their seconds


def moduli(problem: Problem) -> list[Any]:
    """lam, mu and 1 / rho at the nodes, in km, s and g/cm³, which keeps stress and velocity of one size."""
    rho, vp, vs = (np.pad(material.cell_values(problem, name), (0, 1), "edge") / 1000 for name in ("rho", "vp", "vs"))
    return [rho * (vp**2 - 2 * vs**2), rho * vs**2, 1 / rho]


def nife_variant(variant: str) -> Callable[[Problem, Device, int], Timed]:
    def prepare(problem: Problem, device: Device, steps: int) -> Timed:
        sim = with_random_state(Simulation(problem, "numba" if device.kind == "cpu" else "cupy", variant=variant))
        return lambda: device.time(lambda: sim.advance(steps))

    return prepare


def devito(problem: Problem, device: Device, steps: int) -> Timed:
    import devito as dv

    dv.configuration["language"], dv.configuration["log-level"] = "openmp", "ERROR"
    grid = dv.Grid(shape=problem.shape, extent=tuple(np.multiply(problem.cells, problem.spacing) / 1000))
    lam, mu, b = (dv.Function(name=name, grid=grid, space_order=2) for name in ("lam", "mu", "b"))
    for function, values in zip((lam, mu, b), moduli(problem), strict=True):
        function.data[:] = values
    v = dv.VectorTimeFunction(name="v", grid=grid, space_order=2, time_order=1)
    tau = dv.TensorTimeFunction(name="tau", grid=grid, space_order=2, time_order=1)
    for seed, field in enumerate([*v, *tau]):
        field.data[:] = noise(problem.shape, -1, 1, seed)
    dt, gradient = problem.dt, dv.grad(v.forward)
    rate = lam * dv.diag(dv.div(v.forward)) + mu * (gradient + gradient.transpose(inner=False))
    operator = dv.Operator([dv.Eq(v.forward, v + dt * b * dv.div(tau)), dv.Eq(tau.forward, tau + dt * rate)])
    tuned = operator.arguments(time_M=1000, nthreads=cpu().threads, autotune=("aggressive", "runtime"))
    blocks = {name: size for name, size in tuned.items() if "blk" in name and name.endswith("_size")}

    def run() -> float:
        summary = operator.apply(time_m=0, time_M=steps - 1, nthreads=cpu().threads, **blocks)
        return float(sum(section.time for section in summary.values()))

    return run


def deepwave(problem: Problem, device: Device, steps: int) -> Timed:
    import deepwave as dw
    import torch

    place = "cpu" if device.kind == "cpu" else "cuda"
    warnings.filterwarnings("ignore", category=dw.ZeroWidthFaceWarning)
    # Deepwave adds its layers around the model, and its fields cover both.
    widths = [problem.pml_nodes * (face == "pml") for axis in range(3) for face in problem.faces(axis)]
    interior = tuple(
        slice(low, n - high) for n, low, high in zip(problem.shape, widths[::2], widths[1::2], strict=True)
    )
    model = [torch.tensor(values[interior], device=place) for values in moduli(problem)]
    names = ["vz", "vy", "vx", *(f"sigma{pair}" for pair in ("zz", "yz", "xz", "yy", "xy", "xx"))]
    start = {f"{name}_0": torch.randn(1, *problem.shape, device=place) for name in names}

    def seconds(count: int) -> float:
        spacing, dt = problem.spacing[0] / 1000, problem.dt / 2  # a longer step would be split in two
        layers = {"pml_width": widths, "pml_freq": 2.0, "origin": [0, 0, 0]}
        return device.time(lambda: dw.elastic(*model, spacing, dt, accuracy=2, nt=count, **layers, **start))

    return lambda: seconds(steps + 1) - seconds(1)  # each call sets up anew


def torch_compiled(problem: Problem, device: Device, steps: int) -> Timed:
    import torch

    place = "cpu" if device.kind == "cpu" else "cuda"
    operators.shift = lambda f, axis, by: torch.roll(f, -by, axis)  # type: ignore[attr-defined]
    values = material.medium(problem, whole_box(problem.shape), "float32")
    medium = scheme.Medium(*(torch.tensor(field, device=place) for field in values[:-1]))
    constants = material.constants(problem)
    layers, ops = scheme.Layers(constants.aspect), operators.Operators(constants.aspect)
    step = torch.compile(lambda fields: scheme.step(fields, medium, constants, layers, ops))
    state = [torch.randn(*problem.shape, device=place) for _ in range(6)]

    def run() -> None:
        state[:] = step(state)

    return lambda: device.time(run, steps) * steps


SOLVERS = {
    "devito": devito,
    "deepwave": deepwave,
    "torch": torch_compiled,  # replaces the scheme's shift, so it is set up last
}


def main(
    size: int = 200,
    device: str = "cpu",
    steps: int = 24,
    rounds: int = 5,
    layers: bool = False,
    peer: Annotated[list[str] | None, typer.Option(help="devito, deepwave or torch; may be repeated")] = None,
) -> None:
    os.environ.setdefault("OMP_NUM_THREADS", str(cpu().threads))
    hardware, problem = find(device), random_problem((size,) * 3, 0, **(LAYERS if layers else {}))
    peers = peer or (["deepwave"] if layers else ["devito", "deepwave"] if device == "cpu" else ["deepwave", "torch"])
    if layers and peers != ["deepwave"]:
        raise typer.BadParameter("only deepwave is set up with absorbing layers")
    solvers = {f"nife {variant}": nife_variant(variant) for variant in ("fused", "blocked")}
    solvers |= {name: prepare for name, prepare in SOLVERS.items() if name in peers}
    calls = {name: prepare(problem, hardware, steps) for name, prepare in solvers.items()}
    timings = interleave(calls, hardware, budget=0.1, least=rounds, self_timed=True)
    fastest = min(timings[name].median for name in peers)
    print(f"{hardware.name}, {size}³ nodes{' with layers' * layers}, {steps} steps, {rounds} rounds")
    print(f"{'solver':14}{'million updates/s':>18}{'spread':>8}{'× fastest peer':>16}")
    for name, timing in timings.items():
        rate = size**3 * steps / timing.median / 1e6
        print(f"{name:14}{rate:18,.0f}{timing.spread:8.0%}{fastest / timing.median:16.2f}")


if __name__ == "__main__":
    typer.run(main)
