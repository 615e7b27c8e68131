"""The source of a copy between misaligned arrays, and of its two remedies, for both devices.

"peeled" copies the words before the first aligned store on their own, which moves the misalignment to the loads.
"staged" also loads whole aligned tiles into fast memory, and takes the misalignment there. It reads no word outside
its source.
"""

VARIANTS = ("plain", "peeled", "staged")
STAGE = 1024  # words set aside for the tile of each CPU thread
GPU_TILE = 1024  # words of a block of 256 threads

# `to` and `at` count words from the start of `data`, which is aligned to a page; `cursor` is added to both.
CPU_SOURCE = """from numba.extending import register_jitable

from roofline.codegen.simd import load, offset, store

LANES, TILE = {lanes}, 512


@register_jitable
def move(target, source, n):
    i = 0
    while i + 4 * LANES <= n:
        store(target, i, load(source, i, LANES))
        store(target, i + LANES, load(source, i + LANES, LANES))
        store(target, i + 2 * LANES, load(source, i + 2 * LANES, LANES))
        store(target, i + 3 * LANES, load(source, i + 3 * LANES, LANES))
        i += 4 * LANES
    while i + LANES <= n:
        store(target, i, load(source, i, LANES))
        i += LANES
    while i < n:
        store(target, i, load(source, i, 1))
        i += 1


def plain(data, to, at, n, stage):
    move(offset(data, to), offset(data, at), n)


def peeled(data, to, at, n, stage):
    head = min(-to % LANES, n)
    move(offset(data, to), offset(data, at), head)
    move(offset(data, to + head), offset(data, at + head), n - head)


def staged(data, to, at, n, stage):
    head = -to % LANES
    lead = (at + head) % LANES
    head = min(head + LANES if lead > head else head, n)
    move(offset(data, to), offset(data, at), head)
    for i in range(head, n, TILE):
        move(stage, offset(data, at + i - lead), min(TILE + LANES, n - i + lead))
        move(offset(data, to + i), offset(stage, lead), min(TILE, n - i))


variant = register_jitable({variant})


def copy(thread, threads, data, stages, cursor, to, at, n, passes):
    share = -(-n // (threads * TILE)) * TILE
    first = min(thread * share, n)
    start, stage = cursor[0] + first, offset(stages, thread * {stage})
    for _ in range(passes):
        variant(data, start + to, start + at, min(share, n - first), stage)
"""

# Each thread moves single words, as in the 2009 experiment. The grid's second axis repeats the copy.
GPU_SOURCE = f"""
constexpr int TILE = {GPU_TILE}, BLOCK = 256, EACH = TILE / BLOCK, LINE = 32;

// Words `first` to `first + TILE` of the copy, less those outside 0 to n.
__device__ void move(float* __restrict__ target, const float* __restrict__ source, int first, int n) {{
    float x[EACH];
    for (int u = 0, i = first + threadIdx.x; u < EACH; ++u, i += BLOCK) if (0 <= i && i < n) x[u] = source[i];
    for (int u = 0, i = first + threadIdx.x; u < EACH; ++u, i += BLOCK) if (0 <= i && i < n) target[i] = x[u];
}}

extern "C" __global__ void plain(float* data, long long to, long long at, int n) {{
    move(data + to, data + at, blockIdx.x * TILE, n);
}}

// The first warp copies the short head, so that every other one starts its stores on a line.
extern "C" __global__ void peeled(float* data, long long to, long long at, int n) {{
    move(data + to, data + at, blockIdx.x * TILE - int(to % LINE), n);
}}

extern "C" __global__ void staged(float* data, long long to, long long at, int n) {{
    __shared__ float stage[TILE + LINE];
    const int first = blockIdx.x * TILE - int(to % LINE), lead = (at - to) & (LINE - 1);
    const float* source = data + at;
    float* target = data + to;
    float x[EACH + 1] = {{}};
    for (int u = 0, j = threadIdx.x; u <= EACH; ++u, j += BLOCK)
        if (const int i = first - lead + j; j < TILE + lead && 0 <= i && i < n) x[u] = source[i];
    for (int u = 0, j = threadIdx.x; u <= EACH; ++u, j += BLOCK) if (j < TILE + LINE) stage[j] = x[u];
    __syncthreads();
    for (int u = 0, j = threadIdx.x; u < EACH; ++u, j += BLOCK)
        if (const int i = first + j; 0 <= i && i < n) target[i] = stage[j + lead];
}}
"""
