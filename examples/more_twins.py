"""More slow kernels and mended twins than the `twins` workload has. Prints the predicted gains and the real ones."""

from functools import partial

import numba
import numpy as np

import roofline

random = np.random.default_rng(0)
fast = numba.njit(fastmath=True, error_model="numpy")


def serial_and_parallel(fn):
    return numba.njit(fn), numba.njit(parallel=True)(fn)


def temporaries():
    def horner(x):
        return ((2 * x + 3) * x - 1) * x + 5

    def residual(a, b, w):
        return (w * (a - b) ** 2).sum()

    def leapfrog(u, v, f):
        v += 0.01 * (f - 0.1 * v)
        u += 0.01 * v

    @fast
    def fused_residual(a, b, w):
        total = 0.0
        for i in range(len(a)):
            total += w[i] * (a[i] - b[i]) ** 2
        return total

    @fast
    def fused_leapfrog(u, v, f):
        for i in range(len(u)):
            v[i] += 0.01 * (f[i] - 0.1 * v[i])
            u[i] += 0.01 * v[i]

    x, small, large = random.random(10**7), random.random((3, 10**4)), random.random((3, 10**6))
    yield "Horner's rule, 80 MB", partial(horner, x), partial(numba.vectorize(horner), x)
    yield "residual, 240 kB", partial(residual, *small), partial(fused_residual, *small)
    yield "leapfrog, 24 MB", partial(leapfrog, *large), partial(fused_leapfrog, *large)


def stride():
    @numba.njit
    def add_by_columns(a, b):
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                b[i, j] += a[i, j]

    a, table = random.random(1 << 26, np.float32), random.random(1 << 24)
    index, (b, c) = random.permutation(1 << 24)[: 1 << 21], random.random((2, 3000, 3000))
    yield "every 16th value, summed", partial(np.sum, a[::16]), partial(np.sum, a[::16].copy())
    yield "random gather", partial(np.take, table, index), partial(np.take, table, np.arange(index.size))
    yield "loops in the wrong order", partial(add_by_columns, b, c), partial(add_by_columns, b.T, c.T)


def reuse():
    @fast
    def relax(u, tile):
        for start in range(0, len(u), tile):
            part = u[start : start + tile]
            for _ in range(6):
                for i in range(len(part)):
                    part[i] = 0.5 * part[i] + 1

    @fast
    def product(a, b, c, rows):
        for start in range(0, len(b), rows):
            for i in range(len(a)):
                for k in range(start, start + rows):
                    for j in range(b.shape[1]):
                        c[i, j] += a[i, k] * b[k, j]

    u, (a, c), b = random.random(1 << 25), random.random((2, 32, 4096)), random.random((4096, 4096))
    yield "six sweeps, 268 MB", partial(relax, u, len(u)), partial(relax, u, 2048)
    yield "matrix product, 134 MB", partial(product, a, b, c, len(b)), partial(product, a, b, c, 8)


def scalar():
    def matvec(a, x, y):
        for i in range(a.shape[0]):
            total = np.float32(0)
            for j in range(a.shape[1]):
                total += a[i, j] * x[j]
            y[i] = total

    def potential(x, y):
        total = 0.0
        for i in range(len(x)):
            for j in range(len(x)):
                total += 1 / np.sqrt((x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + 0.01)
        return total

    def dot(a, b):
        total = 0.0
        for i in range(len(a)):
            total += a[i] * b[i]
        return total

    for name, fn, args in (
        (
            "matrix times vector",
            matvec,
            (random.random((1000, 1000), np.float32), *random.random((2, 1000), np.float32)),
        ),
        ("pair potential", potential, random.random((2, 1000))),
        ("dot product, 8 MB", dot, random.random((2, 500_000))),
    ):
        yield name, partial(numba.njit(fn), *args), partial(fast(fn), *args)


def functions():
    @numba.njit
    def damped(u, t, out):
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                out[i, j] = u[i, j] * np.exp(-t[j])

    @numba.njit
    def tabulated(u, factor, out):
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                out[i, j] = u[i, j] * factor[j]

    (u, out), t, (x, y) = random.random((2, 500, 500)), random.random(500), random.random((2, 20_000))
    yield "exp in the inner loop", partial(damped, u, t, out), partial(tabulated, u, np.exp(-t), out)
    yield "division by a constant", partial(np.divide, x, 3, out=y), partial(np.multiply, x, 1 / 3, out=y)
    yield "x ** 3", lambda: x**3, lambda: x * x * x


def threads():
    def triad(a, b, c):
        for i in numba.prange(len(a)):
            a[i] = b[i] + 3 * c[i]

    def waves(x, out):
        for i in numba.prange(len(x)):
            out[i] = np.sin(x[i]) * np.exp(-x[i])

    for name, fn, args in ("triad", triad, random.random((3, 10**7))), ("waves", waves, random.random((2, 10**5))):
        yield name, *(partial(version, *args) for version in serial_and_parallel(fn))


def overhead():
    a, b = random.random((2, 2000, 16))
    m = random.random((500, 8, 8))

    def centre(a):
        return a - a.mean(axis=-1, keepdims=True)

    yield "axpy by rows", lambda: [2 * x + y for x, y in zip(a, b, strict=True)], lambda: 2 * a + b
    yield "centring by rows", lambda: [centre(x) for x in a], lambda: centre(a)
    yield "8 by 8 products", lambda: [x @ x for x in m], lambda: m @ m


def allocation():
    a, b, out = random.random((3, 10**7))
    yield "a + b, 80 MB", partial(np.add, a, b), partial(np.add, a, b, out=out)


def further():
    """One or two more of each kind."""

    @numba.njit
    def fused_update(p, q, z, out):
        for i in range(len(out)):
            out[i] = 2 * p[i] - q[i] + 0.3 * z[i] * p[i]

    @numba.njit
    def sliced_update(p, q, z, out):
        step = z * p
        change = 2 * p - q
        out[:] = change + 0.3 * step

    def column_sums(a, out):
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                out[j] += a[i, j]

    def row_wise(a, out):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[j] += a[i, j]

    def variance(x):
        total = squares = np.float32(0)
        for i in range(len(x)):
            total += x[i]
            squares += x[i] * x[i]
        return squares / len(x) - (total / len(x)) ** 2

    def rotate(x, y, angle, out):
        for i in range(len(x)):
            out[i] = x[i] * np.cos(angle[i]) + y[i] * np.sin(angle[i])

    def rotated(x, y, cos, sin, out):
        for i in range(len(x)):
            out[i] = x[i] * cos[i] + y[i] * sin[i]

    def norms(a, out):
        for i in numba.prange(len(a)):
            out[i] = np.dot(a[i], a[i])

    def update(p, q, z, out):
        out[:] = 2 * p - q + 0.3 * z * p

    large, small = random.random((4, 6 * 10**6)), random.random((4, 15_000))
    (a, b, c), x, (p, q, z, out) = random.random((3, 2500, 2500)), random.random(10**5, np.float32), small
    image, signals = random.random((2000, 2000, 4), np.float32), random.random((400, 200))
    red, rows = np.empty((2000, 2000), np.float32), random.random((1000, 1000))
    yield "temporaries", "wave update, 190 MB", partial(update, *large), partial(fused_update, *large)
    yield "temporaries", "array code in Numba", partial(sliced_update, *small), partial(fused_update, *small)
    yield "stride", "a + b.T", partial(np.add, a, b.T, out=c), partial(np.add, a, b, out=c)
    yield "stride", "column sums", *(partial(numba.njit(fn), a, c[0]) for fn in (column_sums, row_wise))
    channels = image[..., 0], image[..., 0].copy()
    yield "stride", "one channel of four", *(partial(np.multiply, one, 2, out=red) for one in channels)
    yield "scalar", "variance", partial(numba.njit(variance), x), partial(fast(variance), x)
    tabulated = partial(numba.njit(rotated), p, q, np.cos(z), np.sin(z), out)
    yield "functions", "rotation", partial(numba.njit(rotate), *small), tabulated
    yield "threads", "norms of rows", *(partial(version, rows, c[0]) for version in serial_and_parallel(norms))
    yield "overhead", "scaling by rows", lambda: [3 * row for row in signals], lambda: 3 * signals


def pairs():
    for kind in KINDS:
        yield from ((kind.__name__, *pair) for pair in kind())
    yield from further()


KINDS = temporaries, stride, reuse, scalar, functions, threads, overhead, allocation

if __name__ == "__main__":
    roof = roofline.probe("cpu")
    print("| Kernel | Planted | First cause | Predicted | Real |\n|---|---|---|--:|--:|")
    for planted, name, slow, mended in pairs():
        point = roofline.measure(slow)
        real = point.seconds / roofline.measure(mended, flops=point.flops, bytes=point.bytes).seconds
        gains = {cause.kind: cause.gain for cause in roof.verdict(point).causes}
        first = next((kind for kind in gains if kind != "threads" or planted == "threads"), "")
        print(f"| {name} | {planted} | {first} | {gains.get(planted, 1):.3g} | {real:.3g} |")
