"""The parts of the CPU kernel that reach the global fields, for each kind of access.

`locate` gives a chunk's indices, STEP of them to a pack. `collect` gathers u, and `assemble` adds two local fields to
the forces. `sample` is one lane's point at a node, for prefetching.
"""

_INDIRECT = """\
STEP = N**3 * LANES


@helper
def locate(table, thread, slot, size, first, elements, dy, dz):
    return offset(table, slot * size * N**3)


@helper
def sample(index, k, j, i, lane, dy, dz):
    return index[((k * N + j) * N + i) * LANES + lane]


@helper
def collect(u, points, index, dy, dz, local, ahead):
    keep_apart()
    for p in range(N**3):
        starts = indices(index, p * LANES, LANES)
        for c in range(3):
            store(local, p * X + c * LANES, gather(offset(u, c * points), starts, 1)[0])
        fetch(offset(ahead, p * EARLY), EARLY)
        prefetch(index, 2 * STEP + p * LANES)


@helper
def assemble(f, points, index, dy, dz, local, ahead):
    keep_apart()
    for p in range(N**3):
        starts = indices(index, p * LANES, LANES)
        for c in range(3):
            scatter_add(offset(f, c * points), starts, (total(local, p * X + c * LANES),))
        fetch(offset(ahead, p * LATE), LATE)
"""

_DIRECT = """\
STEP = LANES


@helper
def locate(table, thread, slot, size, first, elements, dy, dz):
    corners, nx, ny = offset(table, thread * (size + LANES)), dy // (N - 1), dz // dy // (N - 1)
    x, y, z = first % nx, first // nx % ny, first // nx // ny
    for place in range(size + LANES):
        corners[place] = (z * dz + y * dy + x) * (N - 1)
        if first + place + 1 < elements:
            x += 1
            if x == nx:
                x, y = 0, y + 1
                if y == ny:
                    y, z = 0, z + 1
    return corners


@helper
def sample(index, k, j, i, lane, dy, dz):
    return index[lane] + k * dz + j * dy + i


@helper
def collect(u, points, index, dy, dz, local, ahead):
    keep_apart()
    starts = indices(index, 0, LANES)
    for k in range(N):
        for j in range(N):
            for c in range(3):
                row = gather(opaque(offset(u, c * points + k * dz + j * dy)), starts, N)
                for i in range(N):
                    store(local, k * Z + j * Y + i * X + c * LANES, row[i])
            fetch(offset(ahead, (k * N + j) * N * EARLY), N * EARLY)


@helper
def assemble(f, points, index, dy, dz, local, ahead):
    keep_apart()
    starts = indices(index, 0, LANES)
    for k in range(N):
        for j in range(N):
            for c in range(3):
                row = offset(local, k * Z + j * Y + c * LANES)
                scatter_add(opaque(offset(f, c * points + k * dz + j * dy)), starts, ({row}))
            fetch(offset(ahead, (k * N + j) * N * LATE), N * LATE)
"""


def source(order: int, indirect: bool) -> str:
    """Indirect access reads every node's index. Direct access moves whole rows, and transposes them in registers."""
    return _INDIRECT if indirect else _DIRECT.format(row=", ".join(f"total(row, {i} * X)" for i in range(order + 1)))
