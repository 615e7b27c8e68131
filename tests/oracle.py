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


def extended(problem, axis):
    """The nodes added before and after the mesh, then for each cell its width, its diffusion, and the problem's cells
    at eight places across it.
    """
    cells, faces = problem.cells[axis], problem.faces(axis)
    count = max(problem.pml_nodes, 10) + 8
    within = min(problem.pml_nodes, cells - 3 * ("mirror" in "".join(faces)))
    added = [(count - within) * (face == "pml") for face in faces]
    depth = np.zeros(cells + sum(added))
    for face, inward in zip(faces, (1, -1), strict=True):
        if face == "pml":
            depth[::inward][:count] = (np.arange(count)[::-1] + 0.5) / count
    width = np.exp(2.8 * depth**1.28 + 3.2 * depth**6)
    edges = np.r_[0, width.cumsum()]
    edges += within - edges[count] if faces[0] == "pml" else 0
    places = edges[:-1, None] + width[:, None] * np.arange(1, 16, 2) / 16
    diffusion = 0.11 * (1 - width**-2) ** 1.8 * np.exp(-3.4 * depth**5)
    return added, width, diffusion, places.clip(0, cells - 1).astype(int)


def beside(values, axes):
    """For each node along `axes`, the mean of the cells on both sides. There is nothing outside the mesh."""
    for axis in axes:
        values = sum(np.pad(values, [side if k == axis else (0, 0) for k in range(3)]) for side in ((0, 1), (1, 0))) / 2
    return values


def faces(problem):
    for axis in range(3):
        for kind, at, inward in (problem.boundary_low[axis], 0, 1), (problem.boundary_high[axis], -1, -2):
            yield kind, np.arange(3) == axis, *((..., i, *[slice(None)] * (2 - axis)) for i in (at, inward))


def hooke(strain, lam, mu):
    return lam * np.trace(strain) * np.eye(3).reshape(3, 3, 1, 1, 1) + 2 * mu * strain


def symmetric(problem, field):
    """`field`, with what the symmetries ask of their faces."""
    for kind, normal, face, inward in sorted(faces(problem), key=lambda face: "-cell" in face[0]):
        odd = (normal == kind.startswith("mirror"))[:, None, None]
        if "mirror" in kind:
            field[face] = field[inward] * (1 - 2 * odd) if "-cell" in kind else field[face] * ~odd
    return field


def equations(problem):
    """On the mesh with its layers' outer parts: the nodes added, the mass, and the forces of u, v and moments."""
    dt, d, (h1, h2) = problem.dt, np.array(problem.spacing), problem.hourglass
    added, widths, diffusions, places = zip(*(extended(problem, axis) for axis in range(3)), strict=True)
    widths, diffusions = (np.meshgrid(*profiles, indexing="ij", sparse=True) for profiles in (widths, diffusions))

    def mean(values):
        for axis in range(3):
            values = values.take(places[axis], axis).mean(axis + 1)
        return values

    rho, vp, vs, gam = (
        np.broadcast_to(getattr(problem.material, k), problem.cells) for k in ("rho", "vp", "vs", "gam")
    )
    mu, bulk = rho * vs**2, rho * (vp**2 - 4 / 3 * vs**2)
    with np.errstate(divide="ignore"):
        rho, gam, mu = mean(rho), mean(gam), 1 / mean(1 / mu)
    lam = 1 / mean(1 / bulk) - 2 / 3 * mu
    stretch = widths[0] * widths[1] * widths[2]
    volume, h = d.prod() * stretch, np.sqrt((d**2).mean())
    stiffness = h * mu * (lam + mu) / (12 * (lam + 2 * mu)) * stretch**0.2
    mass, g = scatter(rho * volume / 8), dt * gather(np.pad(gam, 1, "edge")) / 8
    for kind, _, face, inward in faces(problem):
        if kind.endswith("-cell"):
            mass[face], g[face] = mass[inward], g[inward]

    # An edge's dashpot, over its layer's profile and per width of its lower node, is the least of that node's.
    impedance = volume * (2 * np.sqrt(rho * mu) + np.sqrt(rho * (lam + 2 * mu))) / np.where(mu > 0, 3, 1)
    lower = [(..., slice(-1), *[slice(None)] * (2 - j)) for j in range(3)]
    shares, drag = [beside(widths[j], [j])[lower[j]] / widths[j] for j in range(3)], np.full(mass.shape, np.inf)
    for j in range(3):
        edges = np.where(diffusions[j] > 0, beside(impedance, {0, 1, 2} - {j}) * shares[j], np.inf)
        drag[lower[j]] = np.minimum(drag[lower[j]], edges)
    dashpots = [np.nan_to_num(drag[lower[j]], posinf=0) / shares[j] * diffusions[j] / d[j] for j in range(3)]

    def force(u, v, moments=0):
        gradient = np.stack([gather(u + g * v, [j]) / (4 * d[j] * widths[j]) for j in range(3)], axis=1)
        stress = volume * hooke((gradient + gradient.swapaxes(0, 1)) / 2, lam, mu) - moments
        elastic = sum(scatter(stress[:, j] / (4 * d[j] * widths[j]), [j]) for j in range(3))
        hourglass = sum(scatter(stiffness * gather(h1 * u + dt * h2 * v, a), a) for a in HOURGLASS)
        tensions = [dashpots[j] * np.diff(v, axis=j + 1) for j in range(3)]
        return sum(np.diff(tensions[j], axis=j + 1, prepend=0, append=0) for j in range(3)) - elastic - hourglass

    return added, mass, force


def energy(problem):
    """A function of u and v on that mesh, which no step without sources may raise if gam is uniform."""
    (_, mass, force), dt = equations(problem), problem.dt
    counted = np.ones(mass.shape)
    for kind, _, face, _ in faces(problem):
        counted[face] *= not kind.endswith("-cell")  # it lies beyond the plane of symmetry
    return lambda u, v: (
        (counted * (mass * v * v - u * force(u - dt * v, 0 * v) + dt / 2 * v * force(0 * u, v))).sum() / 2
    )


def evolve(problem, u, v, steps):
    """u, v and the traces after `steps` steps, each of which starts by finding the acceleration."""
    (added, mass, internal), dt, d, traces = equations(problem), problem.dt, np.array(problem.spacing), []
    shown = ..., *(slice(low, low + n) for (low, _), n in zip(added, problem.shape, strict=True))
    u = symmetric(problem, np.pad(u.astype(float), [(0, 0), *added], "edge"))
    v = symmetric(problem, np.pad(v.astype(float), [(0, 0), *added]))
    rho, vp, vs = problem.material.rho, problem.material.vp, problem.material.vs

    def loads(kind, n):
        total = np.zeros((3, *problem.shape) if kind == "force" else (3, 3, *problem.cells))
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
        moments = loads("moment", n) + hooke(loads("potency", n), rho * (vp**2 - 2 * vs**2), rho * vs**2)
        force = internal(u, v, np.pad(moments, [(0, 0), (0, 0), *added])) + np.pad(loads("force", n), [(0, 0), *added])
        for kind, _, face, _ in faces(problem):
            force[face] *= kind not in ("rigid", "pml")
        v = v + dt * symmetric(problem, force) / mass
        u = u + dt * v
        traces.append([(v[shown] * weights(at, problem.shape)).sum(axis=(1, 2, 3)) for at in problem.receivers / d])
    return u[shown], v[shown], np.moveaxis(traces, 0, -1)
