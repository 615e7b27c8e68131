"""Send plane P and S pulses along a warped spectral-element mesh, and measure how fast they travel."""

import numpy as np

import nife

RHO, VP, VS = 2670.0, 6000.0, 3464.0
SIZE, START, WIDTH, DISTANCE = (12_000.0, 1500.0, 1500.0), 3000.0, 600.0, 6000.0
DT = 0.002


def wave_speed(component: int) -> float:
    """The speed of a pulse that moves along x, with its displacement along x (0, a P wave) or y (1, an S wave)."""
    mesh = nife.sem.box_mesh(elements=(24, 3, 3), order=4, size=SIZE, warp=0.05)
    forces = nife.sem.InternalForces(mesh, lam=RHO * (VP**2 - 2 * VS**2), mu=RHO * VS**2)
    mass, x, speed = mesh.mass(RHO), mesh.points[0], (VP, VS)[component]

    # Holding the other components at zero keeps the wave plane, as in a solid without sides.
    u = np.zeros((3, mesh.size), np.float32)
    u[component] = np.exp(-(((x - START) / WIDTH) ** 2))
    velocity = speed * 2 * (x - START) / WIDTH**2 * u[component]
    velocity += DT / 2 * forces(u)[component] / mass  # half a step back, for leapfrog

    steps = round(DISTANCE / speed / DT)
    for _ in range(steps):
        velocity -= DT * forces(u)[component] / mass
        u[component] += DT * velocity

    centre = np.average(x, weights=mass * u[component] ** 2)
    return float((centre - START) / (steps * DT))


if __name__ == "__main__":
    print(f"P wave: {wave_speed(0):.1f} m/s, against {VP:.0f}")
    print(f"S wave: {wave_speed(1):.1f} m/s, against {VS:.0f}")
