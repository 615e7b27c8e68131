// Each thread moves single words, as in the 2009 experiment. The grid's second axis repeats the copy.
constexpr int TILE = $tile, BLOCK = 256, EACH = TILE / BLOCK, LINE = 128 / sizeof(real);

// Words `first` to `first + TILE` of the copy, less those outside 0 to n.
__device__ void move(real* __restrict__ target, const real* __restrict__ source, int first, int n) {
    real x[EACH];
    for (int u = 0, i = first + threadIdx.x; u < EACH; ++u, i += BLOCK) if (0 <= i && i < n) x[u] = source[i];
    for (int u = 0, i = first + threadIdx.x; u < EACH; ++u, i += BLOCK) if (0 <= i && i < n) target[i] = x[u];
}

extern "C" __global__ void plain(real* data, long long to, long long at, int n) {
    move(data + to, data + at, blockIdx.x * TILE, n);
}

// The first warp copies the short head, so that every other one starts its stores on a line.
extern "C" __global__ void peeled(real* data, long long to, long long at, int n) {
    move(data + to, data + at, blockIdx.x * TILE - int(to % LINE), n);
}

extern "C" __global__ void staged(real* data, long long to, long long at, int n) {
    __shared__ real stage[TILE + LINE];
    const int first = blockIdx.x * TILE - int(to % LINE), lead = (at - to) & (LINE - 1);
    const real* source = data + at;
    real* target = data + to;
    real x[EACH + 1] = {};
    for (int u = 0, j = threadIdx.x; u <= EACH; ++u, j += BLOCK)
        if (const int i = first - lead + j; j < TILE + lead && 0 <= i && i < n) x[u] = source[i];
    for (int u = 0, j = threadIdx.x; u <= EACH; ++u, j += BLOCK) if (j < TILE + LINE) stage[j] = x[u];
    __syncthreads();
    for (int u = 0, j = threadIdx.x; u < EACH; ++u, j += BLOCK)
        if (const int i = first + j; 0 <= i && i < n) target[i] = stage[j + lead];
}
