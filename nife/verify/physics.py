"""Checks against mechanics, which catch a fault that every back end shares. They take nothing from the scheme."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nife.physics.point_source import Source
from nife.physics.problem import Material, Problem
from nife.physics.wavelets import gaussian
from nife.solver.simulation import Simulation
from nife.verify.cases import rough_problem, rough_state
from nife.verify.verdict import TOLERANCE

Array = NDArray[Any]
Configuration = tuple[str, str, str]  # back end, dtype and variant, as `Simulation` takes them


class Outcome(NamedTuple):
    name: str
    measured: str
    passed: bool


def _corners(problem: Problem) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...]]]:
    """The signs of each corner of a cell, and the index of that corner of every cell."""
    for signs in itertools.product((-1, 1), repeat=3):
        yield signs, (..., *(slice(s > 0, n + (s > 0)) for s, n in zip(signs, problem.cells, strict=True)))


def node_mass(problem: Problem) -> Array:
    mass = np.zeros(problem.shape)
    for _, corner in _corners(problem):
        mass[corner] += np.multiply(problem.material.rho, math.prod(problem.spacing) / 8)
    return mass


def momentum(problem: Problem, v: Array) -> Array:
    return (node_mass(problem) * v).sum(axis=(1, 2, 3))


def _deformation(problem: Problem, field: Array) -> tuple[Array, Array]:
    """The strain and the four hourglass amplitudes of each cell."""
    signs, corners = zip(*_corners(problem), strict=True)
    (x, y, z), values = np.transpose(signs), np.array([field[corner] for corner in corners], np.float64)
    gradient = np.tensordot(np.transpose(np.divide(signs, problem.spacing)) / 4, values, 1)
    return (gradient + gradient.swapaxes(0, 1)) / 2, np.tensordot([y * z, z * x, x * y, x * y * z], values, 1)


def _stiffness(problem: Problem, a: Array, b: Array) -> tuple[float, float]:
    """aᵀKb for the elastic and for the hourglass stiffness K."""
    rho, vp, vs = (np.asarray(getattr(problem.material, name), np.float64) for name in ("rho", "vp", "vs"))
    mu, lam = rho * vs**2, rho * (vp**2 - 2 * vs**2)
    (strain_a, modes_a), (strain_b, modes_b) = _deformation(problem, a), _deformation(problem, b)
    density = lam * np.trace(strain_a) * np.trace(strain_b) + 2 * mu * (strain_a * strain_b).sum(axis=(0, 1))
    hourglass = math.sqrt(np.mean(np.square(problem.spacing))) * mu * (lam + mu) / (12 * (lam + 2 * mu))
    return float(density.sum()) * math.prod(problem.spacing), float((hourglass * modes_a * modes_b).sum())


def energy(problem: Problem, u: Array, v: Array) -> float:
    """The energy that the leapfrog step conserves exactly, and that a uniform viscosity can only lower."""
    u, v, dt = np.asarray(u, np.float64), np.asarray(v, np.float64), problem.dt
    gam = np.asarray(problem.material.gam)
    if np.ptp(gam):
        raise ValueError("the discrete energy is defined for a uniform gam only")
    kinetic = float((node_mass(problem) * v * v).sum())
    potential = np.dot(_stiffness(problem, u, u - dt * v), (1, problem.hourglass[0]))
    viscous = np.dot(_stiffness(problem, v, v), (gam.flat[0], problem.hourglass[1]))
    return float(kinetic + potential - dt * dt / 2 * viscous) / 2


def _history(problem: Problem, kernel: Configuration) -> list[tuple[Array, Array]]:
    """Every tenth state that follows from a random one."""
    sim = Simulation(problem, *kernel)
    sim.set_state(*rough_state(problem))
    states = [sim.state()]
    while sim.step < problem.steps:
        sim.advance(10)
        states.append(sim.state())
    return states


def conservation(kernel: Configuration) -> list[Outcome]:
    """Of a free body of random material, from a random state."""
    viscous = dataclasses.replace(rough_problem(shape=(12, 13, 19), gam=0.2), sources=())
    ideal = dataclasses.replace(viscous, material=dataclasses.replace(viscous.material, gam=0), hourglass=(1, 0))
    tolerance, states = TOLERANCE[kernel[1]], _history(viscous, kernel)
    kept = np.array([energy(ideal, *state) for state in _history(ideal, kernel)])
    lost = np.array([energy(viscous, *state) for state in states])
    momenta = np.array([momentum(viscous, v) for _, v in states])
    drift = np.abs(kept / kept[0] - 1).max()
    slip = np.abs(momenta - momenta[0]).max() / np.linalg.norm(node_mass(viscous) * states[0][1])
    decays = bool((np.diff(lost) < 0).all() and lost[-1] > 0)
    return [
        Outcome("energy is conserved", f"drift {drift:.1e}", bool(drift < tolerance)),
        Outcome("viscosity drains it", f"{lost[-1] / lost[0]:.1%} is left", decays),
        Outcome("momentum is conserved", f"drift {slip:.1e}", bool(slip < tolerance)),
    ]


def explosion_error(kernel: Configuration, resolution: int) -> float:
    """The relative L2 error in u of an explosion in a full space, with `resolution` cells to the width of its pulse.

    Three mirrors make one octant stand for the whole. The run ends before the far faces are felt.
    """
    rho, vp, moment, period = 2670.0, 6000.0, 1e15, 0.1
    width, nodes, steps = vp * period, 9 * resolution + 1, 20 * resolution + 1
    blast = Source(
        kind="moment", position=(0, 0, 0), amplitude=[moment] * 3 + [0] * 3, time_function="gaussian", period=period
    )
    problem = Problem(
        shape=(nodes,) * 3,
        spacing=(width / resolution,) * 3,
        dt=8 * period / (steps - 1),
        steps=steps,
        material=Material(rho, vp, vp / math.sqrt(3)),
        sources=[blast],
        boundary_low=("mirror",) * 3,
    )
    sim = Simulation(problem, *kernel)
    sim.advance(steps)
    points = np.indices(problem.shape) * problem.spacing[0]
    shell = abs((distance := np.linalg.norm(points, axis=0)) - 4.5 * width) < 2.5 * width
    r = distance[shell]
    late = 8 * period - r / vp
    pulse = moment * gaussian(late, period)
    rate = pulse * (4 * period - late) / period**2
    exact = points[:, shell] / r * (pulse / r**2 + rate / (vp * r)) / (4 * np.pi * rho * vp**2)
    return float(np.linalg.norm(sim.state()[0][:, shell] - exact) / np.linalg.norm(exact))


def convergence(kernel: Configuration, resolutions: Sequence[int] = (3, 6)) -> Outcome:
    coarse, fine = (explosion_error(kernel, resolution) for resolution in resolutions)
    order = math.log(coarse / fine) / math.log(resolutions[1] / resolutions[0])
    measured = f"order {order:.2f}, error {coarse:.1%} then {fine:.1%}"
    return Outcome("an explosion converges", measured, abs(order - 2) < 0.2)
