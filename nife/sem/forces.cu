constexpr int N = $n, SIZE = $size, TERMS = $terms;
constexpr int DEPTH = $depth;  // planes of terms read ahead into registers
constexpr bool INDIRECT = $indirect;
constexpr int ROW = SIZE * N, THREADS = N * ROW, FIELD = N * THREADS;  // a field is [k, j, element, i]
constexpr int PITCH = $pitch, PLANE = TERMS * PITCH;
constexpr int GIVES = $gives, TAKES = $takes, ROUND = $round;
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; ++i)

__device__ __forceinline__ void derive(real* v, int stride) {
$derive
}

__device__ __forceinline__ void transpose(real* v, int stride) {
$transpose
}

__device__ __forceinline__ void stress(real* x, real* y, real* z, const real* g) {
$stress
}

// Start to bring `bytes` bytes into the L2 cache.
__device__ __forceinline__ void prefetch(const void* start, int bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"((size_t)start & ~(size_t)15), "r"(bytes & ~15));
#endif
}

__device__ __forceinline__ unsigned acquire(const unsigned* flag) {
#if __CUDA_ARCH__ >= 700
    unsigned value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
#else
    const unsigned value = *(const volatile unsigned*)flag;
    __threadfence();
#endif
    return value;
}

__device__ __forceinline__ void release(unsigned* flag, unsigned value) {
#if __CUDA_ARCH__ >= 700
    asm volatile("st.release.gpu.u32 [%0], %1;" :: "l"(flag), "r"(value) : "memory");
#else
    __threadfence();
    *(volatile unsigned*)flag = value;
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, $blocks) forces(
    const real* __restrict__ u, real* f, long long points, int elements, int dy, int dz, int rounds,
    const real* __restrict__ terms, const int* __restrict__ table, const unsigned short* __restrict__ roles,
    const int* __restrict__ firsts, const int* __restrict__ wait_starts, const int* __restrict__ waits,
    unsigned* done, unsigned* tickets
) {
    extern __shared__ __align__(16) real x[];
    real* const y = x + 3 * FIELD;
    __shared__ int ticket;
    const int t = threadIdx.x, j = t / ROW, across = j * THREADS + t % ROW;

    // Slots go out in the order in which blocks start, so a block waits only for blocks that are running or done.
    if (t == 0) ticket = atomicInc(tickets, gridDim.x - 1);
    __syncthreads();
    const int slot = ticket;
    terms += (size_t)slot * N * PLANE + t;
    const int later = slot + $lookahead;  // a block that is soon to start
    if (INDIRECT && t == 0 && later < gridDim.x) prefetch(table + (size_t)later * FIELD, FIELD * sizeof(int));

    int at[N];
    if (INDIRECT) {
        EACH(k, N) at[k] = __ldcs(table + (size_t)slot * FIELD + k * THREADS + t);
    } else {
        const unsigned e = min(firsts[slot] + t % ROW / N, elements - 1), nx = dy / (N - 1), ny = dz / dy / (N - 1);
        EACH(k, N) at[k] = (e / nx / ny * dz + e / nx % ny * dy + e % nx) * (N - 1) + k * dz + j * dy + t % N;
    }
    const int role = __ldcs(roles + (size_t)slot * THREADS + t);
    const int first_wait = wait_starts[slot] + t, last_wait = wait_starts[slot + 1];
    const unsigned launches = done[slot];  // each slot counts the launches that it has finished

    // Lines along z stay in registers. Those along x and y pass through shared memory.
    real z[3 * N], g[N][TERMS];
    EACH(c, 3) EACH(k, N) z[c * N + k] = u[c * points + at[k]];
    const int other = first_wait < last_wait ? waits[first_wait] : -1;
    EACH(c, 3) EACH(k, N) x[c * FIELD + k * THREADS + t] = y[c * FIELD + k * THREADS + t] = z[c * N + k];
    EACH(k, DEPTH) EACH(term, TERMS) g[k][term] = __ldcs(terms + k * PLANE + term * PITCH);
    if (t == 0) prefetch(terms + DEPTH * PLANE, min(2, N - DEPTH) * PLANE * sizeof(real));
    EACH(c, 3) derive(z + c * N, 1);
    __syncthreads();
    EACH(c, 3) derive(x + c * FIELD + t * N, 1), derive(y + c * FIELD + across, ROW);
    __syncthreads();
    EACH(k, N) {
        if (t == 0 && k + DEPTH + 2 < N) prefetch(terms + (k + DEPTH + 2) * PLANE, PLANE * sizeof(real));
        if (k + DEPTH < N) EACH(term, TERMS) g[k + DEPTH][term] = __ldcs(terms + (k + DEPTH) * PLANE + term * PITCH);
        stress(x + k * THREADS + t, y + k * THREADS + t, z + k, g[k]);
    }
    EACH(c, 3) transpose(z + c * N, 1);
    __syncthreads();
    EACH(c, 3) transpose(x + c * FIELD + t * N, 1), transpose(y + c * FIELD + across, ROW);
    __syncthreads();
    EACH(c, 3) EACH(k, N) {
        z[c * N + k] += x[c * FIELD + k * THREADS + t] + y[c * FIELD + k * THREADS + t];
        if (role & GIVES) x[c * FIELD + k * THREADS + t] = z[c * N + k];
    }
    if (other >= 0) {
        while (acquire(done + other) == launches) {}
        for (int wait = first_wait + THREADS; wait < last_wait; wait += THREADS)
            while (acquire(done + waits[wait]) == launches) {}
    }
    __syncthreads();
    if (role & TAKES) EACH(c, 3) EACH(k, N) z[c * N + k] += x[c * FIELD + k * THREADS + t - 1];

    // Nothing else adds to these points now. Atomics serve only because they need no round trip.
    for (int round = 0; round < rounds; ++round) {
        if (role / ROUND == round && !(role & GIVES)) {
            EACH(k, N) {
                if (role >> k & 1) EACH(c, 3) f[c * points + at[k]] = z[c * N + k];
                else EACH(c, 3) atomicAdd(f + c * points + at[k], z[c * N + k]);
            }
        }
        __syncthreads();
    }
    if (t == 0) release(done + slot, launches + 1);
}
