"""The scheme as its formulas state it, corner by corner, sharing no code with the solver."""

import itertools

import numpy as np

CORNERS = list(itertools.product((-1, 1), repeat=3))
HOURGLASS = (1, 2), (2, 0), (0, 1), (0, 1, 2)
TENSOR = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
PULSES = {
    "brune": lambda t, T: 1 - (1 + t / T) * np.exp(-t / T),
    "gaussian": lambda t, T: np.exp(-0.5 * ((t - 4 * T) / T) ** 2) / (T * np.sqrt(2 * np.pi)),
    "ricker1": lambda t, T: (t - T) * np.exp(-2 * (np.pi * (t - T) / T) ** 2),
    "ricker2": lambda t, T: (1 - 2 * (np.pi * (t - T) / T) ** 2) * np.exp(-((np.pi * (t - T) / T) ** 2)),
}


def corner(s):
    return ..., *(slice(1, None) if sign > 0 else slice(None, -1) for sign in s)


def gather(f, axes=()):
    return sum(np.prod([s[a] for a in axes]) * f[corner(s)] for s in CORNERS)


def scatter(g, axes=()):
    f = np.zeros((*g.shape[:-3], *np.add(g.shape[-3:], 1)))
    for s in CORNERS:
        f[corner(s)] += np.prod([s[a] for a in axes]) * g
    return f


def weights(index, shape):
    return np.einsum("i,j,k", *((1 - abs(np.arange(n) - at)).clip(0) for at, n in zip(index, shape, strict=True)))


def source_weights(problem, at, component):
    """Over nodes for a component of a force, and over cells for one of a tensor. `component` names its axes."""
    cell = tuple(np.minimum(at, np.subtract(problem.cells, 1)).astype(int))
    vp, vs = (np.broadcast_to(speed, problem.cells)[cell] for speed in (problem.material.vp, problem.material.vs))
    factors, half = [], (len(component) - 1) / 2
    for axis, nodes in enumerate(problem.shape):
        sites, shifts = np.arange(-2, nodes + 2 - 2 * half) + half, (-0.5, 0.5) if vs < 0.35 * vp else (0,)
        ends = (problem.boundary_low[axis], 0, 1), (problem.boundary_high[axis], nodes - 1, -1)
        sides = [
            (face, end + inward * ("-cell" in face) / 2, inward, (-1) ** (component.count(axis) + ("anti" in face)))
            for face, end, inward in sorted(ends, key=lambda end: "-cell" in end[0])
        ]
        beyond = [(2 * plane - at[axis], sign) for _, plane, inward, sign in sides if inward * (at[axis] - plane) < 0]
        place, factor = beyond[0] if beyond else (at[axis], 1)
        w = factor * np.mean([(1 - abs(sites - place - shift)).clip(0) for shift in shifts], axis=0)
        for face, plane, inward, sign in sides:
            if "mirror" in face:
                w = (w + sign * np.interp(2 * plane - sites, sites, w)) / (1 + np.isclose(plane, place))
                w = w / (1 + (sites == plane) * (not half))
            else:
                w[::inward][2:4] += w[::inward][1] * np.array([2, -1] if len(w) > 5 else [1, 0])
            w[inward * (sites - plane) < 0] = 0
        factors.append(w[2:-2])
    return np.einsum("i,j,k", *factors)


def depth_in_layer(problem, axis, shape):
    k, width = np.zeros(shape[axis]), problem.pml_nodes
    if problem.boundary_low[axis] == "pml":
        k[:width] = range(width, 0, -1)
    if problem.boundary_high[axis] == "pml":
        k[-width:] = range(1, width + 1)
    return np.broadcast_to(k.reshape(-1, *[1] * (2 - axis)), shape)


def faces(problem):
    for axis in range(3):
        for kind, at, inward in (problem.boundary_low[axis], 0, 1), (problem.boundary_high[axis], -1, -2):
            yield kind, np.arange(3) == axis, *((..., i, *[slice(None)] * (2 - axis)) for i in (at, inward))


def evolve(problem, u, v, steps):
    """u, v and the traces after `steps` steps, each of which starts by finding the acceleration."""
    u, v, dt, d, cells = u.astype(float), v.astype(float), problem.dt, np.array(problem.spacing), problem.cells
    rho, vp, vs, gam = (np.broadcast_to(getattr(problem.material, k), cells) for k in ("rho", "vp", "vs", "gam"))
    volume, h, (h1, h2), width = d.prod(), np.sqrt((d**2).mean()), problem.hourglass, problem.pml_nodes
    mu = rho * vs**2
    lam = rho * vp**2 - 2 * mu
    stiffness = h * mu * (lam + mu) / (12 * (lam + 2 * mu))
    mass, g = scatter(rho * volume / 8), dt * gather(np.pad(gam, 1, "edge")) / 8
    for kind, _, face, inward in faces(problem):
        if kind.endswith("-cell"):
            mass[face], g[face] = mass[inward], g[inward]
    speed = 2 * vs.min() * vs.max() / (vs.min() + vs.max())
    d0 = 3.5 * speed / h * (8 / 15 - 3 * width / 100 + width**2 / 1500) / width**2
    kn, kc = (np.array([depth_in_layer(problem, j, shape) for j in range(3)]) for shape in (problem.shape, cells))
    dn, dc = d0 * kn**2, d0 * (kc**2 + (kc - 1) ** 2) / 2
    gradient, p, traces = np.zeros((3, 3, *cells)), np.zeros((3, 3, *problem.shape)), []
    eye = np.eye(3).reshape(3, 3, 1, 1, 1)

    def derivatives(f):
        return np.stack([gather(f, [j]) / (4 * d[j]) for j in range(3)], axis=1)

    def loads(kind, n):
        total = 0
        for source in problem.sources:
            if source.kind == kind and n > 0:
                a, at = np.array(source.amplitude), np.array(source.position) / d
                if kind == "force":
                    load = [a[i] * source_weights(problem, at, (i,)) for i in range(3)]
                else:
                    load = [[a[TENSOR[i, j]] * source_weights(problem, at, (i, j)) for j in range(3)] for i in range(3)]
                total = total + PULSES[source.time_function]((n - 1) * dt, source.period) * np.array(load)
        return total

    for n in range(steps):
        damped = (2 * dt * derivatives(v) + (2 - dt * dc) * gradient) / (2 + dt * dc)
        gradient = np.where(kc > 0, damped, np.where(kc.any(axis=0), derivatives(u), derivatives(u + g * v)))
        strain = (gradient + gradient.swapaxes(0, 1)) / 2 - loads("potency", n) / volume
        stress = lam * np.trace(strain) * eye + 2 * mu * strain - loads("moment", n) / volume
        x = np.stack([-volume * scatter(stress[:, j], [j]) / (4 * d[j]) for j in range(3)], axis=1)
        x = (2 * x - 2 * dn * p) / (2 + dt * dn)
        p += dt * x
        elastic, viscous = (sum(scatter(stiffness * gather(f, a), a) for a in HOURGLASS) for f in (h1 * u, dt * h2 * v))
        force = x.sum(axis=1) - viscous - elastic * ~kn.any(axis=0) + loads("force", n)
        for kind, normal, face, _ in faces(problem):
            held = {"rigid": normal | True, "mirror": normal, "antimirror": ~normal}.get(kind, normal & False)
            force[face][held] = 0
        for kind, normal, face, inward in faces(problem):
            if kind.endswith("-cell"):
                force[face] = force[inward] * np.where(normal == (kind == "mirror-cell"), -1, 1)[:, None, None]
        v = v + dt * force / mass
        u = u + dt * v
        traces.append([(v * weights(at / d, problem.shape)).sum(axis=(1, 2, 3)) for at in np.array(problem.receivers)])
    return u, v, np.moveaxis(traces, 0, -1)
